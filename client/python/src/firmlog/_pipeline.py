"""Shares one append session between threads.

Callers put their calls in an inbox, and the session thread does the rest. Python
raises KeyboardInterrupt almost anywhere in a caller, which so cannot leave the
queue half changed.

Crossing threads costs more than an append, so a blocking caller that finds the
session idle borrows it. If anything but success comes of that, it hands the
batch to the session thread, as one that is in flight.
"""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import queue
import threading
import time
from collections.abc import Callable

from firmlog import _errors
from firmlog._address import Endpoint
from firmlog._batch import Answer, Batch, Call, Lane, Promise, Transport
from firmlog._connector import Connector
from firmlog._errors import GROUP_REFUSALS, FirmlogError, Outcome
from firmlog._grpc_transport import GrpcTransport
from firmlog._queue import AppendQueue
from firmlog._ring_transport import RingTransport
from firmlog._types import AppendResult

# About what Python needs besides the bytes, for a call and for each record.
_CALL_COST_BYTES = 400
_RECORD_COST_BYTES = 48
# Failed calls that are kept in case their callers still look at them.
_MAX_UNSEEN_FAILURES = 4096
_MAX_SLEEP_SECONDS = 3600.0


def open_transport(connector: Connector, spin: float, deadline: float) -> Transport:
    """Tries each endpoint once."""

    def attempt(endpoint: Endpoint, limit: float) -> Transport:
        if endpoint.kind != "ring":
            return GrpcTransport(connector.link_to(endpoint, limit, fresh=True))
        watched = connector.route.has_choice
        link = connector.link_to(endpoint, limit, fresh=True) if watched else None
        return RingTransport(endpoint, link, spin, limit)

    return connector.try_endpoints(deadline, attempt)


class Barrier(Promise):
    """Done once the appends before it are: all of them, or one lane's."""

    def __init__(self, lane: Lane | None) -> None:
        super().__init__()
        self.lane = lane
        self.ordinal = 0


