"""The client for asyncio: the same calls, to be awaited.

    async with firmlog.aio.connect("127.0.0.1:7420") as client:
        stored = await client.log("orders").append(b"hello")

It shares the blocking client's code. Appends and commits go straight to the session
thread; each other call, and each waiting reader, has a thread for as long as it lasts.
A client belongs to the event loop that connected it.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import math
import threading
import time
import weakref
from collections import deque
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Sequence,
)
from datetime import datetime
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import firmlog
from firmlog import _append, _checks, _messages
from firmlog._aio_worker import Worker
from firmlog._batch import Batch, Promise
from firmlog._consumer import Consumption
from firmlog._delivery import Delivery
from firmlog._link import Cancellation, cancellation
from firmlog._outputs import Outputs
from firmlog._pipeline import Pipeline
from firmlog._shift import Shift
from firmlog._types import (
    Append,
    AppendResult,
    CursorMove,
    Data,
    Headers,
    NewRecord,
    ReadBatch,
    Record,
)

__all__ = ["AppendFuture", "Client", "Consumer", "Log", "Reader", "Worker", "Writer", "connect"]

_MAX_CALL_THREADS = 32

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Blocking = TypeVar("_Blocking", bound=_append.Appender)


def _start_thread(work: Callable[[], _T], scope: Cancellation) -> asyncio.Future[Callable[[], _T]]:
    """The future's value returns or raises what `work` did, so dropping it is quiet.

    Not an executor: one would hold up the exit for a reader that still follows.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Callable[[], _T]] = loop.create_future()

    def deliver(outcome: Callable[[], _T]) -> None:
        if not future.done():
            future.set_result(outcome)

    def fail(error: BaseException) -> _T:
        raise error

    def run() -> None:
        cancellation.set(scope)
        outcome: Callable[[], _T]
        try:
            outcome = [work()].pop
        except BaseException as error:
            outcome = functools.partial(fail, error)
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(deliver, outcome)

    threading.Thread(target=run, name="firmlog-call", daemon=True).start()
    return future


async def _in_thread(work: Callable[[], _T]) -> _T:
    scope = Cancellation()
    try:
        return (await _start_thread(work, scope))()
    except asyncio.CancelledError:
        scope.cancel()
        raise


