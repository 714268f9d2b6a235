"""A command with a few rows, results of its own, and a part of the README to publish them in."""

import argparse
import signal
import sys
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from peers.command import (
    BUILD,
    PLACES,
    ROOT,
    add_directories,
    exiting_on_failure,
    fill_in,
    machine,
    new_parser,
    some_of,
)
from peers.report import NAMES, measured, number
from peers.results import Results
from peers.rows import MEDIA, Check
from peers.server import BenchError, Setup, check_directory
from peers.work import Key, Plan


def flushes(keys: list[Key], results: Results) -> str:
    """Lists each system's records for a flush of the disk."""
    each = (
        f"{NAMES[key.system]} {number(sum(results.values(key, 'records')) / count)}"
        for key in keys
        if key in results.rounds and (count := sum(results.values(key, "flushes")))
    )
    return ", ".join(each)


class Benchmark:
    """What bench/peers/run-NAME runs. It writes NAME.json and NAME.md."""

    name: str
    rows: Mapping[str, list[Check]]
    systems: tuple[str, ...]
    plans: tuple[Plan, Plan, Plan]  # Full, quick and smoke.
    results_type = Results

    def versions(self, setup: Setup) -> list[str]:
        raise NotImplementedError

    def measure(self, setup: Setup, arguments: argparse.Namespace, results: Results) -> None:
        raise NotImplementedError

    def tables(self, results: Results) -> list[str]:
        """Returns lines of Markdown, of which the last is empty."""
        raise NotImplementedError

    @property
    def program(self) -> str:
        return f"bench/peers/run-{self.name}"

    def keys_of(self, row: str) -> list[Key]:
        keys = (key for check in self.rows[row] for key in (check.ours, *check.theirs))
        return list(dict.fromkeys(keys))

    def main(self, about: str | None) -> None:
        # Unwinding stops the servers and removes their files.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with exiting_on_failure(self.program):
            arguments = self._parse_arguments(about)
            path = arguments.out / f"{self.name}.json"
            if arguments.publish:
                self._publish(path)
            else:
                self._run(arguments, path)

    def _parse_arguments(self, about: str | None) -> argparse.Namespace:
        full, quick, smoke = self.plans
        parser = new_parser(self.program, about, full=full, quick=quick, smoke=smoke)
        for flag, names in {"--rows": self.rows, "--systems": self.systems}.items():
            text = ", ".join(names)
            parser.add_argument(flag, type=some_of(names), default=names, metavar="A,B", help=text)
        add_directories(
            parser,
            ("--out", BUILD / "peers/results", f"for {self.name}.json and {self.name}.md"),
            *PLACES,
        )
        return parser.parse_args()

    def _report(self, results: Results) -> str:
        about = results.about
        lines = [f"{about['plan']['name'].capitalize()} run on {about['machine']}.", ""]
        return "\n".join([*lines, "; ".join(about["versions"]), "", *self.tables(results)])

    def _run(self, arguments: argparse.Namespace, path: Path) -> None:
        directories = {medium: getattr(arguments, medium).resolve() for medium in MEDIA}
        if arguments.plan is not self.plans[-1]:
            for medium, directory in directories.items():
                check_directory(medium, directory)
        setup = Setup(arguments.plan, (arguments.bin.resolve(),), BUILD, directories)
        about = {"plan": asdict(setup.plan), "machine": machine(), "versions": self.versions(setup)}
        kept = arguments.keep and path.exists()
        results = self.results_type.load(path) if kept else self.results_type(about)
        if results.about != about:
            raise BenchError(f"--keep: {path} comes from another mode, machine or version")
        arguments.out.mkdir(parents=True, exist_ok=True)
        began = time.monotonic()
        self.measure(setup, arguments, results)
        results.save(path)
        text = self._report(results)
        path.with_suffix(".md").write_text(text)
        print(text)
        took = f"That took {time.monotonic() - began:.0f} s."
        print(f"{took} The JSON and the tables are in {arguments.out}", file=sys.stderr)

    def _publish(self, source: Path) -> None:
        results = self.results_type.load(source)
        if results.about["plan"]["name"] != self.plans[0].name:
            raise BenchError(f"--publish: {source} does not come from a full run")
        lacking = [row for row, checks in self.rows.items() if measured(checks, results) != checks]
        if lacking:
            rows = ",".join(lacking)
            raise BenchError(f"--publish: {source} needs a run with --keep --rows {rows}")
        home = ROOT / "bench/peers"
        results.save(home / "results" / source.name)
        fill_in(home / "README.md", self.program, self._report(results))
