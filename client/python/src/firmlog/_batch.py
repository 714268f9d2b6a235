"""An append on its way to the daemon, and what carries it."""

from __future__ import annotations

import logging
import math
import secrets
import threading
from collections.abc import Callable
from typing import Protocol, TypeAlias

from firmlog import _checks, _errors
from firmlog._address import Endpoint
from firmlog._errors import FirmlogError
from firmlog._types import AppendResult

Answer: TypeAlias = AppendResult | FirmlogError
# fence_token, expected_next_lsn and expected_key_lsn.
Conditions: TypeAlias = tuple[int, int, int | None]


def temporary_producer() -> str:
    # Short, to leave room for the record in a ring slot.
    return "~" + secrets.token_urlsafe(12).replace("-", "_")


class Lane:
    """One writer's appends, or all the independent appends to one log."""

    def __init__(self, log: str, log_id: int, producer: str) -> None:
        self.log = log
        self.log_id = log_id
        self.is_writer = False
        self.is_named = False
        self.merges = True

        self.producer = producer  # Empty if batches are never sent twice.
        self.next_sequence = 1
        self.in_flight = 0
        self.open: Batch | None = None  # Its newest batch, while calls can join that.
        self.stale = False  # The name may now belong to another log.

        # A writer's batches past this ordinal must not commit.
        self.stopped_at = math.inf
        self.failure: FirmlogError | None = None
        self.failure_seen = False

        # Counts of records.
        self.submitted = 0
        self.durable = 0
        self.unknown = 0
        self.not_written = 0
        self.last_lsn = 0


class Promise:
    """Something that the session thread will finish. Thread-safe.

    It takes no lock, so an interrupted caller cannot leave that thread stuck.
    """

    __slots__ = ("callbacks", "done")

    def __init__(self) -> None:
        self.done = False
        self.callbacks: list[Callable[[], object]] = []

    def when_done(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)
        if self.done:
            self.run_callbacks()

    def run_callbacks(self, caught: type[BaseException] = Exception) -> None:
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
        if not self.done:
            gate = threading.Lock()
            gate.acquire()
            self.when_done(gate.release)
            if not gate.acquire(timeout=-1 if timeout is None else max(0.0, timeout)):
                try:
                    self.callbacks.remove(gate.release)  # Polling must not pile them up.
                except ValueError:
                    return True
        return self.done


class Call(Promise):
    """One caller's records."""

    __slots__ = (
        "accepted",
        "answer",
        "conditions",
        "cost",
        "count",
        "deadline",
        "lane",
        "offset",
        "records",
        "size",
        "unseen",
    )
    answer: Answer  # Of its whole batch, once it is done.

    def __init__(
        self, lane: Lane, payload: _checks.Payload, conditions: Conditions, deadline: float
    ) -> None:
        self.done = False
        self.callbacks = []
        self.lane = lane
        self.records, self.size = payload
        self.count = len(self.records)
        self.conditions = conditions
        self.deadline = deadline
        self.accepted = False
        self.cost = 0  # What it holds of the client's buffer.
        self.offset = 0  # Of its records within the batch.
        self.unseen = False  # If it fails, the next flush must say so.

    def result(self) -> AppendResult:
        """For a call that is done."""
        self.unseen = False
        answer = self.answer
        if isinstance(answer, FirmlogError):
            raise _errors.duplicate(answer)
        first = answer.first_lsn + self.offset
        last = first + self.count - 1
        return AppendResult(first, last, answer.time_unix_nanos, answer.duplicate, answer.log_id)


class Batch:
    """The records of one call, or of several that were merged."""

    __slots__ = (
        "calls",
        "conditions",
        "count",
        "deadline",
        "done",
        "first_sent",
        "lane",
        "ordinal",
        "producer",
        "records",
        "sequence",
        "size",
        "uncertain",
    )

    def __init__(self, call: Call, ordinal: int) -> None:
        self.calls = [call]
        self.lane = call.lane
        self.ordinal = ordinal  # Its place among all of the client's batches.
        self.records = call.records
        self.count = call.count
        self.size = call.size
        self.conditions = call.conditions
        self.deadline = call.deadline  # The latest of its calls'.
        self.done = False
        # Set when it is sent.
        self.producer = ""
        self.sequence = 0
        self.first_sent = 0.0
        # An attempt went unanswered, so it must be sent again as it was.
        self.uncertain = False


class Transport(Protocol):
    """One append session. For one thread at a time, except where noted."""

    endpoint: Endpoint

    def is_open(self) -> bool:
        """Checks a session that has nothing in flight. Never waits."""

    def send(self, batch: Batch, *, resume: bool) -> bool:
        """Copies the batch, or returns False if there is no room yet."""

    def flush(self) -> None:
        """Lets go of what send() has gathered."""

    def receive(self, timeout: float) -> list[Answer]:
        """Waits for answers, or for wake(). Raises once the session is over."""

    def exchange(self, batch: Batch) -> Answer:
        """Sends a batch while none is in flight, and waits until its deadline."""

    def wake(self) -> None:
        """Ends this or the next receive(). For any thread."""

    def abort(self) -> None:
        """Ends exchange() soon, given that the connector is closed. For any thread."""

    def close(self) -> None:
        """Frees it. Unanswered batches may still be stored."""
