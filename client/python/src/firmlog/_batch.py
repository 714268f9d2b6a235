"""An append on its way to the daemon, and what carries it."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from firmlog import _errors, _waiting
from firmlog._address import Endpoint
from firmlog._checks import Checked, Conditions
from firmlog._errors import FirmlogError, Outcome
from firmlog._types import AppendResult

# A commit has a result for each of its appends.
Answer: TypeAlias = AppendResult | list[AppendResult] | FirmlogError


@dataclasses.dataclass(eq=False)
class WriterState:
    """What the batches of one writer share."""

    producer: str  # Empty unless it is named.
    repeatable: bool  # It was given its sequence, so a later run may make the same batches.
    next_sequence: int  # It counts the records even if it is not named.
    durable_below: int  # A sequence.
    failed: Counter[Outcome] = dataclasses.field(default_factory=Counter)  # Records.
    last_lsn: int = 0
    last_number: int = 0
    failure: FirmlogError | None = None  # Once set, it takes no more calls.
    stopped_at: float = math.inf  # Its batches past this number must not commit.
    failure_seen: bool = False


@dataclasses.dataclass(eq=False, slots=True)
class Promise:
    """Something that the session thread will finish. Thread-safe.

    It takes no lock, so an interrupted caller cannot leave that thread stuck.
    """

    done: bool = dataclasses.field(default=False, init=False)
    callbacks: list[Callable[[], object]] = dataclasses.field(default_factory=list, init=False)

    def when_done(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)
        if self.done:
            self.finish(Exception)

    def finish(self, caught: type[BaseException] = BaseException) -> None:
        """On the session thread, not even a callback's sys.exit() may strand other waiters."""
        self.done = True
        while self.callbacks:
            try:
                callback = self.callbacks.pop(0)
            except IndexError:  # Another thread took the last.
                return
            try:
                callback()
            except caught:
                logging.getLogger("firmlog").exception("a callback of an append failed")

    def wait(self, timeout: float = math.inf) -> bool:
        gate = threading.Lock()
        gate.acquire()
        self.when_done(gate.release)
        if not _waiting.in_slices(lambda seconds: gate.acquire(True, seconds), timeout):
            with contextlib.suppress(ValueError):
                self.callbacks.remove(gate.release)  # Polling must not pile them up.
        return self.done


@dataclasses.dataclass(eq=False, slots=True)
class Batch(Promise):
    """One call's records, or a commit. Until it is sent, later calls may join it."""

    log: str
    log_id: int
    writer: WriterState | None
    records: list[Checked]
    size: int
    count: int  # Of its own call's records.
    conditions: Conditions
    deadline: float
    commit: bytes | None = None  # A serialized firmlog.v1.Commit, in place of records.
    unseen: bool = False  # If it fails, the next flush must say so.

    accepted: bool = False
    cost: int = 0  # What it holds of the client's buffer.
    sequence: int = 0
    number: int = 0
    after_batch: int = 0
    joinable: bool = False
    joined: list[Batch] = dataclasses.field(init=False)  # Made only once it is queued.
    offset: int = 0  # Of its records, within the batch that it joined.
    expiry: float = math.inf  # When it fails, with those that joined it.
    first_sent: float = 0.0  # By the wall clock: the monotonic one stops while the host sleeps.
    in_doubt: bool = False  # An earlier session may have stored it.
    answer: Answer | None = None

    def is_unseen(self) -> bool:
        return self.unseen and not (self.writer and self.writer.failure_seen)

    def result(self) -> Any:
        """Returns its own call's part of the answer, once it is done."""
        self.unseen = False
        answer = self.answer
        if isinstance(answer, FirmlogError):
            raise _errors.duplicate(answer)
        if not isinstance(answer, AppendResult):
            return answer
        first = answer.first_lsn + self.offset
        last = first + self.count - 1
        return AppendResult(first, last, answer.time_unix_nanos, answer.duplicate, answer.log_id)


class Transport(Protocol):
    """One append session. For one thread at a time, except where noted."""

    endpoint: Endpoint

    def is_open(self) -> bool:
        """Checks a session that has nothing in flight. Never waits."""

    def send(self, batch: Batch, answered_below: int) -> bool:
        """Copies the batch, to go by the next receive(). False means no room yet."""

    def receive(self, timeout: float) -> list[Answer]:
        """Waits for answers, or for wake(). Raises once the session is over."""

    def exchange(self, batch: Batch) -> Answer | None:
        """Sends a lone batch, and waits until its deadline. None leaves it to receive()."""

    def wake(self) -> None:
        """Ends this or the next receive(). For any thread."""

    def close(self) -> None:
        """Frees it, and may be repeated. Unanswered batches may still be stored."""
