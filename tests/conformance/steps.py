"""Steps that the scenarios share."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import pytest

from harness import Driver, Message, RefusedError

_names = itertools.count()


def unique(prefix: str = "n") -> str:
    return f"{prefix}{next(_names)}"


def batch(*bodies: bytes, key: bytes = b"") -> list[dict[str, Any]]:
    return [{"body": body, "key": key} if key else {"body": body} for body in bodies]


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


def content(record: dict[str, Any]) -> tuple[bytes, bytes, list[tuple[str, bytes]]]:
    """What must survive a round trip, with the zeros filled in."""
    headers = [(h["name"], h.get("value", b"")) for h in record.get("headers", [])]
    return record.get("body", b""), record.get("key", b""), headers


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
