"""A queue's worker whose handler runs on threads."""

from __future__ import annotations

import inspect
import queue
import threading
from collections.abc import Callable

from firmlog import _delivery, _waiting
from firmlog._delivery import Delivery
from firmlog._leases import Handlers
from firmlog._outputs import Outputs
from firmlog._shift import Shift


class _Threads:
    """See Handlers. Not an executor: one would hold up the exit for an abandoned handler."""

    def __init__(
        self, make_shift: Callable[[Handlers], Shift], handler: Callable[[Delivery], Outputs]
    ) -> None:
        self.shift = make_shift(self)
        self._handler = handler
        self._deliveries: queue.SimpleQueue[Delivery | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads: list[threading.Thread] = []
        self.shift.ended.when_done(self._dismiss)

    def start(self, delivery: Delivery) -> None:
        if not self._idle.acquire(blocking=False):
            thread = threading.Thread(target=self._serve, name="firmlog-handler", daemon=True)
            thread.start()
            self._threads.append(thread)
        self._deliveries.put(delivery)

    def cancel(self, delivery: Delivery) -> None:
        """A thread has only `lease_lost` to go by."""

    def join(self) -> None:
        for thread in self._threads:
            _waiting.join(thread)

    def _dismiss(self) -> None:
        for _ in self._threads:
            self._deliveries.put(None)

    def _serve(self) -> None:
        while delivery := self._deliveries.get():
            try:
                settlement = _delivery.returned(delivery, self._handler(delivery))
            except BaseException as error:
                settlement = _delivery.raised(delivery, error)
                if not isinstance(error, Exception):
                    self.shift.stop(error)
            self._idle.release()
            self.shift.handler_ended(delivery, settlement)


class Worker:
    """Handles a share of a queue's records; see Log.worker()."""

    def __init__(
        self, make_shift: Callable[[Handlers], Shift], handler: Callable[[Delivery], Outputs]
    ) -> None:
        if inspect.iscoroutinefunction(handler):
            raise TypeError("a coroutine function needs a worker of firmlog.aio")
        self._threads = _Threads(make_shift, handler)
        self._shift = self._threads.shift

    def run(self) -> None:
        """Works through restarts and fail-overs, and returns after its handlers. It runs once.

        At KeyboardInterrupt or SystemExit it does as after stop(), and then raises that. A
        second one ends the wait at once, and leaves the leases to run out.

        Raises:
            QueueNotFoundError: There is no such queue, or it has been deleted.
            FirmlogError: The client was closed, or outputs were refused for a reason that
                is not the record's, such as a missing log.
        """
        shift = self._shift
        shift.claim()
        try:
            shift.start()
            shift.ended.wait()
        except BaseException:
            shift.stop()
            if shift.is_running:
                shift.ended.wait()
                self._threads.join()
            raise
        finally:
            shift.abandon()
        self._threads.join()
        if shift.failure:
            raise shift.failure

    def stop(self) -> None:
        """Has run() settle the running handlers' records, release the rest, and return.

        It does not wait, and is for any thread and for signal handlers.
        """
        self._shift.stop()
