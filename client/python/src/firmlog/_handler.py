"""A destination for the standard logging module."""

from __future__ import annotations

import logging

from firmlog._append import AppendFuture
from firmlog._client import Log
from firmlog._errors import FirmlogError


class LogHandler(logging.Handler):
    """Appends each formatted message, with the headers `level` and `logger`.

    Failures go to handleError(), as with any handler. Closing the handler leaves
    the client open.

    Args:
        log: Where to append.
        level: The least level to handle.
        wait: Whether a logging call returns only once its record is durable.
            Otherwise it waits only while the client's buffer is full.
    """

    def __init__(self, log: Log, level: int | str = logging.NOTSET, *, wait: bool = False) -> None:
        super().__init__(level)
        self._log = log
        self._wait = wait
        # What the client logs while it appends must not cause another append.
        self.addFilter(lambda r: r.name != "firmlog" and r.name.partition(".")[0] != "grpc")

    def handle(self, record: logging.LogRecord) -> bool:
        """Takes no lock: a call that waits with one would block a callback that logs."""
        passed: object = self.filter(record)
        if passed:
            self.emit(passed if isinstance(passed, logging.LogRecord) else record)
        return bool(passed)

    def emit(self, record: logging.LogRecord) -> None:
        """Appends the record."""
        try:
            body = self.format(record).encode(errors="backslashreplace")
            headers = ("level", record.levelname), ("logger", record.name)
            if self._wait:
                self._log.append(body, headers=headers)
            else:
                submitted = self._log.submit(body, headers=headers)
                submitted.add_done_callback(lambda future: self._check(future, record))
        except Exception:
            self.handleError(record)

    def _check(self, future: AppendFuture, record: logging.LogRecord) -> None:
        try:
            future.result()
        except FirmlogError:
            self.handleError(record)

    def flush(self) -> None:
        """Waits until every record so far is durable or has failed."""
        if not self._wait:
            pipeline = self._log._pipeline
            pipeline.check_may_wait()
            pipeline.barrier(None).wait()

    def close(self) -> None:
        """Flushes."""
        self.flush()
        super().close()
