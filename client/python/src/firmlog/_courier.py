"""A spool that outlives its process, for the child of a fork.

Such a child often leaves by os._exit(), which ends its threads and runs no hook. So
each record goes at once into a pipe, which a helper reads to its end.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
import select
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any, BinaryIO

from firmlog import _waiting
from firmlog._errors import FirmlogError, Outcome, UnavailableError
from firmlog._sink import HELPER_SECONDS, Destination, start_helper
from firmlog._spool import Spool, report_line
from firmlog._types import NewRecord

# A message goes in parts that a pipe takes whole, so a signal handler may log or raise
# in the middle of one. Each starts with the message's number, the part's size, and
# whether it is the last.
_PART = struct.Struct("=QH?")


class Courier:
    """Is used as a Spool is, and waits only for its helper. Thread-safe."""

    def __init__(
        self,
        destination: Destination,
        max_bytes: int,
        flush_timeout: float,
        report: Callable[[FirmlogError], None],
    ) -> None:
        self._report = report
        self._numbers = itertools.count()
        self._flushes: dict[int, threading.Event] = {}
        self._helper = start_helper(__name__, (destination, max_bytes, flush_timeout))
        theirs, ours = os.pipe()
        self._pipe = open(ours, "wb", buffering=0)  # noqa: SIM115
        with open(theirs, "rb"):
            reduction.send_handle(self._helper, theirs, 0)
        os.set_blocking(self._helper.fileno(), True)  # socket.setdefaulttimeout() undoes it there.
        self._thread = threading.Thread(target=self._listen, name="firmlog-handler", daemon=True)
        self._thread.start()

    def put(self, record: NewRecord) -> bool:
        """Hands the record over, unless the helper has gone."""
        return self._send(next(self._numbers), record)

    def flush(self, timeout: float) -> None:
        number = next(self._numbers)
        done = self._flushes[number] = threading.Event()
        if self._send(number, timeout):
            _waiting.in_slices(done.wait, timeout + HELPER_SECONDS)
        del self._flushes[number]

    def close(self, timeout: float) -> None:
        self._send(next(self._numbers), None)  # Another process may hold the pipe open.
        self._pipe.close()
        if self._thread is not threading.current_thread():
            _waiting.join(self._thread, timeout + HELPER_SECONDS)

    def let_go(self) -> None:
        """Closes this process's ends, so that the helper can tell when its owner has gone."""
        self._pipe.close()
        self._helper.close()

    def _send(self, number: int, message: NewRecord | float | None) -> bool:
        data, step = pickle.dumps(message), select.PIPE_BUF - _PART.size
        try:
            for start in range(0, len(data), step):
                part = data[start : start + step]
                self._pipe.write(_PART.pack(number, len(part), start + step >= len(data)) + part)
        except (OSError, ValueError):
            return False
        return True

    def _listen(self) -> None:
        try:
            while (answer := self._helper.recv()) is not None:
                if isinstance(answer, FirmlogError):
                    self._report(answer)
                elif done := self._flushes.get(answer):
                    done.set()
        except (OSError, EOFError):
            message = "the process that appends for this one ended, with any records that it held"
            self._report(UnavailableError(message, Outcome.UNKNOWN))
        self.let_go()
        for done in list(self._flushes.values()):
            done.set()


def _messages(pipe: BinaryIO) -> Iterator[tuple[int, Any]]:
    begun: dict[int, bytearray] = {}
    while head := pipe.read(_PART.size):
        number, size, last = _PART.unpack(head)
        begun.setdefault(number, bytearray()).extend(pipe.read(size))
        if last:
            yield number, pickle.loads(begun.pop(number))


def serve(owner: Connection, settings: tuple[Destination, int, float]) -> None:
    """Is the helper. It never stops reading, whatever the daemon does."""
    destination, max_bytes, flush_timeout = settings
    lock = threading.Lock()

    def answer(message: FirmlogError | int | None) -> None:
        try:
            with lock:
                owner.send(message)
        except OSError:
            if isinstance(message, FirmlogError) and sys.stderr:
                with contextlib.suppress(OSError):
                    sys.stderr.write(report_line(destination, message))

    def flush(spool: Spool, timeout: float, number: int) -> None:
        spool.flush(timeout)
        answer(number)

    spool = Spool(destination, max_bytes, answer)
    with open(reduction.recv_handle(owner), "rb") as pipe:
        for number, message in _messages(pipe):
            if message is None:
                break
            if not isinstance(message, NewRecord):
                threading.Thread(target=flush, args=[spool, message, number], daemon=True).start()
            elif not spool.put(message):
                spool = Spool(destination, max_bytes, answer)
                spool.put(message)
    spool.close(flush_timeout)
    answer(None)
