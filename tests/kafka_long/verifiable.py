"""Kafka's VerifiableProducer and VerifiableConsumer, and what they say that they did."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from brokers import java
from programs import Program

TOPIC = "verified"
GROUP = "verifiers"
PARTITIONS = 4

Event = dict[str, Any]


class Verifiable(Program):
    def __init__(self, output: Path, tool: str, address: str, settings: str, *flags: str) -> None:
        config = output.with_suffix(".properties")
        config.write_text(settings.replace(" ", "\n"))
        self._events: defaultdict[str, list[Event]] = defaultdict(list)
        self._parsed_bytes = 0
        super().__init__(
            output,
            *java(f"org.apache.kafka.tools.Verifiable{tool}"),
            *(f"--bootstrap-server={address}", f"--topic={TOPIC}", f"--command-config={config}"),
            *flags,
        )

    def events(self, name: str) -> list[Event]:
        """Those so far, in order. Each has its `position` in the output."""
        with self.output.open("rb") as file:
            file.seek(self._parsed_bytes)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._parsed_bytes += len(line)
                if line.startswith(b"{"):
                    event = json.loads(line) | {"position": self._parsed_bytes}
                    self._events[event["name"]].append(event)
        return self._events[name]


class Producer(Verifiable):
    """Sends PREFIX.0, PREFIX.1 and so on, to each partition."""

    def __init__(self, directory: Path, address: str, prefix: int) -> None:
        self.prefix = prefix
        # The tool turns retries off. Without lingering, a kill mostly finds requests in flight.
        settings = "enable.idempotence=true retries=2147483647 linger.ms=0"
        flags = f"--value-prefix {prefix} --repeating-keys 100 --throughput 500"
        output = directory / f"producer-{prefix}"
        super().__init__(output, "Producer", address, settings, *flags.split())

    def records(self) -> list[Event]:
        return self.events("producer_send_success")


class Consumer(Verifiable):
    """A member of the group, which commits after each poll."""

    def __init__(self, directory: Path, address: str, assignor: str, number: int) -> None:
        flags = f"--group-id {GROUP} --verbose"
        flags += f" --assignment-strategy org.apache.kafka.clients.consumer.{assignor}"
        output = directory / f"consumer-{number}"
        # A member learns of a rebalance from its heartbeat.
        super().__init__(output, "Consumer", address, "heartbeat.interval.ms=500", *flags.split())

    def records(self) -> list[Event]:
        return self.events("record_data")

    def commits(self) -> list[Event]:
        return [event for event in self.events("offsets_committed") if event["success"]]
