"""How a worker is interrupted, what its handler may do, and what it leaves behind."""

import asyncio
import contextvars
import dataclasses
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

import firmlog
import firmlog.aio
from firmlog._connector import Connector
from harness import PATIENCE_SECONDS, Daemon, eventually
from relay import Relay


@pytest.fixture
def log(daemon: Daemon) -> Iterator[firmlog.Log]:
    """Has three records, and the queue "q", which does not retry within a test."""
    with firmlog.connect() as client:
        client.log("out").create()
        made = client.log("a")
        made.append_batch(["1", "2", "3"])
        made.create_queue("q", firmlog.QueueSettings(backoff_millis=300_000))
        before = set(threading.enumerate())
        yield made
        # With the client still open. The thread that shelters calls ends only after a second.
        eventually(lambda: {t.name for t in {*threading.enumerate()} - before} <= {"firmlog-call"})


def outputs(daemon: Daemon) -> list[bytes]:
    return daemon.cli("read", "out").split()


def counts(log: firmlog.Log) -> tuple[int, int, int]:
    queue = log.describe_queue("q")
    return queue.done, queue.leased, queue.retries


def interrupt() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def test_an_interrupt_stops_it_gracefully(log: firmlog.Log, daemon: Daemon) -> None:
    def handle(delivery: firmlog.Delivery) -> Iterator[tuple[str, firmlog.Record]]:
        eventually(lambda: counts(log) == (0, 3, 0))
        interrupt()
        eventually(lambda: counts(log) == (0, 1, 0))
        yield "out", delivery.record

    worker = log.worker("q", handle, prefetch=2)
    with pytest.raises(KeyboardInterrupt):
        worker.run()
    assert (counts(log), outputs(daemon)) == ((1, 0, 0), [b"1"])
    with pytest.raises(RuntimeError, match="only once"):
        worker.run()


def test_a_second_interrupt_abandons_the_handler(log: firmlog.Log, daemon: Daemon) -> None:
    returned, told = threading.Event(), threading.Event()

    def handle(delivery: firmlog.Delivery) -> firmlog.Outputs:
        eventually(lambda: counts(log) == (0, 3, 0))
        interrupt()
        eventually(lambda: counts(log) == (0, 1, 0))
        interrupt()
        if returned.wait(PATIENCE_SECONDS) and delivery.lease_lost.wait(PATIENCE_SECONDS):
            told.set()
        return [("out", delivery.record)]

    with pytest.raises(KeyboardInterrupt):
        log.worker("q", handle, prefetch=2).run()
    returned.set()
    assert told.wait(PATIENCE_SECONDS)
    eventually(lambda: log.describe_queue("q").workers == 0)
    assert (counts(log), outputs(daemon)) == ((0, 1, 0), [])


def test_a_handlers_exit_is_a_failed_attempt_and_ends_the_run(log: firmlog.Log) -> None:
    with pytest.raises(SystemExit, match="3"):
        log.worker("q", lambda _: sys.exit(3)).run()
    assert counts(log) == (0, 0, 1)


def test_a_stop_may_come_before_the_run(log: firmlog.Log) -> None:
    worker = log.worker("q", lambda _: None)
    worker.stop()
    worker.run()
    assert counts(log) == (0, 0, 0)


def test_whatever_goes_wrong_in_a_handler_is_a_retry(
    log: firmlog.Log, caplog: pytest.LogCaptureFixture
) -> None:
    def handle(delivery: firmlog.Delivery) -> Any:
        match delivery.record.lsn:
            case 1:
                return "out", "a lone pair"
            case 2:
                raise firmlog.Retry("\udc80x" + "é" * 3_000_000, delay=1e9)
        worker.stop()
        raise KeyError

    worker = log.worker("q", handle)
    worker.run()
    pair, long, bare = log.list_pending("q")
    assert pair.error.startswith(b"TypeError: a handler returns None, or a list of pairs")
    assert long.error.decode() == "\\udc80x" + "é" * 124
    assert long.due_in_nanos > 86_000 * 10**9
    assert bare.error == b"KeyError"
    assert [entry.exc_info and entry.exc_info[0] for entry in caplog.records] == [
        TypeError,
        KeyError,
    ]
    assert [record.lsn for record in log.list_pending("q", from_lsn=2, limit=1)] == [2]


def test_a_handler_that_outlives_its_lease_takes_no_more_records(log: firmlog.Log) -> None:
    def set_lease(millis: int) -> None:
        log.update_queue("q", firmlog.QueueSettings(lease_millis=millis, max_lease_millis=millis))

    def outlive(delivery: firmlog.Delivery) -> None:
        if delivery.lease_lost.wait(PATIENCE_SECONDS):
            lost.set()
        ending.wait()

    # A short lease may run out at any step, so each record must be able to come again.
    log.update_queue("q", firmlog.QueueSettings(backoff_millis=1))
    set_lease(300)
    lost, ending = threading.Event(), threading.Event()
    stuck, other = log.worker("q", outlive), log.worker("q", lambda _: None)
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(stuck.run)]
        try:
            assert lost.wait(PATIENCE_SECONDS)
            set_lease(3_600_000)
            # If the first worker took one of these, it would keep it.
            log.append_batch(["4", "5"])
            eventually(lambda: counts(log)[1] == 0)
            runs.append(pool.submit(other.run))
            eventually(lambda: counts(log)[:2] == (5, 0))
        finally:
            stuck.stop()
            other.stop()
            ending.set()
    assert [run.exception() for run in runs] == [None, None]


