"""A destination for the standard logging module."""

from __future__ import annotations

import atexit
import contextlib
import logging
import multiprocessing.util
import os
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from firmlog import _address, _checks, _entry
from firmlog._connector import Connector, Settings
from firmlog._courier import Courier
from firmlog._errors import FirmlogError, InvalidArgumentError
from firmlog._log import Log
from firmlog._sink import HELPER_ERRORS, Destination, Sink
from firmlog._spool import Spool, report_line
from firmlog._types import NewRecord, Tls


class LogHandler(logging.Handler):
    """Appends each message as a record with the headers `level` and `logger`.

    The body is a JSON object of `time`, `level`, `msg` and the `extra=` fields, or
    else what the handler's formatter gives.

    A logging call never waits for the daemon, which need not be up. Records are
    held until it takes them, and new ones are dropped while the buffer is full.
    handleError() is told when an outage begins, and in the end how many records it
    cost. The handler connects by itself, also in the child of a fork.

    Args:
        log: Where to append: a log's name, or a Log, whose client's address and
            credentials then apply. Flushing or closing that client flushes the handler.
        level: The least level to handle.
        wait: Whether a logging call returns only once its record is durable. Then
            nothing is held, and each failure goes to handleError().
        address: With a log's name, as for connect().
        tls: Likewise; a Tls or a mapping of its fields.
        token: Likewise.
        max_buffered_bytes: Bounds the records that are held.
        flush_timeout: For how many seconds flush() and close() wait for a daemon
            that takes nothing.
    """

    def __init__(
        self,
        log: Log | str,
        level: int | str = logging.NOTSET,
        *,
        wait: bool = False,
        address: str | None = None,
        tls: Tls | Mapping[str, Any] | None = None,
        token: str | None = None,
        max_buffered_bytes: int = 32 << 20,
        flush_timeout: float = 5.0,
    ) -> None:
        if not isinstance(log, Log):
            tls = Tls(**tls) if isinstance(tls, Mapping) else tls
            settings = Settings(_address.parse(address), 30.0, tls, token)
            Connector(settings)  # Refuses bad settings now, and connects to nothing.
            self._destination = Destination(settings, _checks.name("log", log), 0)
        elif address or tls or token:
            raise InvalidArgumentError("address, tls and token go with a log's name, not a Log")
        else:
            self._destination = Destination(log._connector.settings, log.name, log.log_id)
        self._log = log if isinstance(log, Log) else None
        self._wait = wait
        self._max_buffered_bytes = _checks.unsigned("max_buffered_bytes", max_buffered_bytes)
        self._flush_timeout = _checks.seconds("flush_timeout", flush_timeout)
        self._start_afresh()
        super().__init__(level)
        # What the client logs while it appends must not cause another append.
        self.addFilter(lambda r: r.name != "firmlog" and r.name.partition(".")[0] != "grpc")
        _handlers.add(self)
        if self._log:
            self._log._client._handlers.add(self)

    def _start_afresh(self) -> None:
        # Not `self.lock`, which logging.shutdown() holds while it flushes.
        self._mutex = threading.RLock()
        self._spool: Spool | Courier | None = None
        # While a spool starts, during which a signal handler may log.
        self._unheld: list[NewRecord] = []
        self._sink = Sink(self._destination)
        self._closes_with_worker = False

    def handle(self, record: logging.LogRecord) -> bool:
        """Takes no lock: a call that waits with one would block a callback that logs."""
        passed: object = self.filter(record)
        if passed:
            self.emit(passed if isinstance(passed, logging.LogRecord) else record)
        return bool(passed)

    def emit(self, record: logging.LogRecord) -> None:
        """Appends the record."""
        try:
            # basicConfig() gives this format to handlers that were left without one.
            own_format = getattr(self.formatter, "_fmt", "") != logging.BASIC_FORMAT
            if self.formatter and own_format:
                entry = _entry.as_text(record, self.format(record))
            else:
                entry = _entry.as_json(record)
            if not self._wait:
                self._hold(entry)
            elif self._log:
                self._log.append_batch([entry])
            else:
                self._sink.append([entry], self._destination.settings.timeout)
        except Exception:
            self.handleError(record)

    def _hold(self, entry: NewRecord) -> None:
        with self._mutex:
            if not self._unheld and self._spool and self._spool.put(entry):
                return
            self._unheld.append(entry)
            if len(self._unheld) > 1:
                return
            try:
                self._close_with_the_worker()
                self._start_spool()
            finally:
                self._unheld.clear()

    def _start_spool(self) -> None:
        # A frozen program has no interpreter to start, and a confined one may not reach it.
        wants_courier = _forked and not getattr(sys, "frozen", False)
        settings = self._destination, self._max_buffered_bytes
        self._spool = None
        try:
            if wants_courier:
                with contextlib.suppress(*HELPER_ERRORS):
                    self._spool = Courier(*settings, self._flush_timeout, self._report)
            while self._unheld:
                if self._spool and self._spool.put(self._unheld[0]):
                    del self._unheld[0]
                else:
                    self._spool = Spool(*settings, self._report)
        except RuntimeError:  # Python 3.12 starts no thread during exit.
            self._sink.append(self._unheld, self._flush_timeout)

    def _close_with_the_worker(self) -> None:
        """A worker of multiprocessing may end without logging.shutdown()."""
        if multiprocessing.parent_process() and not self._closes_with_worker:
            self._closes_with_worker = True
            multiprocessing.util.Finalize(None, self.close, exitpriority=-100)

    def _report(self, failure: FirmlogError) -> None:
        try:
            raise failure
        except FirmlogError:
            # A subclass that raises must not end the spool's thread.
            with contextlib.suppress(Exception):
                self.handleError(logging.makeLogRecord({"name": "firmlog", "msg": str(failure)}))

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """Prints a failure to append as one line: its traceback would say nothing."""
        failure = sys.exc_info()[1]
        if not isinstance(failure, FirmlogError):
            super().handleError(record)
        elif logging.raiseExceptions and sys.stderr:
            with contextlib.suppress(OSError, ValueError):
                sys.stderr.write(report_line(self._destination, failure))

    def flush(self) -> None:
        """Waits for the records so far, until none has gone out for `flush_timeout`."""
        self._flush(self._flush_timeout)

    def _flush(self, timeout: float) -> None:
        if (spool := self._spool) and not _is_configuring():
            spool.flush(min(timeout, self._flush_timeout))

    def close(self) -> None:
        """Flushes, reports what is left as dropped, and disconnects until the next record."""
        if _is_configuring():
            # It may well stay in use, but logging.shutdown() will have forgotten it.
            atexit.register(self.close)
        else:
            with self._mutex:
                spool, self._spool = self._spool, None
            if spool:
                spool.close(self._flush_timeout)
            self._sink.close()
        super().close()


def _is_configuring() -> bool:
    """dictConfig() flushes and closes the old handlers under a lock that grpcio needs."""
    return bool(logging._lock._is_owned())  # type: ignore[attr-defined]


def _leave_records_to_the_parent() -> None:
    global _forked
    _forked = True
    for handler in _handlers:
        if isinstance(handler._spool, Courier):
            handler._spool.let_go()
        handler._log = None
        handler._start_afresh()


_forked = False
_handlers: weakref.WeakSet[LogHandler] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_records_to_the_parent)
