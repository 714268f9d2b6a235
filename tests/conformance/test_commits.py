"""Commits across logs."""

from typing import Any

from harness import Daemon, Driver, eventually
from steps import batch, bodies, content, fails, metric, read, submit
from wiretap import Wiretap

MIB = 1 << 20


def part(log: str, *texts: bytes, **conditions: int) -> dict[str, Any]:
    return {"log": log, "records": batch(*texts), **conditions}


def test_all_parts_happen_under_one_barrier(client: Driver) -> None:
    keyed = client.create_log(log="k", settings={"index_keys": True}).log.id
    token = client.fence(log="k").fence_token
    client.append(log="a", records=batch(b"1", b"2"))
    record = {"body": b"v", "key": b"x", "headers": [{"name": "h", "value": b"w"}]}
    before = client.get_info().barriers
    first, second = client.commit(
        appends=[
            part("a", b"3", b"4", expected_next_lsn=3),
            {"log": "k", "log_id": keyed, "records": [record]}
            | {"expected_key_lsn": 0, "fence_token": token},
        ],
        cursors=[
            {"log": "a", "cursor": "c", "next_lsn": 3, "expected_next_lsn": 0, "holds": True},
            {"log": "k", "cursor": "c", "fence_token": token},
        ],
    ).parts
    assert client.get_info().barriers == before + 1
    assert (first.first_lsn, first.last_lsn, second.last_lsn, second.log_id) == (3, 4, 1, keyed)
    assert bodies(client, "a", cursor="c") == [b"3", b"4"]
    assert client.get_cursor(log="a", cursor="c").cursor.holds
    (stored,) = read(client, "k", cursor="c", key=b"x")
    assert (content(stored), stored.time_unix_nanos) == (content(record), second.time_unix_nanos)
    assert not client.commit(cursors=[{"log": "a", "cursor": "c", "next_lsn": 5}]).parts
    assert bodies(client, "a", cursor="c") == []


def test_one_refusal_stops_every_part(client: Driver) -> None:
    log_id = client.create_log(log="b", settings={"index_keys": True}).log.id
    client.create_log(log="q", settings={"max_bytes": 1000, "when_full": "refuse"})
    client.append(log="b", records=batch(b"1", key=b"k"))
    move = {"log": "b", "cursor": "d"}
    faults: list[tuple[str, list[dict[str, Any]], list[dict[str, Any]]]] = [
        ("log_not_found", [part("none", b"x")], []),
        ("log_replaced", [part("b", b"x", log_id=log_id + 1)], []),
        ("conflict", [part("b", b"x", expected_next_lsn=1)], []),
        ("conflict", [{"log": "b", "records": batch(b"x", key=b"k"), "expected_key_lsn": 0}], []),
        ("fenced", [part("b", b"x", fence_token=1)], []),
        ("quota_exceeded", [part("q", bytes(2000))], []),
        ("invalid_argument", [part("a", b"twice")], []),
        ("invalid_argument", [part("b")], []),
        ("invalid_argument", [part("no name", b"x")], []),
        ("too_large", [part("b", bytes(MIB + 1))], []),
        ("too_large", [part("b", *[bytes(MIB)] * 3)], []),
        ("too_large", [part("b", *[bytes(MIB)] * 3), part("q", *[bytes(MIB)] * 3)], []),
        ("too_large", [], [move | {"cursor": f"d{n}"} for n in range(255)]),
        ("conflict", [], [move | {"expected_next_lsn": 1}]),
        ("fenced", [], [move | {"fence_token": 1}]),
        ("out_of_range", [], [move | {"next_lsn": 3}]),
        ("invalid_argument", [], [move, move]),
    ]
    for reason, appends, cursors in faults:
        with fails(reason):
            client.commit(
                appends=[part("a", b"no"), *appends],
                cursors=[{"log": "a", "cursor": "c"}, *cursors],
            )
    with fails("invalid_argument"):
        client.commit()
    with fails("fenced"):
        client.set_cursor(**move, fence_token=1)
    assert bodies(client, "a") == []
    assert not client.list_cursors(log="a").cursors


def test_the_largest_commit(client: Driver) -> None:
    logs = [f"l{n}" for n in range(256)]
    ids = [client.create_log(log=log).log.id for log in logs]
    tiny = client.commit(appends=[part(log, b"") for log in logs]).parts
    assert [(result.log_id, result.last_lsn) for result in tiny] == [(each, 1) for each in ids]
    large = client.commit(appends=[part(log, *[bytes(96)] * 128) for log in logs]).parts
    assert [(result.first_lsn, result.last_lsn) for result in large] == [(2, 129)] * 256


def test_a_commit_keeps_its_place_among_appends(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"1"))
    with daemon.paused():
        for _ in range(5):
            submit(client, log="a", records=batch(b"2"))
        client.send("commit", appends=[part("a", b"3")])
        assert not client.has_answer(0.1)
        daemon.kill()
    daemon.start()
    assert client.receive().parts[0].last_lsn == 7


def test_a_commit_whose_answer_was_lost_happens_once(driver: Driver, daemon: Daemon) -> None:
    with Wiretap(daemon.tcp) as tap:
        driver.connect(address=tap.address)
        for log in "ab":
            driver.create_log(log=log)
        driver.append(log="a", records=batch(b"1"))
        with tap.losing_answers():
            driver.send(
                "commit",
                appends=[part("a", b"2", expected_next_lsn=2), part("b", b"1", b"2")],
                cursors=[{"log": "a", "cursor": "c", "next_lsn": 2, "expected_next_lsn": 0}],
            )
            eventually(lambda: metric(daemon, "firmlog_commits_total") == 1)
            daemon.restart()
        results = [
            (each.first_lsn, each.last_lsn, each.duplicate) for each in driver.receive().parts
        ]
        assert results == [(2, 2, True), (1, 2, True)]
        assert bodies(driver, "a") == bodies(driver, "b") == [b"1", b"2"]
        driver.close()
