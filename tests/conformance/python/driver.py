"""The conformance driver of the Python client; with --asyncio, of firmlog.aio.

Both clients have the same calls, so one driver awaits whatever can be awaited.
"""

import asyncio
import base64
import contextlib
import dataclasses
import inspect
import json
import logging
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import firmlog
import firmlog.aio

Json = dict[str, Any]
ASYNCIO = "--asyncio" in sys.argv
MAX_LOAD_RECORDS = 1_000_000
GATE_POLL_SECONDS = 0.005
# The field that holds each unary call's result in its response; None if it is all of it.
UNARY = {
    "create_log": "log",
    "update_log": "log",
    "delete_log": None,
    "describe_log": "log",
    "fence": None,
    "trim": None,
    "get_producer": None,
    "delete_producer": None,
    "get_latest": None,
    "set_cursor": "cursor",
    "get_cursor": "cursor",
    "delete_cursor": None,
    "list_cursors": "cursors",
    "create_queue": "queue",
    "update_queue": "queue",
    "delete_queue": None,
    "describe_queue": "queue",
    "list_pending": "records",
    "redrive": None,
}


async def settle(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def result_of(future: Any) -> Any:
    return await future if ASYNCIO else future.result()


def fields_of(value: Any) -> Json:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def to_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, firmlog.FirmlogError):
        return vars(value) | {"reason": value.reason, "outcome": value.outcome.value}
    if isinstance(value, firmlog.Record):
        headers = [{"name": name, "value": content} for name, content in value.headers]
        return to_json(fields_of(value) | {"headers": headers})
    if dataclasses.is_dataclass(value):
        return to_json(fields_of(value))
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items() if item is not None}
    return [to_json(item) for item in value] if isinstance(value, list) else value


def to_record(record: Json) -> firmlog.NewRecord:
    def field(source: Json, name: str) -> bytes:
        return base64.b64decode(source.get(name, ""))

    headers = [(h.get("name", ""), field(h, "value")) for h in record.get("headers", [])]
    written = record.get("writer_time_unix_nanos")
    return firmlog.NewRecord(field(record, "body"), field(record, "key"), headers, written)


def to_filter(given: Json) -> firmlog.Filter:
    if "regex" in given:
        made = firmlog.Filter.regex(given["regex"], ignore_case=given.get("ignore_case", False))
    elif header := given.get("header"):
        made = firmlog.Filter.header(header["name"], base64.b64decode(header["value"]))
    elif "header_name" in given:
        made = firmlog.Filter.has_header(given["header_name"])
    else:
        made = firmlog.Filter.key(base64.b64decode(given["key"]))
    return ~made if given.get("negate") else made


class HandlerError(Exception):
    pass


class Copier:
    """A consumer's handler."""

    def __init__(self, outputs: Sequence[str]) -> None:
        self.outputs = outputs
        self.handled = 0

    def copy(self, record: firmlog.Record) -> firmlog.Outputs:
        self.handled += 1
        if record.body == b"fail":
            raise HandlerError
        return [(log, record) for log in self.outputs]

    async def copy_async(self, record: firmlog.Record) -> firmlog.Outputs:
        return self.copy(record)


