"""A queue's worker whose handler runs in tasks."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from functools import partial

from firmlog import _delivery
from firmlog._delivery import Delivery
from firmlog._leases import Handlers
from firmlog._outputs import Outputs
from firmlog._shift import Shift
from firmlog.v1 import firmlog_pb2 as pb

Handler = Callable[[Delivery], Awaitable[Outputs]]


class _Tasks:
    """See Handlers."""

    def __init__(self, make_shift: Callable[[Handlers], Shift], handler: Handler) -> None:
        self.shift = make_shift(self)
        self._handler = handler
        self._tasks: dict[Delivery, asyncio.Task[pb.Settlement]] = {}
        self._cancelled = False

    def attach(self) -> asyncio.Future[None]:
        """Takes the caller's loop and context variables. The future is the shift's end."""
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        ended = self._loop.create_future()
        self.shift.ended.when_done(lambda: self._post(partial(ended.set_result, None)))
        return ended

    def start(self, delivery: Delivery) -> None:
        self._post(partial(self._start, delivery))

    def cancel(self, delivery: Delivery) -> None:
        self._post(partial(self._cancel, delivery))

    def cancel_all(self) -> None:
        self._cancelled = True
        for task in self._tasks.values():
            task.cancel()

    def _post(self, job: Callable[[], object]) -> None:
        try:
            self._loop.call_soon_threadsafe(job, context=self._context)
        except RuntimeError:  # The loop is closed.
            self.shift.abandon()

    def _start(self, delivery: Delivery) -> None:
        if self._cancelled:
            self.shift.handler_ended(delivery, _delivery.released())
            return
        self._tasks[delivery] = self._loop.create_task(self._handle(delivery))
        self._tasks[delivery].add_done_callback(partial(self._report, delivery))

    def _cancel(self, delivery: Delivery) -> None:
        # A second cancellation would cut short what the handler does about the first.
        if (task := self._tasks.get(delivery)) and not self._cancelled:
            task.cancel()

    async def _handle(self, delivery: Delivery) -> pb.Settlement:
        return _delivery.returned(delivery, await self._handler(delivery))

    def _report(self, delivery: Delivery, task: asyncio.Task[pb.Settlement]) -> None:
        del self._tasks[delivery]
        if task.cancelled() and self._cancelled:
            settlement = _delivery.released()
        elif error := asyncio.CancelledError() if task.cancelled() else task.exception():
            settlement = _delivery.raised(delivery, error)
        else:
            settlement = task.result()
        self.shift.handler_ended(delivery, settlement)


class Worker:
    """See firmlog.Worker."""

    def __init__(self, make_shift: Callable[[Handlers], Shift], handler: Handler) -> None:
        self._tasks = _Tasks(make_shift, handler)
        self._shift = self._tasks.shift

    async def run(self) -> None:
        """See firmlog.Worker.run().

        If its task is cancelled, it cancels the handlers and waits for them, settles what
        was handled and releases the rest. A second cancellation ends that wait at once.
        """
        shift = self._shift
        shift.claim()
        ended = self._tasks.attach()
        try:
            shift.start()
            await asyncio.wait([ended])
        except asyncio.CancelledError:
            shift.stop()
            self._tasks.cancel_all()
            await asyncio.wait([ended])
            raise
        finally:
            shift.abandon()
            self._tasks.cancel_all()
        if shift.failure:
            raise shift.failure

    def stop(self) -> None:
        """See firmlog.Worker.stop(). It cancels no handler."""
        self._shift.stop()
