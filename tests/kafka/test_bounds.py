"""Bad and oversize input. Another connection must work, and memory must stay bounded."""

import contextlib
import gzip
import struct
from collections.abc import Callable, Iterator

import lz4.frame
import pytest
import snappy
import zstandard

from batches import CONTROL, GZIP, LZ4, SNAPPY, TRANSACTIONAL, ZSTD, batch, pack, varint, wrap
from brokers import Broker
from clients import Record, numbered
from harness import eventually
from victim import MIB
from wire import APIS, Error, Wire, fetch_request, framed, produce_request

TOO_LARGE = Error.MESSAGE_TOO_LARGE, -1
CODECS: dict[int, Callable[[bytes], bytes]] = {
    GZIP: gzip.compress,
    SNAPPY: snappy.compress,
    LZ4: lz4.frame.compress,
    ZSTD: zstandard.ZstdCompressor(write_content_size=False).compress,
}


@pytest.fixture(autouse=True)
def _unharmed(broker: Broker, wire: Wire) -> Iterator[None]:
    wire.create("t")
    wire.create("spare")
    before = broker.memory("VmHWM")
    yield
    wire.write("t", numbered(1))
    assert broker.memory("VmHWM") - before < 100 * MIB


def header(api: str, version: int) -> bytes:
    return struct.pack(">hhih", APIS[api][0], version, 1, -1)


def check_closes(broker: Broker, data: bytes) -> None:
    counter = "firmlog_kafka_malformed_requests_total"
    before = broker.scrape()[counter]
    with Wire(broker.kafka) as doomed, contextlib.suppress(ConnectionError):
        doomed.socket.sendall(data)
        assert doomed.socket.recv(100) == b"", data[:100]
    assert broker.scrape()[counter] == before + 1, data[:100]


def test_a_malformed_request_closes_only_its_connection(broker: Broker) -> None:
    with Wire(broker.kafka) as unused:
        produce = unused.frame("Produce", **produce_request("t", batch(numbered(1))))[4:]
    requests = [
        struct.pack(">i", -1),
        framed(b""),
        framed(b"\0\3\0"),
        b"GET / HTTP/1.1\r\n\r\n",
        framed(struct.pack(">hhih", 999, 0, 1, -1)),  # No such API.
        framed(struct.pack(">hhih", 3, 1, 1, 500)),  # The client's name is cut short.
        framed(header("Metadata", 99) + bytes(8)),
        framed(header("Metadata", -1) + bytes(4)),
        framed(header("Metadata", 1) + struct.pack(">i", 2**31 - 1)),  # So many topics.
        framed(header("Metadata", 1) + struct.pack(">ih", 1, -2)),
        framed(header("Metadata", 9) + b"\0" + b"\xff" * 11),  # A length that never ends.
        framed(header("Metadata", 9) + b"\1\0\x7f"),  # A tagged field that is not there.
        *(framed(produce[:size]) for size in range(8, len(produce), 7)),
    ]
    for request in requests:
        check_closes(broker, request)
    eventually(lambda: broker.scrape()["firmlog_kafka_connections"] == 1)


def test_a_batch_is_bounded_before_it_is_decompressed_too(wire: Wire) -> None:
    whole = gzip.compress(pack(numbered(1)))
    empty_blocks = b"\0\0\0\xff\xff" * MIB
    assert wire.produce("t", wrap(whole[:10] + empty_blocks + whole[10:], 1, GZIP)) == TOO_LARGE


@pytest.mark.parametrize(("api", "limit"), [("Produce", 100 * MIB), ("Metadata", 4 * MIB)])
def test_an_oversize_request_is_not_awaited(broker: Broker, api: str, limit: int) -> None:
    check_closes(broker, struct.pack(">i", limit + 1) + header(api, 3))


def test_requests_that_are_only_announced_take_no_room(broker: Broker, wire: Wire) -> None:
    with contextlib.ExitStack() as stack:
        for _ in range(30):
            idle = stack.enter_context(Wire(broker.kafka))
            idle.socket.sendall(struct.pack(">i", 99 * MIB) + header("Produce", 3))
        eventually(lambda: broker.scrape()["firmlog_kafka_connections"] == 31)
        wire.write("spare", [Record("v" * 500_000, offset=0)])


