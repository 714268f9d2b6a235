"""Sequences, epochs, acknowledgements and codecs, with frames made by hand."""

import gzip
import struct
from collections.abc import Callable

import lz4.frame
import pytest
import snappy
import zstandard

from batches import GZIP, LZ4, SNAPPY, ZSTD, batch
from brokers import Broker
from clients import Record, numbered
from harness import eventually
from wire import Error, Wire, only_partition, produce_request

OUT_OF_ORDER = Error.OUT_OF_ORDER_SEQUENCE_NUMBER, -1
LAST_SEQUENCE = 2**31 - 1
Send = Callable[..., tuple[int, int]]


@pytest.fixture
def send(wire: Wire) -> Send:
    """Produces `count` records as one producer, and gives the error and the offset."""
    wire.create("t", 2)
    producer = wire.call("InitProducerId", ProducerID=-1, ProducerEpoch=-1).ProducerID

    def produce(sequence: int, count: int, epoch: int = 0, partition: int = 0) -> tuple[int, int]:
        data = batch([Record("r")] * count, producer=(producer, epoch, sequence))
        return wire.produce("t", data, partition)

    return produce


def test_the_last_five_batches_get_their_first_offsets_again(wire: Wire, send: Send) -> None:
    for n in range(7):  # Another writer comes between them.
        assert send(3 * n, 3) == (0, 4 * n)
        wire.write("t", numbered(1, 4 * n + 3))
    assert [send(3 * n, 3) for n in range(2, 7)] == [(0, 4 * n) for n in range(2, 7)]
    assert send(3, 3) in ((0, 4), OUT_OF_ORDER)  # An older one is not stored again either.
    assert send(21, 1) == (0, 28)


def test_a_gap_or_an_overlap_is_refused(send: Send) -> None:
    assert send(0, 3) == (0, 0)
    assert send(4, 1) == send(2, 3) == OUT_OF_ORDER
    assert send(0, 1, partition=1) == (0, 0)
    assert send(3, 1) == (0, 3)


@pytest.mark.parametrize("count", [3, 5], ids=["between batches", "inside a batch"])
def test_sequences_wrap(send: Send, count: int) -> None:
    following = count - 3
    for _ in range(2):
        assert send(LAST_SEQUENCE - 2, count) == (0, 0)
        assert send(following, 2) == (0, count)
    assert send(following + 3, 1) == OUT_OF_ORDER
    assert send(following + 2, 1) == (0, count + 2)


def test_a_higher_epoch_starts_again_and_shuts_out_the_lower(send: Send) -> None:
    assert send(0, 3) == (0, 0)
    assert send(3, 1, epoch=2) == OUT_OF_ORDER
    assert send(0, 3, epoch=2) == send(0, 3, epoch=2) == (0, 3)
    assert send(3, 1) == send(0, 3, epoch=1) == (Error.INVALID_PRODUCER_EPOCH, -1)
    assert send(3, 1, epoch=2) == (0, 6)


def test_an_unknown_producer_may_start_anywhere(wire: Wire) -> None:
    wire.create("t")
    for _ in range(2):
        assert wire.produce("t", batch(numbered(2), producer=(123_456, 9, 777))) == (0, 0)
    assert wire.produce("t", batch(numbered(1), producer=(123_456, 9, 780))) == OUT_OF_ORDER


def test_no_batch_overtakes_a_producers_refused_first(wire: Wire) -> None:
    def send(topic: str, sequence: int, value: str = "v") -> tuple[int, int]:
        return wire.produce(topic, batch([Record(value)], producer=(123_456, 0, sequence)))

    wire.create("small", configs={"max.message.bytes": "200"})
    assert send("small", 7, "v" * 200) == (Error.MESSAGE_TOO_LARGE, -1)
    assert send("late", 7) == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1)
    wire.create("late")
    for topic in "small", "late":
        assert [send(topic, n) for n in (8, 7, 8)] == [OUT_OF_ORDER, (0, 0), (0, 1)]


