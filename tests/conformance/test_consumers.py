"""The consumer's loop."""

from harness import Daemon, Driver, RefusedError, eventually
from steps import await_cursor, batch, bodies, content, fails, feed, metric, read
from wiretap import Wiretap

MIB = 1 << 20


def consume_all(client: Driver, *outputs: str) -> tuple[int, bool]:
    client.start_consumer(consumer="c", log="a", cursor="c", outputs=outputs, until_caught_up=True)
    ended = client.end_consumer(consumer="c")
    return ended.handled, bool(ended.handler_failed)


def test_outputs_are_committed_with_the_cursor(client: Driver, daemon: Daemon) -> None:
    for log in "xy":
        client.create_log(log=log)
    assert consume_all(client, "x") == (0, False)
    records = [{"body": b"1", "key": b"k", "headers": [{"name": "h", "value": b"v"}]}, {}]
    client.append(log="a", records=records)
    assert consume_all(client, "x", "y", "x") == (2, False)
    assert list(map(content, read(client, "y"))) == list(map(content, records))
    assert bodies(client, "x") == [b"1", b"1", b"", b""]
    assert consume_all(client, "x") == (0, False)
    assert metric(daemon, "firmlog_commits_total") == 1

    client.set_cursor(log="a", cursor="c", next_lsn=2, holds=True)
    assert consume_all(client) == (1, False)
    cursor = client.get_cursor(log="a", cursor="c").cursor
    assert (cursor.next_lsn, cursor.holds) == (3, True)


def test_a_failure_keeps_what_came_before_it(client: Driver) -> None:
    client.create_log(log="x")
    client.append(log="a", records=batch(b"1", b"2", b"fail", b"4"))
    assert consume_all(client, "x") == (3, True)
    assert consume_all(client, "x") == (1, True)
    assert bodies(client, "x") == [b"1", b"2"]

    client.set_cursor(log="a", cursor="c", next_lsn=4)
    with fails("log_not_found"):
        consume_all(client, "x", "none")
    client.trim(log="a", before_lsn=5)
    with fails("trimmed"):
        consume_all(client, "x")
    assert client.get_cursor(log="a", cursor="c").cursor.next_lsn == 4
    assert bodies(client, "x") == [b"1", b"2"]


def test_outputs_are_split_at_a_commits_limits(client: Driver, daemon: Daemon) -> None:
    client.create_log(log="x")
    client.append(log="a", records=batch(*[bytes(10_000)] * 20))
    assert consume_all(client, *["x"] * 20) == (20, False)
    client.append(log="a", records=[{}] * 200)
    assert consume_all(client, *["x"] * 200) == (200, False)
    assert client.describe_log(log="x").log.next_lsn == 1 + 20 * 20 + 200 * 200
    assert metric(daemon, "firmlog_commits_total") >= 4

    client.append(log="a", records=batch(b"fits", bytes(MIB)))
    with fails("too_large"):
        consume_all(client, *["x"] * 4)
    assert client.get_cursor(log="a", cursor="c").cursor.next_lsn == 222


def test_each_input_is_output_once_through_crashes(
    driver: Driver, daemon: Daemon, address: str
) -> None:
    """The daemon's, and the consumer's own."""
    for log in "axy":
        daemon.cli("create", log)
    inputs = feed(daemon, "a", 0, 3000)
    victim = Driver(driver.language)
    victim.connect(address=address)
    victim.start_consumer(consumer="c", log="a", cursor="c", outputs=["x", "y"])
    await_cursor(daemon, "a", "c", 2)
    inputs += feed(daemon, "a", len(inputs), 3000)
    victim.in_step = False
    victim.quit()
    # Its last commit may still be on its way.
    daemon.restart()

    driver.connect(address=address)
    driver.start_consumer(consumer="c", log="a", cursor="c", outputs=["x", "y"])
    for end in daemon.kill, daemon.stop, daemon.kill:
        inputs += feed(daemon, "a", len(inputs), 3000)
        end()
        daemon.start()
    await_cursor(daemon, "a", "c", len(inputs) + 1)
    driver.end_consumer(consumer="c", cancel=True)
    driver.close()
    assert daemon.cli("read", "x").split() == daemon.cli("read", "y").split() == inputs


def test_a_commit_that_timed_out_is_not_taken_for_a_rivals(driver: Driver, daemon: Daemon) -> None:
    for log in "ax":
        daemon.cli("create", log)
    with Wiretap(daemon.tcp) as tap:
        driver.connect(address=tap.address)
        driver.connect(address=tap.address, timeout_ms=500)
        driver.start_consumer(consumer="c", log="a", cursor="c", outputs=["x"])
        daemon.cli("append", "a", "1")
        await_cursor(daemon, "a", "c", 2)
        with tap.losing_answers(once_sent=b"second"):
            daemon.cli("append", "a", "second")
            # The same commit, as a new batch.
            eventually(lambda: tap.sent.count(b"second") >= 2)
        daemon.cli("append", "a", "3")
        await_cursor(daemon, "a", "c", 4)
        assert driver.end_consumer(consumer="c", cancel=True).handled == 3
        driver.close()
    assert daemon.cli("read", "x").split() == [b"1", b"second", b"3"]


def test_two_copies_cannot_both_advance(client: Driver, daemon: Daemon) -> None:
    client.create_log(log="x")
    inputs = feed(daemon, "a", 0, 1)
    for name in "pq":
        client.start_consumer(consumer=name, log="a", cursor="c", outputs=["x"])

    def one_has_lost() -> bool:
        inputs.extend(feed(daemon, "a", len(inputs), 1))
        return metric(daemon, 'firmlog_append_refusals_total{reason="conflict"}') > 0

    eventually(one_has_lost)
    inputs += feed(daemon, "a", len(inputs), 100)
    await_cursor(daemon, "a", "c", len(inputs) + 1)
    reasons = []
    for name in "pq":
        try:
            client.end_consumer(consumer=name, cancel=True)
        except RefusedError as refused:
            reasons.append(refused.error.reason)
    assert reasons == ["conflict"]
    assert bodies(client, "x") == inputs


def test_a_replaced_log_ends_it(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"1"))
    client.start_consumer(consumer="c", log="a", cursor="c")
    await_cursor(daemon, "a", "c", 2)
    daemon.stop()
    with daemon.elsewhere():
        daemon.cli("delete", "a")
        daemon.cli("create", "a")
        daemon.cli("append", "a", "1", "2")
    daemon.start()
    with fails("log_replaced"):
        client.end_consumer(consumer="c")
