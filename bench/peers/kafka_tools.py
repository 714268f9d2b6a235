"""The contests of bench/peers/run-kafka. java/ has KafkaTools, which runs their loads."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace

from peers.firmlog_server import Firmlog
from peers.measure import disk_flushes
from peers.others import Kafka, java
from peers.results import Results
from peers.server import Command, Server, Setup, free_port
from peers.work import RATE, Key, Plan, Sample, Work

# `logs` is the topic's partitions, and `records` the size of the first run.
WORKS = {
    "partition": Work("produce", records=50_000),
    "partitions": Work("produce", logs=100, records=50_000),
    "large": Work("produce-large", records=50_000),
    "latency": Work("produce-one", records=200),
    "history": Work("consume"),
}
# The compiler needs many requests, and lone records make the fewest in a second.
WARMUP_SECONDS = {"produce": 10, "produce-large": 6, "produce-one": 20, "consume": 8}


@dataclass(frozen=True)
class ToolPlan(Plan):
    history_records: int


class ToolServer(Server):
    """A broker with one topic, which the first run makes."""

    kafka_address: str
    partitions = 1

    def load_command(self) -> Command:
        return [*java(self.setup), "peers.KafkaTools", self.kafka_address, str(self.partitions)]


class FirmlogWithTools(ToolServer, Firmlog):
    drive = Server.drive

    def start(self) -> None:
        self.kafka_address = f"127.0.0.1:{free_port()}"
        self.more_flags = (f"--kafka-listen={self.kafka_address}",)
        self._launch()


class SyncingKafka(ToolServer, Kafka):
    def start(self) -> None:
        self.kafka_address = self.address
        super().start()


class DefaultKafka(SyncingKafka):
    syncs = False


SYSTEMS: dict[str, type[ToolServer]] = {
    "kafka-port": FirmlogWithTools,
    "kafka-syncing": SyncingKafka,
    "kafka-defaults": DefaultKafka,
}


def warm_up(server: Server, plan: ToolPlan, work: Work) -> Work:
    """Repeats the work for a while, and returns as much of it as fills a round."""
    if work.kind == "consume":
        work = replace(work, records=plan.history_records)
        server.drive(replace(work, kind="produce"), 0, plan.round_seconds)
    end = time.monotonic() + plan.java_warmup * WARMUP_SECONDS[work.kind]
    while True:
        rate = server.drive(work, 0, plan.round_seconds)[RATE]
        if work.kind != "consume":
            work = replace(work, records=max(1, round(rate * plan.round_seconds)))
        if time.monotonic() > end:
            return work


def one_round(server: Server, work: Work) -> Sample:
    with server.turn():
        before = disk_flushes(server.directory)
        sample = server.run(work, 0, server.setup.plan.round_seconds)
        flushes = disk_flushes(server.directory) - before
    # Or the next system would pay for writing what this one left in the page cache.
    os.sync()
    return {**sample, "records": work.records, "flushes": flushes}


def hold(setup: Setup, plan: ToolPlan, keys: list[Key], results: Results) -> None:
    """Starts each key's broker on a new store, and gives them rounds in turn."""
    with ExitStack() as stack:
        entrants = []
        for key in keys:
            server = stack.enter_context(SYSTEMS[key.system](setup, key.medium, key.system))
            server.partitions = WORKS[key.work].logs
            with server.turn():
                server.start()
                work = warm_up(server, plan, WORKS[key.work])
            if work.kind != "consume":
                # Leaves the warmed memory to the rounds.
                server.evict()
            entrants.append((key, server, work))
        began = time.time()
        for number in range(plan.rounds + 1):
            for key, server, work in entrants if number % 2 else reversed(entrants):
                sample = one_round(server, work)
                if number > 0:
                    results.note(key, sample, began)
    # Or the next contest would pay for freeing this one's blocks.
    os.sync()
