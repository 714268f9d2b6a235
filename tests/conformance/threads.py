"""Holds one thread of a daemon still."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT = 17, 0x4206, 0x4207
_WAIT_FOR_THREADS = 0x40000000


def _ptrace(request: int, thread: int) -> None:
    if ctypes.CDLL(None, use_errno=True).ptrace(request, thread, None, None) != 0:
        raise OSError(ctypes.get_errno(), "ptrace")


@contextlib.contextmanager
def stuck(pid: int, thread_name: str) -> Iterator[None]:
    """As a hung disk would, while the others run."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    (thread,) = (int(t.name) for t in tasks if (t / "comm").read_text() == thread_name + "\n")
    _ptrace(_PTRACE_SEIZE, thread)
    _ptrace(_PTRACE_INTERRUPT, thread)
    os.waitpid(thread, _WAIT_FOR_THREADS)
    try:
        yield
    finally:
        _ptrace(_PTRACE_DETACH, thread)
