"""Steps that the scenarios share."""

import contextlib
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pytest

from harness import Daemon, Driver, Message, RefusedError, eventually

_names = itertools.count()
_LOADS = {
    "writers": {"threads": 2, "window": 100, "use_writer": True},
    "pipelined": {"threads": 2, "window": 100},
    "blocking": {"threads": 2, "window": 1},
}


def unique(prefix: str = "n") -> str:
    return f"{prefix}{next(_names)}"


def batch(*bodies: bytes, key: bytes = b"") -> list[dict[str, Any]]:
    return [{"body": body, "key": key} if key else {"body": body} for body in bodies]


def connect_briefly(driver: Driver, address: str) -> None:
    """Leaves it with a timeout of a second, which a driver that is still loading might miss."""
    driver.connect(address=address)
    driver.connect(address=address, timeout_ms=1000)


def fill(daemon: Daemon, log: str) -> int:
    """Makes a log of more than a connection's buffers hold. Returns how many records it has."""
    count = 300
    daemon.cli("create", log)
    daemon.cli("append", log, "--key", "k", stdin=(b"x" * 100_000 + b"\n") * count)
    return count


def submit(client: Driver, **fields: Any) -> str:
    """Starts an append, and returns the name of its future."""
    future = unique()
    client.append(future=future, **fields)
    return future


def read(client: Driver, log: str, **options: Any) -> list[Message]:
    reader = unique()
    client.open_reader(reader=reader, log=log, **options)
    answer = client.next(reader=reader)
    assert answer.end
    return list(answer.records)


def bodies(client: Driver, log: str, **options: Any) -> list[bytes]:
    return [record.body for record in read(client, log, **options)]


def content(record: dict[str, Any]) -> tuple[bytes, bytes, list[tuple[str, bytes]], int | None]:
    """What must survive a round trip, with the zeros filled in."""
    headers = [(h.get("name", ""), h.get("value", b"")) for h in record.get("headers", [])]
    written = record.get("writer_time_unix_nanos")
    return record.get("body", b""), record.get("key", b""), headers, written


def feed(daemon: Daemon, log: str, first: int, count: int) -> list[bytes]:
    """Appends so many numbers, and returns them."""
    numbers = [b"%d" % number for number in range(first, first + count)]
    daemon.cli("append", log, stdin=b"\n".join(numbers))
    return numbers


def await_cursor(daemon: Daemon, log: str, cursor: str, lsn: int) -> None:
    def has_reached() -> bool:
        lines = daemon.cli("cursor", "list", log, "--json").splitlines()
        return any(
            row["name"] == cursor and row["next_lsn"] >= lsn for row in map(json.loads, lines)
        )

    eventually(has_reached)


def metric(daemon: Daemon, prefix: str) -> float:
    """The sum of the series whose names start so."""
    lines = daemon.cli("metrics").decode().splitlines()
    values = [float(line.split()[-1]) for line in lines if line.startswith(prefix)]
    assert values, prefix
    return sum(values)


def let_it_send(client: Driver) -> None:
    """Gives the client's own thread time, while the daemon is paused."""
    with fails("deadline_exceeded"):
        client.describe_log(log="a", timeout_ms=50)


def start_loads(client: Driver, log: str) -> None:
    for name, load in _LOADS.items():
        client.start_load(load=name, log=log, **load)


def await_progress(client: Driver, log: str) -> None:
    goal = client.describe_log(log=log).log.next_lsn + 2000
    eventually(lambda: client.describe_log(log=log).log.next_lsn > goal)


def check_loads(client: Driver, log: str, witness: Daemon) -> None:
    """Stops the loads, and requires each record to be stored once and in order."""
    counts = {name: client.stop_load(load=name).counts for name in _LOADS}
    # The command line reads, so that a client cannot hide its own fault.
    numbers = defaultdict(list)
    for body in witness.cli("read", log).splitlines():
        load_name, thread, number = body.split()
        numbers[load_name.decode(), int(thread)].append(int(number))
    for name, per_thread in counts.items():
        for index, count in enumerate(per_thread):
            assert count > 0
            assert numbers.pop((name, index)) == list(range(count)), (name, index)
    assert not numbers


@contextlib.contextmanager
def fails(reason: str, outcome: str | None = "not_written", **fields: Any) -> Iterator[None]:
    """Expects a typed failure. An outcome of None allows either."""
    with pytest.raises(RefusedError) as raised:
        yield
    error = raised.value.error
    assert error.reason == reason, error
    assert error.outcome in ([outcome] if outcome else ["not_written", "unknown"]), error
    assert error.message
    assert {name: getattr(error, name) for name in fields} == fields
