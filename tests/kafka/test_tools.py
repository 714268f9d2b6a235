"""Administration with Kafka's own commands."""

import json
import re
import shlex
from collections.abc import Callable
from pathlib import Path

import pytest

from brokers import Broker, native
from clients import Client, Record, numbered
from wire import Wire

GROUPS = "consumer.group.ConsumerGroupCommand"


class Tools:
    def __init__(self, jvm: Client, broker: Broker) -> None:
        self._jvm, self._broker = jvm, broker

    def _run(self, name: str, line: str) -> tuple[int, str]:
        arguments = [*shlex.split(line), "--bootstrap-server", self._broker.kafka]
        result = self._jvm.driver.tool(name=name, arguments=arguments)
        return result.status, re.sub(r"[ \t]+", " ", result.printed)

    def __call__(self, name: str, line: str = "") -> str:
        """What it prints, with single spaces."""
        status, printed = self._run(name, line)
        assert status == 0, printed
        assert not re.search("Error|Exception", printed), printed
        return printed

    def complaint(self, name: str, line: str) -> str:
        """Some exit with 0 even so."""
        return self._run(name, line)[1]


@pytest.fixture
def tools(start_client: Callable[[str], Client], broker: Broker) -> Tools:
    return Tools(start_client("java"), broker)


def test_topics(broker: Broker, tools: Tools) -> None:
    broker.cli("create", "plain")
    tools("TopicCommand", "--create --topic wide --partitions 2 --config retention.ms=3600000")
    tools("TopicCommand", "--create --topic wide --if-not-exists")
    assert "already exists" in tools.complaint("TopicCommand", "--create --topic plain")
    assert tools("TopicCommand", "--list").split() == ["plain", "wide"]

    tools("TopicCommand", "--alter --topic wide --partitions 3")
    tools("TopicCommand", "--alter --topic plain --partitions 2")
    ages = {log["name"]: log["max_age_seconds"] for log in native(broker, "list")}
    assert ages == {"plain": 0, "plain:1": 0, "wide:0": 3600, "wide:1": 3600, "wide:2": 3600}
    described = tools("TopicCommand", "--describe --topic wide")
    assert re.search("PartitionCount: 3 ReplicationFactor: 1 .*retention.ms=3600000", described)
    assert re.findall(r"Partition: (\d) Leader: (\d+) Replicas: \2 Isr: \2", described)[2][0] == "2"
    assert tools("TopicCommand", "--describe --under-replicated-partitions") == ""

    tools("TopicCommand", "--delete --topic plain")
    assert [log["name"] for log in native(broker, "list")] == ["wide:0", "wide:1", "wide:2"]
    assert "does not exist" in tools.complaint("TopicCommand", "--describe --topic plain")


def test_configs(broker: Broker, tools: Tools) -> None:
    def limits() -> tuple[int, int]:
        (log,) = native(broker, "describe", "t")
        return log["max_age_seconds"], log["max_bytes"]

    broker.cli("create", "t", "--keep=1h")
    assert "retention.ms=3600000 " in tools("ConfigCommand", "--describe --topic t")
    tools("ConfigCommand", "--alter --topic t --add-config retention.bytes=5000000,segment.ms=9000")
    assert limits() == (3600, 5_000_000)
    tools("ConfigCommand", "--alter --topic t --delete-config retention.ms")
    assert limits() == (0, 5_000_000)

    erasing = "--alter --topic t --add-config retention.bytes=1,max.compaction.lag.ms=1000"
    assert "InvalidConfigurationException" in tools.complaint("ConfigCommand", erasing)
    described = tools("ConfigCommand", "--describe --all --topic t")
    for line in "retention.ms=-1", "retention.bytes=5000000", "segment.ms=9000":
        assert f" {line} " in described


def test_offsets_and_deleting_records(
    broker: Broker, wire: Wire, tools: Tools, tmp_path: Path
) -> None:
    wire.create("t", 2)
    wire.write("t", [each._replace(time=1000 * (1 + n)) for n, each in enumerate(numbered(10))])
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"partitions": [{"topic": "t", "partition": 0, "offset": 4}]}))
    assert "low_watermark: 4" in tools("DeleteRecordsCommand", f"--offset-json-file {plan}")
    assert native(broker, "describe", "t:0")[0]["first_lsn"] == 5
    for time, offsets in {
        "latest": ["t:0:10", "t:1:0"],
        "earliest": ["t:0:4", "t:1:0"],
        "1000": ["t:0:4"],
        "7500": ["t:0:7"],
    }.items():
        assert tools("GetOffsetShell", f"--topic t --time {time}").split() == offsets


def test_groups(
    broker: Broker, wire: Wire, tools: Tools, start_client: Callable[[str], Client]
) -> None:
    wire.create("t")
    wire.write("t", [Record("r", time=86_400_000 * (1 + n), offset=n) for n in range(10)])
    broker.cli("cursor", "set", "t", "idle", "4")
    member = start_client("franz-go").connect(broker.kafka, group="busy").subscribe("t")
    member.take(10)
    member.driver.commit()

    assert sorted(tools(GROUPS, "--list").split()) == ["busy", "idle"]
    assert tools(GROUPS, "--list --state stable").split()[2:] == ["busy", "Stable"]
    assert "idle t 0 3 10 7 " in tools(GROUPS, "--describe --group idle")
    assert re.search(
        r"busy t 0 10 10 0 \S+ /?127.0.0.1 kgo", tools(GROUPS, "--describe --group busy")
    )
    assert "cooperative-sticky Stable 1" in tools(GROUPS, "--describe --group busy --state")
    assert "t:0" in tools(GROUPS, "--describe --group busy --members --verbose")
    assert "GroupNotEmpty" in tools.complaint(GROUPS, "--delete --group busy")
    assert "subscribed" in tools.complaint(GROUPS, "--delete-offsets --group busy --topic t")

    for how, offset in {
        "--to-latest": 10,
        "--shift-by -3": 7,
        "--to-datetime 1970-01-03T12:00:00.000": 2,
        "--to-earliest": 0,
    }.items():
        tools(GROUPS, f"--reset-offsets --group idle --topic t {how} --execute")
        assert wire.committed("idle", "t")[0] == offset

    member.connect(broker.kafka)
    tools(GROUPS, "--delete-offsets --group idle --topic t")
    tools(GROUPS, "--delete --group busy")
    assert native(broker, "cursor", "list", "t") == tools(GROUPS, "--list").split() == []


def test_the_cluster(broker: Broker, wire: Wire, tools: Tools) -> None:
    wire.create("t")
    wire.write("t", numbered(10))
    size = native(broker, "describe", "t")[0]["stored_bytes"]
    assert f'"partition":"t-0","size":{size},' in tools("LogDirsCommand", "--describe")
    assert wire.call("Metadata").ClusterID in tools("ClusterTool", "cluster-id")
    assert "Produce(0): 0 to 9 " in tools("BrokerApiVersionsCommand")
