"""What a stock client may rely on."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from google.protobuf import descriptor_pb2, empty_pb2, unknown_fields

from firmlog.v1 import firmlog_pb2 as pb
from frames import Peer, data, framed
from harness import certify, eventually
from proxies import PROXIES, proxy
from scenes import (
    NOISE,
    batch,
    check_each_kind_of_call,
    check_following,
    fails,
    follow,
    new_log,
    serving,
    take,
)
from stock import LANGUAGES, Code, StatusError, Stock
from victim import MIB, SERVICE, Rpc, Victim

HEALTH = "/grpc.health.v1.Health/"
SERVING, NOT_SERVING, SERVICE_UNKNOWN = b"\x08\x01", b"\x08\x02", b"\x08\x03"
MAX_READS = 10_000


def text_field(number: int, text: str) -> bytes:
    return bytes([number << 3 | 2, len(text)]) + text.encode()


def fields(message: bytes, number: int) -> list[Any]:
    parsed: Any = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [field.data for field in parsed if field.field_number == number]


@pytest.fixture(scope="module")
def plain() -> Iterator[Victim]:
    with serving() as daemon:
        yield daemon


@pytest.fixture(scope="module")
def secured(keys: Path) -> Iterator[Victim]:
    with serving(keys) as daemon:
        yield daemon


@pytest.fixture
def client(stock: Stock, plain: Victim) -> Stock:
    stock.connect(plain.tcp)
    return stock


def test_tcp(client: Stock) -> None:
    check_each_kind_of_call(client)


def test_the_socket(stock: Stock, plain: Victim) -> None:
    stock.connect(plain.address("unix"))
    check_each_kind_of_call(stock)


def test_tls(stock: Stock, secured: Victim, keys: Path) -> None:
    stock.connect(secured.tcp, keys / "ca.crt")
    check_each_kind_of_call(stock)


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("name", PROXIES)
def test_through_a_proxy(
    stock_of: Callable[[str], Stock],
    plain: Victim,
    secured: Victim,
    keys: Path,
    tmp_path: Path,
    name: str,
    tls: bool,
) -> None:
    daemon = secured if tls else plain
    with proxy(name, tmp_path, daemon.tcp, keys if tls else None) as address:
        for stock in map(stock_of, LANGUAGES):
            stock.connect(address, keys / "ca.crt" if tls else None)
            check_each_kind_of_call(stock)
            # Together they pass nginx's default limit on a request's body.
            log = new_log(stock)
            stock.open("AppendSession")
            for lsn in 1, 2:
                stock.send(pb.AppendSessionRequest(batches=[batch(log, NOISE)]))
                assert stock.next().results[0].stored.first_lsn == lsn


@pytest.mark.parametrize("name", ["50%25 off+", "naïve 日志 🪵", "two\nlines"])
def test_the_text_and_details_of_a_failure_arrive_whole(client: Stock, name: str) -> None:
    with fails(Code.INVALID_ARGUMENT) as raised:
        client.call("CreateLog", pb.CreateLogRequest(log=name))
    failure = raised.value
    assert name.encode().decode("latin-1").encode("unicode_escape").decode() in failure.text
    assert failure.text == failure.details.message == failure.error.message
    assert failure.error.reason == pb.REASON_INVALID_ARGUMENT


def test_unknown_methods(client: Stock) -> None:
    for path in SERVICE + "Absent", "/absent.Service/GetInfo":
        with fails(Code.UNIMPLEMENTED):
            client.call(path, batch("log", NOISE))
        client.open(path, b"")
        with fails(Code.UNIMPLEMENTED):
            client.next()
    assert new_log(client)


@pytest.fixture(scope="module")
def nearly_full() -> Iterator[tuple[Victim, Peer]]:
    """A daemon with room for one more read on a busy connection, and such a connection."""
    with serving() as daemon, contextlib.ExitStack() as stack:
        for log in "idle", "log":
            Rpc(daemon).CreateLog(log=log)
        request = framed(pb.ReadRequest(log="idle", follow=True))
        for first in range(1, MAX_READS, 1000):
            peer = stack.enter_context(Peer(daemon))
            opened = [peer.headers("Read") for _ in range(min(1000, MAX_READS - first))]
            peer.send(b"".join(opening + data(stream, request) for stream, opening in opened))
            for stream, _ in opened:
                peer.until(lambda: peer.answers[stream].body)  # noqa: B023
        yield daemon, peer


@pytest.mark.parametrize("ending", ["cancel", "deadline", "hang-up"])
def test_a_call_that_is_given_up_is_freed(
    stock: Stock, nearly_full: tuple[Victim, Peer], ending: str
) -> None:
    daemon, busy = nearly_full

    def has_room() -> bool:
        return busy.call("Read", framed(pb.ReadRequest(log="log"))).status == 0

    stock.connect(daemon.tcp)
    stock.call("GetInfo", pb.GetInfoRequest())
    if ending == "deadline":
        stock.open("Read", pb.ReadRequest(log="log", follow=True), seconds=0.2)
        with fails(Code.DEADLINE_EXCEEDED):
            list(stock.rest())
    else:
        follow(stock, "log", seconds=3600)
        assert not has_room()
    if ending == "cancel":
        stock.cancel()
        with fails(Code.CANCELLED):
            list(stock.rest())
    if ending == "hang-up":
        stock.connect(daemon.tcp)
    eventually(has_room)
    assert stock.call("GetInfo", pb.GetInfoRequest()).log_count == 2


@pytest.mark.parametrize("days", [1, 1000, 50_000])
def test_a_far_deadline_ends_nothing(client: Stock, days: int) -> None:
    log = new_log(client)
    follow(client, log, seconds=days * 86400)
    check_following(client, log)


@pytest.mark.parametrize(
    ("stock", "coding"),
    [(language, "gzip") for language in LANGUAGES]
    + [(language, "deflate") for language in ("cpp", "node", "python")],
    indirect=["stock"],
)
def test_compressed_requests(client: Stock, coding: str) -> None:
    log, body = new_log(client), NOISE[:1000] * 300
    assert client.call("Append", batch(log, body), coding=coding).first_lsn == 1
    client.open("AppendSession", coding=coding)
    # A client may leave a short message as it is.
    for lsn, each in enumerate([body, b"x", body], 2):
        client.send(pb.AppendSessionRequest(batches=[batch(log, each)]))
        assert client.next().results[0].stored.first_lsn == lsn
    client.finish()
    assert client.next() is None

    with fails(Code.INVALID_ARGUMENT) as raised:
        client.call("Append", batch(log, bytes(4 * MIB)), coding=coding)
    assert raised.value.error.reason == pb.REASON_TOO_LARGE

    client.open("Read", pb.ReadRequest(log=log), coding=coding)
    assert take(client, 4) == [body, body, b"x", body]
    assert not any(response.records for response in client.rest())


def test_a_message_past_the_limit_ends_only_its_call(client: Stock) -> None:
    log = new_log(client)
    follow(client, log)
    with fails(Code.RESOURCE_EXHAUSTED):
        client.call("Append", batch(log, bytes(16 * MIB)))
    check_following(client, log)


@pytest.mark.parametrize(
    ("stock", "tls"), [(name, False) for name in LANGUAGES] + [("go", True)], indirect=["stock"]
)
def test_flow_control_in_both_directions(
    stock: Stock, plain: Victim, secured: Victim, keys: Path, tls: bool
) -> None:
    stock.connect(*((secured.tcp, keys / "ca.crt") if tls else (plain.tcp, None)))
    log, other = new_log(stock), new_log(stock)
    bodies = [b"%d" % number + NOISE for number in range(24)]
    stock.open("AppendSession")
    for at in range(0, len(bodies), 4):
        stock.send(pb.AppendSessionRequest(batches=[batch(log, b) for b in bodies[at : at + 4]]))
    stock.finish()
    results = [result for response in stock.rest() for result in response.results]
    assert [result.stored.first_lsn for result in results] == list(range(1, len(bodies) + 1))

    # The log is larger than any of the clients' windows, so this read stalls.
    stock.open("Read", pb.ReadRequest(log=log))
    stock.next()
    for lsn in 3, 6:
        assert stock.call("Append", batch(other, *bodies[:3])).last_lsn == lsn
    assert [hash(body) for body in take(stock, len(bodies))] == [hash(body) for body in bodies]
    for each in log, other:
        stock.call("DeleteLog", pb.DeleteLogRequest(log=each))


def test_pings_keep_an_idle_read_open(stock_of: Callable[[str], Stock], plain: Victim) -> None:
    logs = {}
    for stock in map(stock_of, LANGUAGES):
        stock.connect(plain.tcp)
        logs[stock] = new_log(stock)
        follow(stock, logs[stock], seconds=3600)
    time.sleep(15)  # Go and Java ping after ten seconds at the soonest, and then wait for four.
    for stock, log in logs.items():
        check_following(stock, log)


def test_health(client: Stock) -> None:
    for service in "", "live", "firmlog.v1.LogService":
        assert client.call(HEALTH + "Check", text_field(1, service)) == SERVING
    with fails(Code.NOT_FOUND):
        client.call(HEALTH + "Check", text_field(1, "absent"))
    client.open(HEALTH + "Watch", text_field(1, "absent"))
    assert client.next() == SERVICE_UNKNOWN


@pytest.mark.parametrize("version", ["v1alpha", "v1"])
def test_reflection(client: Stock, version: str) -> None:
    def ask(question: int, text: str, answer: int) -> bytes:
        client.send(text_field(question, text))
        response = client.next()
        assert fields(response, 2) == [text_field(question, text)]
        (found,) = fields(response, answer)
        return bytes(found)

    client.open(f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo")
    services = {fields(service, 1)[0].decode() for service in fields(ask(7, "*", 6), 1)}
    assert services >= {"firmlog.v1.LogService", "grpc.health.v1.Health"}
    for service in services:
        assert fields(ask(4, service, 4), 1)
    for question, text in [
        (3, pb.DESCRIPTOR.name),
        (4, "firmlog.v1.LogService.Append"),
        (4, "firmlog.v1.Error"),
    ]:
        file = descriptor_pb2.FileDescriptorProto.FromString(fields(ask(question, text, 4), 1)[0])
        assert (file.name, file.service[0].name) == (pb.DESCRIPTOR.name, "LogService")
    for question in 3, 4:
        assert fields(ask(question, "absent", 7), 1) == [Code.NOT_FOUND.value[0]]
    client.finish()
    assert client.next() is None


def test_a_stop_answers_what_it_stored_and_says_why(stock: Stock, daemon: Victim) -> None:
    stock.connect(daemon.tcp)
    log = new_log(stock)
    request = pb.AppendSessionRequest(batches=[batch(log, b"x" * 100)] * 100)
    stock.open("AppendSession")
    stock.send(request)
    results = list(stock.next().results)
    for number in range(6):
        if number == 3:
            os.kill(daemon.pid, signal.SIGTERM)
        stock.send(request)
    with fails(Code.UNAVAILABLE) as raised:
        for response in stock.rest():
            results += response.results
    assert raised.value.error.reason == pb.REASON_UNAVAILABLE
    assert daemon.await_exit() == 0

    daemon.start()
    stored = [result.stored.first_lsn for result in results if result.HasField("stored")]
    assert stored == list(range(1, Rpc(daemon).DescribeLog(log=log).log.next_lsn))


def test_a_stop_tells_a_watch_and_the_channel_comes_back(stock: Stock, daemon: Victim) -> None:
    stock.connect(daemon.tcp)
    stock.open(HEALTH + "Watch", b"")
    assert stock.next() == SERVING
    os.kill(daemon.pid, signal.SIGTERM)
    assert stock.next() == NOT_SERVING
    with fails(Code.UNAVAILABLE):
        stock.next()
    assert daemon.await_exit() == 0

    def answers() -> bool:
        with contextlib.suppress(StatusError):
            return bool(stock.call(HEALTH + "Check", b"") == SERVING)
        return False

    daemon.start()
    eventually(answers)


def test_certificates_change_under_open_connections(
    stock_of: Callable[[str], Stock], keys: Path, tmp_path: Path
) -> None:
    own = shutil.copytree(keys, tmp_path / "keys")
    with serving(own) as daemon:
        logs = {}
        for stock in map(stock_of, LANGUAGES):
            stock.connect(daemon.tcp, keys / "ca.crt")
            logs[stock] = new_log(stock)
            follow(stock, logs[stock])
        certify(own, "ca")
        certify(own, "logs.example", "ca")
        os.kill(daemon.pid, signal.SIGHUP)
        trust = f"--tls-ca={own}/ca.crt", "--tls-name=logs.example"
        eventually(lambda: daemon.run("grpc", *trust, "list").returncode == 0)

        for stock, log in logs.items():
            check_following(stock, log)
            stock.connect(daemon.tcp, keys / "ca.crt")
            with fails(Code.UNAVAILABLE):
                new_log(stock)
            stock.connect(daemon.tcp, own / "ca.crt")
            assert new_log(stock)
