"""Builds the requests of firmlog.proto."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from google.protobuf.message import Message

from firmlog import _checks
from firmlog._checks import Checked, Conditions
from firmlog._errors import InvalidArgumentError
from firmlog._queue_types import QueueSettings
from firmlog._types import Append, CursorMove
from firmlog.v1 import firmlog_pb2 as pb

_MAX_COMMIT_BYTES = 3840 << 10
_M = TypeVar("_M", bound=Message)


def make(kind: type[_M], **fields: object) -> _M:
    """A field that is None stays absent."""
    for name, value in fields.items():
        if isinstance(value, int) and not name.endswith("_nanos"):
            _checks.unsigned(name, value)
    return kind(**fields)


def queue_settings(settings: QueueSettings) -> pb.QueueSettings:
    if settings.dead_letter_log:
        _checks.name("log", settings.dead_letter_log)
    for name in "max_attempts", "max_pending":
        if (getattr(settings, name) or 0) >= 1 << 32:
            raise InvalidArgumentError(f"{name} must be below 2**32")
    return make(pb.QueueSettings, **vars(settings))


def fill_append(
    request: pb.AppendRequest, log: str, log_id: int, records: list[Checked], conditions: Conditions
) -> None:
    request.log = log
    if log_id:
        request.log_id = log_id
    if conditions != _checks.UNCONDITIONAL:
        request.fence_token, request.expected_next_lsn, key_lsn = conditions
        if key_lsn is not None:
            request.expected_key_lsn = key_lsn
    add = request.records.add
    for record in records:
        if isinstance(record, bytes):
            add().body = record
        else:
            body, key, headers, writer_time = record
            add_header = add(body=body, key=key, writer_time_unix_nanos=writer_time).headers.add
            for name, value in headers:
                add_header(name=name, value=value)


def commit(appends: Sequence[Append], cursors: Sequence[CursorMove]) -> bytes:
    """Returns a serialized Commit. What concerns its parts together is the daemon's to check."""
    message = pb.Commit()
    for part in appends:
        if not isinstance(part, Append):
            raise TypeError(f"an append must be a firmlog.Append, not {type(part).__name__}")
        conditions = part.fence_token, part.expected_next_lsn, part.expected_key_lsn
        if conditions != _checks.UNCONDITIONAL:
            _checks.conditions(*conditions)
        log, log_id = _checks.name("log", part.log), _checks.unsigned("log_id", part.log_id)
        fill_append(message.appends.add(), log, log_id, _checks.batch(part.records)[0], conditions)
    for move in cursors:
        if not isinstance(move, CursorMove):
            raise TypeError(f"a cursor must be a firmlog.CursorMove, not {type(move).__name__}")
        request = make(
            pb.SetCursorRequest,
            log=_checks.name("log", move.log),
            log_id=move.log_id,
            cursor=_checks.name("cursor", move.cursor),
            next_lsn=move.next_lsn,
            expected_next_lsn=move.expected_next_lsn,
            holds=move.holds,
            fence_token=move.fence_token,
        )
        message.cursors.append(request)
    encoded = message.SerializeToString()
    _checks.at_most("the encoded commit", len(encoded), _MAX_COMMIT_BYTES)
    return encoded
