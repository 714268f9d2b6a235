"""A daemon that is killed, stopped, silent or gone."""

from harness import Daemon, Driver
from steps import (
    await_progress,
    batch,
    bodies,
    check_loads,
    fails,
    let_it_send,
    start_loads,
    submit,
)


def test_exactly_once_and_in_order_through_restarts(client: Driver, daemon: Daemon) -> None:
    start_loads(client, "a")
    for end in daemon.kill, daemon.stop, daemon.kill, daemon.kill:
        await_progress(client, "a")
        end()
        daemon.start()
    check_loads(client, "a", daemon)


def test_a_following_read_resumes_without_gap_or_repeat(client: Driver, daemon: Daemon) -> None:
    client.open_reader(reader="r", log="a", follow=True, key=b"k")
    seen = []
    for number, end in enumerate([daemon.kill, daemon.stop, daemon.kill]):
        client.append(log="a", records=batch(b"%da" % number, b"%db" % number, key=b"k"))
        client.append(log="a", records=batch(b"another key"))
        seen += client.next(reader="r", count=2 if number else 1).records
        end()
        daemon.start()
    client.append(log="a", records=batch(b"last", key=b"k"))
    seen += client.next(reader="r", count=2).records
    assert [record.body for record in seen] == b"0a 0b 1a 1b 2a 2b last".split()


def test_a_batch_whose_answer_was_lost_is_stored_once(client: Driver, daemon: Daemon) -> None:
    client.open_writer(writer="w", log="a", producer="p")
    client.append(writer="w", records=batch(b"1"))
    with daemon.paused():
        future = submit(client, writer="w", records=batch(b"2"))
        # Stands in for a daemon that stored the batch and died before it answered.
        daemon.kill()
    with daemon.elsewhere():
        daemon.cli("append", "a", "--producer", "p", stdin=b"1\n2\n")
    daemon.start()
    result = client.wait(future=future)
    assert (result.last_lsn, result.duplicate) == (2, True)
    client.append(writer="w", records=batch(b"3"))
    assert bodies(client, "a") == [b"1", b"2", b"3"]


def test_a_resent_batch_that_conflicts_is_not_written(client: Driver, daemon: Daemon) -> None:
    client.create_log(log="b")
    for log in "ab":
        client.append(log=log, records=batch(b"1"))
    with daemon.paused():
        wrong = [submit(client, log=log, records=batch(b"no"), expected_next_lsn=9) for log in "ab"]
        right = [submit(client, log=log, records=batch(b"2")) for log in "ab"]
        let_it_send(client)
        daemon.kill()
    daemon.start()
    for future in wrong:
        with fails("conflict", actual=2):
            client.wait(future=future)
    assert [client.wait(future=future).last_lsn for future in right] == [2, 2]
    assert bodies(client, "a") == bodies(client, "b") == [b"1", b"2"]


def test_an_idle_client_never_notices_a_restart(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"1"))
    daemon.restart()
    client.create_log(log="b")
    daemon.restart()
    assert client.append(log="a", records=batch(b"2")).last_lsn == 2


def test_a_silent_daemon_leaves_the_outcome_unknown(client: Driver, daemon: Daemon) -> None:
    client.open_writer(writer="w", log="a")
    client.append(log="a", records=batch(b"first"))
    with daemon.paused():
        with fails("deadline_exceeded", "unknown"):
            client.append(log="a", records=batch(b"maybe"), timeout_ms=150)
        with fails("deadline_exceeded", None):
            client.append(writer="w", records=batch(b"perhaps"), timeout_ms=30)
        with fails("deadline_exceeded"):
            client.describe_log(log="a", timeout_ms=30)
    with fails("aborted"):
        client.append(writer="w", records=batch(b"no"))
    # It must not be taken for a retry of the one before.
    result = client.append(log="a", records=batch(b"maybe"))
    assert not result.duplicate
    stored = bodies(client, "a")
    assert stored[result.last_lsn - 1] == b"maybe"
    assert b"no" not in stored
    assert stored.count(b"maybe") <= 2


def test_what_was_never_sent_is_not_written(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"1"))
    daemon.kill()
    with fails("deadline_exceeded"):  # Also lets the session go idle.
        client.describe_log(log="a", timeout_ms=300)
    for _ in range(2):
        with fails("deadline_exceeded"):
            client.append(log="a", records=batch(b"no"), timeout_ms=30)
    with fails("deadline_exceeded"):
        client.create_log(log="b", timeout_ms=30)
    patient = submit(client, log="a", records=batch(b"2"))
    daemon.start()
    assert client.wait(future=patient).last_lsn == 2
    assert bodies(client, "a") == [b"1", b"2"]
    assert len(client.list_logs().logs) == 1


def test_a_full_buffer_holds_callers_back(client: Driver, daemon: Daemon, address: str) -> None:
    client.connect(address=address, max_buffered_bytes=100_000)
    client.append(log="a", records=batch(b"first"))
    accepted = []
    with daemon.paused():
        for number in range(4):
            client.send("append", log="a", records=batch(bytes(60_000)), future=str(number))
            accepted.append(str(number))
            if number > 0 and not client.has_answer(0.2):
                break
            client.receive()
        assert not client.in_step, "the client took more than twice its buffer"
    client.receive()
    assert [client.wait(future=f).last_lsn for f in accepted] == [2, 3, 4, 5][: len(accepted)]


def test_flush_and_close_wait_for_answers(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"first"))
    client.open_reader(reader="r", log="a", follow=True, last=0, key=b"none")
    for op, total in ("flush", 101), ("close", 201):
        with daemon.paused():
            futures = [submit(client, log="a", records=batch(b"x")) for _ in range(100)]
            client.send(op)
            assert not client.has_answer(0.03)
        client.receive()
        assert len(daemon.cli("read", "a").splitlines()) == total
        assert client.wait(future=futures[-1]).last_lsn == total
    with fails("cancelled"):
        client.append(log="a", records=batch(b"no"))
    with fails("cancelled"):
        client.describe_log(log="a")
    with fails("cancelled"):
        client.next(reader="r")


def test_close_gives_up_at_the_deadline(client: Driver, daemon: Daemon) -> None:
    client.append(log="a", records=batch(b"1"))
    with daemon.paused():
        future = submit(client, log="a", records=batch(b"2"), timeout_ms=150)
        client.close()
    with fails("deadline_exceeded", "unknown"):
        client.wait(future=future)
