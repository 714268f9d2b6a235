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

from firmlog import _errors
from firmlog._address import Endpoint
from firmlog._checks import Conditions, Payload
from firmlog._errors import FirmlogError, Outcome
from firmlog._types import AppendResult

# About what Python needs besides the bytes, for a call and for each record.
_CALL_COST_BYTES = 400
_RECORD_COST_BYTES = 48

# A commit has a result for each of its appends.
Stored: TypeAlias = AppendResult | list[AppendResult]
Answer: TypeAlias = Stored | FirmlogError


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


# A log's name, the id that it must have or 0, and the writer if there is one.
Target: TypeAlias = tuple[str, int, WriterState | None]


class Promise:
    """Something that the session thread will finish. Thread-safe.

    It takes no lock, so an interrupted caller cannot leave that thread stuck.
    """

    done = False

    def __init__(self) -> None:
        self.callbacks: list[Callable[[], object]] = []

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

    def wait(self, timeout: float | None = None) -> bool:
        gate = threading.Lock()
        gate.acquire()
        self.when_done(gate.release)
        if not gate.acquire(timeout=-1 if timeout is None else max(0.0, timeout)):
            with contextlib.suppress(ValueError):
                self.callbacks.remove(gate.release)  # Polling must not pile them up.
        return self.done


class Batch(Promise):
    """One call's records, or a commit. Until it is sent, later calls may join it."""

    commit: bytes | None = None  # A serialized firmlog.v1.Commit, in place of records.
    accepted = False
    sequence = 0
    unseen = False  # If it fails, the next flush must say so.

    # The queue sets these.
    number = after_batch = 0
    joinable = False
    joined: list[Batch]
    offset = 0  # Of its records, within the batch that it joined.
    expiry = math.inf  # When it fails, with those that joined it.
    first_sent = 0.0
    in_doubt = False  # An earlier session may have stored it.
    answer: Answer | None = None

    def __init__(
        self, target: Target, payload: Payload, conditions: Conditions, deadline: float
    ) -> None:
        self.callbacks = []
        self.log, self.log_id, self.writer = target
        self.records, self.size = payload
        self.count = len(self.records)  # Of its own call.
        # What it holds of the client's buffer.
        self.cost = self.size + _CALL_COST_BYTES + _RECORD_COST_BYTES * self.count
        self.conditions = conditions
        self.deadline = deadline

    def is_unseen(self) -> bool:
        return self.unseen and not (self.writer and self.writer.failure_seen)

    def result(self) -> Any:
        """Returns its own call's part of what was Stored, once it is done."""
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
        """Frees it. Unanswered batches may still be stored."""
