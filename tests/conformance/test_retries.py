"""The rules for retries in docs/writing-a-client.md."""

import pytest

from harness import Daemon, Driver, RefusedError, eventually
from steps import batch, bodies, fails, let_it_send, metric, submit
from wiretap import Wiretap


def test_conflicts_cost_their_neighbours_nothing(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"first"))
    with daemon.paused():
        futures = [
            submit(client, log="a", records=batch(b"%d" % n), expected_next_lsn=lsn)
            for n in range(32)
            for lsn in (1, n + 2)
        ]
    for n in range(32):
        with fails("conflict", actual=n + 2):
            client.wait(future=futures[2 * n])
        stored = client.wait(future=futures[2 * n + 1])
        assert (stored.last_lsn, stored.duplicate) == (n + 2, False)
    # The daemon has had each once.
    assert metric(daemon, "firmlog_append_refusals_total") == 32
    assert metric(daemon, "firmlog_appended_records_total") == 33


def test_one_identity_serves_all_logs_and_writers(client: Driver, daemon: Daemon) -> None:
    for log in "bcdefghijk":
        client.create_log(log=log)
        client.append(log=log, records=batch(b"1"))
        client.open_writer(writer=log, log=log)
        client.append(writer=log, records=batch(b"2"))
    assert metric(daemon, 'firmlog_objects{kind="temporary_producers"}') == 0
    assert metric(daemon, 'firmlog_objects{kind="client_rows"}') == 1


def test_more_calls_than_the_window_wait_their_turn(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"first"))
    with daemon.paused():
        futures = [
            submit(client, log="a", records=batch(b"x"), expected_next_lsn=lsn)
            for lsn in range(2, 2200)
        ]
        daemon.kill()
    daemon.start()
    assert client.wait(future=futures[-1]).last_lsn == 2199


def test_lost_answers_are_given_again(driver: Driver, daemon: Daemon) -> None:
    """What was stored stays so, even with its log gone, and what was refused stays so too."""
    with Wiretap(daemon.tcp) as tap:
        driver.connect(address=tap.address)
        for log in "a", "b", "gone":
            driver.create_log(log=log)
        driver.open_writer(writer="w", log="b")
        driver.append(log="a", records=batch(b"1"))
        # They are large, so that no client holds them back to merge them.
        large = bytes(70_000)
        with tap.losing_answers():
            early = submit(driver, log="a", records=batch(large), expected_next_lsn=3)
            stored = submit(driver, log="a", records=batch(large), expected_next_lsn=2)
            eventually(lambda: metric(daemon, "firmlog_appended_records_total") == 2)
            daemon.restart()
        # Its condition holds by now, but it would overtake.
        with fails("aborted"):
            driver.wait(future=early)
        result = driver.wait(future=stored)
        assert (result.last_lsn, result.duplicate) == (2, True)

        with tap.losing_answers():
            orphan = submit(driver, log="gone", records=batch(b"x"))
            eventually(lambda: daemon.cli("read", "gone") == b"x\n")
            daemon.cli("delete", "gone")
            wrong = submit(driver, writer="w", records=batch(b"no"), expected_next_lsn=9)
            behind = submit(driver, writer="w", records=batch(b"no"))
            after = submit(driver, log="b", records=batch(b"yes"))
        assert driver.wait(future=orphan).duplicate
        with fails("conflict"):
            driver.wait(future=wrong)
        with fails("aborted"):
            driver.wait(future=behind)
        assert driver.wait(future=after).last_lsn == 1
        assert bodies(driver, "b") == [b"yes"]
        assert len(bodies(driver, "a")) == 2
        driver.close()


def test_a_deadline_fails_one_call_alone(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"1"))
    with daemon.paused():
        hasty = submit(client, log="a", records=batch(b"no"), timeout_ms=150)
        patient = submit(client, log="a", records=batch(b"2"))
        with fails("deadline_exceeded", "unknown"):
            client.wait(future=hasty)
        daemon.kill()
    daemon.start()
    assert client.wait(future=patient).last_lsn == 2
    assert bodies(client, "a") == [b"1", b"2"]


@pytest.mark.parametrize("who", [{"log": "a"}, {"writer": "w"}], ids=["independent", "writer"])
def test_a_client_that_the_daemon_does_not_know_rides_out_a_crash(
    client: Driver, daemon: Daemon, who: dict[str, str]
) -> None:
    """So it is with one that has been quiet for five minutes."""
    client.open_writer(writer="w", log="a")
    with fails("conflict"):
        client.append(log="a", records=batch(b"no"), expected_next_lsn=9)
    assert metric(daemon, 'firmlog_objects{kind="client_rows"}') == 0
    with daemon.paused():
        future = submit(client, records=batch(b"1"), **who)
        let_it_send(client)
        daemon.kill()
    daemon.start()
    assert client.wait(future=future).last_lsn == 1


def test_a_writers_deadline_stops_only_that_writer(client: Driver, daemon: Daemon) -> None:
    for writer in "vw":
        client.open_writer(writer=writer, log="a")
        client.append(writer=writer, records=batch(b"1"))
    with daemon.paused():
        hasty = submit(client, writer="w", records=batch(b"no"), timeout_ms=150)
        behind = submit(client, writer="w", records=batch(b"no"))
        other = submit(client, writer="v", records=batch(b"2"))
        with fails("deadline_exceeded", "unknown"):
            client.wait(future=hasty)
        with fails("aborted", None):
            client.wait(future=behind)
        daemon.kill()
    daemon.start()
    assert client.wait(future=other).last_lsn == 3
    assert bodies(client, "a") == [b"1", b"1", b"2"]


def test_a_daemon_that_is_too_old_is_named_so(driver: Driver, daemon: Daemon) -> None:
    # The client's id becomes a field of another type, which this daemon does not know.
    disguise = rb"(?s)\x52\x10.{16}", b"\x51" + bytes(8) + b"\x51" + bytes(8)
    with Wiretap(daemon.tcp, disguise) as tap:
        daemon.cli("create", "a")
        driver.connect(address=tap.address)
        with pytest.raises(RefusedError, match="the daemon is too old") as raised:
            driver.append(log="a", records=batch(b"no"))
        assert (raised.value.error.reason, raised.value.error.outcome) == (
            "invalid_argument",
            "not_written",
        )
        driver.close()
