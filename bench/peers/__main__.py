"""Runs firmlog and its peers in turn on the same work, and reports each target's verdict."""

import argparse
import os
import signal
import sys
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

from peers import others
from peers.command import (
    BUILD,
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
from peers.rows import MEDIA, ROWS, keys_of
from peers.server import BenchError, Setup, check_directory
from peers.work import FULL, QUICK, SMOKE


def parse_arguments() -> argparse.Namespace:
    parser = new_parser("bench/peers/run", __doc__, full=FULL, quick=QUICK, smoke=SMOKE)
    add = parser.add_argument
    works = dict.fromkeys(key.work for key in keys_of(list(ROWS)))
    choices = {"--rows": ROWS, "--media": MEDIA, "--systems": SYSTEMS, "--works": works}
    for flag, names in choices.items():
        add(flag, type=some_of(names), default=names, metavar="A,B", help=", ".join(names))
    add("--passes", type=int, choices=range(1, 10), metavar="N", help="in place of the mode's own")
    add("--build-only", action="store_true", help="install and build, and measure nothing")
    add_directories(
        parser,
        ("--out", BUILD / "peers/results", "for the JSON, the tables and the plot"),
        ("--disk", BUILD / "peers", "on the disk to measure"),
        ("--tmpfs", Path("/dev/shm"), "in memory"),
        ("--bin", BUILD / "bin", "with the firmlogd and firmlog to measure"),
    )
    return parser.parse_args()


def run(arguments: argparse.Namespace) -> None:
    directories = {medium: getattr(arguments, medium).resolve() for medium in MEDIA}
    for medium in arguments.media:
        check_directory(medium, directories[medium])
    if len(os.sched_getaffinity(0)) < 2:
        raise BenchError("it needs two CPUs")
    plan = replace(arguments.plan, passes=arguments.passes or arguments.plan.passes)
    setup = Setup(plan, arguments.bin.resolve(), BUILD, directories)
    about = {"plan": asdict(setup.plan), "machine": machine(), "versions": others.versions(setup)}
    path = arguments.out / "results.json"
    results = Results.load(path) if arguments.keep and path.exists() else Results(about)
    if results.about != about:
        raise BenchError(f"--keep: {path} comes from another mode, machine or version")
    keys = [
        key
        for key in keys_of(list(arguments.rows))
        if key.medium in arguments.media
        and key.system in arguments.systems
        and key.work in arguments.works
    ]
    if not keys:
        raise BenchError("those rows have nothing for those media, systems and works")
    arguments.out.mkdir(parents=True, exist_ok=True)
    with nullcontext() if arguments.plan is SMOKE else warm_memory():
        for _ in measure(setup, keys, results):
            results.save(path)
    text = tables(results)
    (arguments.out / "tables.md").write_text(text)
    plot(results, arguments.out / "peers.png")
    print(text)
    print(f"The JSON, the tables and the plot are in {arguments.out}", file=sys.stderr)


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
