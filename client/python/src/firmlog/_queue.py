"""The rules of docs/writing-a-client.md. It does no I/O of its own and is not thread-safe."""

from __future__ import annotations

import itertools
import math
import time
from collections import deque
from collections.abc import Iterator

from firmlog import _checks, _errors
from firmlog._batch import Answer, Batch, Transport, WriterState
from firmlog._errors import FirmlogError, Outcome
from firmlog._types import AppendResult

# The daemon recognizes a retry of so many batches of a client, and of a producer.
_CLIENT_WINDOW_BATCHES = 2048
_PRODUCER_WINDOW_BATCHES = 64
# Merging stops here, so that a backlog goes out as a pipeline of batches.
_MAX_MERGED_BYTES = 128 << 10
# Merged calls share the latest of their deadlines.
_MAX_DEADLINE_SPREAD_SECONDS = 0.01
# A minute short of when the daemon forgets a quiet client.
_RESEND_SECONDS = 240.0
_MAX_LOGS = 16384


def _can_join(batch: Batch, call: Batch) -> bool:
    return (
        batch.joinable
        and call.conditions == batch.conditions
        and call.log_id == batch.log_id
        and batch.size + call.size <= _MAX_MERGED_BYTES
        and len(batch.records) + call.count <= _checks.MAX_BATCH_RECORDS
        and abs(call.deadline - batch.deadline) <= _MAX_DEADLINE_SPREAD_SECONDS
    )


class AppendQueue:
    """The batches of one client that are not yet answered, in the order of their numbers."""

    def __init__(self, exactly_once: bool) -> None:
        self.finished: list[Batch] = []  # For the owner to take.
        self.next_expiry = math.inf  # When to sweep: at once if a writer has failed.
        self.log_ids: dict[str, int] = {}  # As answers have told them.
        self.setback: FirmlogError | None = None  # Of the connection, since the last answer.
        # A batch that fails in flight stays there, to be matched with its answer.
        self.in_flight: deque[Batch] = deque()
        self._queued: deque[Batch] = deque()
        self._newest: dict[WriterState | str, Batch] = {}  # Of each writer, and else each log.
        self._last_number = 0
        self._resends = exactly_once

    def pending(self, writer: WriterState | None = None) -> Iterator[Batch]:
        batches = itertools.chain(self.in_flight, self._queued)
        return (b for b in batches if b.answer is None and writer in (None, b.writer))

    def number(self, batch: Batch) -> None:
        """An interrupt leaves it numbered in full or not at all."""
        batch.number = self._last_number = self._last_number + 1
        if writer := batch.writer:
            batch.after_batch, writer.last_number = writer.last_number, batch.number

    def accept(self, batch: Batch) -> None:
        """One that has its number is in flight: its caller has sent it."""
        writer = batch.writer
        newest = self._newest.get(writer or batch.log)
        if newest and _can_join(newest, batch):
            batch.offset = len(newest.records)
            newest.joined.append(batch)
            newest.records += batch.records
            newest.size += batch.size
            newest.expiry = batch.deadline if batch.deadline > newest.expiry else newest.expiry
            return
        batch.joined, batch.expiry = [], batch.deadline
        self.next_expiry = 0 if writer and writer.failure else min(self.next_expiry, batch.expiry)
        if batch.number:
            self.in_flight.append(batch)
            return
        self.number(batch)
        self._queued.append(batch)
        batch.joinable = batch.conditions[1:] == (0, None) and not (writer and writer.repeatable)
        self._newest[writer or batch.log] = batch
        if batch.commit is not None or len(self._newest) > _MAX_LOGS:
            self._newest.clear()

    def send(self, transport: Transport) -> None:
        """Sends what the transport and the daemon's windows have room for."""
        while self._queued:
            batch = self._queued[0]
            if not batch.in_doubt:
                batch.first_sent = time.time()
            elif self._resend_time_left(batch) < 0:
                batch.expiry = self.next_expiry = 0
                return
            repeatable = batch.writer and batch.writer.repeatable
            window = _PRODUCER_WINDOW_BATCHES if repeatable else _CLIENT_WINDOW_BATCHES
            oldest = self.in_flight[0] if self.in_flight else batch
            if len(self.in_flight) >= window or not transport.send(batch, oldest.number):
                return
            batch.joinable = False
            self.in_flight.append(self._queued.popleft())

    def take(self, answers: list[Answer]) -> None:
        """Matches answers with batches. Raises one that ends the session."""
        for answer in answers:
            if isinstance(answer, FirmlogError) and _errors.ends_session(answer):
                raise _errors.duplicate(answer)
            batch = self.in_flight.popleft()
            self.learn(batch, answer)
            if batch.answer is None:
                self._finish(batch, answer)

    def learn(self, batch: Batch, answer: Answer) -> None:
        """May be repeated, as it is if an interrupt has a stored batch sent again."""
        self.setback = None
        if isinstance(answer, AppendResult):
            if len(self.log_ids) > _MAX_LOGS:
                self.log_ids.clear()
            self.log_ids[batch.log] = answer.log_id
            if batch.writer and batch.answer is None:
                batch.writer.durable_below = batch.sequence + len(batch.records)
                batch.writer.last_lsn = answer.last_lsn
        elif isinstance(answer, _errors.LogReplacedError | _errors.LogNotFoundError):
            self.log_ids.pop(batch.log, None)

    def end_session(self, error: FirmlogError) -> None:
        """Queues what was in flight. `error` says whether it may have been stored."""
        for batch in self.in_flight:
            batch.in_doubt |= error.outcome is Outcome.UNKNOWN
            batch.expiry = min(batch.expiry, time.monotonic() + self._resend_time_left(batch))
        self._queued.extendleft(reversed(self.in_flight))
        self.in_flight.clear()
        self.sweep(-math.inf, error)

    def _resend_time_left(self, batch: Batch) -> float:
        producer = batch.writer.producer if batch.writer else ""
        if not batch.in_doubt or producer[:1] not in ("", "~"):
            return math.inf
        limit = _RESEND_SECONDS if producer or self._resends else -math.inf
        return batch.first_sent + limit - time.time()

    def sweep(self, until: float, error: FirmlogError) -> None:
        """Fails the batches that expire by then, and those behind a writer's failure."""
        self.next_expiry = math.inf
        last_sent = self.in_flight[-1].number if self.in_flight else 0
        for batch in self.pending():
            writer = batch.writer
            maybe_stored = batch.number <= last_sent or batch.in_doubt
            if batch.expiry <= until:
                failure = error
            elif writer and writer.failure and batch.number > writer.stopped_at:
                failure = _errors.aborted(writer.failure)
                # The daemon stores nothing that comes after a batch that it refused.
                maybe_stored &= writer.failure.outcome is Outcome.UNKNOWN
            else:
                self.next_expiry = min(self.next_expiry, batch.expiry)
                continue
            outcome = Outcome.UNKNOWN if maybe_stored else Outcome.NOT_WRITTEN
            self._finish(batch, _errors.with_outcome(failure, outcome))
        self._queued = deque(b for b in self._queued if b.answer is None)

    def _finish(self, batch: Batch, answer: Answer) -> None:
        if (writer := batch.writer) and isinstance(answer, FirmlogError):
            writer.failed[answer.outcome] += len(batch.records)
            if batch.number < writer.stopped_at:
                writer.stopped_at, writer.failure, self.next_expiry = batch.number, answer, 0
        calls, batch.joined, batch.joinable = [batch, *batch.joined], [], False
        for call in calls:
            call.answer = answer
            call.records = []  # A future may be kept for long.
        self.finished += calls
