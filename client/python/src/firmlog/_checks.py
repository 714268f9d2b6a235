"""Checks of a caller's input, made before it can be merged with another's."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TypeAlias

from firmlog._errors import InvalidArgumentError, TooLargeError
from firmlog._types import Data, Headers, NewRecord, Record, exact_unix_nanos

MAX_BATCH_RECORDS = 32768
MAX_BATCH_BYTES = 3 << 20
_MAX_RECORD_BYTES = 1 << 20
_MAX_HEADERS = 64
_MAX_HEADER_NAME_BYTES = 255
_MAX_HEADER_VALUE_BYTES = 65535
_HEADER_SURCHARGE_BYTES = 8
_WRITER_TIME_BYTES = 8
_MAX_NAME_BYTES = 128
# Three years: for ever in practice, yet within what every timer accepts.
_MAX_SECONDS = 1e8
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]*")
_ONE_RECORD = (str, bytes, bytearray, memoryview, NewRecord, Record)

# An immutable record within the limits: a bare body, or body, key, headers and writer's time.
Checked: TypeAlias = bytes | tuple[bytes, bytes, list[tuple[str, bytes]], int | None]
# Records, and their size as the limits count it.
Payload: TypeAlias = tuple[list[Checked], int]
# fence_token, expected_next_lsn and expected_key_lsn.
Conditions: TypeAlias = tuple[int, int, int | None]
UNCONDITIONAL: Conditions = (0, 0, None)


def name(kind: str, text: str) -> str:
    """Returns the name of a log, producer, cursor or queue, if it is a valid one."""
    if not isinstance(text, str):
        raise TypeError(f"a {kind} name must be str, not {type(text).__name__}")
    stem = text.removeprefix("~") if kind == "producer" else text
    if len(text) > _MAX_NAME_BYTES or not _NAME.fullmatch(stem):
        raise InvalidArgumentError(
            f"bad {kind} name {text[: _MAX_NAME_BYTES + 1]!r}: use 1 to {_MAX_NAME_BYTES} ASCII "
            "letters, digits and ._-: and start with a letter, a digit or _"
        )
    return text


def unsigned(what: str, number: int) -> int:
    if not isinstance(number, int):
        raise TypeError(f"{what} must be int, not {type(number).__name__}")
    if not 0 <= number < 1 << 64:
        raise InvalidArgumentError(f"{what} must be from 0 to 2**64 - 1, not {number}")
    return number


def conditions(fence_token: int, next_lsn: int, key_lsn: int | None) -> Conditions:
    return (
        unsigned("fence_token", fence_token),
        unsigned("expected_next_lsn", next_lsn),
        None if key_lsn is None else unsigned("expected_key_lsn", key_lsn),
    )


def seconds(what: str, value: float) -> float:
    if math.isnan(value):
        raise InvalidArgumentError(f"{what} must be a number of seconds, not nan")
    return max(0.0, min(value, _MAX_SECONDS))


def to_bytes(what: str, data: Data) -> bytes:
    if type(data) is bytes:
        return data
    if isinstance(data, str):
        try:
            return data.encode()
        except UnicodeEncodeError as error:
            raise InvalidArgumentError(f"{what} is not valid text: {error}") from None
    # bytes() alone would turn a number into so many zeros.
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise TypeError(f"{what} must be bytes or str, not {type(data).__name__}")


def at_most(what: str, size: int, limit: int, unit: str = "bytes") -> None:
    if size > limit:
        raise TooLargeError(f"{what} has {size} {unit}, and the limit is {limit}")


def _header(header_name: str, value: Data) -> tuple[str, bytes]:
    if not isinstance(header_name, str):
        raise TypeError(f"a header name must be str, not {type(header_name).__name__}")
    at_most("a header name", len(header_name), _MAX_HEADER_NAME_BYTES)
    if not (header_name and header_name.isascii() and header_name.isprintable()):
        raise InvalidArgumentError(
            f"bad header name {header_name!r}: it must be printable ASCII, and not empty"
        )
    value = to_bytes("a header value", value)
    at_most("a header value", len(value), _MAX_HEADER_VALUE_BYTES)
    return header_name, value


def _writer_time(time: datetime | int) -> int:
    nanos = exact_unix_nanos(time) if isinstance(time, datetime) else time
    if not isinstance(nanos, int):
        raise TypeError(f"a writer's time must be datetime or int, not {type(time).__name__}")
    if not -(1 << 63) <= nanos < 1 << 63:
        raise InvalidArgumentError(f"the writer's time {time} is out of range: use 1678 to 2261")
    return nanos


def record(
    body: Data, key: Data = b"", headers: Headers = (), writer_time: datetime | int | None = None
) -> Payload:
    body = to_bytes("a body", body)
    size = len(body)
    if key == b"" and not headers and writer_time is None and size <= _MAX_RECORD_BYTES:
        return [body], size
    key = to_bytes("a key", key)
    if isinstance(headers, Mapping):
        headers = headers.items()
    pairs = [_header(*pair) for pair in headers or ()]
    at_most("a record", len(pairs), _MAX_HEADERS, "headers")
    size += len(key) + sum(len(n) + len(v) + _HEADER_SURCHARGE_BYTES for n, v in pairs)
    if writer_time is not None:
        writer_time = _writer_time(writer_time)
        size += _WRITER_TIME_BYTES
    at_most("a record", size, _MAX_RECORD_BYTES)
    return [(body, key, pairs, writer_time)], size


def batch(records: Iterable[Data | NewRecord | Record]) -> Payload:
    if type(records) is not list and isinstance(records, _ONE_RECORD):
        raise TypeError("a batch is a list of records, and this is one record")
    checked: list[Checked] = []
    total = 0
    for item in records:
        if type(item) is bytes and len(item) <= _MAX_RECORD_BYTES:
            checked.append(item)
            total += len(item)
        else:
            if isinstance(item, NewRecord):
                one, size = record(item.body, item.key, item.headers, item.writer_time)
            elif isinstance(item, Record):
                one, size = record(item.body, item.key, item.headers, item.writer_time_unix_nanos)
            else:
                one, size = record(item)
            checked += one
            total += size
        # An endless iterator must not fill the memory.
        if total > MAX_BATCH_BYTES or len(checked) > MAX_BATCH_RECORDS:
            raise TooLargeError(
                f"the batch is over the limit of {MAX_BATCH_RECORDS} records "
                f"or {MAX_BATCH_BYTES} bytes"
            )
    if not checked:
        raise InvalidArgumentError("the batch has no records")
    return checked, total
