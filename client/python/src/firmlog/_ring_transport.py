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
from firmlog._connector import FRESH_SECONDS
from firmlog._errors import FirmlogError, Outcome
from firmlog._link import Link
from firmlog._types import AppendResult
from firmlog.v1 import firmlog_pb2 as pb

# From firmlog.h.
_OK, _FULL, _CLOSED = 0, -2, -5
_BATCH_RESUME, _BATCH_EXPECTS_KEY_LSN = 1, 2
_RESULT_FAILED, _RESULT_DUPLICATE = 1, 2
_RESULT_BYTES = 640
_RESULT_LEADER_OFFSET, _RESULT_LEADER_BYTES = 448, 128
_RESULT = struct.Struct("=4IQQqQQQ")  # A firmlog_result, up to its message.

# From docs/format.md.
_HAS_KEY, _HAS_HEADERS = 1 << 24, 1 << 25
_WORD = struct.Struct("<I").pack
_HEADER_SIZES = struct.Struct("<BH").pack

_SONAME = "libfirmlog.so.0"
_REAP_CAPACITY = 64
# Python handles no signal during a C call, so a caller waits in slices. So does
# a wait that must notice a silent daemon.
_SLICE_SECONDS = 0.05


class _CBatch(ctypes.Structure):
    _fields_ = (
        ("log", ctypes.c_char_p),
        ("log_size", ctypes.c_size_t),
        ("producer", ctypes.c_char_p),
        ("producer_size", ctypes.c_size_t),
        ("records", ctypes.c_char_p),
        ("records_size", ctypes.c_size_t),
        ("log_id", ctypes.c_uint64),
        ("sequence", ctypes.c_uint64),
        ("fence_token", ctypes.c_uint64),
        ("expected_next_lsn", ctypes.c_uint64),
        ("expected_key_lsn", ctypes.c_uint64),
        ("flags", ctypes.c_uint64),
    )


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
        body, key, headers = record
        flags, prefix = 0, b""
        if key:
            flags |= _HAS_KEY
            prefix += len(key).to_bytes(2, "little") + key
        if headers:
            flags |= _HAS_HEADERS
            prefix += bytes([len(headers)]) + b"".join(
                [_HEADER_SIZES(len(n), len(v)) + n.encode() + v for n, v in headers]
            )
        parts += _WORD(flags | len(prefix) + len(body)), prefix, body
    return b"".join(parts)


def _daemon_gone() -> FirmlogError:
    return _errors.UnavailableError("the daemon has gone", Outcome.UNKNOWN)


class RingTransport:
    """See Transport. The session ends if `link` is found to be silent."""

    def __init__(self, endpoint: Endpoint, link: Link | None, spin: float, deadline: float) -> None:
        self.endpoint = endpoint
        self._link = link
        self._library = _load(os.environ.get("FIRMLOG_LIBRARY") or _SONAME)
        self._results = (ctypes.c_uint64 * (_RESULT_BYTES // 8 * _REAP_CAPACITY))()
        self._results_address = ctypes.addressof(self._results)
        self._batch = _CBatch()
        self._batch_address = ctypes.addressof(self._batch)
        self._refused: tuple[Batch, int, bytes] | None = None
        self._aborted = False
        self._last_heard = 0.0
        ring = ctypes.c_void_p()
        timeout = int(max(0.0, deadline - time.monotonic()) * 1e9)
        path = os.fsencode(endpoint.target)
        code = self._library.attach(
            path, int(spin * 1e9), timeout, ctypes.byref(ring), self._results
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
        flags, _, _, _, first, last, nanos, log_id, _, _ = _RESULT.unpack_from(
            self._results, offset
        )
        if flags & _RESULT_FAILED:
            return self._failure(offset)
        return AppendResult(first, last, nanos, flags & _RESULT_DUPLICATE != 0, log_id)

    def is_open(self) -> bool:
        if self._link and self._link.silent:
            return False
        now = time.monotonic()
        if now - self._last_heard > FRESH_SECONDS:
            if self._library.reap(self._ring, self._results_address, 1, 0) == _CLOSED:
                return False
            self._last_heard = now
        return True

    def send(self, batch: Batch, *, resume: bool) -> bool:
        refused, self._refused = self._refused, None
        if refused and refused[0] is batch and refused[1] == batch.count:
            packed = refused[2]
        else:
            packed = _pack(batch.records)
        slot = self._batch
        slot.log = batch.lane.log.encode()
        slot.log_size = len(batch.lane.log)
        slot.log_id = batch.lane.log_id
        slot.producer = batch.producer.encode()
        slot.producer_size = len(batch.producer)
        slot.sequence = batch.sequence if batch.producer else 0
        slot.records = packed
        slot.records_size = len(packed)
        slot.fence_token, slot.expected_next_lsn, key_lsn = batch.conditions
        slot.expected_key_lsn = key_lsn or 0
        slot.flags = _BATCH_RESUME * resume | _BATCH_EXPECTS_KEY_LSN * (key_lsn is not None)
        code = self._library.submit(self._ring, self._batch_address)
        if code == _FULL:
            self._refused = batch, batch.count, packed
            return False
        assert code == _OK, "the batch was checked"
        return True

    def flush(self) -> None:
        """A batch is visible to the daemon as soon as it is sent."""

    def receive(self, timeout: float) -> list[Answer]:
        if self._link:
            if self._link.silent:
                raise _errors.went_silent()
            timeout = min(timeout, _SLICE_SECONDS)
        count = self._library.reap(
            self._ring, self._results_address, _REAP_CAPACITY, int(timeout * 1e9)
        )
        if count == _CLOSED:
            raise _daemon_gone()
        return [self._answer(i * _RESULT_BYTES) for i in range(count)]

    def exchange(self, batch: Batch) -> Answer:
        sent = self.send(batch, resume=True)
        assert sent, "an empty ring takes any batch"
        left = batch.deadline - batch.first_sent
        while left > 0 and not self._aborted:
            nanos = int(min(left, _SLICE_SECONDS) * 1e9)
            count = self._library.reap(self._ring, self._results_address, 1, nanos)
            if count == 1:
                return self._answer(0)
            if count == _CLOSED:
                return _daemon_gone()
            if self._link and self._link.silent:
                return _errors.went_silent()
            left = batch.deadline - time.monotonic()
        return _errors.DeadlineExceededError("the daemon is silent", Outcome.UNKNOWN)

    def wake(self) -> None:
        self._library.interrupt(self._ring)

    def abort(self) -> None:
        self._aborted = True

    def close(self) -> None:
        ring, self._ring = self._ring, None
        self._library.detach(ring)
