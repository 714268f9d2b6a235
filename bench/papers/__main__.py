"""Repeats the experiments of the papers behind firmlog, each beside its published ratio."""

import argparse
import signal
import sys
from dataclasses import asdict
from pathlib import Path

from papers.experiments import EXPERIMENTS
from papers.measure import FULL, QUICK, SMOKE, Bench
from papers.plots import plot
from papers.report import figure_tables, ratio_tables
from papers.results import Results
from peers.command import (
    BUILD,
    ROOT,
    add_directories,
    exiting_on_failure,
    fill_in,
    machine,
    new_parser,
    some_of,
)
from peers.server import BenchError


def parse_arguments() -> argparse.Namespace:
    parser = new_parser("bench/papers/run", __doc__, full=FULL, quick=QUICK, smoke=SMOKE)
    add = parser.add_argument
    names = ", ".join(EXPERIMENTS)
    add("--experiments", type=some_of(EXPERIMENTS), default=EXPERIMENTS, metavar="A,B", help=names)
    add_directories(
        parser,
        ("--out", BUILD / "papers", "for the JSON, the tables and the plots"),
        ("--disk", BUILD, "on the disk to measure"),
        ("--memory", Path("/dev/shm"), "on tmpfs or on DAX"),
        ("--bin", BUILD / "bin", "with papers_bench, firmlogd and firmlog"),
    )
    return parser.parse_args()


def run(arguments: argparse.Namespace) -> None:
    memory, disk = arguments.memory.resolve(), arguments.disk.resolve()
    bench = Bench(arguments.plan, arguments.bin.resolve(), memory, disk)
    about = {"plan": asdict(arguments.plan), "machine": machine(), "medium": bench.medium}
    path = arguments.out / "results.json"
    results = Results.load(path) if arguments.keep and path.exists() else Results(about)
    if results.about != about:
        raise BenchError(f"--keep: {path} comes from another mode, machine or medium")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.experiments:
        print(f"Measuring {name}", file=sys.stderr)
        results.experiments[name] = bench.measure(name)
        results.save(path)
    ratios = ratio_tables(results, ".")
    (arguments.out / "tables.md").write_text(f"{ratios}\n{figure_tables(results)}")
    plot(results, arguments.out)
    print(ratios)
    print(f"The JSON, the tables and the plots are in {arguments.out}", file=sys.stderr)


def publish(source: Path, home: Path) -> None:
    results = Results.load(source)
    if results.about["plan"] != asdict(FULL) or results.experiments.keys() != EXPERIMENTS.keys():
        raise BenchError(f"--publish: {source} is not a full run of every experiment")
    results.save(home / "results/results.json")
    plot(results, home / "results")
    fill_in(home / "README.md", "bench/papers/run", ratio_tables(results, "results"))


def main() -> None:
    # Unwinding stops the programs and removes their files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with exiting_on_failure("bench/papers/run"):
        arguments = parse_arguments()
        if arguments.publish:
            publish(arguments.out / "results.json", ROOT / "bench/papers")
        else:
            run(arguments)


if __name__ == "__main__":
    main()