class _Bridge:
    """Brings one client's answers to its event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._threads = asyncio.Semaphore(_MAX_CALL_THREADS)
        self._ready: deque[asyncio.Future[None]] = deque()
        self._scheduled = False

    async def call(self, work: Callable[[], _T]) -> _T:
        async with self._threads:
            return await _in_thread(work)

    def when_done(self, promise: Promise) -> asyncio.Future[None]:
        future = self._loop.create_future()
        promise.when_done(lambda: self._post(future))
        return future

    def _post(self, future: asyncio.Future[None]) -> None:
        # One wake-up of the loop serves a whole batch.
        self._ready.append(future)
        if not self._scheduled:
            self._scheduled = True
            with contextlib.suppress(RuntimeError):  # The loop is closed.
                self._loop.call_soon_threadsafe(self._drain)

    def _drain(self) -> None:
        self._scheduled = False
        while self._ready:
            future = self._ready.popleft()
            if not future.done():
                future.set_result(None)


def _awaitable(
    method: Callable[Concatenate[Any, _P], _T],
) -> Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]]:
    """Makes a coroutine method, with the same arguments, of a blocking one."""

    @functools.wraps(method)
    async def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        result: _T = await self._bridge.call(lambda: method(self._blocking, *args, **kwargs))
        return result

    return call


class AppendFuture:
    """Await it for the answer to an append. Cancelling the wait does not stop the append."""

    __slots__ = ("_batch", "_bridge")

    def __init__(self, bridge: _Bridge, batch: Batch) -> None:
        self._bridge = bridge
        self._batch = batch

    def done(self) -> bool:
        """Says whether the answer has come."""
        return self._batch.done

    def __await__(self) -> Generator[Any, None, AppendResult]:
        if not self._batch.done:
            yield from self._bridge.when_done(self._batch).__await__()
        result: AppendResult = self._batch.result()
        return result


class _Line:
    """Keeps the order of calls that must wait to be accepted."""

    def __init__(self, bridge: _Bridge, pipeline: Pipeline) -> None:
        self._bridge = bridge
        self._pipeline = pipeline
        self._lock = asyncio.Lock()
        self._waiting = 0

    def try_submit(self, batch: Batch) -> bool:
        batch.unseen = True
        return not self._waiting and not self._pipeline.try_submit(batch)

    async def submit(self, batch: Batch) -> None:
        """For a batch that try_submit() did not take."""
        self._waiting += 1
        turn = asyncio.ensure_future(self._lock.acquire())
        try:
            await self._wait_for(turn, batch.deadline)
            while room := self._pipeline.try_submit(batch):
                await self._wait_for(self._bridge.when_done(room), batch.deadline)
        finally:
            self._waiting -= 1
            if not turn.cancel() and not turn.cancelled():
                self._lock.release()

    async def _wait_for(self, future: asyncio.Future[Any], deadline: float) -> None:
        await asyncio.wait([future], timeout=deadline - time.monotonic())
        if not future.done():
            raise self._pipeline.no_room()


class _Appender(Generic[_Blocking]):
    def __init__(self, bridge: _Bridge, blocking: _Blocking) -> None:
        self._bridge = bridge
        self._blocking = blocking
        self._line = _Line(bridge, blocking._pipeline)

    async def append(
        self,
        body: Data,
        *,
        key: Data = b"",
        headers: Headers = (),
        writer_time: datetime | int | None = None,
        expected_next_lsn: int = 0,
        expected_key_lsn: int | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> AppendResult:
        """See firmlog.Log.append(). If it is cancelled, the record may still be stored."""
        conditions = fence_token, expected_next_lsn, expected_key_lsn
        given = body, key, headers, writer_time
        return await (await self._submit(_checks.record, given, conditions, timeout))

    async def append_batch(
        self,
        records: Iterable[Data | NewRecord | Record],
        *,
        expected_next_lsn: int = 0,
        expected_key_lsn: int | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> AppendResult:
        """See firmlog.Log.append_batch()."""
        conditions = fence_token, expected_next_lsn, expected_key_lsn
        return await (await self._submit(_checks.batch, (records,), conditions, timeout))

    async def submit(
        self,
        body: Data,
        *,
        key: Data = b"",
        headers: Headers = (),
        writer_time: datetime | int | None = None,
        expected_next_lsn: int = 0,
        expected_key_lsn: int | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> AppendFuture:
        """Returns once the client has accepted the record; await the result for its LSN."""
        conditions = fence_token, expected_next_lsn, expected_key_lsn
        given = body, key, headers, writer_time
        return await self._submit(_checks.record, given, conditions, timeout)

    async def submit_batch(
        self,
        records: Iterable[Data | NewRecord | Record],
        *,
        expected_next_lsn: int = 0,
        expected_key_lsn: int | None = None,
        fence_token: int = 0,
        timeout: float | None = None,
    ) -> AppendFuture:
        """Starts an append_batch(). See submit()."""
        conditions = fence_token, expected_next_lsn, expected_key_lsn
        return await self._submit(_checks.batch, (records,), conditions, timeout)

    async def _submit(
        self,
        check: Callable[..., _checks.Payload],
        given: tuple[Any, ...],
        conditions: _checks.Conditions,
        timeout: float | None,
    ) -> AppendFuture:
        batch = None
        try:
            batch = self._blocking._new_batch(check(*given), conditions, timeout)
            if not self._line.try_submit(batch):
                await self._line.submit(batch)
        except BaseException as error:
            self._blocking._on_failure(error, batch, given)
            raise
        return AppendFuture(self._bridge, batch)


class Writer(_Appender[firmlog.Writer]):
    """See firmlog.Writer. Leaving an `async with` block flushes."""

    async def __aenter__(self) -> Writer:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await self._bridge.when_done(self._blocking._pipeline.barrier(self._blocking._state))
        self._blocking._conclude(kind)

    async def flush(self) -> None:
        """Waits for all its appends so far. Raises the failure that stopped it, if any."""
        await self.__aexit__(None)

    @property
    def progress(self) -> firmlog.WriterProgress:
        """How many of its records are durable, unknown, not written and pending."""
        return self._blocking.progress

    @property
    def log_id(self) -> int:
        """The id of its log."""
        return self._blocking.log_id

    @property
    def start(self) -> firmlog.ProducerInfo:
        """Where a named producer stood when the writer was opened."""
        return self._blocking.start


class Reader:
    """See firmlog.Reader. A cancelled wait loses no record: the next one gets it."""

    def __init__(self, blocking: firmlog.Reader) -> None:
        self._blocking = blocking
        self._records: deque[Record] = deque()
        self._fetching: asyncio.Future[Callable[[], ReadBatch | None]] | None = None
        weakref.finalize(self, blocking.cancel)

    async def __aenter__(self) -> Reader:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()

    def __aiter__(self) -> Reader:
        return self

    async def __anext__(self) -> Record:
        while not self._records:
            batch = await self.next_batch()
            if batch is None:
                raise StopAsyncIteration
            self._records.extend(batch.records)
        return self._records.popleft()

    async def batches(self) -> AsyncIterator[ReadBatch]:
        """Iterates over the daemon's responses, in place of single records."""
        while batch := await self.next_batch():
            yield batch

    async def next_batch(self) -> ReadBatch | None:
        """Waits for the next response. Returns None at the end of the read."""
        fetching = self._fetching or _start_thread(self._blocking.next_batch, Cancellation())
        self._fetching = fetching
        outcome = await asyncio.shield(fetching)
        if self._fetching is not fetching:
            raise RuntimeError("two tasks are using one reader")
        self._fetching = None
        return outcome()

    def cancel(self) -> None:
        """Ends the read with firmlog.CancelledError."""
        self._blocking.cancel()
        self._records.clear()


