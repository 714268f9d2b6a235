"""Shares one append session between threads.

Callers put their batches in an inbox, and the session thread does the rest. Python
raises KeyboardInterrupt almost anywhere in a caller, which so cannot leave the
queue half changed.

Crossing threads costs more than an append, so a blocking caller that finds the
session idle borrows it. Its batch lies in the inbox meanwhile. If it is stored
before the session thread looks there, that thread never hears of it.
"""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from firmlog import _errors
from firmlog._address import Endpoint
from firmlog._batch import Answer, Batch, Promise, Transport, WriterState
from firmlog._connector import Connector
from firmlog._errors import GROUP_REFUSALS, FirmlogError, Outcome, UnavailableError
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


def open_transport(connector: Connector, endpoint: Endpoint, deadline: float) -> Transport:
    kind = RingTransport if endpoint.kind == "ring" else GrpcTransport
    return kind(connector, endpoint, deadline)


class Pipeline:
    """Thread-safe. Owns the connector and the transport."""

    def __init__(self, connector: Connector, transport: Transport) -> None:
        self.settings = connector.settings
        self.closed = Promise()
        self._connector = connector

        # Reentrant, since a signal handler or a finalizer may submit. Changes
        # that belong together have no call between them: no signal lands there.
        self._mutex = threading.RLock()
        self._inbox: deque[Batch | Callable[[], object]] = deque()  # To send, or to run.
        self._news = False  # Since the session thread last looked.
        self._wake: Callable[[], None] | None = None
        self._buffered_bytes = 0
        self._room = Promise()  # Replaced whenever there is room.
        self._refusal: FirmlogError | None = None  # Why no more appends are taken.
        self._close_by = math.inf
        self._unseen: list[Batch] = []
        self._overflow: Answer | None = None  # A failure that `_unseen` had no room for.
        self._spare: Transport | None = None  # Set while the session thread is idle.
        self._borrower = 0

        # The session thread's own.
        self._queue = AppendQueue(self.settings.exactly_once)
        self._transport: Transport | None = transport
        self._barriers: dict[Promise, list[Batch]] = {}
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._pauses = connector.route.pauses()
        self._next_dial: float | None = None  # Set from a failure until the next attempt.

        self._thread = threading.Thread(target=self._run, name="firmlog-session", daemon=True)
        _live.add(self)
        self._thread.start()

    # For callers.

    def _notify(self) -> None:
        """Needs the mutex. It comes before a change, so that an interrupt cannot hide one."""
        self._news = True
        if self._wake:
            self._wake()
            self._wake = None

    def check_may_wait(self) -> None:
        """Raises rather than deadlock."""
        me = threading.get_ident()
        if me == self._thread.ident and not self.closed.done:
            raise RuntimeError("a callback of an append cannot wait for the client")
        if me == self._borrower or self._mutex._is_owned():  # type: ignore[attr-defined]
            raise RuntimeError("a signal handler cannot wait for the client that it interrupted")

    def try_submit(self, batch: Batch, borrower: int = 0) -> Promise | None:
        """Accepts the batch, or returns what to wait for if the buffer is full."""
        writer = batch.writer
        batch.log_id = batch.log_id or self._queue.log_ids.get(batch.log, 0)
        with self._mutex:
            if writer and writer.failure:
                raise _errors.aborted(writer.failure)
            if self._refusal:
                raise _errors.duplicate(self._refusal)
            if self._buffered_bytes > self.settings.max_buffered_bytes:
                return self._room
            lend = borrower and self._spare and not self._news and not self._borrower
            if lend:
                self._borrower = borrower
            else:
                self._notify()
                batch.cost = batch.size + _CALL_COST_BYTES + _RECORD_COST_BYTES * batch.count
                self._buffered_bytes += batch.cost
            batch.accepted = True
            if writer:
                batch.sequence = writer.next_sequence
                writer.next_sequence += batch.count
            self._inbox.append(batch)
            if lend:
                self._queue.number(batch)
        return None

    def submit(self, batch: Batch, borrower: int = 0) -> None:
        while room := self.try_submit(batch, borrower):
            self.check_may_wait()
            if not room.wait(batch.deadline - time.monotonic()):
                raise self.no_room()

    def no_room(self) -> FirmlogError:
        return _errors.timed_out(self.obstacle() or FirmlogError("the client's buffer stayed full"))

    def obstacle(self) -> FirmlogError | None:
        """What holds appends up. A group's refusal stands until there is a better answer."""
        setback = self._queue.setback
        return setback if isinstance(setback, GROUP_REFUSALS) or not self._transport else None

    def append(self, batch: Batch) -> Any:
        """Waits for the batch's result(), on the session itself if that is idle."""
        self.check_may_wait()
        me, batch.first_sent = threading.get_ident(), time.time()
        try:
            self.submit(batch, me if time.monotonic() < batch.deadline else 0)
            if self._borrower == me and (transport := self._transport):
                answer = transport.exchange(batch) if transport.is_open() else _errors.daemon_gone()
                with self._mutex:
                    if self._spare and isinstance(answer, (AppendResult, list)):
                        self._queue.learn(batch, answer)
                        self._borrower = 0
                        del self._inbox[0]
                        return answer
                self._hand_back(answer)
        except BaseException:
            if self._borrower == me:
                self._hand_back(_errors.CancelledError("interrupted", Outcome.UNKNOWN))
            raise
        batch.wait()
        return batch.result()

    def _hand_back(self, answer: Answer | None) -> None:
        with self._mutex:
            self._notify()
            self._borrower = 0
            self._inbox.append(lambda: self._queue.take([] if answer is None else [answer]))

    def _post(self, job: Callable[[], object]) -> None:
        with self._mutex:
            self._notify()
            self._inbox.append(job)

    def barrier(self, writer: WriterState | None) -> Promise:
        """Is done once the appends so far are: all of them, or one writer's."""
        barrier = Promise()
        with self._mutex:
            if self._refusal:
                return self.closed
            self._post(lambda: self._barriers.update({barrier: [*self._queue.pending(writer)]}))
        return barrier

    def raise_unseen_failure(self) -> None:
        """Raises the first failure of a submitted append that nobody has looked at."""
        with self._mutex:
            failure = next((b.answer for b in self._unseen if b.is_unseen()), self._overflow)
            self._unseen, self._overflow = [], None
        if isinstance(failure, FirmlogError):
            raise _errors.duplicate(failure)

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
        self._wake, self._borrower, self._unseen, self._overflow = None, 0, [], None
        self.closed.done = True
        self._connector.abandon(self._refusal)

    # For the session thread.

    def _run(self) -> None:
        try:
            self._serve()
        except BaseException:
            self._refusal = FirmlogError("the client's session thread crashed")
            self.begin_close(-math.inf)
            self._serve()  # Ends every wait.
            raise
        finally:
            with self._mutex:
                _live.discard(self)
            if self._transport and not self._borrower:
                self._transport.close()
            self._connector.close()
            self.closed.finish()

    def _serve(self) -> None:
        while True:
            with self._mutex:
                self._news, self._wake, self._spare = False, None, None
                arrived, lent, refusal = len(self._inbox), self._borrower, self._refusal
            try:
                for _ in range(arrived):
                    item = self._inbox.popleft()
                    self._queue.accept(item) if isinstance(item, Batch) else item()
                now = time.monotonic()
                if refusal and now >= self._close_by:
                    self._queue.sweep(math.inf, refusal)
                    self._connector.close()
                elif now >= self._queue.next_expiry:
                    self._queue.sweep(now, _errors.timed_out(self.obstacle()))
                pending = any(self._queue.pending())
                if refusal and not lent and not pending:
                    return self._report()
                if pending and not lent:
                    self._send(now)
                wake_at = min(self._queue.next_expiry, self._close_by if pending else math.inf)
                self._report_and_wait(None if lent else self._transport, wake_at)
            except FirmlogError as failure:
                # In the next turn, when `_wake` no longer points into the transport.
                self._inbox.appendleft(partial(self._disconnect, failure))

    def _send(self, now: float) -> None:
        if transport := self._transport:
            if not self._queue.in_flight and not transport.is_open():
                raise _errors.daemon_gone()
            self._queue.send(transport)
        elif self._next_dial is not None:
            # On a thread of its own, so that deadlines pass on time meanwhile.
            threading.Timer(self._next_dial - now, self._dial).start()
            self._next_dial = None

    def _dial(self) -> None:
        connector = self._connector
        try:
            transport = connector.try_endpoints(math.inf, partial(open_transport, connector))
        except Exception as error:  # Also a lack of threads or descriptors.
            failure = error if isinstance(error, FirmlogError) else UnavailableError(repr(error))
            self._post(partial(self._disconnect, failure))
        else:
            with self._mutex:
                self._notify()
                self._transport = transport
                if self not in _live:
                    transport.close()

    def _disconnect(self, failure: FirmlogError) -> None:
        """Ends the session, if there is one, and backs off."""
        route = self._connector.route
        if transport := self._transport:
            self._transport = None
            transport.close()
            self._queue.end_session(failure)
            if not isinstance(failure, _errors.CancelledError):  # That is no fault of the daemon.
                route.leave(transport.endpoint, failure)
        if not self._queue.setback:
            self._pauses = route.pauses()
        self._queue.setback = _errors.blame(self._queue.setback, failure)
        self._next_dial = time.monotonic() + next(self._pauses)
        if route.is_final(failure):
            self._queue.sweep(math.inf, failure)

    def _report_and_wait(self, transport: Transport | None, wake_at: float) -> None:
        listening = transport if self._queue.in_flight else None
        with self._mutex:
            self._wake = listening.wake if listening else lambda: self._bell.put(None)
            # Before the callers are woken, so that they find it.
            self._spare = None if listening else transport
        if self._queue.finished or self._barriers:
            self._report()
        timeout = 0 if self._news else max(0, min(wake_at - time.monotonic(), _MAX_SLEEP_SECONDS))
        if listening:
            self._queue.take(listening.receive(timeout))
        else:
            with contextlib.suppress(queue.Empty):
                self._bell.get(timeout=timeout)

    def _report(self) -> None:
        """Frees the finished calls' room, and tells whoever waits."""
        calls, self._queue.finished = self._queue.finished, []
        promises: list[Promise] = [*calls]
        for barrier, batches in self._barriers.copy().items():
            if all(b.answer is not None for b in reversed(batches)):
                promises.append(barrier)
                del self._barriers[barrier]
        with self._mutex:
            self._buffered_bytes -= sum([call.cost for call in calls])
            if self._buffered_bytes <= self.settings.max_buffered_bytes:
                promises.append(self._room)
                self._room = Promise()
            self._unseen += [c for c in calls if c.unseen and isinstance(c.answer, FirmlogError)]
            if len(self._unseen) > _MAX_UNSEEN_FAILURES:
                self._unseen = [call for call in self._unseen if call.is_unseen()]
            while len(self._unseen) > _MAX_UNSEEN_FAILURES:
                self._overflow = self._unseen.pop().answer
        for promise in promises:
            promise.finish()


# In the child of a fork it keeps the parent's, whose transports must not be finalized there.
_live: set[Pipeline] = set()


@atexit.register
def _flush_at_exit() -> None:
    pipelines = [pipeline for pipeline in list(_live) if pipeline.settings.flush_at_exit]
    for pipeline in pipelines:
        pipeline.begin_close()
    for pipeline in pipelines:
        pipeline.closed.wait()
    for pipeline in pipelines:
        pipeline.raise_unseen_failure()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: list(map(Pipeline.abandon, _live)))
