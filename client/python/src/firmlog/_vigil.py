"""Ends the calls whose daemons have gone silent. grpcio cannot wait for a response with a limit."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
import time
from collections.abc import Iterator
from typing import Any

from firmlog._link import Link


@dataclasses.dataclass(eq=False)
class Wait:
    """One wait for a response of a call. Times are on time.monotonic().

    Attributes:
        renewal: If not 0, the call may be quiet, and a sign of life from its daemon
            puts the deadline off to this many seconds later.
        expired: The call was cancelled at the deadline.
    """

    link: Link
    call: Any
    deadline: float
    renewal: float
    expired: bool = False

    def check(self, now: float) -> None:
        if self.renewal and self.deadline - now < self.renewal / 2:
            self.deadline = max(self.deadline, self.link.last_heard + self.renewal)
            if self.deadline - now < self.renewal / 2:
                self.link.ask_for_a_sign(self.renewal)
        if now >= self.deadline:
            self.expired = True
            self.call.cancel()


class Vigil:
    """Thread-safe. It has a thread while there are waits."""

    def __init__(self, timeout: float) -> None:
        self._period = max(0.01, min(timeout / 10, 0.25))
        self._lock = threading.Lock()
        self._waits: set[Wait] = set()
        self._running = False

    @contextlib.contextmanager
    def over(self, wait: Wait) -> Iterator[None]:
        with self._lock:
            self._waits.add(wait)
            if not self._running:
                with contextlib.suppress(RuntimeError):  # Python 3.12 starts no thread during exit.
                    threading.Thread(target=self._run, name="firmlog-vigil", daemon=True).start()
                    self._running = True
        try:
            yield
        finally:
            with self._lock:
                self._waits.remove(wait)

    def _run(self) -> None:
        while self._check():
            time.sleep(self._period)

    def _check(self) -> bool:
        with self._lock:
            waits = list(self._waits)
            self._running = bool(waits)
        for wait in waits:
            wait.check(time.monotonic())
        return bool(waits)
