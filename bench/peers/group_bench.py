"""Measures a group of three beside a NATS JetStream cluster of three, and its fail-over."""

import os
import statistics
from collections.abc import Iterator
from functools import partial

from peers.command import run_parts
from peers.groups import FirmlogGroup, NatsGroup
from peers.report import amount
from peers.results import Results
from peers.rows import MEDIA, RATE
from peers.server import Setup
from peers.work import FULL, WORKS, Key

ROWS = (
    ("One in flight, p50", "one", "p50_us"),
    ("One in flight, p99", "one", "p99_us"),
    ("64 connections", "separate", RATE),
    ("64 in flight", "window", RATE),
    ("4,096 in flight", "pipelined", RATE),
)
KILLS = 15
PAUSE_TARGET_MS = 3000


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def compare(setup: Setup, medium: str) -> Iterator[str]:
    plan, results = setup.plan, Results({})
    for system, kind in (("NATS", NatsGroup), ("firmlog", FirmlogGroup)):
        with kind(setup, medium, system) as server:
            server.start()
            for work in dict.fromkeys(work for _, work, _ in ROWS):
                results.rounds[Key(medium, system, work)] = [
                    server.run(WORKS[work], plan.round_warmup, plan.round_seconds)
                    for _ in range(plan.rounds)
                ]
        os.sync()  # Or the next would pay for freeing this one's blocks.
    yield f"| On {medium} | firmlog | NATS | Ratio | Target: ahead |"
    yield "|---|--:|--:|--:|---|"
    for label, work, metric in ROWS:
        ours, theirs = (results.figure(Key(medium, s, work), metric) for s in ("firmlog", "NATS"))
        ahead = verdict(ours > theirs if metric == RATE else ours < theirs)
        figures = f"{amount(ours, metric)} | {amount(theirs, metric)} | {ours / theirs:.2f}"
        yield f"| {label} | {figures} | {ahead} |"


def fail_over(setup: Setup) -> Iterator[str]:
    with FirmlogGroup(setup, "disk", "firmlog") as group:
        group.start()
        pauses = [group.kill_leader()["pause_ms"] for _ in range(KILLS)]
    figures = (f"{f(pauses):,.0f} ms" for f in (min, statistics.median, max))
    yield f"| Kills of the leader | Least pause | Median | Most | Within {PAUSE_TARGET_MS:,} ms |"
    yield "|--:|--:|--:|--:|---|"
    yield f"| {KILLS} | {' | '.join(figures)} | {verdict(max(pauses) <= PAUSE_TARGET_MS)} |"


if __name__ == "__main__":
    on_media = {medium: partial(compare, medium=medium) for medium in MEDIA}
    run_parts("bench/peers/run-group", __doc__, FULL, {**on_media, "fail-over": fail_over})