class Consumer:
    """See firmlog.Consumer."""

    def __init__(
        self, consumption: Consumption, handler: Callable[[Record], Awaitable[Outputs]]
    ) -> None:
        self._consumption = consumption
        self._handler = handler

    async def run(self) -> None:
        """See firmlog.Consumer.run(). If its task is cancelled, it commits what was handled."""
        work = self._consumption
        work.begin()
        try:
            while await self._step(work.advance):
                for record in work.records():
                    work.note(record, await self._handler(record))
        except asyncio.CancelledError:
            work.cancel()
            raise
        finally:
            await self._step(work.end)

    def cancel(self) -> None:
        """See firmlog.Consumer.cancel()."""
        self._consumption.cancel()

    async def _step(self, step: Callable[[], _T]) -> _T:
        running = _start_thread(step, Cancellation())
        try:
            return (await asyncio.shield(running))()
        except asyncio.CancelledError:
            self._consumption.cancel()
            (await running)()  # It may be committing, which can still fail.
            raise


def _opens_writer(
    method: Callable[Concatenate[Any, _P], firmlog.Writer],
) -> Callable[Concatenate[Any, _P], Coroutine[Any, Any, Writer]]:
    @functools.wraps(method)
    async def call(self: Log, /, *args: _P.args, **kwargs: _P.kwargs) -> Writer:
        return Writer(self._bridge, await _awaitable(method)(self, *args, **kwargs))

    return call


def _opens_reader(
    method: Callable[Concatenate[Any, _P], firmlog.Reader],
) -> Callable[Concatenate[Any, _P], Reader]:
    @functools.wraps(method)
    def call(self: Log, /, *args: _P.args, **kwargs: _P.kwargs) -> Reader:
        return Reader(method(self._blocking, *args, **kwargs))

    return call


