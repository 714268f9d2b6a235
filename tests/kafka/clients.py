"""Drives a stock Kafka client. It has one producer and one consumer at a time.

A driver takes lines of JSON, as in tests/conformance. Keys, values and headers are text or null.

    configure(settings), close()   See settings.py. Closing leaves the group
    create(topic, partitions)      With the client's admin API
    produce(topic, records)        Does not wait
    flush()                        Waits, and gives the `offsets` of what was produced
    transact()                     Sets out to use transactions
    subscribe(topic, partitions)   Joins the group, or else reads every partition
    poll()                         Waits briefly. Gives new `records`, as lists of a Record's
                                   fields, the partitions `assigned`, and all that were `revoked`
    commit()                       What was polled
    offset_at(topic, time)         The `offset` in partition 0, or -1
"""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pytest

from brokers import BUILT, java
from harness import ROOT, Driver, RefusedError, eventually
from kcat import Kcat
from settings import Settings, for_java, for_kafka_python, for_librdkafka

SOURCES = ROOT / "tests/kafka"
_VOCABULARIES: dict[str, Callable[[Settings], Settings]] = {
    "java": for_java,
    "kcat": for_librdkafka,
    "confluent-kafka": for_librdkafka,
    "kafka-python": for_kafka_python,
    "franz-go": dict,
    "kafkajs": dict,
}
NAMES = list(_VOCABULARIES)


class Record(NamedTuple):
    value: str | None
    key: str | None = None
    headers: Sequence[tuple[str, str | None]] = ()
    time: int | None = None
    partition: int = 0
    offset: int | None = None


def numbered(count: int, first: int = 0, partition: int = 0) -> list[Record]:
    """Records that say where they belong."""
    offsets = range(first, first + count)
    return [Record(f"record {partition}.{n}", partition=partition, offset=n) for n in offsets]


def untimed(records: list[Record]) -> list[Record]:
    """By partition, and otherwise in their order."""
    return sorted((each._replace(time=None) for each in records), key=lambda each: each.partition)


def start_driver(name: str) -> Driver:
    if name == "java":
        program, *rest = java("dev.firmlog.kafka.Driver")
        return Driver(name, program, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", *rest)
    python = [sys.executable, f"{SOURCES}/python/driver.py"]
    commands = {
        "confluent-kafka": [*python, "with_confluent"],
        "kafka-python": [*python, "with_kafka_python"],
        "franz-go": [f"{BUILT}/franz"],
        "kafkajs": [
            "env",
            f"NODE_PATH={BUILT}/node/node_modules",
            "node",
            f"{SOURCES}/node/driver.js",
        ],
    }
    return Driver(name, *commands[name])


def every_client_but(*lacking: str) -> pytest.MarkDecorator:
    """For a scenario that needs a feature which those lack."""
    able = [name for name in NAMES if name not in lacking]
    return pytest.mark.parametrize("client", able, indirect=True)


@contextlib.contextmanager
def refused(pattern: str) -> Iterator[None]:
    """The client must give up, and name the cause in its own words."""
    with pytest.raises(RefusedError, match=f"(?i){pattern}"):
        yield


class Client:
    """`records`, `assigned` and `revoked` are what its consumer has seen."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.driver: Any = Kcat() if name == "kcat" else start_driver(name)
        self.records: list[Record] = []
        self.assigned: set[int] = set()
        self.revoked: list[int] = []

    def connect(self, servers: str, **settings: Any) -> "Client":
        self.driver.close()
        self.driver.configure(settings=_VOCABULARIES[self.name]({"servers": servers, **settings}))
        self.records, self.assigned, self.revoked = [], set(), []
        return self

    def produce(self, topic: str, records: list[Record]) -> None:
        self.driver.produce(topic=topic, records=[each._asdict() for each in records])

    def flush(self) -> list[int]:
        return sorted(self.driver.flush().offsets)

    def write(self, topic: str, records: list[Record]) -> None:
        """Requires the offsets that the records expect."""
        self.produce(topic, records)
        assert self.flush() == sorted(each.offset or 0 for each in records)

    def subscribe(self, topic: str, partitions: int = 1) -> "Client":
        self.driver.subscribe(topic=topic, partitions=partitions)
        return self

    def poll(self) -> "Client":
        seen = self.driver.poll()
        for value, key, headers, *place in seen.records:
            self.records.append(Record(value, key, tuple(map(tuple, headers)), *place))
        self.assigned, self.revoked = set(seen.assigned), sorted(seen.revoked)
        return self

    def take(self, count: int) -> list[Record]:
        """Waits for that many, and gives all that have come."""
        eventually(lambda: len(self.poll().records) >= count)
        taken, self.records = self.records, []
        return taken