class Actor:
    """A worker's handler, which obeys the script in each record's body."""

    def __init__(self, outputs: Sequence[str]) -> None:
        self.outputs = outputs
        self.gate = threading.Event()
        self._lock = threading.Lock()
        self._calls: list[Json] = []
        self._turns: Counter[int] = Counter()
        self._running = self._lost = 0

    def watch(self) -> Json:
        with self._lock:
            return {"calls": list(self._calls), "running": self._running, "lost": self._lost}

    def act(self, delivery: firmlog.Delivery) -> firmlog.Outputs:
        with self._turn(delivery) as word:
            if word == b"hang":
                self.gate.wait()
            while word == b"wait" and not self.gate.is_set():
                if delivery.lease_lost.wait(GATE_POLL_SECONDS):
                    self._note_loss()
                    break
            return self._obey(word, delivery.record)

    async def act_async(self, delivery: firmlog.Delivery) -> firmlog.Outputs:
        with self._turn(delivery) as word:
            while word == b"hang" and not self.gate.is_set():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.sleep(GATE_POLL_SECONDS)
            try:
                while word == b"wait" and not self.gate.is_set():
                    await asyncio.sleep(GATE_POLL_SECONDS)
            except asyncio.CancelledError:
                if not delivery.lease_lost.is_set():
                    raise
                self._note_loss()
            return self._obey(word, delivery.record)

    @contextlib.contextmanager
    def _turn(self, delivery: firmlog.Delivery) -> Iterator[bytes]:
        lsn, words = delivery.record.lsn, delivery.record.body.split(b" ")
        with self._lock:
            self._calls.append({"lsn": lsn, "attempt": delivery.attempt})
            self._running += 1
            turn = self._turns[lsn]
            self._turns[lsn] += 1
        try:
            yield words[turn] if turn < len(words) else b""
        finally:
            with self._lock:
                self._running -= 1

    def _note_loss(self) -> None:
        with self._lock:
            self._lost += 1

    def _obey(self, word: bytes, record: firmlog.Record) -> firmlog.Outputs:
        match word:
            case b"fail":
                raise HandlerError("boom")
            case b"delay":
                raise firmlog.Retry("later", delay=60)
            case b"soon":
                raise firmlog.Retry("again", delay=0)
            case b"release":
                raise firmlog.Release
            case b"reject":
                raise firmlog.Reject("bad")
            case b"huge":
                return [(log, bytes(5 << 20)) for log in self.outputs]
        return [(log, record) for log in self.outputs]


