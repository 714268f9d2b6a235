"""Measures a group of three beside a NATS JetStream cluster of three, and its fail-over."""

import argparse
import os
import signal
import statistics
from collections.abc import Iterator
from pathlib import Path

from peers.command import add_directories, exiting_on_failure
from peers.groups import FirmlogGroup, NatsGroup
from peers.report import amount
from peers.results import Results
from peers.rows import MEDIA, RATE
from peers.server import Setup, check_directory
from peers.work import FULL, WORKS, Key

BUILD = Path(__file__).resolve().parents[2] / "build"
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


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/peers/run-group", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    parts = (*MEDIA, "fail-over")
    add("--only", choices=parts, help="one part, of about a minute")
    add("--no-build", action="store_true", help="use what is installed and built already")
    add_directories(
        parser,
        ("--disk", BUILD / "peers", "on the disk to measure"),
        ("--tmpfs", Path("/dev/shm"), "in memory"),
        ("--bin", BUILD / "bin", "with the firmlogd and firmlog to measure"),
    )
    arguments = parser.parse_args()
    directories = {medium: getattr(arguments, medium).resolve() for medium in MEDIA}
    setup = Setup(FULL, arguments.bin.resolve(), BUILD, directories)
    # Unwinding stops the servers and removes their files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with exiting_on_failure(parser.prog):
        for part in [arguments.only] if arguments.only else parts:
            medium = part if part in MEDIA else "disk"
            check_directory(medium, directories[medium])
            lines = compare(setup, part) if part in MEDIA else fail_over(setup)
            print(*lines, sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
