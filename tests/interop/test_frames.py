"""The protocol's corners and the daemon's bounds, with frames made by hand."""

import contextlib
import gzip
import itertools
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from hyperframe import frame

from firmlog.v1 import firmlog_pb2 as pb
from frames import (
    CANCEL,
    FRAME_BYTES,
    PREFACE,
    Peer,
    data,
    dial,
    framed,
    ping,
    prefix,
    read_to_the_end,
    reset,
)
from scenes import batch, serving
from victim import KIB, MIB, Rpc, Victim

INVALID_ARGUMENT, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, UNIMPLEMENTED = 3, 4, 8, 12
UNAVAILABLE = 14
CHECK = {":path": "/grpc.health.v1.Health/Check"}
WATCH = {":path": "/grpc.health.v1.Health/Watch"}
EMPTY = prefix(0)
APPEND = framed(batch("log", b"hello"))
FOLLOW = framed(pb.ReadRequest(log="log", last=0, follow=True))


@pytest.fixture
def peer(daemon: Victim) -> Iterator[Peer]:
    """Afterwards another connection must still work, and memory must have stayed bounded."""
    with Peer(daemon) as bystander, Peer(daemon) as tried:
        assert bystander.call("CreateLog", framed(pb.CreateLogRequest(log="log"))).status == 0
        before = daemon.memory("VmHWM")
        yield tried
        assert bystander.call("Append", APPEND).status == 0
        assert daemon.memory("VmHWM") - before < 48 * MIB


def records(daemon: Victim) -> int:
    return int(Rpc(daemon).DescribeLog(log="log").log.next_lsn - 1)


def flood(peer: Peer, make: Callable[[], bytes], rounds: int) -> None:
    """Sends without reading, until the daemon hangs up or stops reading too."""
    peer.socket.settimeout(5)
    with contextlib.suppress(TimeoutError):
        all(peer.send(make()) for _ in range(rounds))
    peer.socket.settimeout(60)


def test_a_message_may_be_cut_anywhere_and_padded(peer: Peer) -> None:
    stream, opening = peer.headers("Append")
    pieces = [
        frame.DataFrame(stream, bytes([byte]), pad_length=7, flags=["PADDED"]).serialize()
        for byte in APPEND
    ]
    unknown_kind = bytes.fromhex("000001 f0 00 00000000 00")
    for byte in opening + unknown_kind + b"".join(pieces) + data(stream, b""):
        peer.send(bytes([byte]))
    assert peer.finish(stream).status == 0


def test_one_frame_may_hold_many_messages(peer: Peer, daemon: Victim) -> None:
    message = framed(pb.AppendSessionRequest(batches=[batch("log", b"x")]))
    assert peer.call("AppendSession", message * 500).status == 0
    assert records(daemon) == 500


@pytest.mark.parametrize(
    ("body", "coding"),
    [
        pytest.param(b"", "identity", id="no message"),
        pytest.param(APPEND[:3], "identity", id="half a prefix"),
        pytest.param(prefix(len(APPEND)) + APPEND[5:], "identity", id="half a message"),
        pytest.param(b"\1" + APPEND[1:], "gzip", id="not gzip"),
        pytest.param(
            prefix(20, True) + gzip.compress(APPEND[5:])[:20], "gzip", id="half of the gzip"
        ),
    ],
)
def test_a_malformed_request_ends_its_call_and_stores_nothing(
    peer: Peer, daemon: Victim, body: bytes, coding: str
) -> None:
    answer = peer.call("Append", body, {"grpc-encoding": coding})
    assert answer.ended
    assert answer.status != 0
    assert peer.works()
    assert records(daemon) == 0


def test_an_unknown_compression_is_answered_with_the_known_ones(peer: Peer) -> None:
    answer = peer.call("Append", b"\1" + APPEND[1:], {"grpc-encoding": "snappy"})
    assert answer.status == UNIMPLEMENTED
    assert "gzip" in answer.headers["grpc-accept-encoding"]


@pytest.mark.parametrize("timeout", ["99999999n", "100000u", "100m", "1S"])
def test_the_daemon_enforces_a_deadline(peer: Peer, timeout: str) -> None:
    start = time.monotonic()
    answer = peer.call("Read", FOLLOW, {"grpc-timeout": timeout})
    assert answer.status == DEADLINE_EXCEEDED or answer.reset == CANCEL
    assert time.monotonic() - start > (0.9 if timeout == "1S" else 0.09)
    assert peer.works()


def test_a_stop_says_goodbye_and_lets_an_answer_through(daemon: Victim) -> None:
    Rpc(daemon).CreateLog(log="log")
    with Peer(daemon, window=0) as peer:
        stream = peer.start("Append", APPEND)
        peer.until(lambda: peer.answers[stream].headers)
        os.kill(daemon.pid, signal.SIGTERM)
        time.sleep(0.1)
        peer.send(frame.WindowUpdateFrame(stream, KIB).serialize())
        answer = peer.finish(stream)
        assert (answer.status, pb.AppendResponse.FromString(answer.body[5:]).first_lsn) == (0, 1)
        peer.until(lambda: False)
        assert peer.goodbyes
        assert all(each.error_code == 0 and each.last_stream_id >= stream for each in peer.goodbyes)
    assert daemon.await_exit() == 0


