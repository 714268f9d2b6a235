"""Filters and reverse reads."""

from typing import Any

import pytest

from go_between import go_between
from harness import Daemon, Driver
from steps import batch, bodies, fails, feed, read

ERRORS = [{"regex": "^ERROR"}]


def lsns(client: Driver, **options: Any) -> list[int]:
    return [record.lsn for record in read(client, "a", **options)]


@pytest.fixture
def mixed(client: Driver) -> Driver:
    """Its log's records differ in each thing that a filter can test."""
    trace = {"name": "trace", "value": b"\xff7"}
    records = [
        {"body": b"ERROR disk", "key": b"\xfe", "headers": [trace]},
        {"body": b"fine", "key": b"k"},
        {"body": "error \u00e9".encode(), "headers": [trace | {"value": b""}]},
        {"body": b"fine\nERROR net", "key": b"k", "headers": [trace]},
        {"body": b"ERROR again"},
        {"body": b""},
    ]
    client.append(log="a", records=records)
    return client


def test_each_filter_and_its_opposite(mixed: Driver) -> None:
    cases: list[tuple[dict[str, Any], list[int]]] = [
        ({"regex": "^ERROR"}, [1, 4, 5]),
        ({"regex": "^ERROR (d|\u00c9)", "ignore_case": True}, [1, 3]),
        ({"header": {"name": "trace", "value": b"\xff7"}}, [1, 4]),
        ({"header": {"name": "trace", "value": b""}}, [3]),
        ({"header_name": "trace"}, [1, 3, 4]),
        ({"key": b"\xfe"}, [1]),
        ({"key": b""}, [3, 5, 6]),
    ]
    for test, passing in cases:
        assert lsns(mixed, filters=[test]) == passing, test
        failing = [lsn for lsn in range(1, 7) if lsn not in passing]
        assert lsns(mixed, filters=[test | {"negate": True}]) == failing, test


def test_filters_combine_with_each_other_and_the_range(mixed: Driver) -> None:
    assert lsns(mixed, filters=[*ERRORS, {"header_name": "trace"}]) == [1, 4]
    assert lsns(mixed, filters=ERRORS, key=b"k") == [4]
    assert lsns(mixed, filters=ERRORS, from_lsn=2, limit=1) == [4]
    assert lsns(mixed, filters=ERRORS, last=2) == [4, 5]
    assert lsns(mixed, filters=ERRORS, last=9) == [1, 4, 5]
    assert lsns(mixed, reverse=True) == [6, 5, 4, 3, 2, 1]
    assert lsns(mixed, reverse=True, from_lsn=2, end_lsn=5) == [4, 3, 2]
    assert lsns(mixed, reverse=True, filters=ERRORS, limit=2) == [5, 4]
    assert lsns(mixed, reverse=True, filters=ERRORS, end_lsn=4) == [1]


def test_a_bad_search_is_refused(client: Driver) -> None:
    for options in {"filters": [{"regex": "("}]}, {"reverse": True, "follow": True}:
        with fails("invalid_argument"):
            read(client, "a", **options)
    with fails("too_large"):
        read(client, "a", filters=ERRORS * 17)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_search_that_finds_nothing_reports_progress(
    driver: Driver, daemon: Daemon, reverse: bool
) -> None:
    driver.connect(address=daemon.tcp)
    driver.create_log(log="a")
    time = driver.append(log="a", records=batch(*[b"fine"] * 1000)).time_unix_nanos
    batches = driver.read_batches(log="a", filters=ERRORS, reverse=reverse).batches
    assert not any(each.records for each in batches)
    assert sum(each.scanned_records for each in batches) == 1000
    assert (batches[-1].end_lsn if reverse else batches[-1].next_lsn) == (1 if reverse else 1001)
    assert batches[-1].reached_unix_nanos == time
    driver.close()


def test_a_following_search_crosses_a_restart_and_can_be_cancelled(
    client: Driver, daemon: Daemon
) -> None:
    client.append(log="a", records=batch(b"ERROR 1", b"ERROR 2", b"fine"))
    client.open_reader(reader="r", log="a", filters=ERRORS, last=1, follow=True)
    assert client.next(reader="r", count=1).records[0].body == b"ERROR 2"
    daemon.restart()
    daemon.cli("append", "a", "fine", "ERROR 3", "fine")
    assert client.next(reader="r", count=1).records[0].body == b"ERROR 3"
    with fails("cancelled"):
        client.next(reader="r", count=1, cancel_after_ms=20)


def test_a_search_resumes_after_any_response(driver: Driver, daemon: Daemon) -> None:
    daemon.cli("create", "a")
    lines = [(b"fine" if lsn % 2 else b"ERROR") + b"." * 100_000 for lsn in range(1, 41)]
    daemon.cli("append", "a", stdin=b"\n".join(lines))
    errors = [*range(2, 41, 2)]
    cases: list[tuple[dict[str, Any], list[int]]] = [
        ({"limit": 19}, errors[:19]),
        ({"last": 15}, errors[-15:]),
        ({"reverse": True, "limit": 19}, errors[:0:-1]),
        ({"reverse": True, "from_lsn": 5, "end_lsn": 40}, errors[-2:1:-1]),
        ({"reverse": True, "last": 15}, errors[:-16:-1]),
    ]
    for options, expected in cases:
        with go_between(daemon.tcp, breaks_from=1) as address:
            driver.connect(address=address)
            assert lsns(driver, filters=ERRORS, **options) == expected, options
            driver.close()


@pytest.mark.parametrize("old_from", [1, 2], ids=["at first", "once resumed"])
def test_a_daemon_that_cannot_search_is_not_believed(
    driver: Driver, daemon: Daemon, old_from: int
) -> None:
    daemon.cli("create", "a")
    numbers = feed(daemon, "a", 1, 2)
    for options in {"filters": ERRORS}, {"reverse": True}:
        with go_between(daemon.tcp, breaks_from=1, old_from=old_from) as address:
            driver.connect(address=address)
            with fails("invalid_argument"):
                read(driver, "a", **options)
            assert bodies(driver, "a") == numbers
            driver.close()
