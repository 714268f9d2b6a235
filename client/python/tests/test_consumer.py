"""How a consumer is stopped, and what its handler may return."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any

import pytest

import firmlog
import firmlog.aio
from harness import Daemon


@pytest.fixture(autouse=True)
def _inputs(daemon: Daemon) -> None:
    daemon.cli("append", "a", "1", "2", "3")
    daemon.cli("create", "out")


def outputs(daemon: Daemon) -> list[bytes]:
    return daemon.cli("read", "out").split()


def test_an_interrupt_commits_whole_inputs(client: firmlog.Client, daemon: Daemon) -> None:
    def handle(record: firmlog.Record) -> Iterator[tuple[str, bytes]]:
        yield "out", record.body
        if record.lsn == 3:
            raise KeyboardInterrupt

    consumer = client.log("a").consumer("c", handle)
    with pytest.raises(KeyboardInterrupt):
        consumer.run()
    assert (client.log("a").get_cursor("c").next_lsn, outputs(daemon)) == (3, [b"1", b"2"])
    with pytest.raises(RuntimeError, match="only once"):
        consumer.run()


def test_a_commit_that_was_interrupted_lands_once(
    client: firmlog.Client, daemon: Daemon, monkeypatch: pytest.MonkeyPatch
) -> None:
    def append_and_interrupt(batch: Any) -> None:
        monkeypatch.setattr(client._pipeline, "append", append)
        append(batch)
        raise KeyboardInterrupt

    append = client._pipeline.append
    monkeypatch.setattr(client._pipeline, "append", append_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        client.log("a").consumer("c", lambda record: [("out", record)]).run()
    assert outputs(daemon) == [b"1", b"2", b"3"]


def test_a_slow_handler_commits_as_it_goes(
    client: firmlog.Client, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr("firmlog._consumer._COMMIT_SECONDS", 0.01)
    log = client.log("a")
    positions = []

    def handle(_: firmlog.Record) -> None:
        positions.append([cursor.next_lsn for cursor in log.list_cursors()])
        time.sleep(0.02)

    log.consumer("c", handle, until_caught_up=True).run()
    assert positions == [[], [2], [3]]


def test_outputs_for_many_logs_take_several_commits(daemon: Daemon) -> None:
    def handle(record: firmlog.Record) -> firmlog.Outputs:
        return [(f"n{record.lsn * 85 + number}", record) for number in range(86)]

    with firmlog.connect() as client:
        for number in range(85, 341):
            client.log(f"n{number}").create()
        client.log("a").consumer("c", handle, until_caught_up=True).run()
        assert sum(log.next_lsn - 1 for log in client.list_logs("n")) == 3 * 86


def test_a_lone_pair_is_not_taken_for_two_outputs(client: firmlog.Client) -> None:
    handler: Any = {1: None, 2: ("ab", "cd")}.get
    with pytest.raises(TypeError, match="list of pairs"):
        client.log("a").consumer("c", lambda record: handler(record.lsn)).run()
    assert client.log("a").get_cursor("c").next_lsn == 2


def test_cancelling_gives_the_commit_one_timeout(address: str, daemon: Daemon) -> None:
    def handle(_: firmlog.Record) -> None:
        daemon.kill()
        consumer.cancel()

    with firmlog.connect(address, timeout=1) as client:
        consumer = client.log("a").consumer("c", handle)
        with pytest.raises(firmlog.DeadlineExceededError):
            consumer.run()


def test_a_cancelled_task_commits_what_was_handled(address: str, daemon: Daemon) -> None:
    async def main() -> None:
        stuck = asyncio.Event()

        async def handle(record: firmlog.Record) -> firmlog.Outputs:
            if record.lsn == 3:
                stuck.set()
                await asyncio.sleep(60)
            return [("out", record)]

        async with firmlog.aio.connect(address) as client:
            task = asyncio.create_task(client.log("a").consumer("c", handle).run())
            await stuck.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert (await client.log("a").get_cursor("c")).next_lsn == 3

    asyncio.run(main())
    assert outputs(daemon) == [b"1", b"2"]
