"""An append session over the shared-memory ring, through libfirmlog's C API."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import time

from firmlog import _checks, _errors
from firmlog._address import Endpoint
from firmlog._batch import Answer, Batch
from firmlog._connector import FRESH_SECONDS, Connector
from firmlog._errors import FirmlogError, Outcome
from firmlog._types import AppendResult
from firmlog._waiting import SLICE_SECONDS
from firmlog.v1 import firmlog_pb2 as pb

# From firmlog.h.
_OK, _FULL, _CLOSED = 0, -2, -5
_BATCH_EXPECTS_KEY_LSN, _BATCH_NUMBERED, _BATCH_RESENT, _BATCH_COMMIT = 2, 4, 8, 16
_RESULT_FAILED, _RESULT_DUPLICATE = 1, 2
_RESULT_BYTES = 640
_RESULT_LEADER_OFFSET, _RESULT_LEADER_BYTES = 448, 128
_RESULT = struct.Struct("=4IQQqQQQ")  # A firmlog_result, up to its message.
_STORED = struct.Struct("I12xQQqQ528xPQ")  # Its flags, LSNs, time, log id and parts.
_PART = struct.Struct("=QQqQ")
_NUMBERS = struct.Struct("=6Q16s3Q")  # A firmlog_numbered_batch, from its log_id on.

# From docs/format.md.
_HAS_KEY, _HAS_HEADERS, _HAS_TIME = 1 << 24, 1 << 25, 1 << 27
_WORD = struct.Struct("<I").pack
_TIME = struct.Struct("<q").pack
_SHORT_KEY_SIZE, _LONG_KEY_SIZE = struct.Struct("<H").pack, struct.Struct("<2xI").pack
_HEADER_SIZES = struct.Struct("<BH").pack

_SONAME = "libfirmlog.so.0"
_REAP_CAPACITY = 64


class _CBatch(ctypes.Structure):
    """A firmlog_numbered_batch. One call of struct sets its numbers faster than ctypes can."""

    _fields_ = (
        ("log", ctypes.c_char_p),
        ("log_size", ctypes.c_size_t),
        ("producer", ctypes.c_char_p),
        ("producer_size", ctypes.c_size_t),
        ("records", ctypes.c_char_p),
        ("records_size", ctypes.c_size_t),
        ("numbers", ctypes.c_uint64 * (_NUMBERS.size // 8)),
    )


_NUMBERS_OFFSET = _CBatch.numbers.offset


class _Library:
    def __init__(self, path: str) -> None:
        waiting = ctypes.CDLL(path)
        # These keep the GIL: winning it back from a busy thread takes 5 ms.
        instant = ctypes.PyDLL(path)
        pointer, nanos = ctypes.c_void_p, ctypes.c_int64
        self.attach = waiting.firmlog_attach
        self.attach.argtypes = (ctypes.c_char_p, nanos, nanos, pointer, pointer)
        self.reap = waiting.firmlog_reap
        self.reap.argtypes = (pointer, pointer, ctypes.c_int, nanos)
        self.submit = instant.firmlog_submit
        self.submit.argtypes = (pointer, pointer)
        self.interrupt = instant.firmlog_interrupt
        self.detach = waiting.firmlog_detach
        for function in self.interrupt, self.detach:
            function.argtypes = (pointer,)
            function.restype = None


@functools.cache
def _load(path: str) -> _Library:
    try:
        return _Library(path)
    except (OSError, AttributeError) as error:
        raise _errors.InvalidArgumentError(
            f"a ring: address needs the C library {_SONAME} ({error}). In a checkout of firmlog, "
            "run `scripts/test build && sudo cmake --install build && sudo ldconfig`, or set "
            "FIRMLOG_LIBRARY to the library's path. A unix: address needs no library."
        ) from None


def _pack(records: list[_checks.Checked]) -> bytes:
    parts: list[bytes] = []
    for record in records:
        if isinstance(record, bytes):
            parts += _WORD(len(record)), record
            continue
        body, key, headers, writer_time = record
        flags, prefix = 0, b""
        if writer_time is not None:
            flags, prefix = _HAS_TIME, _TIME(writer_time)
        if key:
            flags |= _HAS_KEY
            prefix += (_SHORT_KEY_SIZE if len(key) <= 0xFFFF else _LONG_KEY_SIZE)(len(key)) + key
        if headers:
            flags |= _HAS_HEADERS
            prefix += bytes([len(headers)]) + b"".join(
                [_HEADER_SIZES(len(n), len(v)) + n.encode() + v for n, v in headers]
            )
        parts += _WORD(flags | len(prefix) + len(body)), prefix, body
    return b"".join(parts)


class RingTransport:
    """See Transport. With other endpoints to turn to, a link tells of a silent daemon."""

    def __init__(self, connector: Connector, endpoint: Endpoint, deadline: float) -> None:
        self.endpoint = endpoint
        self._client_id = connector.client_id
        watched = connector.route.has_choice
        self._link = connector.link_to(endpoint, deadline, fresh=True) if watched else None
        self._library = _load(os.environ.get("FIRMLOG_LIBRARY") or _SONAME)
        self._results = (ctypes.c_uint64 * (_RESULT_BYTES // 8 * _REAP_CAPACITY))()
        self._results_address = ctypes.addressof(self._results)
        self._batch = _CBatch(log=b"", producer=b"")
        self._batch_address = ctypes.addressof(self._batch)
        self._refused: tuple[Batch, int, bytes] | None = None
        self._names = "", ""  # Those in `_batch`.
        self._last_heard = 0.0
        ring = ctypes.c_void_p()
        timeout = int(max(0.0, deadline - time.monotonic()) * 1e9)
        path = os.fsencode(endpoint.target)
        code = self._library.attach(
            path, int(connector.settings.spin * 1e9), timeout, ctypes.byref(ring), self._results
        )
        if code != _OK:
            raise self._failure(0)
        self._ring = ring.value

    def _failure(self, offset: int) -> FirmlogError:
        _, reason, outcome, size, *_, actual, end = _RESULT.unpack_from(self._results, offset)
        start = self._results_address + offset
        message = ctypes.string_at(start + _RESULT.size, size).decode(errors="replace")
        padded = ctypes.string_at(start + _RESULT_LEADER_OFFSET, _RESULT_LEADER_BYTES)
        leader = padded.partition(b"\0")[0].decode(errors="replace")
        error = pb.Error(
            reason=reason,
            outcome=outcome,
            message=message,
            actual=actual,
            actual_end=end,
            leader=leader,
        )
        return _errors.from_proto(error)

    def _answer(self, offset: int) -> Answer:
        flags, first, last, nanos, log_id, parts, count = _STORED.unpack_from(self._results, offset)
        if flags & _RESULT_FAILED:
            return self._failure(offset)
        duplicate = flags & _RESULT_DUPLICATE != 0
        if last:
            return AppendResult(first, last, nanos, duplicate, log_id)
        fields = _PART.iter_unpack(ctypes.string_at(parts, count * _PART.size) if count else b"")
        return [AppendResult(first, last, at, duplicate, log) for first, last, at, log in fields]

    def is_open(self) -> bool:
        if self._link and self._link.silent:
            return False
        now = time.monotonic()
        if now - self._last_heard > FRESH_SECONDS:
            if self._library.reap(self._ring, self._results_address, 1, 0) == _CLOSED:
                return False
            self._last_heard = now
        return True

    def send(self, batch: Batch, answered_below: int) -> bool:
        refused, self._refused = self._refused, None
        flags = _BATCH_NUMBERED | _BATCH_RESENT * batch.in_doubt
        if batch.commit is not None:
            data = batch.commit
            flags |= _BATCH_COMMIT
        elif refused and refused[0] is batch and refused[1] == len(batch.records):
            data = refused[2]
        else:
            data = _pack(batch.records)
        producer = batch.writer.producer if batch.writer else ""
        fence_token, next_lsn, key_lsn = batch.conditions
        slot = self._batch
        if self._names != (batch.log, producer):  # Setting a pointer is slow.
            slot.log, slot.log_size = batch.log.encode(), len(batch.log)
            slot.producer, slot.producer_size = producer.encode(), len(producer)
            self._names = batch.log, producer
        slot.records, slot.records_size = data, len(data)
        _NUMBERS.pack_into(
            slot,
            _NUMBERS_OFFSET,
            batch.log_id,
            batch.sequence if producer else 0,
            fence_token,
            next_lsn,
            key_lsn or 0,
            flags | _BATCH_EXPECTS_KEY_LSN * (key_lsn is not None),
            self._client_id,
            batch.number,
            answered_below,
            batch.after_batch,
        )
        code: int = self._library.submit(self._ring, self._batch_address)
        if code == _FULL:
            self._refused = batch, len(batch.records), data
        elif code != _OK:  # The batch was checked, so it is the flags that it does not know.
            raise _errors.too_old(_SONAME)
        return code == _OK

    def receive(self, timeout: float) -> list[Answer]:
        if self._link:
            if self._link.silent:
                raise _errors.went_silent()
            timeout = min(timeout, SLICE_SECONDS)  # To notice its silence.
        count = self._library.reap(
            self._ring, self._results_address, _REAP_CAPACITY, int(timeout * 1e9)
        )
        if count == _CLOSED:
            raise _errors.daemon_gone(Outcome.UNKNOWN)
        return [self._answer(i * _RESULT_BYTES) for i in range(count)]

    def exchange(self, batch: Batch) -> Answer | None:
        try:
            sent = self.send(batch, batch.number)
        except FirmlogError as error:
            return error
        assert sent, "an empty ring takes any batch"
        left = batch.deadline - time.monotonic()
        while left > 0 and batch.answer is None:  # A close gives it one.
            # Python handles no signal during a C call.
            nanos = int((left if left < SLICE_SECONDS else SLICE_SECONDS) * 1e9)
            count = self._library.reap(self._ring, self._results_address, 1, nanos)
            if count == 1:
                return self._answer(0)
            if count == _CLOSED:
                return _errors.daemon_gone(Outcome.UNKNOWN)
            if self._link and self._link.silent:
                return _errors.went_silent()
            left = batch.deadline - time.monotonic()
        return None

    def wake(self) -> None:
        self._library.interrupt(self._ring)

    def close(self) -> None:
        ring, self._ring = self._ring, None
        self._library.detach(ring)
