"""A destination for the standard logging module."""

from __future__ import annotations

import contextlib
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
        self._last: AppendFuture | None = None
        # What the client logs while it appends must not cause another append.
        self.addFilter(lambda r: r.name != "firmlog" and r.name.partition(".")[0] != "grpc")

    def emit(self, record: logging.LogRecord) -> None:
        """Appends the record."""
        try:
            body = self.format(record).encode(errors="backslashreplace")
            headers = ("level", record.levelname), ("logger", record.name)
            if self._wait:
                self._log.append(body, headers=headers)
            else:
                self._last = self._log.submit(body, headers=headers)
                self._last.add_done_callback(lambda future: self._check(future, record))
        except Exception:
            self.handleError(record)

    def _check(self, future: AppendFuture, record: logging.LogRecord) -> None:
        try:
            future.result()
        except FirmlogError:
            self.handleError(record)

    def flush(self) -> None:
        """Waits until every record so far is durable or has failed."""
        if last := self._last:
            with contextlib.suppress(FirmlogError):  # handleError() has it.
                last.result()

    def close(self) -> None:
        """Flushes."""
        self.flush()
        super().close()