def test_each_partition_of_a_request_has_its_own_outcome(wire: Wire) -> None:
    wire.create("t", 2)
    good = batch(numbered(2))
    parts = [
        {"Partition": n, "Records": data} for n, data in enumerate([good[:-1] + b"?", good, good])
    ]
    topics = [{"Topic": "t", "Partitions": parts}, {"Topic": "absent", "Partitions": parts[1:2]}]
    response = wire.call("Produce", Acks=1, Topics=topics)
    assert [(p.ErrorCode, p.BaseOffset) for t in response.Topics for p in t.Partitions] == [
        (Error.CORRUPT_MESSAGE, -1),
        (0, 0),
        (Error.UNKNOWN_TOPIC_OR_PARTITION, -1),
        (Error.UNKNOWN_TOPIC_OR_PARTITION, -1),
    ]
    refused = only_partition(wire.call("Produce", **produce_request("t", good, Acks=2)))
    assert (refused.ErrorCode, refused.BaseOffset) == (Error.INVALID_REQUIRED_ACKS, -1)
    assert wire.read("t") == []


def test_acks_0_is_stored_in_order_and_not_answered(broker: Broker, wire: Wire) -> None:
    wire.create("t")
    for first in 0, 2:
        wire.send("Produce", **produce_request("t", batch(numbered(2, first)), Acks=0))
    wire.write("t", numbered(1, 4))
    with Wire(broker.kafka) as leaving:
        for first in range(5, 100):
            leaving.send("Produce", **produce_request("t", batch(numbered(1, first)), Acks=0))
    eventually(lambda: wire.read("t") == numbered(100))


def test_pipelined_requests_are_done_and_answered_in_order(wire: Wire) -> None:
    wire.create("t")
    # Some take longer to unpack than their successors, and Metadata waits for no disk.
    records = [
        r._replace(value="v" * 500_000) if n % 9 == 0 else r for n, r in enumerate(numbered(99))
    ]
    frames = []
    for n, record in enumerate(records):
        data = batch([record], GZIP, gzip.compress, producer=(1, 0, n))
        frames += [wire.frame("Produce", **produce_request("t", data)), wire.frame("Metadata")]
    wire.socket.sendall(b"".join(frames))
    for n in range(len(records)):
        assert only_partition(wire.receive()).BaseOffset == n
        assert wire.receive().Brokers
    assert wire.read("t") == records


def xerial(data: bytes) -> bytes:
    chunks = (snappy.compress(data[at : at + 1000]) for at in range(0, len(data), 1000))
    header = b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1)
    return header + b"".join(struct.pack(">i", len(chunk)) + chunk for chunk in chunks)


def test_each_dialect_of_the_codecs(wire: Wire) -> None:
    wire.create("t")
    dialects: list[tuple[int, Callable[[bytes], bytes]]] = [
        (SNAPPY, snappy.compress),
        (SNAPPY, xerial),
        (ZSTD, zstandard.compress),
        (ZSTD, zstandard.ZstdCompressor(write_content_size=False).compress),
        (LZ4, lambda data: lz4.frame.compress(data, block_linked=False, store_size=False)),
        (LZ4, lambda data: lz4.frame.compress(data, block_checksum=True, content_checksum=True)),
    ]
    records = [each._replace(key="k" * 500) for each in numbered(300 * len(dialects))]
    for n, (codec, compress) in enumerate(dialects):
        assert wire.produce("t", batch(records[300 * n :][:300], codec, compress)) == (0, 300 * n)
    assert wire.read("t") == records


def test_any_bytes_are_kept(broker: Broker, wire: Wire) -> None:
    every_byte = bytes(range(256)).decode(errors="surrogateescape")
    records = [Record(every_byte, every_byte, (("", every_byte),), offset=0)]
    wire.create("t")
    wire.write("t", records)
    assert wire.read("t") == records
    assert broker.cli("read", "t") == bytes(range(256)) + b"\n"


def test_transactions_get_a_final_error(wire: Wire) -> None:
    wire.create("t")
    produce = produce_request("t", batch(numbered(1)), TransactionID="ledger")
    results = [
        wire.call("FindCoordinator", CoordinatorKey="ledger", CoordinatorType=1),
        wire.call("InitProducerId", TransactionalID="ledger", ProducerID=-1, ProducerEpoch=-1),
        only_partition(wire.call("Produce", **produce)),
    ]
    assert {each.ErrorCode for each in results} == {Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED}
    assert wire.read("t") == []