def test_answers_that_nobody_takes_do_not_pile_up(broker: Broker, wire: Wire) -> None:
    assert wire.produce("spare", batch([Record("v" * 10**6)] * 3, GZIP, gzip.compress)) == (0, 0)
    with Wire(broker.kafka) as deaf:
        deaf.socket.sendall(deaf.frame("Fetch", **fetch_request("spare", 0)) * 300)
        assert deaf.socket.recv(1)
        for _ in range(10):
            assert len(wire.read("spare")) == 3


def test_a_request_may_come_a_byte_at_a_time(wire: Wire) -> None:
    for byte in wire.frame("Metadata", Topics=[{"Topic": "t"}]):
        wire.socket.sendall(bytes([byte]))
    assert [topic.Topic for topic in wire.receive().Topics] == ["t"]


def test_a_bad_batch_is_refused_whole(wire: Wire) -> None:
    good, three = batch(numbered(3)), pack(numbered(3))
    assert wire.produce("t", good[:-2] + b"?" + good[-1:]) == (Error.CORRUPT_MESSAGE, -1)
    bad = {
        "no bytes": b"",
        "cut short": good[:30],
        "an older format": good[:16] + b"\1" + good[17:],
        "no records": wrap(b"", 0),
        "fewer records than it says": wrap(three, 4),
        "far fewer": wrap(three, 2**31 - 1),
        "more records than it says": wrap(three, 2),
        "a record longer than the batch": wrap(varint(1000) + three, 3),
        "no such codec": wrap(three, 3, 5),
        "a time beyond the daemon's": batch([Record("r", time=2**62)]),
        "a control batch": wrap(three, 3, CONTROL),
        "part of a transaction": wrap(three, 3, TRANSACTIONAL, producer=(1, 0, 0)),
        "a negative sequence": wrap(three, 3, producer=(1, 0, -5)),
    }
    for codec, compress in CODECS.items():
        bad[f"not of codec {codec}"] = wrap(three, 3, codec)
        bad[f"codec {codec} cut short"] = wrap(compress(three)[:-3], 3, codec)
    for name, data in bad.items():
        error, offset = wire.produce("t", data)
        assert (error > 0, offset) == (True, -1), name


@pytest.mark.parametrize("codec", CODECS)
def test_a_batch_may_unpack_only_so_far(wire: Wire, codec: int) -> None:
    million = Record("\0" * 10**6)
    assert wire.produce("t", batch([million] * 150, codec, CODECS[codec])) == TOO_LARGE
    assert wire.produce("t", batch([million] * 4, codec, CODECS[codec])) == TOO_LARGE
    assert wire.produce("spare", batch([million] * 3, codec, CODECS[codec])) == (0, 0)


def test_a_stated_size_is_not_believed(wire: Wire) -> None:
    four_gigabytes = {SNAPPY: b"\xff\xff\xff\xff\x0f", ZSTD: b"\x28\xb5\x2f\xfd\xa0" + b"\xff" * 4}
    for codec, claim in four_gigabytes.items():
        error, offset = wire.produce("t", wrap(claim + bytes(20), 1, codec))
        assert (error > 0, offset) == (True, -1)


def test_many_batches_that_each_unpack_far_are_not_all_held_at_once(wire: Wire) -> None:
    wire.create("wide", 50)
    data = batch([Record("\0" * 10**6)] * 3, ZSTD, zstandard.compress)
    topics = [
        {"Topic": "wide", "Partitions": [{"Partition": n, "Records": data} for n in range(50)]}
    ]
    (topic,) = wire.call("Produce", Acks=-1, TimeoutMillis=60_000, Topics=topics).Topics
    assert [(each.ErrorCode, each.BaseOffset) for each in topic.Partitions] == [(0, 0)] * 50


def test_the_limits_on_records(wire: Wire) -> None:
    def packed(records: list[Record]) -> bytes:
        return batch(records, ZSTD, zstandard.compress)

    assert wire.produce("t", packed([Record("")] * 65_536)) == TOO_LARGE
    assert wire.produce("t", packed([Record("fits"), Record("v", "k" * MIB)])) == TOO_LARGE
    assert wire.produce("spare", packed([Record("")] * 65_535)) == (0, 0)
