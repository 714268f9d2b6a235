"""Holds a logging handler's records until the daemon takes them."""

from __future__ import annotations

import math
import queue
import threading
import time
from collections.abc import Callable

from firmlog import _errors
from firmlog._errors import FirmlogError, Outcome
from firmlog._sink import Destination, OnDelay, Sink
from firmlog._types import NewRecord

# About what Python needs for a record, besides its body.
_RECORD_COST_BYTES = 400
_BATCH_BYTES = 512 << 10
# As long as the client can send a batch again without storing it twice.
_APPEND_SECONDS = 240.0
_RETRY_SECONDS = 0.25
# A shorter outage that costs no record is not worth a word.
_QUIET_SECONDS = 5.0
_IDLE_SECONDS = 60.0
_DISCONNECT_SECONDS = 0.5
# Refusals that waiting does not cure.
_FINAL = (*_errors.PERMANENT, _errors.FencedError, _errors.TooLargeError)


def _cost(record: NewRecord) -> int:
    return len(record.body) + sum(map(len, dict(record.headers).values())) + _RECORD_COST_BYTES


def report_line(destination: Destination, failure: FirmlogError) -> str:
    return f"firmlog: logging to {destination.log}: {type(failure).__name__}: {failure}\n"


class Spool:
    """Thread-safe. Its thread sends one batch at a time, and ends when it has long been idle.

    `report` is told when an outage begins and, if it cost records, when it ends.
    """

    def __init__(
        self, destination: Destination, max_bytes: int, report: Callable[[FirmlogError], None]
    ) -> None:
        self._sink = Sink(destination)
        self._max_bytes = max_bytes
        self._report = report
        self._queue: queue.SimpleQueue[NewRecord | None] = queue.SimpleQueue()

        # Reentrant, since a signal handler or a finalizer may log.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._closed = False
        self._bytes = 0
        # Counts of records.
        self._accepted = self._settled = self._in_flight = 0
        self._progressed_at = self._gave_up_at = -math.inf
        # The outage.
        self._cause: FirmlogError | None = None
        self._announced = False
        self._dropped = self._uncertain = 0

        self._thread = threading.Thread(target=self._run, name="firmlog-handler", daemon=True)
        self._thread.start()

    def put(self, record: NewRecord) -> bool:
        """Takes the record or counts it as dropped, unless the spool has closed. Never waits."""
        cost = _cost(record)
        with self._lock:
            if self._closed:
                return False
            if self._bytes and self._bytes + cost > self._max_bytes:
                self._dropped += 1
            else:
                self._bytes += cost
                self._accepted += 1
                self._queue.put(record)
        return True

    def flush(self, timeout: float) -> None:
        """Waits for the records so far, until none has been settled for `timeout`."""
        with self._lock:
            goal, since = self._accepted, time.monotonic()
            while self._settled < goal and not self._closed:
                now = time.monotonic()
                since = now if self._sink.starting else max(since, self._progressed_at)
                if now >= since + timeout:
                    self._gave_up_at = now
                    return
                self._changed.wait(min(since + timeout - now, _RETRY_SECONDS))

    def close(self, timeout: float) -> None:
        """Flushes, unless that has just failed as in logging.shutdown(), and drops the rest."""
        if time.monotonic() - self._gave_up_at > 0.05:
            self.flush(timeout)
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._queue.put(None)
            self._changed.notify_all()
            if self._settled < self._accepted:
                self._cause = self._cause or _errors.went_silent()
            self._dropped += self._accepted - self._settled
            self._uncertain += self._in_flight
            toll = self._end_outage()
        if toll:
            self._report(toll)
        if self._thread is not threading.current_thread():
            self._thread.join(_DISCONNECT_SECONDS)

    def _end_outage(self) -> FirmlogError | None:
        """Needs the lock. Returns what to report."""
        cause, dropped, uncertain = self._cause, self._dropped, self._uncertain
        self._cause, self._announced, self._dropped, self._uncertain = None, False, 0, 0
        if not dropped:
            return None
        cause = cause or _errors.LimitReachedError("the handler's buffer was full")
        doubt = f", of which {uncertain} may be stored" if uncertain else ""
        plural = "s" * (dropped != 1)
        return type(cause)(f"dropped {dropped} record{plural}{doubt}: {cause.message}")

    # For its thread.

    def _run(self) -> None:
        try:
            while batch := self._next_batch():
                self._deliver(batch)
        except _ClosedError:
            pass
        finally:
            self._sink.close()

    def _next_batch(self) -> list[NewRecord]:
        """Is empty once the spool has closed."""
        batch: list[NewRecord] = []
        size = 0
        while not batch or (size < _BATCH_BYTES and not self._queue.empty()):
            try:
                record = self._queue.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    # An outage that was announced is remembered, so as not to announce it again.
                    if self._queue.empty() and not self._announced:
                        self._closed = True
                        return []
                continue
            if record is None:
                return []
            batch.append(record)
            size += _cost(record)
        return batch

    def _deliver(self, batch: list[NewRecord]) -> None:
        began = time.monotonic()

        def on_delay(cause: FirmlogError) -> None:
            self._note(cause, lasting=time.monotonic() - began >= _QUIET_SECONDS)

        while failure := self._attempt(batch, on_delay):
            # Sending it again after an unknown outcome could store it twice.
            if isinstance(failure, _FINAL) or failure.outcome is Outcome.UNKNOWN:
                self._note(failure, lasting=True)
                break
            self._in_flight = 0
            on_delay(failure)
            time.sleep(_RETRY_SECONDS)
        self._settle(batch, failure)

    def _attempt(self, batch: list[NewRecord], on_delay: OnDelay) -> FirmlogError | None:
        self._in_flight = len(batch)
        try:
            self._sink.append(batch, _APPEND_SECONDS, on_delay)
        except FirmlogError as failure:
            return failure
        except Exception as error:  # Such as a lack of threads or descriptors.
            return FirmlogError(repr(error), Outcome.UNKNOWN)
        return None

    def _note(self, cause: FirmlogError, *, lasting: bool) -> None:
        with self._lock:
            if self._closed:
                raise _ClosedError
            self._cause = _errors.duplicate(cause)  # Without its traceback.
            announce = not self._announced and (lasting or self._dropped > 0)
            self._announced |= announce
        if announce:
            self._report(type(cause)(f"records are not being stored: {cause.message}"))

    def _settle(self, batch: list[NewRecord], failure: FirmlogError | None) -> None:
        with self._lock:
            if self._closed:
                raise _ClosedError
            self._bytes -= sum(map(_cost, batch))
            self._in_flight = 0
            if failure:
                self._dropped += len(batch)
                self._uncertain += len(batch) * (failure.outcome is Outcome.UNKNOWN)
            toll = (
                self._end_outage() if not failure and self._bytes <= self._max_bytes / 2 else None
            )
        if toll:
            self._report(toll)
        with self._lock:
            self._settled += len(batch)
            self._progressed_at = time.monotonic()
            self._changed.notify_all()


class _ClosedError(BaseException):
    """Ends the spool's thread."""
