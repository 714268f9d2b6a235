"""Cancellation and ordering under asyncio."""

import asyncio

import pytest

import firmlog
import firmlog.aio
from harness import Daemon


def test_tasks_keep_their_order_through_a_full_buffer(address: str) -> None:
    async def main() -> None:
        async with firmlog.aio.connect(address, max_buffered_bytes=5000) as client:
            log = client.log("a")
            results = await asyncio.gather(*(log.append(str(n)) for n in range(300)))
            assert [result.lsn for result in results] == list(range(1, 301))
            assert [int(record.body) async for record in log.read()] == list(range(300))

    asyncio.run(main())


def test_a_cancelled_wait_loses_no_record(address: str) -> None:
    async def main() -> None:
        async with firmlog.aio.connect(address) as client:
            log = client.log("a")
            async with log.read(follow=True) as reader:
                for lsn in 1, 2, 3:
                    with pytest.raises(asyncio.TimeoutError):
                        await asyncio.wait_for(anext(reader), 0.02)
                    await log.append(b"x")
                    assert (await anext(reader)).lsn == lsn

    asyncio.run(main())


def test_a_cancelled_call_is_not_sent_later(daemon: Daemon) -> None:
    async def main() -> None:
        async with firmlog.aio.connect(daemon.tcp) as client:
            daemon.kill()
            await asyncio.sleep(0.02)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(client.log("a").delete(), 0.02)
            daemon.start()
            await asyncio.sleep(1.1)  # Longer than any pause between attempts.
            assert (await client.log("a").describe()).name == "a"

    asyncio.run(main())


def test_cancelling_an_unaccepted_append_stops_its_writer(address: str, daemon: Daemon) -> None:
    async def main() -> None:
        async with firmlog.aio.connect(address, max_buffered_bytes=0) as client:
            writer = await client.log("a").writer()
            with daemon.paused():
                first = await writer.submit(b"1")
                second, third = (asyncio.create_task(writer.append(b)) for b in (b"2", b"3"))
                with pytest.raises(firmlog.DeadlineExceededError):
                    await client.log("a").append(b"no", timeout=0.02)
                second.cancel()
                await asyncio.wait([second])
            assert (await first).lsn == 1
            with pytest.raises(firmlog.AbortedError):
                await third
            with pytest.raises(firmlog.CancelledError):
                await writer.flush()
            assert (writer.progress.durable, writer.progress.not_written) == (1, 2)

    asyncio.run(main())
    assert daemon.cli("read", "a") == b"1\n"
