"""Memory, descriptors and disk stay flat under retention, many connections and stalled readers."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import grpc
import pytest

import firmlog.aio
from firmlog.v1 import firmlog_pb2 as pb
from harness import LIBRARY, eventually
from victim import CHANNEL_OPTIONS, KIB, MIB, Rpc, Victim, bind, error_of

SETTINGS: dict[str, dict[str, Any]] = {
    "sized": {"max_bytes": 4 * MIB},
    "aged": {"max_age_seconds": 1, "index_keys": True},
    "consumed": {"trim_consumed": True},
    "quiet": {"max_age_seconds": 60},
}
TICK_SECONDS = 0.05
SAMPLE_SECONDS = 0.25
# Without the probe a reader's window stays small, so the daemon is the one that must hold back.
OPTIONS = [*CHANNEL_OPTIONS, ("grpc.http2.bdp_probe", 0)]


class Usage(NamedTuple):
    memory: int
    descriptors: int
    disk: int


def usage_of(daemon: Victim) -> Usage:
    disk = 0
    for path in daemon.data.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            disk += path.stat().st_blocks * 512
    return Usage(daemon.memory("RssAnon", "RssShmem"), daemon.descriptors(), disk)


class Soak:
    """Each of its coroutines runs until it is cancelled."""

    def __init__(self, daemon: Victim, dice: random.Random, seconds: float) -> None:
        self._daemon, self._dice, self._seconds = daemon, dice, seconds
        self.counts: Counter[str] = Counter()

    def _stay(self) -> float:
        """How long a client keeps one connection."""
        return self._dice.uniform(0.1, 0.3) * self._seconds

    @contextlib.asynccontextmanager
    async def _follow(self, log: str) -> AsyncIterator[Any]:
        async with grpc.aio.insecure_channel(self._daemon.tcp, OPTIONS) as channel:
            self.counts["connections"] += 1
            yield bind(channel.unary_stream, "Read")(pb.ReadRequest(log=log, last=0, follow=True))

    async def follow(self) -> None:
        async def take(call: Any, lsn: int) -> None:
            while True:
                for record in (await call.read()).records:
                    assert record.lsn == lsn
                    lsn += 1
                    self.counts["followed"] += 1

        while True:
            async with self._follow("quiet") as call:
                first = (await call.read()).next_lsn
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(take(call, first), self._stay())

    async def stall(self, for_good: bool) -> None:
        """Retention overtakes it. When it wakes, it must be told so and never skip."""
        while True:
            async with self._follow("sized") as call:
                lsn = (await call.read()).next_lsn
                await asyncio.sleep(3600 * 24 if for_good else self._stay())
                try:
                    for _ in range(20):
                        for record in (await call.read()).records:
                            assert record.lsn == lsn
                            lsn += 1
                except grpc.RpcError as failure:
                    error = error_of(failure)
                    assert error.reason == pb.REASON_TRIMMED, error
                    self.counts["overtaken"] += 1

    async def write(self, transport: str) -> None:
        body = bytes(4 * KIB)
        while True:
            async with firmlog.aio.connect(self._daemon.address(transport)) as client:
                for _ in range(int(self._stay() / TICK_SECONDS)):
                    keyed = firmlog.NewRecord(body, key=b"%d" % self._dice.randrange(100))
                    await client.log("sized").append_batch([body] * 50)
                    await client.log("aged").append_batch([keyed] * 10)
                    stored = await client.log("consumed").append_batch([body] * 10)
                    # With two, the slower could set it to a record that the faster let go.
                    if transport == "grpc":
                        await client.log("consumed").set_cursor("c", stored.lsn, holds=True)
                    self.counts["bytes"] += 70 * len(body)
                    await asyncio.sleep(TICK_SECONDS)

    async def administer(self) -> None:
        async with firmlog.aio.connect(self._daemon.tcp) as client:
            for number in itertools.count():
                await client.log("quiet").append(b"news")
                brief = client.log(f"brief-{number}")
                await brief.create(firmlog.LogSettings(index_keys=True))
                await brief.append(b"body", key=b"key")
                await asyncio.sleep(1)
                await brief.delete()


async def run(daemon: Victim, soak: Soak, connections: int, seconds: float) -> list[Usage]:
    stalled = connections // 10
    work = [
        *(soak.stall(for_good=number % 2 == 0) for number in range(stalled)),
        *(soak.follow() for _ in range(connections - stalled)),
        soak.write("grpc"),
        soak.write("ring"),
        soak.administer(),
    ]
    tasks = [asyncio.create_task(each) for each in work]
    samples: list[Usage] = []
    try:
        while len(samples) < seconds / SAMPLE_SECONDS:
            failed, _ = await asyncio.wait(
                tasks, timeout=SAMPLE_SECONDS, return_when=asyncio.FIRST_EXCEPTION
            )
            for task in failed:
                task.result()
            # By then every buffer is in use.
            if soak.counts["bytes"] > 24 * MIB:
                samples.append(usage_of(daemon))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    return samples


def test_usage_stays_flat(seed: int, long: bool, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("FIRMLOG_LIBRARY", str(LIBRARY))
    connections, seconds = (1000, 1200) if long else (100, 4)
    with Victim("block") as daemon:
        daemon.start()
        rpc = Rpc(daemon)
        for log, settings in SETTINGS.items():
            rpc.CreateLog(log=log, settings=settings)
        idle = daemon.descriptors()
        soak = Soak(daemon, random.Random(seed), seconds)
        samples = asyncio.run(run(daemon, soak, connections, seconds))
        size = len(samples) // 4
        quarters = [Usage(*map(max, *samples[at * size :][:size])) for at in range(4)]
        print(dict(soak.counts), *quarters, sep="\n")

        assert soak.counts["followed"] > 0
        assert max(usage.descriptors for usage in quarters) > idle + 0.9 * connections
        early, late = Usage(*map(max, *quarters[:2])), quarters[-1]
        assert late.memory <= early.memory + 16 * MIB
        assert late.descriptors <= early.descriptors + 20
        assert late.disk <= early.disk + 12 * MIB
        eventually(lambda: daemon.descriptors() <= idle + 2)
        daemon.stop()
