"""Reading and following."""

import time

from harness import Daemon, Driver
from steps import batch, bodies, fails, fill, read


def test_where_a_read_starts_and_ends(client: Driver) -> None:
    assert read(client, "a") == []
    all_bodies = [b"1", b"2", b"3", b"4", b"5"]
    times = [client.append(log="a", records=batch(b)).time_unix_nanos for b in all_bodies]
    assert bodies(client, "a") == all_bodies
    assert bodies(client, "a", from_lsn=4) == [b"4", b"5"]
    assert bodies(client, "a", from_lsn=6) == []
    assert bodies(client, "a", last=2) == [b"4", b"5"]
    assert bodies(client, "a", last=0) == []
    assert bodies(client, "a", from_lsn=2, limit=2) == [b"2", b"3"]
    assert bodies(client, "a", limit=2, follow=True) == [b"1", b"2"]
    assert bodies(client, "a", since_unix_nanos=times[1], until_unix_nanos=times[3]) == [
        body for body, at in zip(all_bodies, times, strict=True) if times[1] <= at < times[3]
    ]
    assert bodies(client, "a", until_unix_nanos=0) == []


def test_a_read_fails_rather_than_skip(client: Driver) -> None:
    log_id = client.append(log="a", records=batch(b"1", b"2", b"3")).log_id
    client.trim(log="a", before_lsn=3)
    assert bodies(client, "a") == [b"3"]
    with fails("trimmed", actual=3):
        read(client, "a", from_lsn=2)
    with fails("out_of_range", actual=4):
        read(client, "a", from_lsn=5)
    with fails("cursor_not_found"):
        read(client, "a", cursor="c")
    with fails("log_replaced", actual=log_id):
        read(client, "a", log_id=log_id + 1)
    with fails("log_not_found"):
        read(client, "b", follow=True)


def test_a_following_read_waits_and_can_be_cancelled(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"1"))
    client.open_reader(reader="r", log="a", follow=True)
    assert client.next(reader="r", count=1).records[0].body == b"1"
    client.send("next", reader="r", count=1)
    assert not client.has_answer(0.02)
    daemon.cli("append", "a", "2")
    assert client.receive().records[0].body == b"2"
    with fails("cancelled"):
        client.next(reader="r", count=1, cancel_after_ms=20)
    assert client.append(log="a", records=batch(b"3")).last_lsn == 3


def test_a_following_read_outwaits_the_deadline(
    client: Driver, daemon: Daemon, address: str
) -> None:
    client.append(log="a", records=batch(b"1"))
    client.connect(address=address, timeout_ms=400)
    client.open_reader(reader="follows", log="a", follow=True, limit=3)
    assert client.next(reader="follows", count=1).records[0].lsn == 1
    daemon.kill()
    client.open_reader(reader="plain", log="a")
    with fails("deadline_exceeded"):
        client.next(reader="plain")
    client.open_reader(reader="cancelled", log="a", follow=True)
    with fails("cancelled"):
        client.next(reader="cancelled", cancel_after_ms=20)
    client.send("next", reader="follows")
    assert not client.has_answer(0.5)
    daemon.start()
    daemon.cli("append", "a", "2", "3", "4")
    # The limit counts what came before the restart.
    assert [record.body for record in client.receive().records] == [b"2", b"3"]


def test_a_resumed_read_keeps_its_end(driver: Driver, daemon: Daemon) -> None:
    count = fill(daemon, "a")
    driver.connect(address=daemon.tcp)
    driver.open_reader(reader="r", log="a")
    driver.next(reader="r", count=1)
    daemon.restart()
    daemon.cli("append", "a", "later")
    assert [record.lsn for record in driver.next(reader="r").records] == [*range(2, count + 1)]
    driver.close()


def test_a_following_read_keeps_its_times_through_a_restart(driver: Driver, daemon: Daemon) -> None:
    driver.connect(address=daemon.tcp)
    driver.create_log(log="a")
    now = time.time_ns()
    driver.open_reader(reader="since", log="a", follow=True, since_unix_nanos=now + 3600 * 10**9)
    driver.send("next", reader="since", count=1, cancel_after_ms=2000)
    assert not driver.has_answer(0.3)
    daemon.restart()
    daemon.cli("append", "a", "too early")
    with fails("cancelled"):
        driver.receive()

    driver.open_reader(
        reader="until", log="a", follow=True, until_unix_nanos=time.time_ns() + 10**9
    )
    driver.next(reader="until", count=1)
    daemon.restart()
    assert driver.next(reader="until").end
    driver.close()


def test_a_following_read_stays_with_its_log(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"old"))
    client.open_reader(reader="r", log="a", follow=True)
    client.next(reader="r", count=1)
    daemon.kill()
    # Out of the reader's reach, or it might resume while there is no log at all.
    with daemon.elsewhere():
        daemon.cli("delete", "a")
        daemon.cli("create", "a")
        daemon.cli("append", "a", "new", "newer")
    daemon.start()
    with fails("log_replaced"):
        client.next(reader="r", count=1)
