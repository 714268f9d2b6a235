"""Runs firmlog and its peers in turn on the same work, and reports each target's verdict."""

import argparse
import os
import resource
import signal
import sys
import time
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

from peers import others
from peers.command import (
    BUILD,
    PLACES,
    ROOT,
    add_directories,
    exiting_on_failure,
    machine,
    new_parser,
    some_of,
)
from peers.measure import SYSTEMS, measure
from peers.memory import warm_memory
from peers.plots import plot
from peers.publish import publish
from peers.report import tables
from peers.results import Results
from peers.rows import MEDIA, ROWS, checks_of, contests_of, with_before
from peers.server import BenchError, Setup, check_directory
from peers.work import BEFORE, FULL, OPEN, QUICK, RESTART, SMOKE, WORKS, Key, Plan


def parse_arguments() -> argparse.Namespace:
    parser = new_parser("bench/peers/run", __doc__, full=FULL, quick=QUICK, smoke=SMOKE)
    add = parser.add_argument
    works = dict.fromkeys(key.work for keys in contests_of(checks_of(ROWS)) for key in keys)
    choices = {"--rows": ROWS, "--media": MEDIA, "--systems": SYSTEMS, "--works": works}
    for flag, names in choices.items():
        add(flag, type=some_of(names), default=names, metavar="A,B", help=", ".join(names))
    add("--rounds", type=int, choices=range(1, 100), metavar="N", help="in place of the mode's own")
    add("--before", type=Path, metavar="DIR", help="with other programs, to measure beside --bin's")
    add("--build-only", action="store_true", help="install and build, and measure nothing")
    add_directories(
        parser,
        ("--out", BUILD / "peers/results", "for the JSON, the tables and the plot"),
        *PLACES,
    )
    return parser.parse_args()


def chosen_contests(arguments: argparse.Namespace) -> list[list[Key]]:
    checks = checks_of(arguments.rows)
    contests = (
        [
            key
            for key in keys
            if key.medium in arguments.media
            and key.system.removesuffix(BEFORE) in arguments.systems
            and key.work in arguments.works
        ]
        for keys in contests_of(checks + (with_before(checks) if arguments.before else []))
    )
    return [keys for keys in contests if keys]


def bytes_written(keys: list[Key], plan: Plan) -> int:
    """Estimates how much new memory a contest fills."""
    total = 0.0
    for key in keys:
        if key.work.startswith(RESTART):
            total += int(key.work.removeprefix(RESTART)) * 1e9
        else:
            fast = key.work.startswith(OPEN) or (key.work in WORKS and WORKS[key.work].depth > 1)
            seconds = (plan.rounds + 1) * (plan.round_warmup + plan.round_seconds)
            total += 3e8 + (7e8 * seconds if fast else 0)
    return round(total)


def run(arguments: argparse.Namespace) -> None:
    directories = {medium: getattr(arguments, medium).resolve() for medium in MEDIA}
    for medium in arguments.media:
        check_directory(medium, directories[medium])
    if len(os.sched_getaffinity(0)) < 2:
        raise BenchError("it needs two CPUs")
    # For 1,000 connections.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    before = arguments.before and arguments.before.resolve()
    if before and not before.is_dir():
        raise BenchError(f"--before: {before} is not a directory")
    plan = replace(arguments.plan, rounds=arguments.rounds or arguments.plan.rounds)
    setup = Setup(plan, (arguments.bin.resolve(),), BUILD, directories)
    about = {
        "plan": asdict(arguments.plan),
        "machine": machine(),
        "versions": others.versions(setup),
    }
    path = arguments.out / "results.json"
    results = Results.load(path) if arguments.keep and path.exists() else Results(about)
    if results.about != about:
        raise BenchError(f"--keep: {path} comes from another mode, machine or version")
    contests = chosen_contests(arguments)
    if not contests:
        raise BenchError("those rows have nothing for those media, systems and works")
    arguments.out.mkdir(parents=True, exist_ok=True)
    began = time.monotonic()
    # Kafka's files stay from one contest to the next.
    wanted = max(bytes_written(keys, plan) for keys in contests) + len(contests) * 10**8
    with nullcontext() if arguments.plan is SMOKE else warm_memory(wanted):
        for _ in measure(setup, before, contests, results):
            results.save(path)
    text = tables(results)
    (arguments.out / "tables.md").write_text(text)
    plot(results, arguments.out / "peers.png")
    print(text)
    took = f"That took {time.monotonic() - began:.0f} s."
    print(f"{took} The JSON, the tables and the plot are in {arguments.out}", file=sys.stderr)


def main() -> None:
    # Unwinding stops the servers and removes their files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with exiting_on_failure("bench/peers/run"):
        arguments = parse_arguments()
        if arguments.publish:
            publish(arguments.out / "results.json", ROOT)
        elif not arguments.build_only:
            run(arguments)


if __name__ == "__main__":
    main()