def test_a_wrong_handler_or_concurrency_is_refused_at_once(log: firmlog.Log) -> None:
    async def handle(_: firmlog.Delivery) -> None:
        return None

    misplaced: Any = handle
    with pytest.raises(TypeError, match=r"firmlog\.aio"):
        log.worker("q", misplaced)
    with pytest.raises(firmlog.InvalidArgumentError, match="at least 1"):
        log.worker("q", lambda _: None, concurrency=0)


def test_closing_the_client_ends_the_run_after_its_handler(log: firmlog.Log) -> None:
    def handle(delivery: firmlog.Delivery) -> None:
        client.close()
        told.append(delivery.lease_lost.wait(PATIENCE_SECONDS))

    told: list[bool] = []
    client = firmlog.connect()
    with pytest.raises(firmlog.CancelledError, match="closed"):
        client.log("a").worker("q", handle).run()
    assert told == [True]


def test_a_stop_that_no_daemon_answers_says_so(log: firmlog.Log, daemon: Daemon) -> None:
    def handle(_: firmlog.Delivery) -> None:
        daemon.kill()
        # Only now, since a slow machine may take longer than this to start the worker.
        client._connector.settings = dataclasses.replace(client._connector.settings, timeout=1)
        worker.stop()

    with firmlog.connect() as client:
        worker = client.log("a").worker("q", handle)
        with pytest.raises(firmlog.DeadlineExceededError, match="may have taken effect"):
            worker.run()


def test_a_silent_connection_is_replaced(
    log: firmlog.Log, daemon: Daemon, monkeypatch: pytest.MonkeyPatch
) -> None:
    def handle(delivery: firmlog.Delivery) -> firmlog.Outputs:
        if delivery.record.lsn == 2:
            relay.cut()
        return [("out", delivery.record)]

    # The short timeout is for the silence alone: a slow machine may take longer to connect.
    monkeypatch.setattr(Connector, "deadline", lambda *_: time.monotonic() + PATIENCE_SECONDS)
    with Relay(daemon.tcp) as relay, firmlog.connect(relay.address, timeout=2) as client:
        client.log("a").worker("q", handle, until_empty=True).run()
    assert (counts(log), outputs(daemon)) == ((3, 0, 0), [b"1", b"2", b"3"])


def test_a_cancelled_task_cancels_its_handlers_and_releases_their_records(
    log: firmlog.Log, daemon: Daemon
) -> None:
    tenant: contextvars.ContextVar[str] = contextvars.ContextVar("tenant")

    async def main() -> None:
        stuck, tidied = asyncio.Event(), []

        async def handle(delivery: firmlog.Delivery) -> firmlog.Outputs:
            if delivery.record.lsn == 2:
                stuck.set()
                try:
                    await asyncio.sleep(PATIENCE_SECONDS)
                finally:
                    await asyncio.sleep(0.05)
                    tidied.append(2)
            return [("out", tenant.get())]

        async with firmlog.aio.connect() as client:
            tenant.set("alice")
            task = asyncio.create_task(client.log("a").worker("q", handle, prefetch=2).run())
            await stuck.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert (tidied, asyncio.all_tasks()) == ([2], {asyncio.current_task()})

    asyncio.run(main())
    assert (counts(log), outputs(daemon)) == ((1, 0, 0), [b"alice"])


def test_a_worker_that_is_left_running_ends_with_its_loop(log: firmlog.Log) -> None:
    async def main() -> "asyncio.Task[None]":
        stuck = asyncio.Event()

        async def handle(_: firmlog.Delivery) -> None:
            stuck.set()
            await asyncio.sleep(PATIENCE_SECONDS)

        client = await firmlog.aio.connect()
        clients.append(client)
        task = asyncio.create_task(client.log("a").worker("q", handle, concurrency=3).run())
        await stuck.wait()
        return task

    clients: list[firmlog.aio.Client] = []
    assert asyncio.run(main()).cancelled()
    clients[0].blocking.close()
    assert counts(log) == (0, 0, 0)


def test_a_second_cancellation_reaches_a_stubborn_handler(log: firmlog.Log) -> None:
    async def main() -> None:
        async def handle(_: firmlog.Delivery) -> None:
            try:
                task.cancel()
                await asyncio.sleep(PATIENCE_SECONDS)
            finally:
                task.cancel()
                await asyncio.sleep(PATIENCE_SECONDS)

        async with firmlog.aio.connect() as client:
            task = asyncio.create_task(client.log("a").worker("q", handle).run())
            with pytest.raises(asyncio.CancelledError):
                await task
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())


def test_a_handlers_own_cancellation_is_a_failed_attempt(log: firmlog.Log) -> None:
    """A release would bring it back at once, for ever."""

    async def main() -> None:
        async def handle(_: firmlog.Delivery) -> None:
            worker.stop()
            raise asyncio.CancelledError

        async with firmlog.aio.connect() as client:
            worker = client.log("a").worker("q", handle)
            await worker.run()

    asyncio.run(main())
    assert [(r.lsn, r.error) for r in log.list_pending("q")] == [(1, b"CancelledError")]
