"""Waits during which signal handlers run.

Python runs a handler only on the main thread, between bytecodes. A signal that comes just
before that thread blocks, or that another thread takes, does not wake it. So a single long
wait can put off Ctrl-C, or a handler that would end the wait, for ever.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

SLICE_SECONDS = 0.05
_LONG_SLICE_SECONDS = 3600.0


def is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def in_slices(wait: Callable[[float], bool], timeout: float = math.inf) -> bool:
    """Calls `wait` with some seconds until it returns True, or `timeout` has passed."""
    step = SLICE_SECONDS if is_main_thread() else _LONG_SLICE_SECONDS
    deadline = time.monotonic() + timeout
    while timeout > step:
        if wait(step):
            return True
        timeout = deadline - time.monotonic()
    return wait(max(0.0, timeout))


def join(thread: threading.Thread, timeout: float = math.inf) -> None:
    def has_ended(seconds: float) -> bool:
        thread.join(seconds)
        return not thread.is_alive()

    in_slices(has_ended, timeout)
