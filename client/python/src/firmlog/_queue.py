"""The rules for appends in docs/clients.md: merging, numbering, retries, outcomes.

It does no I/O of its own, never waits and is not thread-safe.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator

from firmlog import _checks, _errors
from firmlog._batch import Answer, Batch, Call, Lane, Transport, temporary_producer
from firmlog._errors import FirmlogError, Outcome
from firmlog._types import AppendResult

# The daemon recognizes a retry of so many of a producer's batches.
_PRODUCER_WINDOW_BATCHES = 64
# Merging stops here, so that a backlog goes out as a pipeline of batches.
_MAX_MERGED_BYTES = 128 << 10
# Merged calls share the latest of their deadlines.
_MAX_DEADLINE_SPREAD_SECONDS = 0.01
# A minute short of when the daemon forgets a temporary producer.
_RESEND_SECONDS = 240.0
_TRY_AGAIN = (_errors.UnavailableError, *_errors.GROUP_REFUSALS)


def aborted(failure: FirmlogError) -> FirmlogError:
    return _errors.AbortedError(f"an earlier append of this writer failed: {failure.message}")


def _change_producer(lane: Lane) -> None:
    lane.producer = temporary_producer()
    lane.next_sequence = 1


def _return_numbers(batch: Batch) -> None:
    """A batch that is certainly not stored uses up no numbers."""
    if batch.producer == batch.lane.producer:
        batch.lane.next_sequence = min(batch.lane.next_sequence, batch.sequence)
    batch.uncertain = False


def _can_join(batch: Batch, call: Call) -> bool:
    return (
        call.conditions == batch.conditions
        and batch.size + call.size <= _MAX_MERGED_BYTES
        and batch.count + call.count <= _checks.MAX_BATCH_RECORDS
        and abs(call.deadline - batch.calls[0].deadline) <= _MAX_DEADLINE_SPREAD_SECONDS
    )


class AppendQueue:
    """The batches of one client that are not yet answered.

    Attributes:
        finished: Calls that have their answer, for the owner to take.
        pending: How many batches are not done.
        next_deadline: No batch expires before this.
        answers: Counts the answers other than "try again".
    """

    def __init__(self) -> None:
        self.finished: list[Call] = []
        self.pending = 0
        self.last_ordinal = 0
        self.next_deadline = math.inf
        self.answers = 0
        # In order of their ordinals. A batch that fails in flight stays there,
        # to be matched with its answer.
        self._in_flight: deque[Batch] = deque()
        self._queued: deque[Batch] = deque()
        self._answers_to_skip = 0  # To batches that were behind a failed one.
        self._resume = False
        self._writer_stopped = False  # Since the last sweep.

    @property
    def awaits_answers(self) -> bool:
        return bool(self._in_flight or self._answers_to_skip)

    def batches(self) -> Iterator[Batch]:
        """Those that are not done, oldest first."""
        return (b for b in itertools.chain(self._in_flight, self._queued) if not b.done)

    def accept(self, call: Call) -> None:
        lane = call.lane
        batch = lane.open
        if lane.failure:
            self.reject(call, aborted(lane.failure))
        elif batch and _can_join(batch, call):
            call.offset = batch.count
            batch.calls.append(call)
            batch.records += call.records
            batch.count += call.count
            batch.size += call.size
            batch.deadline = max(batch.deadline, call.deadline)
        else:
            self.last_ordinal += 1
            batch = Batch(call, self.last_ordinal)
            self._queued.append(batch)
            self._count(batch)
            unconditional = call.conditions[1:] == (0, None)
            lane.open = batch if lane.merges and unconditional else None

    def reject(self, call: Call, error: FirmlogError) -> None:
        """Fails a call that was never queued, in its place among the others."""
        self.last_ordinal += 1
        self.pending += 1
        self._fail(Batch(call, self.last_ordinal), error, maybe_stored=False)

    def adopt(self, batch: Batch) -> None:
        """Takes over a batch that its caller numbered and sent, ahead of all others."""
        self._in_flight.appendleft(batch)
        batch.lane.in_flight += 1
        self._count(batch)

    def _count(self, batch: Batch) -> None:
        self.pending += 1
        self.next_deadline = min(self.next_deadline, batch.deadline)

    def send(self, transport: Transport, now: float) -> None:
        """Sends what the transport and the producers' windows have room for."""
        while self._queued:
            batch = self._queued[0]
            lane = batch.lane
            if lane.in_flight == _PRODUCER_WINDOW_BATCHES:
                break
            if not batch.uncertain:
                batch.producer = lane.producer
                batch.sequence = lane.next_sequence
                batch.first_sent = now
            if not transport.send(batch, resume=self._resume):
                break
            if not batch.uncertain:
                lane.next_sequence += batch.count
            if lane.open is batch:
                lane.open = None
            lane.in_flight += 1
            self._in_flight.append(self._queued.popleft())
            self._resume = False
        transport.flush()

    def take(self, answers: list[Answer]) -> FirmlogError | None:
        """Matches answers with batches. Returns a failure that ends the session."""
        for answer in answers:
            if self._answers_to_skip:
                self._answers_to_skip -= 1
            elif not self._in_flight:
                return _errors.UnavailableError(
                    "the daemon sent an answer too many", Outcome.UNKNOWN
                )
            elif isinstance(answer, AppendResult):
                self._on_stored(answer)
            elif isinstance(answer, _TRY_AGAIN) or answer.outcome is Outcome.UNKNOWN:
                return answer
            else:
                self._on_refused(answer)
        return None

    def end_session(self, error: FirmlogError) -> None:
        """Queues what was in flight. `error` says whether it may have been stored."""
        self._requeue(error)
        self._answers_to_skip = 0

    def _on_stored(self, result: AppendResult) -> None:
        self.answers += 1
        batch = self._in_flight.popleft()
        batch.lane.in_flight -= 1
        if not batch.done:
            batch.lane.durable += batch.count
            batch.lane.last_lsn = result.last_lsn
            self._finish(batch, result)

    def _on_refused(self, error: FirmlogError) -> None:
        self.answers += 1
        batch = self._in_flight[0]
        lane = batch.lane
        if isinstance(error, _errors.LogReplacedError | _errors.LogNotFoundError):
            lane.stale = True
        # These two come after the daemon's check for a retry.
        settled = not batch.uncertain or isinstance(
            error, _errors.FencedError | _errors.ConflictError
        )
        forgotten = (
            isinstance(error, _errors.SequenceGapError)
            and not batch.uncertain
            and not lane.is_named
            and batch.sequence > 1
        )
        if settled and batch.uncertain:
            self._settle_successors(batch)
        if forgotten:
            _change_producer(lane)
        elif not batch.done:
            self._fail(batch, error, maybe_stored=not settled)
        # The daemon writes nothing more until it sees `resume`, so there is no
        # need to wait for it to say so.
        self._answers_to_skip = len(self._in_flight) - 1
        self._resume = True
        self._requeue(error)

    def _settle_successors(self, refused: Batch) -> None:
        """`refused` was not stored, so neither were its producer's later batches."""
        for batch in itertools.chain(self._in_flight, self._queued):
            if (
                batch.uncertain
                and batch.lane is refused.lane
                and batch.producer == refused.producer
            ):
                _return_numbers(batch)

    def _requeue(self, error: FirmlogError) -> None:
        for batch in self._in_flight:
            batch.lane.in_flight -= 1
            batch.uncertain = batch.uncertain or error.outcome is Outcome.UNKNOWN
            if not batch.uncertain:
                _return_numbers(batch)
            elif batch.producer.startswith("~"):
                batch.deadline = min(batch.deadline, batch.first_sent + _RESEND_SECONDS)
                self.next_deadline = min(self.next_deadline, batch.deadline)
            elif not batch.producer and not batch.done:
                self._fail(batch, error, maybe_stored=True)
        self._queued.extendleft(b for b in reversed(self._in_flight) if not b.done)
        self._in_flight.clear()
        if self._writer_stopped:
            self._sweep(lambda _: None)

    def _finish(self, batch: Batch, answer: Answer) -> None:
        if batch.lane.open is batch:
            batch.lane.open = None
        batch.done = True
        batch.records = []
        self.pending -= 1
        for call in batch.calls:
            call.answer = answer
        self.finished += batch.calls

    def _fail(self, batch: Batch, error: FirmlogError, *, maybe_stored: bool) -> None:
        lane = batch.lane
        if maybe_stored:
            error = _errors.with_outcome(error, Outcome.UNKNOWN)
            lane.unknown += batch.count
        else:
            error = _errors.with_outcome(error, Outcome.NOT_WRITTEN)
            lane.not_written += batch.count
        if lane.is_writer:
            if batch.ordinal < lane.stopped_at:
                lane.stopped_at = batch.ordinal
                lane.failure = error
                self._writer_stopped = True
        elif maybe_stored and batch.producer and batch.producer == lane.producer:
            _change_producer(lane)  # Nobody knows which number it is at now.
        self._finish(batch, error)

    def _sweep(self, verdict: Callable[[Batch], FirmlogError | None]) -> None:
        """Fails the batches that have a verdict, and those behind a writer's failure."""
        self.next_deadline = math.inf
        for batches, sent in (self._in_flight, True), (self._queued, False):
            for batch in batches:
                if batch.done:
                    continue
                error = verdict(batch)
                lane = batch.lane
                if not error and lane.failure and batch.ordinal > lane.stopped_at:
                    error = aborted(lane.failure)
                if error:
                    self._fail(batch, error, maybe_stored=sent or batch.uncertain)
                else:
                    self.next_deadline = min(self.next_deadline, batch.deadline)
        self._queued = deque(b for b in self._queued if not b.done)
        self._writer_stopped = False

    def expire(self, now: float, cause: FirmlogError | None) -> None:
        """Fails the batches that are past their deadline. `cause` is for the message."""
        if now >= self.next_deadline:
            error = _errors.timed_out(cause)
            self._sweep(lambda batch: error if batch.deadline <= now else None)

    def fail_all(self, error: FirmlogError) -> None:
        self._sweep(lambda _: error)
