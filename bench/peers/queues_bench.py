"""Measures work queues: their rate beside JetStream's and Valkey's, their latency and memory."""

import argparse
import os
from contextlib import nullcontext

from peers import queues
from peers.benchmark import Benchmark, flushes
from peers.memory import warm_memory
from peers.others import server_versions
from peers.queues import QueuePlan
from peers.report import measured, table
from peers.results import Results
from peers.rows import MEDIA, Check, compare
from peers.server import Setup
from peers.work import RATE, Key

FULL = QueuePlan("full", 4, 1.2, 0.1, 0, 64, 2_000_000, 100_000_000, 3)
QUICK = QueuePlan("quick", 2, 0.5, 0.1, 0, 64, 500_000, 10_000_000, 2)
SMOKE = QueuePlan("smoke", 1, 0.1, 0.05, 0, 16, 5_000, 200_000, 0.3)
WARM_BYTES = 5 << 30
# As much as --before allows for noise.
SAME_MEMORY = 1.05

ONE, BATCHES = (Key("disk", "go", work) for work in queues.BATCHES)
ROWS: dict[str, list[Check]] = {
    "one": [
        compare("One record at a time", ONE, RATE, (peer,), target)
        for peer, target in (("nats-library", 3), ("nats", 3), ("valkey", 1))
    ],
    "batches": [compare("Batches of 100", BATCHES, RATE, ("nats", "valkey"), 2)],
    "latency": [
        compare(
            f"To a handler, {name}", Key(medium, "go", "notice"), f"{name}_us", ("reader",), 1.3
        )
        for medium in MEDIA
        for name in ("p50", "p99")
    ],
    "memory": [
        compare(label, Key("disk", "go", work), "anonymous_mib", ("small-backlog",), SAME_MEMORY)
        for work, label in zip(queues.MEMORY_KINDS, ("Plain", "Order by key"), strict=True)
    ],
}


class QueueBenchmark(Benchmark):
    name = "queues"
    rows = ROWS
    systems = "go", "nats", "nats-library", "valkey"
    plans = FULL, QUICK, SMOKE

    def versions(self, setup: Setup) -> list[str]:
        return server_versions(setup)

    def measure(self, setup: Setup, arguments: argparse.Namespace, results: Results) -> None:
        contests = [
            [key for key in self.keys_of(row) if key.system in arguments.systems]
            for row in queues.BATCHES
            if row in arguments.rows
        ]
        with nullcontext() if arguments.plan is SMOKE else warm_memory(WARM_BYTES):
            queues.rates(setup, arguments.plan, contests, results)
            # Or the next contest would pay for freeing this one's blocks.
            os.sync()
            if "latency" in arguments.rows:
                for medium in MEDIA:
                    queues.latency(setup, medium, results)
            if "memory" in arguments.rows:
                queues.memory(setup, arguments.plan, results)

    def tables(self, results: Results) -> list[str]:
        backlog = results.about["plan"]["large_backlog"]
        titles = {
            f"{queues.WORKERS} workers": ROWS["one"] + ROWS["batches"],
            "From an append to an idle worker": ROWS["latency"],
            f"The daemon's memory with a backlog of {backlog:,}": ROWS["memory"],
        }
        lines = []
        for title, checks in titles.items():
            if shown := measured(checks, results):
                lines += [f"### {title}", "", *table(shown, results), ""]
        for row, label in (("one", "one at a time"), ("batches", "in batches")):
            if counts := flushes(self.keys_of(row), results):
                lines += [f"Records for each flush of the disk, {label}: {counts}.", ""]
        return lines


if __name__ == "__main__":
    QueueBenchmark().main(__doc__)
