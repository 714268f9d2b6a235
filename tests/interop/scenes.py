"""What the scenarios share."""

import contextlib
import itertools
import random
from collections.abc import Iterator
from pathlib import Path

import pytest

from firmlog.v1 import firmlog_pb2 as pb
from stock import Code, StatusError, Stock
from victim import MIB, Victim

_names = itertools.count()
# Records that do not compress, and that show a byte out of place.
NOISE = random.Random(1).randbytes(MIB - 1024)


@contextlib.contextmanager
def serving(keys: Path | None = None) -> Iterator[Victim]:
    """With `keys`, it serves TLS."""
    tls = f"--tls-cert={keys}/logs.example.crt", f"--tls-key={keys}/logs.example.key"
    with Victim("emulated", *(tls if keys else ())) as daemon:
        daemon.start()
        yield daemon


@contextlib.contextmanager
def fails(code: Code) -> Iterator[pytest.ExceptionInfo[StatusError]]:
    with pytest.raises(StatusError) as raised:
        yield raised
    assert raised.value.code == code, raised.value


def new_log(stock: Stock) -> str:
    log = f"log{next(_names)}"
    stock.call("CreateLog", pb.CreateLogRequest(log=log))
    return log


def batch(log: str, *bodies: bytes) -> pb.AppendRequest:
    return pb.AppendRequest(log=log, records=[pb.Record(body=body) for body in bodies])


def follow(stock: Stock, log: str, seconds: float = 60) -> None:
    stock.open("Read", pb.ReadRequest(log=log, last=0, follow=True), seconds=seconds)
    assert stock.next().next_lsn > 0


def take(stock: Stock, count: int) -> list[bytes]:
    bodies: list[bytes] = []
    while len(bodies) < count:
        bodies += [record.body for record in stock.next().records]
    return bodies


def check_following(stock: Stock, log: str) -> None:
    """Requires the open read of `log` to get a new record."""
    stock.call("Append", batch(log, b"new"))
    assert take(stock, 1) == [b"new"]


def check_each_kind_of_call(stock: Stock) -> None:
    log = new_log(stock)
    assert stock.call("Append", batch(log, b"one", NOISE)).last_lsn == 2

    stock.open("AppendSession")
    for lsn in 3, 4:  # Each answer comes while the stream is still open.
        stock.send(pb.AppendSessionRequest(batches=[batch(log, b"%d" % lsn)]))
        assert stock.next().results[0].stored.first_lsn == lsn
    stock.finish()
    assert stock.next() is None

    stock.open("Read", pb.ReadRequest(log=log))
    assert take(stock, 4) == [b"one", NOISE, b"3", b"4"]
    assert not any(response.records for response in stock.rest())

    with fails(Code.ALREADY_EXISTS) as raised:
        stock.call("CreateLog", pb.CreateLogRequest(log=log))
    assert raised.value.error.reason == pb.REASON_LOG_EXISTS

    # After messages, the details come in trailers of their own.
    follow(stock, log)
    check_following(stock, log)
    stock.call("DeleteLog", pb.DeleteLogRequest(log=log))
    with fails(Code.NOT_FOUND) as raised:
        list(stock.rest())
    assert raised.value.error.reason == pb.REASON_LOG_NOT_FOUND