@pytest.mark.parametrize("kind", ["application/grpc+proto", "application/grpc;charset=utf-8"])
def test_a_content_type_may_have_a_suffix(peer: Peer, kind: str) -> None:
    assert peer.call("GetInfo", EMPTY, {"content-type": kind}).status == 0


def test_another_content_type_is_refused(peer: Peer, daemon: Victim) -> None:
    answer = peer.call("Append", APPEND, {"content-type": "application/json"})
    assert answer.headers[":status"] == "415"
    assert peer.works()
    assert records(daemon) == 0


@pytest.mark.usefixtures("peer")
def test_http_1_is_refused(daemon: Victim) -> None:
    with dial(daemon) as end:
        end.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert read_to_the_end(end).startswith(b"HTTP/1.1 400 ")


def test_large_headers_end_only_their_call(peer: Peer) -> None:
    assert peer.call("GetInfo", EMPTY, {"padding": "x" * 7 * KIB}).status == 0
    one = {"padding": "x" * 17 * KIB}
    many = {f"padding-{number}": "x" * 100 for number in range(200)}
    for headers in one, many:
        assert peer.call("GetInfo", EMPTY, headers).status == RESOURCE_EXHAUSTED
        assert peer.works()


def test_headers_that_grow_as_they_are_decoded_are_refused(peer: Peer) -> None:
    stream, opening = peer.headers("GetInfo", {"padding": "x" * 3000})
    # Each byte repeats the newest entry of the table, which makes 36 MB.
    block = opening[9:] + b"\xbe" * 12_000
    peer.send(frame.HeadersFrame(stream, block, flags=["END_HEADERS"]).serialize())
    peer.send(data(stream, EMPTY))
    assert peer.finish(stream).status == RESOURCE_EXHAUSTED or peer.is_sent_away()


@pytest.mark.parametrize("fields", [0, 3000])
def test_endless_headers_close_the_connection(peer: Peer, fields: int) -> None:
    stream, opening = peer.headers("GetInfo")
    peer.send(frame.HeadersFrame(stream, opening[9:]).serialize())
    more = frame.ContinuationFrame(stream, b"\0\1a\1b" * fields).serialize()
    flood(peer, lambda: more * 100, rounds=50)
    peer.until(lambda: False)


def test_a_flood_of_resets_closes_the_connection(peer: Peer) -> None:
    def abandoned_calls() -> bytes:
        return b"".join(
            frame.HeadersFrame(stream, block, flags=["END_HEADERS"]).serialize() + reset(stream)
            for stream in itertools.islice(peer.streams, 1000)
        )

    peer.start("Read", FOLLOW)
    block = peer.headers("Read")[1][9:]  # All of it is in the table by now, so it can be repeated.
    peer.send(abandoned_calls())
    assert peer.works()
    block = peer.headers("Read")[1][9:]
    # The daemon bears 30,000, and 1,000 more each second.
    flood(peer, abandoned_calls, rounds=100)
    assert peer.is_sent_away()


def test_a_flood_of_empty_frames_closes_the_connection(peer: Peer) -> None:
    stream = peer.start("AppendSession", b"", end=False)
    flood(peer, lambda: data(stream, b"", end=False) * 1000, rounds=100)
    assert peer.is_sent_away()


@pytest.mark.parametrize("each", [ping(), frame.SettingsFrame().serialize()], ids=["ping", "set"])
def test_a_flood_whose_answers_are_not_read_closes_the_connection(peer: Peer, each: bytes) -> None:
    flood(peer, lambda: each * 10_000, rounds=400)
    peer.until(lambda: peer.goodbyes)


def test_a_message_past_the_limit_is_refused_at_its_prefix(peer: Peer) -> None:
    for length in 16 * MIB + 1, 2**32 - 1:
        stream = peer.start("Append", prefix(length), end=False)
        assert peer.finish(stream).status == RESOURCE_EXHAUSTED
    assert peer.works()


def test_a_message_that_is_only_announced_takes_no_memory(peer: Peer, daemon: Victim) -> None:
    before = daemon.memory("VmSize")
    for _ in range(500):
        peer.start("Append", prefix(16 * MIB) + b"x", end=False)
    assert peer.works()
    assert daemon.memory("VmSize") - before < 1024 * MIB


