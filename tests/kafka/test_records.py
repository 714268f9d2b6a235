"""Producing and consuming, with each stock client."""

import time

from brokers import Broker, native
from clients import Client, Record, every_client_but, numbered, refused, untimed
from harness import run
from wire import Wire, records_of

TIME = 1_000_000_000_000  # 2001-09-09T01:46:40Z
ODD_RECORDS = [
    Record("plain", "key", time=TIME),
    Record("earlier", "key", time=TIME - 86_400_000),
    Record("at the start of time", time=1),
    Record("in 2100", time=4_102_444_800_000),
    Record("", "an empty value", time=TIME),
    Record(None, "a null value", time=TIME),
    Record("an empty key", "", time=TIME),
    Record(None, None, time=TIME),
    Record("a long key", "k" * 70_000, time=TIME),
    Record("v" * 300_000, "a long value", time=TIME),
    Record("a null header", headers=(("null", None), ("empty", "")), time=TIME),
    Record("a long header", headers=(("n" * 1000, "v" * 70_000),), time=TIME),
    Record("many headers", headers=tuple((f"h{n}", str(n)) for n in range(300)), time=TIME),
    Record("größe 日本", "ключ", (("naïve 名", "é"), ("twice", "1"), ("twice", "2")), TIME),
]


def can_write(client: Client, record: Record) -> bool:
    if record.key is None and record.value is None:
        return client.name not in ("kafka-python", "kcat")
    has_null_header = any(value is None for _, value in record.headers)
    return not (has_null_header and client.name in ("kafka-python", "kafkajs"))


def placed(records: list[Record], first: int = 0) -> list[Record]:
    return [record._replace(offset=offset) for offset, record in enumerate(records, first)]


def test_each_codec(broker: Broker, client: Client) -> None:
    codecs = ["none", "gzip"] + ([] if client.name == "kafkajs" else ["snappy", "lz4", "zstd"])
    records = [each._replace(key="compressible " * 20) for each in numbered(200 * len(codecs))]
    broker.cli("create", "t")
    for index, codec in enumerate(codecs):
        client.connect(broker.kafka, codec=codec).write("t", records[200 * index :][:200])
    assert untimed(client.connect(broker.kafka).subscribe("t").take(len(records))) == records


def test_records_come_back_as_they_went_in(broker: Broker, wire: Wire, client: Client) -> None:
    own = placed([record for record in ODD_RECORDS if can_write(client, record)])
    others = placed(ODD_RECORDS, len(own))
    wire.create("t")
    client.connect(broker.kafka).write("t", own)
    wire.write("t", others)

    read = client.subscribe("t").take(len(own + others))
    if client.name == "kcat":  # It cannot choose a time.
        read[: len(own)], own = untimed(read[: len(own)]), untimed(own)
    assert read == own + others


def test_what_one_api_writes_the_other_reads(broker: Broker, client: Client) -> None:
    broker.cli("create", "t")
    broker.cli("append", "t", "--key=k", "--header=from=cli", "native")
    start = time.time_ns() // 1_000_000
    written = [Record("kafka", "k", (("from", "kafka"),), offset=1), Record(None, "gone", offset=2)]
    client.connect(broker.kafka).write("t", written)

    stored = native(broker, "read", "t")
    assert [(each["lsn"], each["key"], each["body"]) for each in stored] == [
        (1, "k", "native"),
        (2, "k", "kafka"),
        (3, "gone", ""),
    ]
    assert stored[1]["headers"] == [{"name": "from", "value": "kafka"}]
    read = client.subscribe("t").take(3)
    assert untimed(read) == [Record("native", "k", (("from", "cli"),), offset=0), *written]
    assert all(abs((each.time or 0) - start) < 3_600_000 for each in read)

    broker.cli("append", "t", "while it waits")
    assert untimed(client.take(1)) == [Record("while it waits", offset=3)]


@every_client_but("kcat")
def test_creating_a_topic_with_partitions(broker: Broker, client: Client) -> None:
    client.connect(broker.kafka).driver.create(topic="t", partitions=3)
    with refused("already|exists"):
        client.driver.create(topic="t", partitions=3)
    assert [log["name"] for log in native(broker, "list")] == ["t:0", "t:1", "t:2"]


def test_each_partition_is_a_log(client: Client) -> None:
    records = [each for n in range(3) for each in numbered(10 + n, partition=n)]
    with Broker("--kafka-auto-create=3") as broker:
        client.connect(broker.kafka).write("t", records)
        assert untimed(client.subscribe("t", 3).take(len(records))) == records
        logs = [(log["name"], log["records"]) for log in native(broker, "list")]
        assert logs == [("t:0", 10), ("t:1", 11), ("t:2", 12)]


def test_offsets_by_the_writers_time(broker: Broker, wire: Wire, client: Client) -> None:
    wire.create("t")
    wire.write("t", placed([Record("r", time=TIME + n) for n in (10, 30, 20, 50, 40)]))
    client.connect(broker.kafka)
    found = [client.driver.offset_at(topic="t", time=TIME + n).offset for n in (0, 10, 20, 40, 51)]
    assert found == [0, 0, 1, 3, 5 if client.name == "kafkajs" else -1]


# A client that retried would outlast the driver's patience, and not name this cause.
def test_transactions_are_refused_for_good(broker: Broker, client: Client) -> None:
    client.connect(broker.kafka, transaction="ledger")
    cause = "find group coordinator" if client.name == "kafkajs" else "transactional.?id.?authoriz"
    with refused(cause):
        client.driver.transact()


def test_both_apis_have_the_writers_time_and_long_keys(broker: Broker, wire: Wire) -> None:
    record, moment = Record("r", "k" * 1000, time=TIME + 123), "2001-09-09T01:46:40.123000000Z"
    wire.create("t")
    wire.write("t", placed([record]))
    broker.cli("append", "t", f"--key={record.key}", f"--writer-time={moment}", "r")
    stored = [(each["key"], each["writer_time"]) for each in native(broker, "read", "t")]
    assert stored == [(record.key, moment)] * 2
    assert records_of(wire.fetch("t", 0)) == placed([record] * 2)


def test_a_copy_through_json_is_the_same_or_is_refused(broker: Broker, wire: Wire) -> None:
    wire.create("t")
    wire.create("copy")
    wire.write("t", placed(ODD_RECORDS))
    append = broker.cli_command("grpc", "append", "copy", "--from-json")
    copied, causes = [], {}
    lines = broker.cli("read", "t", "--json").splitlines()
    for record, line in zip(ODD_RECORDS, lines, strict=True):
        done = run(*append, stdin=line.decode())
        if done.returncode == 0:
            copied.append(record)
        else:
            causes[record.value] = done.stderr
    assert records_of(wire.fetch("copy", 0)) == placed(copied)
    expected = {
        **dict.fromkeys([None, "an empty key", "a null header"], "it came through Kafka"),
        "a long header": "a header name has 1000 bytes",
        "many headers": "a record has 300 headers",
        "größe 日本": "a header name must be printable ASCII",
    }
    assert causes.keys() == expected.keys()
    for value, cause in expected.items():
        assert f"line 1: {cause}" in causes[value]