class Pipeline:
    """Thread-safe. Owns the connector and the transport."""

    def __init__(
        self,
        connector: Connector,
        transport: Transport,
        spin: float,
        max_buffered_bytes: int,
        *,
        flush_at_exit: bool,
    ) -> None:
        self.flush_at_exit = flush_at_exit
        self._connector = connector
        self._spin = spin
        self._max_buffered_bytes = max_buffered_bytes
        self.closed = Promise()

        # Reentrant, since a signal handler or a finalizer may submit. Changes
        # that belong together have no call between them: no signal lands there.
        self._mutex = threading.RLock()
        self._inbox: list[Call | Barrier | tuple[Call, FirmlogError]] = []
        self._buffered_bytes = 0
        self._room: Promise | None = None
        self._refusal: FirmlogError | None = None  # Why no more appends are taken.
        self._close_by = math.inf
        self._unseen: list[Call] = []
        self._overflow: FirmlogError | None = None  # A failure that `_unseen` had no room for.
        self._spare: Transport | None = None  # Set while it may be borrowed.
        self._loan: Batch | None = None
        self._borrower = 0
        self._loan_failure: FirmlogError | None = None
        self._dialled: Transport | FirmlogError | None = None
        self._news = False  # Since the session thread last looked.
        self._wake: Callable[[], None] | None = None

        # The session thread's own.
        self._queue = AppendQueue()
        self._transport: Transport | None = transport
        self._barriers: list[Barrier] = []
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._dialling = False
        self._next_dial = 0.0
        self._pauses = connector.route.pauses()
        self._answers_seen = 0  # By the end of the last session.
        self._connection_failure: FirmlogError | None = None

        self._thread = threading.Thread(target=self._run, name="firmlog-session", daemon=True)
        _live.add(self)
        self._thread.start()

    # For callers.

    def _notify(self) -> None:
        """Needs the mutex."""
        self._news = True
        if self._wake:
            self._wake()
            self._wake = None

    def check_may_wait(self) -> None:
        """Raises rather than deadlock."""
        me = threading.get_ident()
        if self.closed.done:
            return
        if me == self._thread.ident:
            raise RuntimeError("a callback of an append cannot wait for the client")
        borrowing = self._loan and not self._loan_failure and self._borrower == me
        if borrowing or self._mutex._is_owned():  # type: ignore[attr-defined]
            raise RuntimeError("a signal handler cannot wait for the client that it interrupted")

    def try_submit(self, call: Call) -> Promise | None:
        """Accepts the call, or returns what to wait for if the buffer is full."""
        cost = call.size + _CALL_COST_BYTES + _RECORD_COST_BYTES * call.count
        with self._mutex:
            if self._refusal:
                raise _errors.duplicate(self._refusal)
            if self._buffered_bytes > self._max_buffered_bytes:
                self._room = self._room or Promise()
                return self._room
            # First, so that an interrupt cannot leave the call unnoticed.
            self._notify()
            call.accepted = True
            call.cost = cost
            call.lane.submitted += call.count
            self._buffered_bytes += cost
            self._inbox.append(call)
        return None

    def submit(self, call: Call) -> None:
        while room := self.try_submit(call):
            self.check_may_wait()
            if not room.wait(call.deadline - time.monotonic()):
                raise self.no_room()

    def no_room(self) -> FirmlogError:
        full = FirmlogError("the client's buffer stayed full")
        return _errors.timed_out(self.obstacle() or full)

    def obstacle(self) -> FirmlogError | None:
        """What holds appends up. A group's refusal stands until there is a better answer."""
        failure = self._connection_failure
        stands = isinstance(failure, GROUP_REFUSALS) and self._queue.answers == self._answers_seen
        return failure if stands or not self._transport else None

    def reject(self, call: Call, error: FirmlogError) -> None:
        """Stops a writer at a call that was not accepted."""
        with self._mutex:
            if not self._refusal:
                self._notify()
                call.lane.submitted += call.count
                self._inbox.append((call, error))

    def append_alone(self, call: Call) -> AppendResult | None:
        """Appends on this thread if the session is idle.

        Without a result, `call.accepted` says whether the session thread has the call.
        """
        me = threading.get_ident()
        if not self._spare or me == self._thread.ident:
            return None
        lane = call.lane
        batch = Batch(call, 0)
        batch.first_sent = time.monotonic()
        try:
            with self._mutex:
                transport = self._spare
                if not transport or self._news or self._loan or lane.failure:
                    return None
                if batch.first_sent >= call.deadline or not transport.is_open():
                    return None
                self._loan = batch
                self._borrower = me
                call.accepted = True
                batch.producer = lane.producer
                batch.sequence = lane.next_sequence
                lane.next_sequence += batch.count
                lane.submitted += batch.count
            answer = transport.exchange(batch)
            if isinstance(answer, FirmlogError):
                self._hand_back(batch, answer)
                return None
            with self._mutex:
                if not self._spare:  # The session thread is waiting for it.
                    self._notify()
                self._queue.answers += 1
                lane.durable += batch.count
                lane.last_lsn = answer.last_lsn
                self._loan = None
        except BaseException:
            self._hand_back(batch, _errors.CancelledError("interrupted", Outcome.UNKNOWN))
            raise
        return answer

    def _hand_back(self, batch: Batch, failure: FirmlogError) -> None:
        with self._mutex:
            if self._loan is batch:
                self._notify()
                self._loan_failure = failure

    def barrier(self, lane: Lane | None) -> Promise:
        barrier = Barrier(lane)
        with self._mutex:
            if self._refusal:
                return self.closed
            self._notify()
            self._inbox.append(barrier)
        return barrier

    def raise_unseen_failure(self) -> None:
        """Raises the first failure of a submitted append that nobody has looked at."""
        with self._mutex:
            self._forget_seen()
            failure = self._unseen[0].answer if self._unseen else self._overflow
            self._unseen, self._overflow = [], None
        if isinstance(failure, FirmlogError):
            raise _errors.duplicate(failure)

    def _forget_seen(self) -> None:
        self._unseen = [c for c in self._unseen if c.unseen and not c.lane.failure_seen]

    def begin_close(self, deadline: float = math.inf) -> None:
        """Refuses new appends. Those unanswered at the deadline are cancelled."""
        with self._mutex:
            self._notify()
            self._refusal = self._refusal or _errors.client_closed()
            self._close_by = min(self._close_by, deadline)

    def abandon(self) -> None:
        """For the child of a fork, which has none of the threads."""
        self._mutex = threading.RLock()
        self._refusal = _errors.CancelledError(
            "a client does not survive fork(): connect in the child, and start it with 'spawn'"
        )
        self._spare = self._wake = self._overflow = None
        self._unseen = []
        self.closed.done = True
        self._connector.abandon(self._refusal)

    # For the session thread.

    def _run(self) -> None:
        try:
            while self._turn():
                pass
        finally:
            self._shut_down()

    def _turn(self) -> bool:
        """Does all that can be done, and then waits for more. False ends the thread."""
        with self._mutex:
            self._news = False
            self._wake = self._spare = None
            inbox, self._inbox = self._inbox, []
            dialled, self._dialled = self._dialled, None
            loan, failure = self._loan, self._loan_failure
            if failure:
                self._loan = self._loan_failure = None
            closing, close_by = self._refusal is not None, self._close_by
        lent = loan is not None and failure is None
        if loan and failure:
            self._queue.adopt(loan)
            self._take([failure])
        self._admit(inbox)
        if dialled:
            self._on_dialled(dialled)

        now = time.monotonic()
        if now >= close_by:
            self._queue.fail_all(_errors.client_closed())
            self._connector.close()
            if lent and self._transport:
                self._transport.abort()
        self._queue.expire(now, self.obstacle())
        wake_at = min(self._queue.next_deadline, close_by if now < close_by else math.inf)
        if self._queue.pending and not lent:
            wake_at = min(wake_at, self._send(now))
        if closing and not lent and not self._queue.pending:
            return False
        self._report_and_wait(wake_at, lent=lent)
        return True

    def _admit(self, inbox: list[Call | Barrier | tuple[Call, FirmlogError]]) -> None:
        for item in inbox:
            if isinstance(item, Call):
                self._queue.accept(item)
            elif isinstance(item, Barrier):
                item.ordinal = self._queue.last_ordinal
                self._barriers.append(item)
            else:
                self._queue.reject(*item)

    def _send(self, now: float) -> float:
        """Returns when to try again."""
        if self._transport and not self._queue.awaits_answers and not self._transport.is_open():
            self._disconnect(_errors.UnavailableError("the daemon has gone"))
        if self._transport:
            self._queue.send(self._transport, now)
        elif not self._dialling:
            if now < self._next_dial:
                return self._next_dial
            # On a thread of its own, so that deadlines pass on time meanwhile.
            self._dialling = True
            threading.Thread(target=self._dial, name="firmlog-dial", daemon=True).start()
        return math.inf

    def _dial(self) -> None:
        dialled: Transport | FirmlogError
        try:
            dialled = open_transport(self._connector, self._spin, math.inf)
        except FirmlogError as error:
            dialled = error
        except Exception as error:
            dialled = _errors.UnavailableError(f"cannot connect: {error!r}")
        with self._mutex:
            if self in _live:
                self._notify()
                self._dialled = dialled
            elif not isinstance(dialled, FirmlogError):
                dialled.close()

    def _on_dialled(self, dialled: Transport | FirmlogError) -> None:
        self._dialling = False
        if isinstance(dialled, FirmlogError):
            self._back_off(dialled)
        else:
            self._transport = dialled

    def _back_off(self, failure: FirmlogError) -> None:
        self._connection_failure = _errors.blame(self._connection_failure, failure)
        self._next_dial = time.monotonic() + next(self._pauses)
        if self._connector.route.is_final(failure):
            self._queue.fail_all(failure)

    def _take(self, answers: list[Answer]) -> None:
        if failure := self._queue.take(answers):
            self._disconnect(failure)

    def _disconnect(self, failure: FirmlogError) -> None:
        assert self._transport
        with self._mutex:
            self._wake = None  # It may point into the transport.
        self._connection_failure = self.obstacle()
        transport, self._transport = self._transport, None
        transport.close()
        self._queue.end_session(failure)
        route = self._connector.route
        # A borrower that gave up says nothing about the daemon.
        if not isinstance(failure, _errors.DeadlineExceededError | _errors.CancelledError):
            route.leave(transport.endpoint, failure)
        if self._queue.answers != self._answers_seen:
            self._answers_seen = self._queue.answers
            self._pauses = route.pauses()
        self._back_off(failure)

    def _report_and_wait(self, wake_at: float, *, lent: bool) -> None:
        transport = None if lent else self._transport
        listening = self._queue.awaits_answers
        passed = [] if lent else [b for b in self._barriers if self._has_passed(b)]
        with self._mutex:
            self._wake = transport.wake if transport and listening else self._ring_bell
            if not listening and not self._queue.pending:
                # Before the callers are woken, so that they find it.
                self._spare = transport
        self._report(passed)
        timeout = 0.0 if self._news else wake_at - time.monotonic()
        timeout = max(0.0, min(timeout, _MAX_SLEEP_SECONDS))
        if transport and listening:
            try:
                answers = transport.receive(timeout)
            except FirmlogError as error:
                self._disconnect(error)
            else:
                self._take(answers)
        else:
            with contextlib.suppress(queue.Empty):
                self._bell.get(timeout=timeout)

    def _ring_bell(self) -> None:
        if self._bell.empty():
            self._bell.put(None)

    def _has_passed(self, barrier: Barrier) -> bool:
        for batch in self._queue.batches():
            if batch.ordinal > barrier.ordinal:
                break
            if barrier.lane in (None, batch.lane):
                return False
        return True

    def _report(self, passed: list[Barrier]) -> None:
        """Frees the finished calls' room, and tells whoever waits."""
        calls, self._queue.finished = self._queue.finished, []
        promises: list[Promise] = [*calls, *passed]
        if not promises:
            return
        if passed:
            self._barriers = [b for b in self._barriers if b not in passed]
        freed = 0
        failed = []
        for call in calls:
            freed += call.cost
            call.records = []  # A future may be kept for long.
            if call.unseen and isinstance(call.answer, FirmlogError):
                failed.append(call)
        with self._mutex:
            self._buffered_bytes -= freed
            if failed:
                self._keep_unseen(failed)
            if self._room and self._buffered_bytes <= self._max_buffered_bytes:
                promises.append(self._room)
                self._room = None
        for promise in promises:
            promise.done = True
            if promise.callbacks:
                # Not even sys.exit() may strand the other waiters.
                promise.run_callbacks(BaseException)

    def _keep_unseen(self, failed: list[Call]) -> None:
        self._unseen += failed
        if len(self._unseen) > _MAX_UNSEEN_FAILURES:
            self._forget_seen()
        for call in self._unseen[_MAX_UNSEEN_FAILURES:][:1]:
            assert isinstance(call.answer, FirmlogError)
            self._overflow = self._overflow or call.answer
        del self._unseen[_MAX_UNSEEN_FAILURES:]

    def _shut_down(self) -> None:
        """Also ends every wait if the session thread has crashed."""
        with self._mutex:
            self._refusal = self._refusal or FirmlogError("the client's session thread crashed")
            self._wake = self._spare = None
            inbox, self._inbox = self._inbox, []
            _live.discard(self)
        try:
            self._admit(inbox)
            self._queue.fail_all(self._refusal)
            self._report(self._barriers)
            for transport in self._transport, self._dialled:
                if transport and not isinstance(transport, FirmlogError) and not self._loan:
                    transport.close()
            self._connector.close()
        finally:
            self.closed.done = True
            self.closed.run_callbacks()


_live: set[Pipeline] = set()


@atexit.register
def _flush_at_exit() -> None:
    pipelines = [pipeline for pipeline in list(_live) if pipeline.flush_at_exit]
    for pipeline in pipelines:
        pipeline.begin_close()
    for pipeline in pipelines:
        pipeline.closed.wait()
    for pipeline in pipelines:
        pipeline.raise_unseen_failure()


def _abandon_all() -> None:
    # The parent's transports must not be finalized here either.
    _inherited.extend(_live)
    while _live:
        _live.pop().abandon()


_inherited: list[Pipeline] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
