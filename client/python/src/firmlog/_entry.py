"""The record that a logging call becomes. docs/clients.md gives its shape, which Go shares."""

from __future__ import annotations

import json
import logging
from datetime import datetime, timezone

from firmlog._types import NewRecord

_MAX_LOGGER_BYTES = 1024
# Leaves room, within a record's 1 MiB, for the headers and for saying that it was cut.
_MAX_BODY_BYTES = (1 << 20) - 4096
# What is kept of each field of a body that is too large.
_CUT_FIELD_BYTES = 64 << 10
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_LEVELS = ("ERROR", 8), ("WARN", 4), ("INFO", 0), ("DEBUG", -4)
_PLAIN = logging.Formatter()
_dump = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=str
).encode


def _utf8(text: str) -> bytes:
    """A lone surrogate becomes its escape, which is also JSON's."""
    return text.encode(errors="backslashreplace")


def _cut(text: str, size: int) -> str:
    return _utf8(text)[:size].decode(errors="ignore")


def _level(number: int) -> str:
    """Names it as Go's log/slog does, whose levels are 4 apart where these are 10."""
    level = (number - logging.INFO) * 4 // 10
    name, base = next((pair for pair in _LEVELS if level >= pair[1]), _LEVELS[-1])
    return name if level == base else f"{name}{level - base:+}"


def _record(body: bytes, level: str, logger: object) -> NewRecord:
    headers = ("level", _utf8(level)), ("logger", _utf8(str(logger))[:_MAX_LOGGER_BYTES])
    return NewRecord(body, headers=headers)


def _json_of(value: object) -> str:
    """What JSON cannot hold, such as nan or a cycle, becomes text."""
    try:
        return _dump(value)
    except Exception:
        try:
            return _dump(str(value))
        except Exception:
            return _dump(f"<unprintable {type(value).__name__}>")


def _field_by_field(fields: dict[str, object]) -> bytes:
    values = {name: _utf8(_json_of(value)) for name, value in fields.items()}
    members = [_utf8(_dump(name)) + b":" + value for name, value in values.items()]
    size = sum(len(member) + 1 for member in members) + 1
    if size <= _MAX_BODY_BYTES:
        return b"{" + b",".join(members) + b"}"
    body = bytearray(b"{")
    for (name, value), member in zip(values.items(), members, strict=True):
        if len(value) > _CUT_FIELD_BYTES:
            text = json.loads(value) if value.startswith(b'"') else value.decode()
            member = _utf8(f"{_dump(name)}:{_dump(_cut(text, _CUT_FIELD_BYTES))}")
        if len(body) + len(member) <= _MAX_BODY_BYTES:
            body += member + b","
    return bytes(body) + b'"truncated":%d}' % size


def as_json(record: logging.LogRecord) -> NewRecord:
    level = _level(record.levelno)
    time = datetime.fromtimestamp(record.created, timezone.utc).isoformat(timespec="microseconds")
    fields: dict[str, object] = {
        "time": time.replace("+00:00", "Z"),
        "level": level,
        "msg": record.getMessage(),
    }
    if record.exc_info and record.exc_info[0]:
        fields["exception"] = _PLAIN.formatException(record.exc_info)
    elif record.exc_text:  # It came from another process.
        fields["exception"] = record.exc_text
    if record.stack_info:
        fields["stack"] = record.stack_info
    for key, value in vars(record).items():
        if key not in _NOT_EXTRA:
            name = str(key)
            while name in fields:
                name += "_"
            fields[name] = value
    try:
        body = _utf8(_dump(fields))
    except Exception:
        body = b""
    if not 0 < len(body) <= _MAX_BODY_BYTES:
        body = _field_by_field(fields)
    return _record(body, level, record.name)


def as_text(record: logging.LogRecord, text: str) -> NewRecord:
    """The level is named as in the formatter's text."""
    body = _utf8(text)
    if len(body) > _MAX_BODY_BYTES:
        body = _utf8(f"{_cut(text, _MAX_BODY_BYTES)} [truncated from {len(body)} bytes]")
    return _record(body, record.levelname, record.name)
