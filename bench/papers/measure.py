"""Running one experiment: with papers_bench, or with firmlog's own programs."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from papers.results import Panels
from peers import work
from peers.server import BenchError, Command, Server, Setup, output_of

Point = tuple[str, str, int | str, float]  # Panel, series, x and value.
# For one experiment, on a slow disk.
PATIENCE_SECONDS = 1800


@dataclass(frozen=True)
class Plan:
    name: str
    rounds: int
    percent: int  # Of a full round's operations, time and memory.


FULL = Plan("full", 5, 100)
QUICK = Plan("quick", 3, 20)
SMOKE = Plan("smoke", 1, 2)


def json_lines(command: Command) -> list[dict[str, Any]]:
    return [json.loads(line) for line in output_of(command, PATIENCE_SECONDS).splitlines()]


class Bench:
    def __init__(self, plan: Plan, programs: Path, memory: Path, disk: Path) -> None:
        self._plan = plan
        self._programs = programs
        self._memory = memory
        self._disk = disk
        glance = ["--size=4MiB", "--duration=1ms"]
        if self._probe(disk, "--medium=block", *glance)[0]["survives"] != "power loss":
            raise BenchError(f"--disk: {disk} is in memory")
        found = self._probe(memory, *glance)[0]
        if found["medium"] != "dax" and found["survives"] == "power loss":
            raise BenchError(f"--memory: {memory} is neither on DAX nor on tmpfs")
        self.medium = "dax" if found["medium"] == "dax" else "emulated"

    def measure(self, experiment: str) -> Panels:
        points = list(self._medium() if experiment == "probe" else self._native(experiment))
        if experiment == "commits":
            points += self._daemon_commits()
        panels: Panels = {}
        for panel, series, x, value in points:
            rounds = panels.setdefault(panel, {}).setdefault(series, {}).setdefault(str(x), [])
            rounds.append(float(f"{value:.4g}"))
        return panels

    def _native(self, experiment: str) -> Iterator[Point]:
        with (
            tempfile.TemporaryDirectory(prefix="firmlog-papers-", dir=self._memory) as memory,
            tempfile.TemporaryDirectory(prefix="firmlog-papers-", dir=self._disk) as disk,
        ):
            plan = [str(self._plan.rounds), str(self._plan.percent)]
            for p in json_lines([self._programs / "papers_bench", experiment, *plan, memory, disk]):
                yield p["panel"], p["series"], p["x"], p["value"]

    def _probe(self, directory: Path, *options: str) -> list[dict[str, Any]]:
        return json_lines([self._programs / "firmlog", "probe", directory, "--json", *options])

    def _medium(self) -> Iterator[Point]:
        options = [f"--medium={self.medium}", f"--duration={20 * self._plan.percent}ms"]
        for _ in range(self._plan.rounds):
            alone: dict[str, float] = {}
            for row in self._probe(self._memory, *options)[1:]:
                rate = row["megabytes_per_second"]
                if row["test"] == "barrier":
                    yield "Barrier", row["method"], row["pattern"], row["mean_ns"]
                elif row["test"] == "bandwidth":
                    threads = f"{row['threads']} thread{'s' * (row['threads'] > 1)}"
                    yield "Bandwidth", threads, row["bytes"], rate
                else:
                    reads = "scan" if row["pattern"] == "sequential" else "lookups"
                    who = reads if row["method"] == "read" else "log"
                    series = "Beside the other" if row["beside"] else "Alone"
                    if row["beside"] != "random-read":
                        yield "Interference", series, who, 100 * rate / alone.setdefault(who, rate)

    def _daemon_commits(self) -> Iterator[Point]:
        """Has a whole server around the log, as the paper does."""
        directories = {"tmpfs": self._memory, "disk": self._disk}
        setup = Setup(work.SMOKE, (self._programs,), self._programs.parent, directories)
        for _ in range(self._plan.rounds):
            for series, place, medium in (
                ("fdatasync, disk", "disk", "block"),
                ("fdatasync", "tmpfs", "block"),
                ("pmem_drain", "tmpfs", self.medium),
            ):
                with Server(setup, place, "firmlogd") as server:
                    for transport, rate in self._commit_to(server, medium):
                        yield f"firmlogd, {transport}", series, 32, rate

    def _commit_to(self, server: Server, medium: str) -> Iterator[tuple[str, float]]:
        socket = server.scratch / "socket"
        server.launch(
            [
                self._programs / "firmlogd",
                f"--data={server.directory}/data",
                f"--medium={medium}",
                "--journal-size=64MiB",
                f"--listen={server.address}",
                f"--socket={socket}",
                "--metrics=off",
            ],
            ready=lambda: " ready\n" in server.messages(),
        )
        load = ["--writers=32", "--size=1KiB", f"--duration={50 + 5 * self._plan.percent}ms"]
        for transport, address in (("ring", f"ring:{socket}"), ("gRPC", server.address)):
            bench: Command = [self._programs / "firmlog", "bench", "--json", f"--server={address}"]
            yield transport, json_lines([*bench, *load])[0]["appends_per_second"]
