"""Measures firmlog's Kafka port beside Kafka, with Kafka's own performance tools."""

import argparse
import statistics
from contextlib import nullcontext

from peers import kafka_tools
from peers.benchmark import Benchmark, flushes
from peers.kafka_tools import ToolPlan
from peers.memory import warm_memory
from peers.others import jar_versions, java_version
from peers.report import measured, table
from peers.results import Results
from peers.rows import Check, compare
from peers.server import Setup, output_of
from peers.work import RATE, Key

FULL = ToolPlan("full", 5, 1.2, 0, 1, 256, 8_000_000)
QUICK = ToolPlan("quick", 3, 1, 0, 0.5, 256, 4_000_000)
SMOKE = ToolPlan("smoke", 1, 0.1, 0, 0, 16, 50_000)
WARM_BYTES = 10 << 30


def against_kafka(
    label: str, work: str, metric: str, syncing: float | None, defaults: float | None
) -> list[Check]:
    ours = Key("disk", "kafka-port", work)
    targets = {"kafka-syncing": syncing, "kafka-defaults": defaults}
    return [compare(label, ours, metric, (peer,), target) for peer, target in targets.items()]


ROWS = {
    "partition": against_kafka("Producing to 1 partition", "partition", RATE, 2, 1),
    "partitions": against_kafka("Producing to 100 partitions", "partitions", RATE, 5, 1),
    "large": against_kafka("Batches of 512 KiB, 1 partition", "large", RATE, None, None),
    "latency": against_kafka("One in flight, p50", "latency", "p50_us", 1 / 3, None)[:1],
    "history": against_kafka("Consuming history", "history", RATE, None, 1)[1:],
}


class Medians(Results):
    def figure(self, key: Key, metric: str) -> float:
        """Returns the median round, of a rate too: these rounds are long enough to hold stalls."""
        return statistics.median(self.values(key, metric))


class KafkaBenchmark(Benchmark):
    name = "kafka"
    rows = ROWS
    systems = tuple(kafka_tools.SYSTEMS)
    plans = FULL, QUICK, SMOKE
    results_type = Medians

    def versions(self, setup: Setup) -> list[str]:
        ours = output_of([setup.program("firmlogd"), "--version"]).strip()
        return [ours, *jar_versions(setup, "kafka_"), java_version()]

    def measure(self, setup: Setup, arguments: argparse.Namespace, results: Results) -> None:
        with nullcontext() if arguments.plan is SMOKE else warm_memory(WARM_BYTES):
            for row in arguments.rows:
                keys = [key for key in self.keys_of(row) if key.system in arguments.systems]
                kafka_tools.hold(setup, arguments.plan, keys, results)

    def tables(self, results: Results) -> list[str]:
        checks = measured([check for row in ROWS.values() for check in row], results)
        lines = [*table(checks, results), ""] if checks else []
        counts = {row: flushes(self.keys_of(row), results) for row in ROWS if row != "history"}
        lines += ["Records for each flush of the disk:", ""]
        lines += [f"- {ROWS[row][0].label}: {text}." for row, text in counts.items() if text]
        return [*lines, ""]


if __name__ == "__main__":
    KafkaBenchmark().main(__doc__)