class Log(_Appender[firmlog.Log]):
    """See firmlog.Log. Every method but read(), consumer() and worker() is a coroutine."""

    create = _awaitable(firmlog.Log.create)
    describe = _awaitable(firmlog.Log.describe)
    update = _awaitable(firmlog.Log.update)
    delete = _awaitable(firmlog.Log.delete)
    writer = _opens_writer(firmlog.Log.writer)
    read = _opens_reader(firmlog.Log.read)
    get_latest = _awaitable(firmlog.Log.get_latest)
    fence = _awaitable(firmlog.Log.fence)
    trim = _awaitable(firmlog.Log.trim)
    get_producer = _awaitable(firmlog.Log.get_producer)
    delete_producer = _awaitable(firmlog.Log.delete_producer)
    set_cursor = _awaitable(firmlog.Log.set_cursor)
    get_cursor = _awaitable(firmlog.Log.get_cursor)
    delete_cursor = _awaitable(firmlog.Log.delete_cursor)
    list_cursors = _awaitable(firmlog.Log.list_cursors)
    create_queue = _awaitable(firmlog.Log.create_queue)
    update_queue = _awaitable(firmlog.Log.update_queue)
    delete_queue = _awaitable(firmlog.Log.delete_queue)
    describe_queue = _awaitable(firmlog.Log.describe_queue)
    list_queues = _awaitable(firmlog.Log.list_queues)
    list_pending = _awaitable(firmlog.Log.list_pending)
    redrive = _awaitable(firmlog.Log.redrive)

    def consumer(
        self,
        cursor: str,
        handler: Callable[[Record], Awaitable[Outputs]],
        *,
        until_caught_up: bool = False,
    ) -> Consumer:
        """See firmlog.Log.consumer(). The handler is a coroutine function."""
        return Consumer(Consumption(self._blocking, cursor, until_caught_up), handler)

    def worker(
        self,
        queue: str,
        handler: Callable[[Delivery], Awaitable[Outputs]],
        *,
        concurrency: int = 1,
        prefetch: int = 0,
        until_empty: bool = False,
        name: str | None = None,
    ) -> Worker:
        """See firmlog.Log.worker(). The handler is a coroutine function, and runs in tasks."""
        options = concurrency, prefetch, until_empty, name
        return Worker(functools.partial(Shift, self._blocking, queue, *options), handler)

    @property
    def name(self) -> str:
        """The log's name."""
        return self._blocking.name

    @property
    def log_id(self) -> int:
        """If not 0, the id that the log must have."""
        return self._blocking.log_id


class Client:
    """See firmlog.Client. Leaving an `async with` block closes it."""

    def __init__(self, blocking: firmlog.Client) -> None:
        self._blocking = blocking
        self._bridge = _Bridge()
        self._line = _Line(self._bridge, blocking._pipeline)

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    get_info = _awaitable(firmlog.Client.get_info)
    list_logs = _awaitable(firmlog.Client.list_logs)
    list_queues = _awaitable(firmlog.Client.list_queues)

    @property
    def blocking(self) -> firmlog.Client:
        """The same connection, for other threads and for a LogHandler."""
        return self._blocking

    def log(self, name: str, log_id: int = 0) -> Log:
        """See firmlog.Client.log()."""
        return Log(self._bridge, self._blocking.log(name, log_id))

    async def commit(
        self,
        appends: Sequence[Append] = (),
        cursors: Sequence[CursorMove] = (),
        *,
        timeout: float | None = None,
    ) -> list[AppendResult]:
        """See firmlog.Client.commit(). If it is cancelled, the commit may still happen."""
        batch = self._blocking._new_commit(_messages.commit(appends, cursors), timeout)
        if not self._line.try_submit(batch):
            await self._line.submit(batch)
        await self._bridge.when_done(batch)
        results: list[AppendResult] = batch.result()
        return results

    async def flush(self) -> None:
        """See firmlog.Client.flush()."""
        await self._flush_handlers(math.inf)
        await self._bridge.when_done(self._blocking._pipeline.barrier(None))
        self._blocking._pipeline.raise_unseen_failure()

    async def close(self, timeout: float | None = None) -> None:
        """See firmlog.Client.close()."""
        self._blocking._begin_close(timeout)
        await self._flush_handlers(math.inf if timeout is None else timeout)
        await self._bridge.when_done(self._blocking._pipeline.closed)
        self._blocking._pipeline.raise_unseen_failure()

    async def _flush_handlers(self, timeout: float) -> None:
        if self._blocking._handlers:
            await _in_thread(lambda: self._blocking._flush_handlers(timeout))


class _Connecting:
    """Await it for a Client, or use it in `async with`."""

    def __init__(self, work: Callable[[], firmlog.Client]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, None, Client]:
        return Client((yield from _in_thread(self._work).__await__()))

    async def __aenter__(self) -> Client:
        self._client = await self
        return self._client

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()


def _connects(function: Callable[_P, firmlog.Client]) -> Callable[_P, _Connecting]:
    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _Connecting:
        return _Connecting(lambda: function(*args, **kwargs))

    return call


connect = _connects(firmlog.connect)