def upload(peer: Peer, streams: list[int], length: int) -> None:
    """Sends up to `length` on each stream, as the windows allow."""
    sent = dict.fromkeys(streams, 5)
    total = 5 * len(streams)
    while not peer.closed:
        before = total
        for stream in (stream for stream in streams if not peer.answers[stream].ended):
            while room := min(
                FRAME_BYTES,
                length - sent[stream],
                peer.granted(stream) - sent[stream],
                peer.granted(0) - total,
            ):
                peer.send(data(stream, bytes(room), end=False))
                sent[stream] += room
                total += room
        peer.catch_up()
        peer.catch_up()  # A window may be opened after the first answer.
        if total == before:
            return


def test_one_connection_cannot_fill_the_daemon_with_unfinished_messages(daemon: Victim) -> None:
    Rpc(daemon).CreateLog(log="log")
    with Peer(daemon) as peer:
        streams = [peer.start("Append", prefix(4 * MIB), end=False) for _ in range(160)]
        upload(peer, streams, 4 * MIB)
        assert UNAVAILABLE in {peer.answers[stream].status for stream in streams}
        assert Rpc(daemon).Append(log="log", records=[{"body": bytes(MIB // 2)}]).first_lsn == 1
        assert daemon.memory("VmHWM") < 640 * MIB


def test_what_follows_a_request_takes_no_memory(peer: Peer) -> None:
    streams = [peer.start("", EMPTY + prefix(1024 * MIB), WATCH, end=False) for _ in range(100)]
    peer.until(lambda: all(peer.answers[stream].body for stream in streams))
    upload(peer, streams, 2 * MIB)
    assert peer.works()


def test_calls_that_need_no_rights_take_no_seats_from_others(peer: Peer, daemon: Victim) -> None:
    with Peer(daemon) as other:
        for _ in range(10_000):
            other.start("", b"", CHECK, end=False)
        assert other.call("", EMPTY, WATCH).status == RESOURCE_EXHAUSTED
        assert other.works()
        assert peer.call("", EMPTY, CHECK).status == 0


def test_the_headers_of_many_calls_count_as_memory(daemon: Victim) -> None:
    with Peer(daemon) as peer:
        for method, path in ("AppendSession", {}), ("Read", {}), ("GetInfo", {}), ("", CHECK):
            assert method == "" or not peer.is_sent_away()
            fields = path | {"padding": "x" * 3000}
            peer.start(method, b"", fields, end=False)
            # All is in the table by now, and the last byte stands for the padding.
            block = peer.headers(method, fields)[1][9:]
            block += block[-1:] * 4
            for stream in itertools.islice(peer.streams, 9000):
                peer.send(frame.HeadersFrame(stream, block, flags=["END_HEADERS"]).serialize())
        assert peer.is_sent_away()
    Rpc(daemon).GetInfo()


def test_a_message_that_inflates_without_end_is_refused(peer: Peer) -> None:
    packed = gzip.compress(bytes(60 * MIB), 6)  # It fits in the first window.
    stream, opening = peer.headers("Append", {"grpc-encoding": "gzip"})
    body = prefix(len(packed), compressed=True) + packed
    pieces = [body[at : at + FRAME_BYTES] for at in range(0, len(body), FRAME_BYTES)]
    peer.send(opening + b"".join(data(stream, piece, end=False) for piece in pieces))
    assert peer.finish(stream).status == INVALID_ARGUMENT


def test_peers_that_stall_are_ended_and_slow_or_idle_ones_are_not(
    peer: Peer, daemon: Victim, keys: Path
) -> None:
    """All at once, since each takes long."""

    def is_closed(end: socket.socket) -> bool:
        end.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            read_to_the_end(end)
            return True
        return False

    with serving(keys) as secured, contextlib.ExitStack() as stack:
        tls_record = b"\x16\x03\x01\x02\x00\x01"
        openings = (daemon, b""), (daemon, PREFACE[:9]), (secured, b""), (secured, tls_record)
        unfinished = [stack.enter_context(dial(to)) for to, _ in openings]
        for end, (_, opening) in zip(unfinished, openings, strict=True):
            end.sendall(opening)
        stalled = [peer.start(m, APPEND[:9], end=False) for m in ("Append", "AppendSession")]
        idle = peer.start("AppendSession", b"", end=False)
        slow_request = framed(batch("log", b"x" * 100))
        slow = peer.start("Append", b"", end=False)
        following = peer.start("Read", FOLLOW)

        start, sent = time.monotonic(), 0
        while not all(peer.answers[stream].ended for stream in stalled):
            waited = time.monotonic() - start
            assert waited < 60
            if waited < 7:
                assert not any(map(is_closed, unfinished))
            if waited > 20:
                assert all(map(is_closed, unfinished))
            peer.send(data(slow, slow_request[sent : sent + 1], end=False))
            sent += 1
            time.sleep(1)
            assert not peer.is_sent_away()  # Which also pings once a second.
        assert time.monotonic() - start > 25

        peer.send(data(slow, slow_request[sent:]) + data(idle, b""))
        assert (peer.finish(slow).status, peer.finish(idle).status) == (0, 0)
        peer.until(lambda: b"x" * 100 in peer.answers[following].body)
        assert not peer.answers[following].ended
