"""A writer's time, long keys and foreign headers, on every way that a record takes."""

import re
from typing import Any

from firmlog.v1 import firmlog_pb2 as pb
from harness import Daemon, Driver, eventually
from steps import batch, bodies, content, fails, read, submit
from wiretap import Wiretap

MIB = 1 << 20
TIME = "writer_time_unix_nanos"
RECORDS: list[dict[str, Any]] = [
    {"body": b"late", "key": b"a", TIME: 2**63 - 1},
    {"body": b"none", "key": b"b"},
    {"key": b"c", TIME: 0},
    {"body": b"early", TIME: -(2**63)},
    {"key": b"k" * 257, "headers": [{"name": "h", "value": b"v"}], TIME: -1},
    {"body": b"the last short size", "key": b"k" * 65535},
    {"body": b"the first long size", "key": b"k" * 65536, "headers": [{"name": "h"}], TIME: 1},
    {"key": b"k" * (MIB - 8), TIME: 1_700_000_000_123_456_789},
]
EXPECTED = list(map(content, RECORDS))


def contents(client: Driver, log: str, **options: Any) -> list[Any]:
    return list(map(content, read(client, log, **options)))


def test_they_survive_each_kind_of_append(client: Driver) -> None:
    client.create_log(log="x", settings={"index_keys": True})
    for record in RECORDS:
        client.append(log="x", records=[record])
    for record in RECORDS:
        submit(client, log="x", records=[record])
    client.flush()
    client.append(log="x", records=RECORDS)
    client.commit(appends=[{"log": "x", "records": RECORDS}])
    assert contents(client, "x") == EXPECTED * 4
    for record in RECORDS:
        if "key" in record:
            assert content(client.get_latest(log="x", key=record["key"]).record) == content(record)


def test_a_consumer_and_a_worker_pass_them_on(client: Driver) -> None:
    for log in "consumed", "worked":
        client.create_log(log=log)
    client.create_queue(log="a", queue="q", settings={"order_by_key": True})
    client.append(log="a", records=RECORDS)
    client.start_consumer(
        consumer="c", log="a", cursor="c", outputs=["consumed"], until_caught_up=True
    )
    client.end_consumer(consumer="c")
    client.start_worker(worker="w", log="a", queue="q", outputs=["worked"], until_empty=True)
    client.end_worker(worker="w")
    assert contents(client, "consumed") == EXPECTED
    assert sorted(contents(client, "worked"), key=EXPECTED.index) == EXPECTED


def test_reads_by_time_go_by_the_daemons(client: Driver) -> None:
    taken = client.append(log="a", records=RECORDS[:4]).time_unix_nanos
    assert contents(client, "a", since_unix_nanos=taken) == EXPECTED[:4]
    assert contents(client, "a", since_unix_nanos=taken + 1) == []
    assert contents(client, "a", until_unix_nanos=taken) == []


def test_a_writers_time_counts_towards_a_batch(client: Driver) -> None:
    full = [{"body": bytes(3 * MIB // 32768 - 9), "key": b"k", TIME: -1}] * 32768
    with fails("too_large"):
        client.append(log="a", records=[*full[1:], full[0] | {"key": b"kk"}])
    assert client.append(log="a", records=full).last_lsn == 32768
    assert client.commit(appends=[{"log": "a", "records": full}]).parts[0].last_lsn == 2 * 32768


def test_long_keys_that_differ_in_their_last_byte_are_apart(client: Driver) -> None:
    client.create_log(log="x", settings={"index_keys": True})
    one, other = (b"k" * (MIB - 2) + last for last in (b"1", b"2"))
    client.append(log="x", records=batch(b"a", key=one), expected_key_lsn=0)
    client.append(log="x", records=batch(b"b", key=other), expected_key_lsn=0)
    with fails("conflict", actual=1):
        client.append(log="x", records=batch(b"c", key=one), expected_key_lsn=2)
    client.append(log="x", records=batch(b"c", key=one), expected_key_lsn=1)
    client.append(log="a", records=batch(b"d", key=one) + batch(b"e", key=other))

    assert bodies(client, "x", key=one) == [b"a", b"c"]
    assert bodies(client, "a", key=other) == [b"e"]
    assert client.get_latest(log="x", key=other).lsn == 2
    assert client.get_latest(log="x", key=bytes(MIB)).lsn == 0
    with fails("too_large"):
        client.get_latest(log="x", key=bytes(MIB + 1))
    with fails("too_large"):
        read(client, "x", key=bytes(MIB + 1))


def test_pending_records_with_more_keys_than_a_message_holds_are_listed(client: Driver) -> None:
    keys = [bytes([number]) * (MIB - 6) for number in range(5)]
    client.create_queue(log="a", queue="q", settings={"order_by_key": True})
    for key in keys:
        client.append(log="a", records=batch(b"reject", key=key))
    client.start_worker(worker="w", log="a", queue="q")
    eventually(lambda: len(client.watch_worker(worker="w").calls) == len(keys))
    client.stop_worker(worker="w")
    client.end_worker(worker="w")
    assert [record.key for record in client.list_pending(log="a", queue="q").records] == keys


def test_headers_that_no_append_could_give_are_read(driver: Driver, daemon: Daemon) -> None:
    """Kafka's clients store such headers. Here they take another's place on the way."""
    foreign = [("", b"")] * 100 + [("é\n🦊", b"v"), ("n" * 300, b"")]
    theirs = pb.Record(headers=[{"name": n, "value": v} for n, v in foreign]).SerializeToString()
    value = "v" * (len(theirs) - 9)  # The rest is tags, sizes and the name.
    ours = pb.Record(headers=[{"name": "h", "value": value.encode()}]).SerializeToString()
    assert len(ours) == len(theirs)
    daemon.cli("create", "a", "--index-keys")
    daemon.cli("append", "a", "--key", "k", "--header", f"h={value}", "body")
    daemon.cli("queue", "create", "a", "q")

    with Wiretap(daemon.tcp, (re.escape(ours), theirs)) as wiretap:
        driver.connect(address=wiretap.address)
        expected = b"body", b"k", foreign, None
        assert contents(driver, "a") == [expected]
        assert content(driver.get_latest(log="a", key=b"k").record) == expected
        driver.start_worker(worker="w", log="a", queue="q", until_empty=True)
        driver.end_worker(worker="w")
        assert driver.describe_queue(log="a", queue="q").queue.done == 1
        driver.close()
