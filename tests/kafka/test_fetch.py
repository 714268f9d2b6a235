"""When a fetch is answered, and with how much."""

import shutil
import time

import pytest

from brokers import Broker
from clients import Record, numbered, untimed
from harness import BUILD, run
from wire import Error, Wire, fetch_request, only_partition, records_of

FOR_LONG = 600_000


@pytest.fixture(autouse=True)
def _topic(wire: Wire) -> None:
    wire.create("t", 2)


def test_it_waits_for_min_bytes_and_holds_back_later_answers(broker: Broker, wire: Wire) -> None:
    wire.send("Fetch", **fetch_request("t", 0, MinBytes=5000, MaxWaitMillis=FOR_LONG))
    wire.send("Metadata")
    broker.cli("append", "t:0", "small")
    assert wire.is_silent()
    broker.cli("append", "t:0", "v" * 6000)
    assert [r.value for r in records_of(only_partition(wire.receive()))] == ["small", "v" * 6000]
    assert wire.receive().Brokers


def test_it_gives_what_there_is_after_max_wait(wire: Wire) -> None:
    wire.write("t", numbered(2))
    for offset in 0, 2:
        start = time.monotonic()
        fetched = wire.fetch("t", offset, MinBytes=5000, MaxWaitMillis=300)
        assert time.monotonic() - start > 0.25
        assert (untimed(records_of(fetched)), fetched.HighWatermark) == (numbered(2)[offset:], 2)


def test_any_of_its_partitions_ends_the_wait(broker: Broker, wire: Wire) -> None:
    request = fetch_request("t", 0, MinBytes=1, MaxWaitMillis=FOR_LONG)
    partitions = request["Topics"][0]["Partitions"]
    partitions.append(partitions[0] | {"Partition": 1})
    wire.send("Fetch", **request)
    assert wire.is_silent()
    broker.cli("append", "t:1", "second")
    (topic,) = wire.receive().Topics
    assert [[r.value for r in records_of(each)] for each in topic.Partitions] == [[], ["second"]]


def test_deleting_the_log_ends_the_wait(broker: Broker, wire: Wire) -> None:
    broker.cli("create", "doomed")
    wire.send("Fetch", **fetch_request("doomed", 0, MinBytes=1, MaxWaitMillis=FOR_LONG))
    assert wire.is_silent()
    broker.cli("delete", "doomed")
    assert only_partition(wire.receive()).ErrorCode == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_a_wait_does_not_hold_up_a_stop(broker: Broker, wire: Wire) -> None:
    wire.send("Fetch", **fetch_request("t", 0, MinBytes=1, MaxWaitMillis=FOR_LONG))
    assert wire.is_silent()
    broker.stop()


@pytest.mark.parametrize("limit", ["limit", "MaxBytes"])
def test_the_first_batch_may_pass_a_limit_and_none_is_skipped(wire: Wire, limit: str) -> None:
    records = [each._replace(value="v" * 10_000) for each in numbered(20)]
    for record in records:
        wire.write("t", [record])
    assert untimed(records_of(wire.fetch("t", 7, **{limit: 1}))) == records[7:8]
    fetched = wire.fetch("t", 7, **{limit: 35_000})
    assert (untimed(records_of(fetched)), fetched.HighWatermark) == (records[7:10], 20)


def test_it_starts_inside_a_batch_but_not_outside_the_log(broker: Broker, wire: Wire) -> None:
    wire.write("t", numbered(10))
    broker.cli("trim", "t:0", "--before=4")
    fetched = wire.fetch("t", 6, SessionEpoch=0)
    assert untimed(records_of(fetched))[-4:] == numbered(4, 6)
    assert (fetched.LogStartOffset, fetched.LastStableOffset) == (3, 10)
    for offset in -1, 2, 11, 2**63 - 1:
        outside = wire.fetch("t", offset, MinBytes=1, MaxWaitMillis=FOR_LONG)
        assert (outside.ErrorCode, records_of(outside)) == (Error.OFFSET_OUT_OF_RANGE, [])
    assert wire.call("Fetch", **fetch_request("t", 6, SessionEpoch=0)).SessionID == 0


def test_a_time_that_was_ahead_is_found_after_the_journal_is_lost(broker: Broker) -> None:
    ahead = int(time.time() + 3600) * 1000
    with Wire(broker.kafka) as wire:
        wire.create("timed")
        wire.write("timed", [Record("ahead", time=ahead, offset=0), Record("past", offset=1)])
        assert wire.offset_at("timed", ahead - 1000) == 0
    broker.stop()
    data = broker.directory / "data"
    shutil.rmtree(data / "journal")
    (segment,) = (file for file in data.glob("archive/*.log") if b"ahead" in file.read_bytes())
    name = f"--name={segment.name.partition('-')[0]}=timed"
    size = "--journal-size=16MiB"
    run(BUILD / "bin/firmlog", "repair", f"--data={data}", "--new-journal", name, size)
    broker.start()
    with Wire(broker.kafka) as wire:
        assert [wire.offset_at("timed", ahead + later) for later in (-1000, 1)] == [0, -1]


def test_what_was_read_ahead_is_given_only_if_it_is_still_wanted_and_there(
    broker: Broker, wire: Wire
) -> None:
    def offsets(offset: int, limit: int = 300) -> list[int | None]:
        return [record.offset for record in records_of(wire.fetch("long", offset, limit=limit))]

    wire.create("long")
    wire.write("long", numbered(200))
    read = offsets(0)
    while len(read) < 50:
        read += offsets(len(read))
    assert read == [*range(len(read))]
    assert offsets(100)[0] == 100
    last = offsets(20)[-1]
    assert last
    assert offsets(last + 1, limit=1) == [last + 1]
    last = offsets(20)[-1]
    assert last
    broker.cli("trim", "long", "--before", str(last + 3))
    assert wire.fetch("long", last + 1, limit=300).ErrorCode == Error.OFFSET_OUT_OF_RANGE
