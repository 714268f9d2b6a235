"""One run of a worker, blocking or asyncio: its calls, and the thread that keeps its leases.

All that happens goes through an inbox to that thread. So a busy handler, a blocked event
loop or an interrupt can neither delay an extension nor leave the leases half changed.
"""

from __future__ import annotations

import contextlib
import math
import os
import queue
import socket
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import grpc

from firmlog import _checks, _errors
from firmlog._batch import Promise
from firmlog._delivery import Delivery
from firmlog._errors import FirmlogError, InvalidArgumentError, Outcome
from firmlog._leases import Handlers, Leases
from firmlog._link import Cancellation, Link, cancellation
from firmlog._vigil import Wait
from firmlog.v1 import firmlog_pb2 as pb

if TYPE_CHECKING:
    from firmlog._log import Log

_MAX_CAPACITY = 1000
# A short timeout does not make a worker leave a daemon that is only busy.
_LEAST_SILENCE_SECONDS = 2.0
# Behind so many, settlements wait to share a message, and extensions do not pile up.
_MAX_QUEUED_REQUESTS = 4
_STALL_POLL_SECONDS = 0.005
_MAX_SLEEP_SECONDS = 3600.0

_Outgoing = queue.SimpleQueue[pb.WorkRequest | None]


class Shift:
    """Its public methods are for any thread, and for signal handlers. None of them waits.

    Attributes:
        ended: Done once the call is over, and every handler has ended or been abandoned.
    """

    def __init__(
        self,
        log: Log,
        queue_name: str,
        concurrency: int,
        prefetch: int,
        until_empty: bool,
        name: str | None,
        handlers: Handlers,
    ) -> None:
        capacity = _checks.unsigned("concurrency", concurrency)
        capacity += _checks.unsigned("prefetch", prefetch)
        if not concurrency or capacity > _MAX_CAPACITY:
            raise InvalidArgumentError(
                f"concurrency must be at least 1, and with prefetch at most {_MAX_CAPACITY}"
            )
        name = name or f"{socket.gethostname()}:{os.getpid()}"
        worker = log._request(
            pb.Worker,
            queue=_checks.name("queue", queue_name),
            id=os.urandom(16),
            name=name[:128].encode("ascii", "replace").decode(),
            until_empty=until_empty,
        )
        self.ended = Promise()
        self._client = log._client  # It closes once nothing refers to it.
        self._connector = log._connector
        self._until_empty = until_empty
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._calls = Cancellation()
        self._thread = threading.Thread(target=self._run, name="firmlog-leases", daemon=True)
        self._begun = False
        self._answered = False  # Some call has had a response.

        # That thread's own.
        self._leases = Leases(worker, concurrency, prefetch, handlers)
        self._outgoing: _Outgoing | None = None  # Set while a call takes requests.
        self._closing = False  # This side of the call is closed, and its end is awaited.
        self._over = self._abandoned = False
        self._give_up = math.inf

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    @property
    def failure(self) -> BaseException | None:
        return self._leases.failure

    def claim(self) -> None:
        if self._begun:
            raise RuntimeError("a worker runs only once")
        self._connector.check_live()
        self._begun = True

    def start(self) -> None:
        self._thread.start()

    def stop(self, failure: BaseException | None = None) -> None:
        self._post(self._leases.stop, failure)

    def abandon(self) -> None:
        """Ends it without a word to the daemon, so that its leases run out."""
        self._post(self._end, None, True)

    def handler_ended(self, delivery: Delivery, settlement: pb.Settlement) -> None:
        self._post(self._leases.handler_ended, delivery, settlement)

    def _post(self, job: Callable[..., object], *arguments: object) -> None:
        if not self.ended.done:
            self._inbox.put(partial(job, *arguments))

    # For the thread that keeps the leases.

    def _run(self) -> None:
        try:
            threading.Thread(target=self._call, name="firmlog-work", daemon=True).start()
            while not self._over:
                self._await_news(self._act(time.monotonic()))
        except BaseException as error:  # Such as a lack of threads.
            self._end(error)
        self._calls.cancel()
        self._hang_up()
        self._leases.lose_all()
        while self._leases.are_handlers_running and not self._abandoned:
            self._await_news(math.inf)
        self.ended.finish()

    def _await_news(self, wake_at: float) -> None:
        timeout = max(0.0, min(wake_at - time.monotonic(), _MAX_SLEEP_SECONDS))
        with contextlib.suppress(queue.Empty):
            self._inbox.get(timeout=timeout)()
        for _ in range(self._inbox.qsize()):
            self._inbox.get()()

    def _act(self, now: float) -> float:
        """Does what is due, and returns when more will be."""
        leases = self._leases
        leases.start_handlers()
        wake_at = math.inf
        if self._outgoing and self._outgoing.qsize() >= _MAX_QUEUED_REQUESTS:
            wake_at = now + _STALL_POLL_SECONDS
        elif self._outgoing:
            for request in leases.requests(now):
                self._outgoing.put(request)
            wake_at = leases.next_extension
        if leases.stopping and not leases.are_handlers_running:
            self._wind_up(now)
        return now if self._over else min(self._give_up, wake_at)

    def _wind_up(self, now: float) -> None:
        self._give_up = min(self._give_up, self._connector.deadline(None))
        if self._leases.holds_any and not self._closing:
            if now >= self._give_up:
                message = "the worker stopped with settlements that no daemon has answered"
                self._end(_errors.DeadlineExceededError(message, Outcome.UNKNOWN))
        elif self._outgoing:
            self._hang_up()
            self._closing = True
        elif not self._closing or now >= self._give_up:
            self._end(None)

    def _hang_up(self) -> None:
        if self._outgoing:
            self._outgoing.put(None)
        self._outgoing, self._closing = None, False

    def _on_call(self, outgoing: _Outgoing) -> None:
        self._outgoing = outgoing
        self._leases.begin_call()

    def _on_response(self, response: pb.WorkResponse) -> None:
        if not self._over:
            self._give_up = math.inf
            self._leases.take(response, time.monotonic())

    def _end(self, failure: BaseException | None, abandon: bool = False) -> None:
        if not self._over:
            self._leases.stop(failure)
        self._over = True
        self._abandoned |= abandon

    # For the thread that makes the calls. grpcio reads a stream only by blocking.

    def _call(self) -> None:
        cancellation.set(self._calls)
        try:
            self._call_until_ended()
        except BaseException as error:
            self._post(self._end, error)
        else:
            self._post(self._end, None)

    def _call_until_ended(self) -> None:
        connector = self._connector
        deadline = connector.deadline(None)
        pauses = connector.route.pauses()
        cause = None
        while True:
            link, is_in_doubt, self._answered = None, self._answered, False
            try:
                link = connector.link(deadline, fresh=is_in_doubt)
                return self._listen(link, deadline)
            except FirmlogError as error:
                # A copy, since the traceback would keep the link.
                failure = _errors.with_outcome(error, Outcome.NOT_WRITTEN)
            self._post(self._hang_up)
            connector.check_live()
            # A daemon that reopens a queue ends its calls so, and others share the link.
            may_be_sound = self._answered and isinstance(failure, _errors.UnavailableError)
            if not may_be_sound and not connector.reroute(link, failure):
                raise failure
            link = None
            if self._answered:
                deadline, pauses = math.inf, connector.route.pauses()
                next(pauses)  # Or a daemon that answers and then fails would be called in a spin.
            if not cause or time.monotonic() < deadline:
                cause = _errors.blame(cause, failure)
            connector.pause(next(pauses), deadline, cause)

    def _listen(self, link: Link, deadline: float) -> None:
        """Makes one call, and returns if that ends the work."""
        outgoing: _Outgoing = queue.SimpleQueue()
        closed = threading.Event()

        def next_request() -> pb.WorkRequest | None:
            request = outgoing.get()
            if request is None:
                closed.set()
            return request

        silence = max(self._connector.settings.timeout, _LEAST_SILENCE_SECONDS)
        call = link.stream("Work", iter(next_request, None))
        wait = Wait(link, call, min(deadline, time.monotonic() + silence), 0)
        try:
            self._calls.watch(call)
            self._post(self._on_call, outgoing)
            with self._connector.vigil.over(wait):
                for response in call:
                    link.last_heard = time.monotonic()
                    self._answered, wait.renewal = True, silence
                    self._post(self._on_response, response)
            if not self._until_empty and not closed.is_set():
                raise _errors.UnavailableError("the daemon ended the call")
        except grpc.RpcError as error:
            if not wait.expired:
                raise link.explain(error) from None
            self._connector.reroute(link, _errors.went_silent())
            raise _errors.went_silent() from None
        finally:
            outgoing.put(None)  # Ends the thread on which grpcio waits for requests.
