"""Keeps the main thread out of grpcio.

Only that thread gets KeyboardInterrupt. One that lands inside grpcio can leave a
channel's lock held, and every call on that channel then hangs for ever.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from firmlog import _waiting

_IDLE_SECONDS = 1.0

_T = TypeVar("_T")
_Jobs = queue.SimpleQueue[tuple[Callable[[], Any], queue.SimpleQueue[tuple[bool, Any]]]]

# The inboxes of idle workers. There is one, unless an interrupt left it busy.
_idle: list[_Jobs] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(jobs: _Jobs) -> None:
    while True:
        try:
            work, reply = jobs.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            try:
                _idle.remove(jobs)
            except ValueError:  # The main thread has just taken it.
                continue
            return
        try:
            outcome = True, work()
        except BaseException as error:
            outcome = False, error
        _idle.append(jobs)
        reply.put(outcome)
        del work, reply, outcome


def sheltered(work: Callable[[], _T]) -> _T:
    """Runs `work` where no signal handler can. An interrupt ends only the wait for it."""
    if not _waiting.is_main_thread():
        return work()
    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = queue.SimpleQueue()
        try:
            threading.Thread(target=_serve, args=[jobs], name="firmlog-call", daemon=True).start()
        except RuntimeError:  # Python 3.12 starts no thread during exit.
            return work()
    reply: queue.SimpleQueue[tuple[bool, Any]] = queue.SimpleQueue()
    jobs.put((work, reply))
    outcome = None
    while outcome is None:
        with contextlib.suppress(queue.Empty):
            outcome = reply.get(timeout=_waiting.SLICE_SECONDS)
    succeeded, value = outcome
    if not succeeded:
        raise value
    result: _T = value
    return result