class Driver:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.client: Any = None
        self.named: dict[tuple[str, str], Any] = {}

    async def handle(self, op: str, request: Json) -> Any:
        if "timeout_ms" in request:
            request["timeout"] = request.pop("timeout_ms") / 1000
        if "key" in request:
            request["key"] = base64.b64decode(request["key"])
        if op not in UNARY:
            return await getattr(self, op)(**request)
        method = getattr(self.take_log(request), op.removesuffix("_log"))
        if op == "set_cursor":
            request.setdefault("next_lsn", 0)
        if op == "redrive":
            request["limit"] = request.get("limit") or None
        if op in ("create_queue", "update_queue"):
            request["settings"] = firmlog.QueueSettings(**request.get("settings", {}))
        elif "settings" in request:
            request["settings"] = firmlog.LogSettings(**request["settings"])
        result = await settle(method(**request))
        return {UNARY[op]: result} if UNARY[op] else result

    def take_log(self, request: Json) -> Any:
        return self.client.log(request.pop("log", ""), request.pop("log_id", 0))

    def find(self, kind: str, name: str) -> Any:
        found = self.named[kind, name]
        if isinstance(found, firmlog.FirmlogError):
            raise found
        return found

    async def connect(self, **options: Any) -> None:
        await self.close()
        self.named.clear()
        if "tls" in options:
            options["tls"] = firmlog.Tls(**options["tls"])
        self.client = await settle((firmlog.aio if ASYNCIO else firmlog).connect(**options))

    async def close(self) -> None:
        if self.client:
            await self.ignore_failure(self.client.close)

    async def flush(self) -> None:
        await self.ignore_failure(self.client.flush)

    async def ignore_failure(self, call: Callable[[], Any]) -> None:
        try:
            await settle(call())
        except firmlog.FirmlogError:
            return

    async def get_info(self, **options: Any) -> Any:
        return await settle(self.client.get_info(**options))

    async def list_logs(self, **options: Any) -> Json:
        return {"logs": await settle(self.client.list_logs(**options))}

    async def list_queues(self, **request: Any) -> Json:
        source = self.take_log(request) if request.get("log") else self.client
        return {"queues": await settle(source.list_queues(timeout=request.get("timeout")))}

    async def open_writer(self, writer: str, **request: Any) -> None:
        self.named["writer", writer] = await settle(self.take_log(request).writer(**request))

    async def append(
        self, records: list[Json], writer: str = "", future: str = "", **request: Any
    ) -> Any:
        try:
            target = self.find("writer", writer) if writer else self.take_log(request)
            batch = [to_record(record) for record in records]
            verb = "submit" if future else "append"
            if len(batch) == 1:
                started = getattr(target, verb)(**fields_of(batch[0]), **request)
            else:
                started = getattr(target, verb + "_batch")(batch, **request)
            outcome = await started if ASYNCIO else started
        except firmlog.FirmlogError as error:
            if not future:
                raise
            outcome = error
        if not future:
            return outcome
        self.named["future", future] = outcome
        return None

    async def wait(self, future: str) -> Any:
        return await result_of(self.find("future", future))

    async def commit(
        self, appends: Sequence[Json] = (), cursors: Sequence[Json] = (), **options: Any
    ) -> Json:
        parts = [
            firmlog.Append(part.pop("log", ""), map(to_record, part.pop("records", [])), **part)
            for part in appends
        ]
        zeros: Json = {"log": "", "cursor": "", "next_lsn": 0}
        moves = [firmlog.CursorMove(**zeros | move) for move in cursors]
        return {"parts": await settle(self.client.commit(parts, moves, **options))}

    async def start_consumer(
        self, consumer: str, log: str, cursor: str, outputs: Sequence[str] = (), **options: Any
    ) -> None:
        copier = Copier(outputs)
        handler = copier.copy_async if ASYNCIO else copier.copy
        made = self.client.log(log).consumer(cursor, handler, **options)
        if ASYNCIO:
            task = self.loop.create_task(made.run())
            self.named["consumer", consumer] = copier, task, task.cancel
        else:
            job = self.loop.run_in_executor(ThreadPoolExecutor(1), made.run)
            self.named["consumer", consumer] = copier, job, made.cancel

    async def end_consumer(self, consumer: str, cancel: bool = False) -> Json:
        copier, job, stop = self.find("consumer", consumer)
        if cancel:
            stop()
        await asyncio.wait([job])
        failure = None if job.cancelled() else job.exception()
        if failure and not isinstance(failure, HandlerError):
            raise failure
        return {"handled": copier.handled, "handler_failed": failure is not None}

    async def start_worker(
        self, worker: str, log: str, queue: str, outputs: Sequence[str] = (), **options: Any
    ) -> None:
        actor = self.named["actor", worker] = Actor(outputs)
        handler = actor.act_async if ASYNCIO else actor.act
        try:
            made = self.client.log(log).worker(queue, handler, **options)
        except firmlog.FirmlogError as error:
            self.named["worker", worker] = error
            return
        job: asyncio.Future[None]
        if ASYNCIO:
            job = self.loop.create_task(made.run())
        else:
            job = self.loop.run_in_executor(ThreadPoolExecutor(1), made.run)
        # A scenario need not ask how it ended.
        job.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        self.named["worker", worker] = made, job

    async def watch_worker(self, worker: str) -> Any:
        return self.find("actor", worker).watch()

    async def open_gate(self, worker: str) -> None:
        self.find("actor", worker).gate.set()

    async def stop_worker(self, worker: str) -> None:
        with contextlib.suppress(firmlog.FirmlogError):
            self.find("worker", worker)[0].stop()

    async def end_worker(self, worker: str) -> None:
        await self.find("worker", worker)[1]

    async def open_reader(self, reader: str, **request: Any) -> None:
        try:
            self.named["reader", reader] = self.read(request)
        except firmlog.FirmlogError as error:
            self.named["reader", reader] = error

    def read(self, request: Json) -> Any:
        options = {name.removesuffix("_unix_nanos"): value for name, value in request.items()}
        filters = map(to_filter, options.pop("filters", ()))
        return self.take_log(options).read(filters=filters, **options)

    async def read_batches(self, **request: Any) -> Json:
        batches = self.read(request).batches()
        return {"batches": [each async for each in batches] if ASYNCIO else list(batches)}

    async def next(self, reader: str, count: int = 0, cancel_after_ms: int = 0) -> Json:
        source = self.find("reader", reader)
        if cancel_after_ms:
            threading.Timer(cancel_after_ms / 1000, source.cancel).start()
        records: list[firmlog.Record] = []
        while len(records) < count or count == 0:
            record = await anext(source, None) if ASYNCIO else next(source, None)
            if record is None:
                return {"records": records, "end": True}
            records.append(record)
        return {"records": records}

    async def start_load(
        self, load: str, log: str, threads: int, window: int, use_writer: bool = False
    ) -> None:
        stop = threading.Event()

        async def work(number: int) -> int:
            target = self.client.log(log)
            if use_writer:
                target = await settle(target.writer())
            unanswered: deque[Any] = deque()
            count = 0
            while not stop.is_set() and count < MAX_LOAD_RECORDS:
                body = f"{load} {number} {count}"
                count += 1
                if window == 1:
                    await settle(target.append(body))
                    continue
                unanswered.append(await target.submit(body) if ASYNCIO else target.submit(body))
                if len(unanswered) == window:
                    await result_of(unanswered.popleft())
            for future in unanswered:
                await result_of(future)
            return count

        def start(job: Coroutine[Any, Any, int]) -> asyncio.Future[int]:
            if ASYNCIO:
                return self.loop.create_task(job)
            return self.loop.run_in_executor(threads_of_load, asyncio.run, job)

        threads_of_load = ThreadPoolExecutor(threads)
        self.named["load", load] = stop, [start(work(number)) for number in range(threads)]

    async def stop_load(self, load: str) -> Json:
        stop, jobs = self.find("load", load)
        stop.set()
        await asyncio.wait(jobs)
        return {"counts": [job.result() for job in jobs]}

    async def log_message(
        self, log: str, logger: str, level: str, message: str, fields: Json
    ) -> None:
        source = logging.Logger(logger)
        source.addHandler(firmlog.LogHandler(self.client.log(log)))
        getattr(source, level)(message, extra=fields)
        source.handlers[0].close()

    async def bench(
        self, log: str, size: int, batch: int, window: int, duration_ms: int, parts: int = 0
    ) -> Json:
        target = self.client.log(log)
        body = b"x" * size
        verb = "append" if window == 1 else "submit"
        call = getattr(target, verb if batch == 1 else verb + "_batch")
        logs = [f"{log}-{number}" for number in range(parts)]
        latencies = []
        unanswered: deque[Any] = deque()
        calls = 0
        now = start = time.perf_counter_ns()
        while now < start + duration_ms * 1_000_000:
            if parts:
                outcome = self.client.commit([firmlog.Append(n, [body] * batch) for n in logs])
            else:
                outcome = call(body if batch == 1 else [body] * batch)
            if ASYNCIO:
                outcome = await outcome
            calls += 1
            before, now = now, time.perf_counter_ns()
            if window == 1:
                latencies.append(now - before)
                continue
            unanswered.append(outcome)
            if len(unanswered) == window:
                await result_of(unanswered.popleft())
        for future in unanswered:
            await result_of(future)
        figures = {"records": calls * batch * (parts or 1), "nanos": time.perf_counter_ns() - start}
        latencies.sort()
        for percent in (50, 99) if latencies else ():
            figures[f"p{percent}_nanos"] = latencies[len(latencies) * percent // 100]
        return figures


async def main() -> None:
    driver = Driver(asyncio.get_running_loop())
    # On a thread, so that loads go on between requests.
    while line := await asyncio.to_thread(sys.stdin.readline):
        request = json.loads(line)
        try:
            answer = {"ok": to_json(await driver.handle(request.pop("op"), request)) or {}}
        except firmlog.FirmlogError as error:
            answer = {"error": to_json(error)}
        print(json.dumps(answer), flush=True)
    await driver.close()


if __name__ == "__main__":
    asyncio.run(main())
