"""Running contests: the systems of a comparison are all up, and take rounds in turn."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from peers import others
from peers.firmlog_server import Firmlog, FirmlogFromGo, FirmlogFromJava
from peers.groups import FirmlogGroup, NatsGroup
from peers.results import Results
from peers.rows import peak_of
from peers.server import BenchError, Server, Setup
from peers.work import (
    BEFORE,
    DEFAULT_JOURNAL_MIB,
    FAIL_OVER,
    IDLE,
    OPEN,
    OPEN_DEPTH,
    RATE,
    RESTART,
    WORKS,
    Key,
    Sample,
    Work,
)

# Past the checkpoint that a quiet store takes.
REST_SECONDS = 7
IDLE_SECONDS = 2
MOST_RESTARTS = 3

SYSTEMS: dict[str, type[Server]] = {
    "ring": Firmlog,
    "pinned": Firmlog,
    "grpc": Firmlog,
    "go": FirmlogFromGo,
    "go-tls": FirmlogFromGo,
    "ring-java": FirmlogFromJava,
    "java": FirmlogFromJava,
    "group": FirmlogGroup,
    "aeron": others.Aeron,
    "kafka": others.Kafka,
    "nats": others.Nats,
    "nats-group": NatsGroup,
    "valkey": others.Valkey,
    "valkey-tls": others.Valkey,
    "floor": others.Floor,
    "barrier": others.Barrier,
    "file": others.PlainFile,
}


def work_of(key: Key, results: Results) -> Work:
    if not key.work.startswith(OPEN):
        return WORKS[key.work]
    peak = peak_of(key)
    if peak not in results.rounds:
        raise BenchError(f"{key.system} is offered half the peak of {peak.system}: run that too")
    return Work(depth=OPEN_DEPTH, rate=round(results.figure(peak, RATE) / 2))


def disk_flushes(path: Path) -> int:
    """Returns the cache flushes that the disk has done, or 0 if the kernel does not say."""
    device = path.stat().st_dev
    disk = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
    stat = (disk.parent if (disk / "partition").exists() else disk) / "stat"
    return int(stat.read_text().split()[15]) if stat.exists() else 0


def counting_flushes(server: Server, work: Work, warmup: float, seconds: float) -> Sample:
    """Runs the work, and adds the evidence that the system syncs for each append."""
    before = disk_flushes(server.directory)
    sample = server.run(work, warmup, seconds)
    flushes = disk_flushes(server.directory) - before
    return {**sample, "flushes_per_append": flushes / (sample[RATE] * (warmup + seconds))}


def one_round(server: Server, key: Key, results: Results) -> Sample:
    plan = server.setup.plan
    if key.work in IDLE:
        if key.work == "rested":
            for name in ("batched", "separate"):
                server.run(WORKS[name], 0, plan.round_seconds)
            time.sleep(REST_SECONDS)
        return server.idle(IDLE_SECONDS)
    if key.work == FAIL_OVER:
        assert isinstance(server, FirmlogGroup)
        return server.kill_leader()
    if key.work.startswith(RESTART):
        assert isinstance(server, Firmlog)
        server.fill(int(key.work.removeprefix(RESTART)) * 10**9)
        return server.crash_and_restart()

    work = work_of(key, results)
    if not results.rounds[key]:
        server.warm_up(work)
        server.run(work, 0, plan.round_seconds / 2)
    # These are the slowest to fill a journal, and to settle.
    stretch = 2 if work.clients > 1 else 1
    run = counting_flushes if (key.medium, key.work) == ("disk", "one") else type(server).run
    sample = run(server, work, plan.round_warmup * stretch, plan.round_seconds * stretch)
    return {**sample, "offered": work.rate} if work.rate else sample


def hold(servers: dict[Key, Server], rounds: int, results: Results) -> None:
    """Replaces these keys' rounds in `results`."""
    keys, began = list(servers), time.time()
    if keys[0].work in IDLE:
        rounds = 1
    elif keys[0].work.startswith(RESTART):
        rounds = min(rounds, MOST_RESTARTS)
    results.rounds.update({key: [] for key in keys})
    for _ in range(rounds):
        for key in keys:
            with servers[key].turn():
                sample = one_round(servers[key], key, results)
            results.rounds[key].append({**sample, "contest": began})
        # So that none always follows the same one.
        keys.reverse()
    for key in servers:
        names = [name for name in results.rounds[key][0] if name != "contest"]
        print(*key, *(f"{name}={results.figure(key, name):.4g}" for name in names), file=sys.stderr)


def new_server(setup: Setup, before: Path | None, key: Key) -> Server:
    system = key.system.removesuffix(BEFORE)
    if before and system != key.system:
        setup = replace(setup, bins=(before, *setup.bins))
    if key.work.startswith(RESTART):
        # Replay grows with the journal, so this always has the default one.
        setup = replace(setup, plan=replace(setup.plan, journal_mib=DEFAULT_JOURNAL_MIB))
    return SYSTEMS[system](setup, key.medium, system)


def place_of(key: Key) -> Key:
    """Returns what is the same for all the work that shares a server."""
    shares = SYSTEMS[key.system.removesuffix(BEFORE)].lasting and key.work not in IDLE
    return key._replace(work="") if shares else key


def measure(
    setup: Setup, before: Path | None, contests: list[list[Key]], results: Results
) -> Iterator[None]:
    """Holds each contest, and yields after it."""
    running: dict[Key, Server] = {}
    with ExitStack() as stack:
        for number, keys in enumerate(contests):
            for key in (key for key in keys if place_of(key) not in running):
                server = stack.enter_context(new_server(setup, before, key))
                running[place_of(key)] = server
                with server.turn():
                    server.start()
            hold({key: running[place_of(key)] for key in keys}, setup.plan.rounds, results)
            needed = {place_of(key) for later in contests[number + 1 :] for key in later}
            for place in running.keys() - needed:
                running.pop(place).close()
            # Or the next contest would pay for freeing this one's blocks.
            os.sync()
            yield
