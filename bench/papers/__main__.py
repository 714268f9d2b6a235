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
    some_of,
)
from peers.server import BenchError


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/papers/run", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("--quick", dest="plan", action="store_const", const=QUICK, help="fewer, shorter rounds")
    add("--smoke", dest="plan", action="store_const", const=SMOKE, help="only see that it runs")
    names = ", ".join(EXPERIMENTS)
    add("--experiments", type=some_of(EXPERIMENTS), default=EXPERIMENTS, metavar="A,B", help=names)
    add("--keep", action="store_true", help="keep the last results that this run does not replace")
    add("--no-build", action="store_true", help="use what is installed and built already")
    add("--publish", action="store_true", help="measure nothing; put the last results in docs/")
    add_directories(
        parser,
        ("--out", BUILD / "papers", "for the JSON, the tables and the plots"),
        ("--disk", BUILD, "on the disk to measure"),
        ("--memory", Path("/dev/shm"), "on tmpfs or on DAX"),
        ("--bin", BUILD / "bin", "with papers_bench, firmlogd and firmlog"),
    )
    parser.set_defaults(plan=FULL)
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


def publish(source: Path, docs: Path) -> None:
    results = Results.load(source)
    if results.about["plan"] != asdict(FULL) or results.experiments.keys() != EXPERIMENTS.keys():
        raise BenchError(f"--publish: {source} is not a full run of every experiment")
    (docs / "papers").mkdir(exist_ok=True)
    results.save(docs / "papers/results.json")
    plot(results, docs / "papers")
    fill_in(docs / "performance.md", "bench/papers/run", ratio_tables(results, "papers"))


def main() -> None:
    # Unwinding stops the programs and removes their files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with exiting_on_failure("bench/papers/run"):
        arguments = parse_arguments()
        if arguments.publish:
            publish(arguments.out / "results.json", ROOT / "docs")
        else:
            run(arguments)


if __name__ == "__main__":
    main()
