"""Topics, their settings and groups' offsets, mostly through confluent-kafka's admin API."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from confluent_kafka.cimpl import NewPartitions, NewTopic

from batches import batch
from brokers import Broker, native
from clients import Record, numbered
from harness import BUILD, PATIENCE_SECONDS, eventually, output
from wire import EARLIEST, LATEST, Error, Wire

HARMLESS = {
    "cleanup.policy": "compact,delete",
    "compression.type": "producer",
    "flush.messages": "1",
    "max.message.bytes": "1048588",
    "message.timestamp.type": "CreateTime",
    "min.compaction.lag.ms": "1000",
    "min.insync.replicas": "1",
    "retention.bytes": "1000000000",
    "retention.ms": "86400000",
    "segment.bytes": "10000000",
}
UNMET = [
    ("cleanup.policy", "shred"),
    ("compression.type", "gzip"),
    ("delete.retention.ms", "1000"),
    ("max.compaction.lag.ms", "1000"),
    ("max.message.bytes", "1048589"),
    ("message.timestamp.type", "LogAppendTime"),
    ("min.insync.replicas", "2"),
    ("no.such.setting", "1"),
    ("retention.ms", "soon"),
]
# Some differ only at the end, or only in what a log's name cannot hold.
ODD_TOPICS = ["x" * 249, "x" * 248 + "y", ".hidden", "-flag", "a.b", "a_b"]
ODD_GROUPS = ["plain", "two words", "two/words", "группа", "g" * 999 + "1", "g" * 999 + "2", ".."]


class Admin:
    def __init__(self, broker: Broker) -> None:
        self.api = AdminClient({"bootstrap.servers": broker.kafka})

    def create(self, topic: str, configs: dict[str, str], replicas: int = -1) -> None:
        self.api.create_topics([NewTopic(topic, 1, replicas, config=configs)])[topic].result()

    def grow(self, topic: str, count: int) -> None:
        self.api.create_partitions([NewPartitions(topic, count)])[topic].result()

    def delete(self, topic: str) -> None:
        self.api.delete_topics([topic])[topic].result()

    def trim(self, topic: str, offset: int) -> None:
        (result,) = self.api.delete_records([TopicPartition(topic, 0, offset)]).values()
        result.result()

    def set(self, topic: str, name: str, value: str) -> None:
        change = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[change])
        self.api.incremental_alter_configs([resource])[resource].result()

    def configs(self, topic: str) -> dict[str, str]:
        (result,) = self.api.describe_configs([ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in result.result().items()}

    def topics(self) -> dict[str, int]:
        """With their numbers of partitions."""
        found = self.api.list_topics(timeout=PATIENCE_SECONDS).topics
        return {name: len(topic.partitions) for name, topic in found.items()}

    def groups(self) -> list[str]:
        return sorted(each.group_id for each in self.api.list_consumer_groups().result().valid)


@pytest.fixture
def admin(broker: Broker) -> Admin:
    return Admin(broker)


@contextlib.contextmanager
def fails(code: int) -> Iterator[None]:
    with pytest.raises(KafkaException) as raised:
        yield
    assert raised.value.args[0].code() == code, raised.value


def test_what_cannot_be_met_is_refused(admin: Admin) -> None:
    admin.create("t", HARMLESS)
    for name, value in UNMET:
        with fails(KafkaError.INVALID_CONFIG):
            admin.create("refused", {name: value})
        with fails(KafkaError.INVALID_CONFIG):
            admin.set("t", name, value)
    with fails(KafkaError.INVALID_REPLICATION_FACTOR):
        admin.create("refused", {}, replicas=3)
    for name in "two words", "t:1", "..", "x" * 250:
        with fails(KafkaError.TOPIC_EXCEPTION):
            admin.create(name, {})
    with fails(KafkaError.INVALID_PARTITIONS):
        admin.grow("t", 1)
    with fails(KafkaError.UNKNOWN_TOPIC_OR_PART):
        admin.delete("absent")
    with fails(KafkaError.OFFSET_OUT_OF_RANGE):
        admin.trim("t", 1)
    admin.api.create_topics([NewTopic("tried", 1)], validate_only=True)["tried"].result()

    assert admin.topics() == {"t": 1}
    assert admin.configs("t").items() >= HARMLESS.items()


def test_retention_is_applied_unless_the_topic_is_only_compacted(wire: Wire, admin: Admin) -> None:
    records = [each._replace(key="same", value="v" * 1000) for each in numbered(300)]
    limits = {"retention.ms": "1", "retention.bytes": "100000"}
    # The one that must keep everything is written first.
    topics = {
        "compact": limits | {"cleanup.policy": "compact"},
        "both": limits | {"cleanup.policy": "compact,delete"},
        "aged": {"retention.ms": "1"},
        "sized": {"retention.bytes": "100000"},
    }
    for topic, configs in topics.items():
        admin.create(topic, configs)
        for first in range(0, 300, 30):
            wire.write(topic, records[first : first + 30])

    eventually(lambda: wire.offset_at("aged", EARLIEST) == wire.offset_at("both", EARLIEST) == 300)
    eventually(lambda: wire.offset_at("sized", EARLIEST) >= 200)
    assert wire.read("sized")[-30:] == records[-30:]
    assert wire.fetch("aged", 0).ErrorCode == Error.OFFSET_OUT_OF_RANGE
    assert wire.read("compact") == records
    assert wire.produce("compact", batch([Record("keyless")])) == (Error.INVALID_RECORD, -1)

    admin.set("compact", "cleanup.policy", "delete")
    eventually(lambda: wire.offset_at("compact", EARLIEST) == 300)


def test_a_topics_own_limit_on_batches(wire: Wire, admin: Admin) -> None:
    admin.create("t", {"max.message.bytes": "1000"})
    assert wire.produce("t", batch([Record("v" * 1000)])) == (Error.MESSAGE_TOO_LARGE, -1)
    assert wire.produce("t", batch([Record("v" * 900)])) == (0, 0)


def test_fences_and_protection_hold(broker: Broker, wire: Wire, admin: Admin) -> None:
    for topic in "fenced", "protected":
        wire.create(topic, 2)
        wire.write(topic, numbered(3))
    broker.cli("fence", "fenced:0")
    broker.cli("update", "protected:0", "--protected")
    assert wire.produce("fenced", batch(numbered(1))) == (Error.POLICY_VIOLATION, -1)

    for topic in "fenced", "protected":
        with fails(KafkaError.POLICY_VIOLATION):
            admin.delete(topic)
        with fails(KafkaError.POLICY_VIOLATION):
            admin.trim(topic, 2)
        with fails(KafkaError.POLICY_VIOLATION):
            admin.set(topic, "retention.ms", "1")
        assert wire.read(topic) == numbered(3)
    assert [log["max_age_seconds"] for log in native(broker, "list")] == [0] * 4


def test_a_topic_that_is_made_again_starts_afresh(broker: Broker, wire: Wire, admin: Admin) -> None:
    sent = batch([Record("old", "key")], producer=(7, 0, 0))
    wire.create(ODD_TOPICS[0], 3, HARMLESS)
    assert wire.produce(ODD_TOPICS[0], sent) == (0, 0)
    assert wire.commit("two words", ODD_TOPICS[0], 1, "note") == 0
    admin.delete(ODD_TOPICS[0])
    assert native(broker, "list") == admin.groups() == []

    wire.create(ODD_TOPICS[0])
    assert admin.configs(ODD_TOPICS[0])["cleanup.policy"] == "delete"
    assert wire.committed("two words", ODD_TOPICS[0]) == (-1, "")
    wire.write(ODD_TOPICS[0], numbered(2))
    assert wire.produce(ODD_TOPICS[0], sent) == (0, 2)


def test_everything_outlasts_a_kill_a_stop_and_a_backup(
    broker: Broker, wire: Wire, admin: Admin, tmp_path: Path
) -> None:
    def records(topic: str) -> list[Record]:
        return [Record(None, topic, (("null", None),), offset=0), Record("", "", offset=1)]

    def note(group: str) -> str:
        return group[-10:].ljust(4096 if group == "plain" else 20, ".")

    def check(daemon: Broker) -> None:
        fresh = Admin(daemon)
        assert fresh.topics() == dict.fromkeys(ODD_TOPICS, 2) | {"trimmed": 1}
        assert fresh.groups() == sorted(ODD_GROUPS)
        with Wire(daemon.kafka) as again:
            for topic in ODD_TOPICS:
                assert fresh.configs(topic).items() >= HARMLESS.items()
                assert again.read(topic) == records(topic)
            for offset, group in enumerate(ODD_GROUPS):
                assert again.committed(group, ODD_TOPICS[0]) == (offset % 3, note(group))
            assert again.produce("trimmed", sent) == (0, 0)
            assert again.read("trimmed") == numbered(3, 2)
            assert again.offset_at("trimmed", 1) == 2
            producers.append(
                again.call("InitProducerId", ProducerID=-1, ProducerEpoch=-1).ProducerID
            )

    for topic in ODD_TOPICS:
        admin.create(topic, HARMLESS)
        admin.grow(topic, 2)
        wire.write(topic, records(topic))
    for offset, group in enumerate([*ODD_GROUPS, "deleted group"]):
        assert wire.commit(group, ODD_TOPICS[0], offset % 3, note(group)) == 0
    assert wire.commit("plain", ODD_TOPICS[0], 1, "n" * 4097) == Error.OFFSET_METADATA_TOO_LARGE
    admin.api.delete_consumer_groups(["deleted group"])["deleted group"].result()
    admin.create("trimmed", {})
    producers = [wire.call("InitProducerId", ProducerID=-1, ProducerEpoch=-1).ProducerID]
    sent = batch(numbered(5), producer=(producers[0], 0, 0))
    assert wire.produce("trimmed", sent) == (0, 0)
    admin.trim("trimmed", 2)

    check(broker)
    broker.restart()
    check(broker)
    broker.stop()
    broker.start()
    check(broker)
    broker.cli("backup", str(tmp_path / "backup"))
    with Broker(start=False) as restored:
        output(BUILD / "bin/firmlog", "restore", tmp_path / "backup", f"--data={restored.data}")
        restored.start()
        check(restored)
    assert len(set(producers)) == 5


def test_a_deleted_partition_hides_no_records_above_it(
    broker: Broker, wire: Wire, admin: Admin
) -> None:
    wire.create("holed", 4)
    wire.write("holed", numbered(2, partition=3))
    broker.cli("delete", "holed:1")
    assert admin.topics() == {"holed": 4}
    assert wire.offset_at("holed", LATEST, partition=3) == 2
    wire.write("holed", numbered(1, partition=2))
    lone = batch(numbered(1))
    assert wire.produce("holed", lone, 1) == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1)
    admin.set("holed", "retention.ms", "86400000")
    broker.cli("create", "holed:1")
    assert wire.produce("holed", lone, 1) == (0, 0)
    broker.cli("delete", "holed:1")
    admin.delete("holed")
    assert b"holed" not in broker.cli("list")
