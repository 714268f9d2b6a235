"""What the handlers of consumers and workers return."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import TypeAlias

from firmlog import _checks, _errors, _messages
from firmlog._checks import Checked
from firmlog._types import Data, NewRecord, Record
from firmlog.v1 import firmlog_pb2 as pb

Outputs: TypeAlias = Iterable[tuple[str, Data | NewRecord | Record]] | None
"""What a handler returns: pairs of a log's name and a record for it."""

MAX_COMMIT_PARTS = 256


@dataclasses.dataclass(slots=True)
class Handled:
    """One input, and its outputs by log."""

    next_lsn: int
    outputs: dict[str, list[Checked]]
    count: int = 0
    size: int = 0


def fits(count: int, size: int) -> bool:
    return count <= _checks.MAX_BATCH_RECORDS and size <= _checks.MAX_BATCH_BYTES


def gather(record: Record, outputs: Outputs, max_logs: int) -> Handled:
    handled = Handled(record.lsn + 1, {})
    for output in () if outputs is None else outputs:
        if not isinstance(output, tuple) or len(output) != 2:
            raise TypeError("a handler returns None, or a list of pairs of a log and a record")
        checked, size = _checks.batch(output[1:])
        handled.outputs.setdefault(_checks.name("log", output[0]), []).extend(checked)
        handled.count += 1
        handled.size += size
        if len(handled.outputs) > max_logs or not fits(handled.count, handled.size):
            raise _errors.TooLargeError(
                f"the outputs for LSN {record.lsn} are over a commit's limit of {max_logs} logs, "
                f"{_checks.MAX_BATCH_RECORDS} records or {_checks.MAX_BATCH_BYTES} bytes"
            )
    return handled


def fill_commit(commit: pb.Commit, outputs: dict[str, list[Checked]]) -> None:
    for log, records in outputs.items():
        _messages.fill_append(commit.appends.add(), log, 0, records, _checks.UNCONDITIONAL)
