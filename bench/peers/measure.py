"""Running each system in turn on its work."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from peers import others
from peers.firmlog_server import Firmlog
from peers.results import Results
from peers.rows import RATE, peak_of, sustained
from peers.server import BenchError, Server, Setup
from peers.work import (
    DEFAULT_JOURNAL_MIB,
    OPEN,
    OPEN_DEPTH,
    RESTART,
    WORKS,
    WRAPS,
    Key,
    Sample,
    Work,
)

# Past the checkpoint that a quiet store takes.
REST_SECONDS = 7

# In the order that they run: firmlog is offered rates that come from its peers' peaks.
SYSTEMS: dict[str, type[Server]] = {
    "kafka": others.Kafka,
    "nats": others.Nats,
    "valkey": others.Valkey,
    "aeron": others.Aeron,
    "barrier": others.Barrier,
    "file": others.PlainFile,
    "ring": Firmlog,
    "pinned": Firmlog,
    "empty": others.EmptyService,
    "grpc": Firmlog,
    "go": Firmlog,
}


@contextmanager
def started(setup: Setup, medium: str, system: str) -> Iterator[Server]:
    with SYSTEMS[system](setup, medium, system) as server:
        server.start()
        yield server
    # Or the next system would pay for freeing this one's blocks.
    os.sync()


def work_of(key: Key, results: Results) -> Work:
    if not key.work.startswith(OPEN):
        return WORKS[key.work]
    peak = peak_of(key)
    theirs = key._replace(system=peak.system)
    if theirs != key and theirs in results.rounds:
        return Work(depth=OPEN_DEPTH, rate=round(results.figure(theirs, "offered")))
    if peak not in results.rounds:
        raise BenchError(f"{key.system} is offered half the peak of {peak.system}: run that too")
    # From the first pass, so that every pass is offered the same rate.
    rates = results.values(peak, RATE)[: results.about["plan"]["rounds"]]
    return Work(depth=OPEN_DEPTH, rate=round(sum(rates) / len(rates) / 2))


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


def rounds_of(server: Server, key: Key, results: Results) -> list[Sample]:
    plan = server.setup.plan
    if key.work in ("idle", "rested"):
        if key.work == "rested":
            for name in ("batched", "separate"):
                server.run(WORKS[name], 0, plan.round_seconds)
            time.sleep(REST_SECONDS)
        return [server.idle(plan.round_seconds * 2)]

    work = work_of(key, results)
    trial = server.run(work, plan.round_warmup, plan.round_seconds)
    seconds = plan.round_seconds * plan.rounds
    if key in sustained():
        # With a margin, since the trial may have been faster than the rest will be.
        needed = 1.3 * WRAPS * plan.round_seconds / trial["wraps"]
        seconds = max(seconds, min(needed, plan.wrap_seconds))
    if work.rate:
        # In one piece: the median of short rounds would hide the stalls that it looks for.
        return [{**server.run(work, plan.round_warmup, seconds), "offered": work.rate}]
    run = counting_flushes if (key.medium, key.work) == ("disk", "one") else type(server).run
    return [run(server, work, plan.round_warmup, seconds / plan.rounds) for _ in range(plan.rounds)]


def restarts(setup: Setup, key: Key) -> list[Sample]:
    # Replay grows with the journal, so this always has the default one.
    setup = replace(setup, plan=replace(setup.plan, journal_mib=DEFAULT_JOURNAL_MIB))
    with started(setup, key.medium, key.system) as server:
        assert isinstance(server, Firmlog)
        server.fill(int(key.work.removeprefix(RESTART)) * 10**9)
        return [server.crash_and_restart() for _ in range(setup.plan.rounds)]


def measure_system(
    setup: Setup, keys: list[Key], results: Results
) -> Iterator[tuple[Key, list[Sample]]]:
    """Measures keys that have the same medium and system."""
    medium, system, _ = keys[0]
    if SYSTEMS[system] is Firmlog or system == "aeron":
        # These two write so much that one store for all their work would outgrow the warm memory.
        for key in keys:
            if key.work.startswith(RESTART):
                yield key, restarts(setup, key)
                continue
            with started(setup, medium, system) as server:
                if key.work != "idle":
                    server.warm_up()
                yield key, rounds_of(server, key, results)
        return
    with started(setup, medium, system) as server:
        for key in (key for key in keys if key.work == "idle"):
            yield key, rounds_of(server, key, results)
        if loads := [key for key in keys if key.work != "idle"]:
            server.warm_up()
            for key in loads:
                yield key, rounds_of(server, key, results)


def measure(setup: Setup, keys: list[Key], results: Results) -> Iterator[Key]:
    """Replaces these keys' rounds in `results`, yielding each key when it has new ones."""
    for number in range(setup.plan.passes):
        for medium in setup.directories:
            for system in SYSTEMS:
                chosen = [key for key in keys if (key.medium, key.system) == (medium, system)]
                for key, rounds in measure_system(setup, chosen, results) if chosen else ():
                    results.rounds[key] = (results.rounds[key] if number else []) + rounds
                    figures = " ".join(f"{name}={value:.4g}" for name, value in rounds[-1].items())
                    print(*key, figures, file=sys.stderr)
                    yield key
