"""The calls on queues, and the worker's loop. README.md has the words of the records' scripts."""

import base64
import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import firmlog
from group import Group, running_group
from harness import Daemon, Driver, Message, RefusedError, eventually
from steps import batch, bodies, connect_briefly, content, fails, feed, read, unique
from wiretap import Wiretap

SECOND_NANOS = 10**9
HOUR = {"backoff_millis": 3_600_000, "max_backoff_millis": 3_600_000}


@pytest.fixture
def address(daemon: Daemon) -> str:
    """A queue is worked over gRPC whatever the address, as one scenario shows."""
    return daemon.tcp


def prepare(client: Driver, *scripts: bytes, **settings: Any) -> None:
    """Makes the queue "q" of "a", and a log "x" for outputs."""
    client.create_log(log="x")
    client.create_queue(log="a", queue="q", settings={"backoff_millis": 1} | settings)
    if scripts:
        client.append(log="a", records=batch(*scripts))


def start(client: Driver, worker: str = "w", **options: Any) -> None:
    client.start_worker(worker=worker, **{"log": "a", "queue": "q", "outputs": ["x"]} | options)


def stop(client: Driver, worker: str = "w") -> None:
    client.stop_worker(worker=worker)
    client.end_worker(worker=worker)


def calls(client: Driver, worker: str = "w") -> list[tuple[int, int]]:
    return [(call.lsn, call.attempt) for call in client.watch_worker(worker=worker).calls]


def drain(client: Driver, **options: Any) -> list[tuple[int, int]]:
    """Runs a new worker, with its gate open, until the queue is empty. Returns its calls."""
    worker = unique()
    start(client, worker, until_empty=True, **options)
    client.open_gate(worker=worker)
    client.end_worker(worker=worker)
    return calls(client, worker)


def state(client: Driver, log: str = "a") -> Message:
    queue: Message = client.describe_queue(log=log, queue="q").queue
    return queue


def has(message: Message, **fields: Any) -> bool:
    return {name: getattr(message, name) for name in fields} == fields


def await_state(client: Driver, log: str = "a", **fields: Any) -> None:
    eventually(lambda: has(state(client, log), **fields))


def await_worker(client: Driver, worker: str = "w", **fields: Any) -> None:
    eventually(lambda: has(client.watch_worker(worker=worker), **fields))


def pending(client: Driver) -> list[Message]:
    return list(client.list_pending(log="a", queue="q").records)


def error_of(record: Message) -> bytes:
    return base64.b64decode(record.get("error", ""))


def test_a_queue_is_created_changed_listed_and_deleted(client: Driver) -> None:
    client.append(log="a", records=batch(b"1", b"2", b"3"))
    log_id = client.describe_log(log="a").log.id
    client.create_log(log="dead")
    plain = client.create_queue(log="a", queue="plain").queue
    assert has(plain, log="a", log_id=log_id, name="plain", floor_lsn=1, backlog=3, problem="")
    assert has(plain.settings, lease_millis=30_000, backoff_millis=1000, max_attempts=0)
    assert client.describe_queue(log="a", queue="plain").queue.oldest_age_nanos > 0
    settings = {
        "order_by_key": True,
        "lease_millis": 2000,
        "max_lease_millis": 3000,
        "backoff_millis": 4000,
        "max_backoff_millis": 5000,
        "dead_letter_log": "dead",
        "max_attempts": 6,
        "max_pending": 7,
    }
    made = client.create_queue(log="a", queue="q", settings=settings, from_lsn=3).queue
    assert has(made, settings=settings, floor_lsn=3, backlog=1)
    assert has(client.create_queue(log="a", queue="new", only_new=True).queue, floor_lsn=4)
    client.create_queue(log="dead", queue="q")

    changed = client.update_queue(log="a", queue="q", settings={"lease_millis": 2500}).queue
    assert has(changed, id=made.id, settings=settings | {"lease_millis": 2500})
    client.update_queue(log="a", queue="q", settings={"dead_letter_log": "", "backoff_millis": 0})
    cleared = state(client).settings
    assert has(cleared, dead_letter_log="", max_attempts=0, backoff_millis=0, max_pending=7)

    assert [queue.name for queue in client.list_queues(log="a").queues] == ["new", "plain", "q"]
    client.delete_queue(log="a", queue="plain")
    everywhere = [(queue.log, queue.name) for queue in client.list_queues().queues]
    assert everywhere == [("a", "new"), ("a", "q"), ("dead", "q")]
    assert has(client.trim(log="a", before_lsn=4), first_lsn=3, held_by="queue q")


def test_the_calls_have_typed_failures(client: Driver) -> None:
    prepare(client)
    with fails("queue_exists", actual=state(client).id):
        client.create_queue(log="a", queue="q")
    for op in "describe_queue", "update_queue", "delete_queue", "list_pending", "redrive":
        with fails("queue_not_found"):
            getattr(client, op)(log="a", queue="none")
        with fails("log_not_found"):
            getattr(client, op)(log="none", queue="q")
        with fails("log_replaced"):
            getattr(client, op)(log="a", log_id=999, queue="q")
    with fails("invalid_argument"):
        client.create_queue(log="a", queue="bad name")
    with fails("invalid_argument"):
        client.create_queue(log="a", queue="r", settings={"lease_millis": 99})
    with fails("invalid_argument"):
        client.update_queue(log="a", queue="q", settings={"order_by_key": True})
    mistakes: list[tuple[str, dict[str, Any]]] = [
        ("queue_not_found", {"queue": "none"}),
        ("log_not_found", {"log": "none"}),
        ("invalid_argument", {"queue": "bad name"}),
        ("invalid_argument", {"concurrency": 1, "prefetch": 1000}),
    ]
    for reason, options in mistakes:
        with fails(reason, None):
            drain(client, **options)


@pytest.mark.parametrize("way", ["grpc", "ring"], ids=["by-tcp", "by-socket"])
def test_outputs_are_stored_with_the_settlement(client: Driver, daemon: Daemon, way: str) -> None:
    client.connect(address=daemon.address(way))
    prepare(client)
    client.create_log(log="y")
    assert drain(client) == []
    records = [{"body": b"1", "key": b"k", "headers": [{"name": "h", "value": b"v"}]}, {}]
    client.append(log="a", records=records)
    assert drain(client, outputs=["x", "y", "x"], prefetch=5) == [(1, 1), (2, 1)]
    assert list(map(content, read(client, "y"))) == list(map(content, records))
    client.append(log="a", records=batch(b"3"))
    assert drain(client, outputs=[]) == [(3, 1)]
    assert bodies(client, "x") == [b"1", b"1", b"", b""]
    assert has(state(client), done=3, backlog=0, floor_lsn=4, retries=0)


def test_concurrency_is_reached_and_not_passed(client: Driver) -> None:
    prepare(client, *[b"wait"] * 9)
    start(client, concurrency=3, prefetch=2, name="seven")
    await_worker(client, running=3)
    await_state(client, leased=5, workers=1)
    held = [(r.lsn, r.state, r.attempts, r.worker) for r in pending(client)]
    assert held == [(lsn, "leased", 1, "seven") for lsn in range(1, 6)]
    start(client, "plain")
    await_worker(client, "plain", running=1)
    assert has(state(client), leased=6, workers=2)
    assert pending(client)[-1].worker
    assert sorted(calls(client)) == [(1, 1), (2, 1), (3, 1)]
    client.open_gate(worker="w")
    await_state(client, done=8)
    assert calls(client, "plain") == [(6, 1)]
    client.open_gate(worker="plain")
    await_state(client, done=9)


def test_a_handler_that_outlasts_its_lease_keeps_the_record(client: Driver) -> None:
    """And so does the record that waits behind it, while a rival is idle."""
    prepare(client, b"wait", b"next", lease_millis=900)
    start(client, prefetch=1)
    await_state(client, leased=2)
    start(client, "rival", until_empty=True)
    time.sleep(1.5)
    assert has(state(client), leased=2, workers=2)
    client.open_gate(worker="w")
    client.end_worker(worker="rival")
    assert (calls(client), calls(client, "rival")) == ([(1, 1), (2, 1)], [])
    assert has(state(client), done=2, retries=0)
    assert bodies(client, "x") == [b"wait", b"next"]


def test_a_hung_handler_uses_up_no_other_records_attempts(client: Driver) -> None:
    prepare(client, b"hang", b"next", lease_millis=600, max_lease_millis=600, **HOUR)
    start(client)
    await_state(client, retries=1, leased=0)
    time.sleep(1)
    assert has(state(client), retries=1, leased=0)
    client.open_gate(worker="w")
    await_state(client, done=1)
    assert calls(client) == [(1, 1), (2, 1)]
    assert bodies(client, "x") == [b"next"]


def test_a_record_is_retried_delayed_released_or_rejected(client: Driver) -> None:
    prepare(client, b"fail", b"delay", b"reject", b"soon soon", b"release release", **HOUR)
    start(client)
    await_state(client, done=2, retrying=2, rejected=1, retries=4, backlog=3, floor_lsn=1)
    assert sorted(calls(client)) == [(1, 1), (2, 1), (3, 1), (4, 1), (4, 2), (4, 3), *[(5, 1)] * 3]
    failed, delayed, rejected = pending(client)
    assert has(failed, lsn=1, state="retrying", attempts=1)
    assert b"boom" in error_of(failed)
    assert failed.due_in_nanos > 3000 * SECOND_NANOS
    assert (delayed.state, error_of(delayed)) == ("retrying", b"later")
    assert 10 * SECOND_NANOS < delayed.due_in_nanos <= 60 * SECOND_NANOS
    assert (rejected.state, error_of(rejected)) == ("rejected", b"bad")

    assert has(client.redrive(log="a", queue="q"), redriven=1, queue_is_full=False)
    await_state(client, done=3, rejected=0)
    stop(client)
    assert sorted(bodies(client, "x")) == [b"reject", b"release release", b"soon soon"]


def test_dead_letters_say_where_they_came_from_and_why(client: Driver) -> None:
    client.create_log(log="dead")
    prepare(client, dead_letter_log="dead", max_attempts=2)
    own = {"name": "h", "value": b"v"}
    scripts = b"soon fail", b"reject", b"fail"
    rest = {"key": b"k", "headers": [own], "writer_time_unix_nanos": 7}
    client.append(log="a", records=[{"body": script, **rest} for script in scripts])
    start(client)
    await_state(client, done=1, dead=2, backlog=0)
    letters = {record.body: content(record) for record in read(client, "dead")}
    assert len(letters) == client.describe_log(log="dead").log.next_lsn - 1 == 2
    for script, lsn, attempts, error in [
        (b"soon fail", b"1", b"2", b"boom"),
        (b"reject", b"2", b"1", b"bad"),
    ]:
        _, key, pairs, writer_time = letters[script]
        assert writer_time == 7
        headers = dict(pairs)
        assert error in headers.pop("firmlog.error")
        origin = {"firmlog.log": b"a", "firmlog.queue": b"q", "firmlog.lsn": lsn}
        assert (key, headers) == (b"k", {"h": b"v", "firmlog.attempts": attempts} | origin)

    assert client.redrive(log="a", queue="q", limit=1).redriven == 1
    assert [client.redrive(log="a", queue="q").redriven for _ in range(2)] == [1, 0]
    await_state(client, done=3, backlog=0)
    assert sorted(calls(client)[-2:]) == [(1, 1), (2, 1)]
    assert sorted(bodies(client, "x")) == sorted(scripts)


def test_changes_to_a_queue_disturb_neither_handlers_nor_other_calls(client: Driver) -> None:
    """The daemon may end the worker's call for each, on a connection that the change shares."""
    prepare(client, b"wait", b"reject reject reject")
    start(client, concurrency=2)
    for millis in 20_000, 40_000, 60_000:
        await_state(client, leased=1, rejected=1, workers=1)
        client.update_queue(log="a", queue="q", settings={"lease_millis": millis})
        assert client.redrive(log="a", queue="q").redriven == 1
    await_state(client, done=1)
    assert has(client.watch_worker(worker="w"), running=1, lost=0)
    client.open_gate(worker="w")
    stop(client)
    assert sorted(calls(client)) == [(1, 1), *[(2, 1)] * 4]
    assert bodies(client, "x") == [b"reject reject reject", b"wait"]


def test_a_longer_lease_is_taken_up_before_the_old_one_ends(client: Driver) -> None:
    prepare(client, b"wait", lease_millis=2000)
    start(client)
    await_state(client, leased=1)
    client.update_queue(log="a", queue="q", settings={"lease_millis": 3_600_000})
    time.sleep(2.5)
    assert has(state(client), leased=1, retries=0)
    client.open_gate(worker="w")
    stop(client)
    assert calls(client) == [(1, 1)]


def test_many_records_are_held_and_listed(client: Driver) -> None:
    prepare(client, *[b"reject"] * 1100)
    start(client, concurrency=4, prefetch=996)
    await_state(client, rejected=1100)
    assert [record.lsn for record in pending(client)] == list(range(1, 1101))


def test_a_key_is_handled_in_order_while_others_go_on(client: Driver) -> None:
    prepare(client, order_by_key=True)
    slow, shaky = [b"wait", b"s2", b"s3"], [b"fail fail", b"t2", b"release", b"t4"]
    client.append(log="a", records=batch(*slow, key=b"s") + batch(*shaky, key=b"t") + batch(b"u"))
    start(client, concurrency=4, prefetch=4, until_empty=True)
    await_state(client, done=5)
    assert [(record.lsn, record.key) for record in pending(client)] == [(1, b"s")]
    client.open_gate(worker="w")
    client.end_worker(worker="w")
    assert [lsn for lsn, _ in calls(client) if 4 <= lsn <= 7] == [4, 4, 4, 5, 6, 6, 7]
    assert [lsn for lsn, _ in calls(client)[-2:]] == [2, 3]
    stored = read(client, "x")
    assert [record.body for record in stored if record.key] == shaky + slow


def test_a_graceful_stop_settles_what_runs_and_releases_the_rest(client: Driver) -> None:
    prepare(client, *[b"wait %d" % lsn for lsn in range(1, 7)])
    start(client, concurrency=2, prefetch=2)
    await_worker(client, running=2)
    await_state(client, leased=4)
    client.stop_worker(worker="w")
    await_state(client, leased=2)
    assert has(client.watch_worker(worker="w"), running=2, lost=0)
    client.open_gate(worker="w")
    client.end_worker(worker="w")
    assert has(state(client), done=2, leased=0, retries=0)
    assert sorted(bodies(client, "x")) == [b"wait 1", b"wait 2"]
    assert sorted(calls(client)) == [(1, 1), (2, 1)]
    assert sorted(drain(client)) == [(3, 1), (4, 1), (5, 1), (6, 1)]


def test_a_frozen_workers_late_outputs_are_not_written(client: Driver, daemon: Daemon) -> None:
    """One handler returns as it wakes, and the other only once it is told of its loss."""
    prepare(client, b"wait", b"wait", lease_millis=600)
    for worker in "hasty", "told":
        start(client, worker)
        await_worker(client, worker, running=1)
    with client.paused(), firmlog.connect(daemon.tcp) as rival:
        rival.log("a").worker("q", lambda _: [("x", b"rival")], until_empty=True).run()
        client.send("open_gate", worker="hasty")
    client.receive()
    await_worker(client, "told", lost=1, running=0)
    stop(client, "hasty")
    client.append(log="a", records=batch(b"after"))
    await_state(client, done=3, backlog=0)
    stop(client, "told")
    assert bodies(client, "x") == [b"rival", b"rival", b"after"]


def test_lost_answers_duplicate_nothing(client: Driver, daemon: Daemon) -> None:
    """The first record's settlement is not answered, and the third's delivery never arrives."""
    prepare(client, b"wait", b"wait", b"third")
    with Wiretap(daemon.tcp) as tap, firmlog.connect(daemon.tcp) as witness:
        client.connect(address=tap.address)
        for worker in "w", "slow":
            start(client, worker)
            await_worker(client, worker, running=1)
        with tap.losing_answers():
            client.open_gate(worker="w")
            eventually(lambda: [r.lsn for r in witness.log("a").list_pending("q")] == [2, 3])
        eventually(lambda: witness.log("a").describe_queue("q").done == 2)
        client.open_gate(worker="slow")
        for worker in "w", "slow":
            stop(client, worker)
        assert (calls(client), calls(client, "slow")) == ([(1, 1), (3, 1)], [(2, 1)])
        assert client.watch_worker(worker="slow").lost == 0
        assert has(state(client), done=3, retries=0)
        assert bodies(client, "x") == [b"wait", b"third", b"wait"]


def test_each_input_is_output_once_through_restarts(client: Driver, daemon: Daemon) -> None:
    prepare(client)
    start(client, concurrency=4, prefetch=20)
    inputs: list[bytes] = []
    for end in daemon.stop, daemon.kill:
        await_state(client, workers=1)
        inputs += feed(daemon, "a", len(inputs), 500)
        eventually(lambda: state(client).done)
        end()
        daemon.start()
    await_state(client, done=len(inputs), backlog=0)
    stop(client)
    assert sorted(daemon.cli("read", "x").split(), key=int) == inputs


def test_settlements_that_wait_for_a_daemon_may_fill_several_messages(
    client: Driver, daemon: Daemon
) -> None:
    scripts = [b"wait %d " % number + bytes(800_000) for number in range(3)]
    prepare(client, *scripts)
    start(client, outputs=["x", "x"], concurrency=3, until_empty=True)
    await_worker(client, running=3)
    daemon.kill()
    client.open_gate(worker="w")
    await_worker(client, running=0)
    daemon.start()
    client.end_worker(worker="w")
    assert sorted(daemon.cli("read", "x").splitlines()) == sorted(scripts * 2)


def test_without_a_daemon_a_start_and_a_stop_give_up(client: Driver, daemon: Daemon) -> None:
    prepare(client, b"wait")
    connect_briefly(client, daemon.tcp)
    start(client)
    await_worker(client, running=1)
    daemon.kill()
    start(client, "late")
    client.stop_worker(worker="w")
    client.open_gate(worker="w")
    with contextlib.suppress(RefusedError):
        client.end_worker(worker="w")
    with pytest.raises(RefusedError, match=r"deadline_exceeded|unavailable"):
        client.end_worker(worker="late")
    daemon.start()
    client.connect(address=daemon.tcp)
    assert has(state(client), backlog=1, done=0, workers=0)


@pytest.fixture(scope="module")
def group() -> Iterator[Group]:
    with running_group() as started:
        yield started


def test_each_input_is_output_once_through_a_fail_over(driver: Driver, group: Group) -> None:
    group.settle()
    witness, log, output = group.followers[0], unique(), unique()
    driver.connect(address=group.address("grpc"))
    for name in log, output:
        driver.create_log(log=name)
    driver.create_queue(log=log, queue="q")
    inputs = feed(witness, log, 0, 1000)
    start(driver, log=log, outputs=[output], concurrency=4, prefetch=4)
    eventually(lambda: calls(driver))
    group.leader.kill()
    await_state(driver, log, done=len(inputs), backlog=0)
    # It has found the new leader, even if the old one had lasted to the end.
    inputs += feed(witness, log, len(inputs), 10)
    await_state(driver, log, done=len(inputs), backlog=0)
    stop(driver)
    driver.close()
    assert sorted(witness.cli("read", output).split(), key=int) == inputs


def test_outputs_that_break_the_limits_are_a_retry(client: Driver) -> None:
    prepare(client, b"huge", b"fits", **HOUR)
    start(client)
    await_state(client, done=1, retrying=1)
    stop(client)
    client.append(log="a", records=batch(b"misnamed"))
    start(client, "other", outputs=["x", "bad name"])
    await_state(client, done=1, retrying=2)
    stop(client, "other")
    assert [(r.lsn, r.attempts) for r in pending(client) if error_of(r)] == [(1, 1), (3, 1)]
    assert bodies(client, "x") == [b"fits"]


def test_other_refusals_release_the_record_and_end_the_loop(client: Driver) -> None:
    prepare(client, b"1", b"2")
    client.create_log(log="fenced")
    client.fence(log="fenced")
    for reason, log in ("log_not_found", "none"), ("fenced", "fenced"):
        with fails(reason):
            drain(client, outputs=["x", log], prefetch=1)
        assert has(state(client), leased=0, done=0, retries=0)
    assert sorted(drain(client)) == [(1, 1), (2, 1)]
    assert sorted(bodies(client, "x")) == [b"1", b"2"]


def test_deleting_the_queue_ends_the_loop_and_its_handlers(client: Driver) -> None:
    prepare(client, b"wait")
    start(client)
    await_worker(client, running=1)
    client.delete_queue(log="a", queue="q")
    with fails("queue_not_found", None):
        client.end_worker(worker="w")
    await_worker(client, running=0, lost=1)
    assert bodies(client, "x") == []


def test_a_worker_does_not_pass_to_a_new_queue_of_that_name(client: Driver, daemon: Daemon) -> None:
    prepare(client, b"1")
    start(client)
    await_state(client, done=1)
    daemon.stop()
    with daemon.elsewhere(), firmlog.connect(daemon.tcp) as other:
        other.log("a").delete_queue("q")
        other.log("a").create_queue("q")
    daemon.start()
    with fails("queue_not_found", None):
        client.end_worker(worker="w")
    assert calls(client) == [(1, 1)]


def test_closing_the_client_ends_the_loop(client: Driver, daemon: Daemon) -> None:
    prepare(client)
    start(client)
    await_state(client, workers=1)
    client.close()
    reason = None
    try:
        client.end_worker(worker="w")
    except RefusedError as refused:
        reason = refused.error.reason
    assert reason in (None, "cancelled")
    client.connect(address=daemon.tcp)
    await_state(client, workers=0)


def test_working_needs_rights_to_the_log_and_the_outputs(driver: Driver, tmp_path: Path) -> None:
    access, user = tmp_path / "access", f"user:{os.geteuid()}"
    access.write_text(f"{user} admin *\n")
    with Daemon("--medium=emulated", "--journal-size=16MiB", f"--access={access}") as daemon:
        driver.connect(address=daemon.address("unix"))
        for log in "a", "seen", "hidden":
            driver.create_log(log=log)
        prepare(driver, b"1")
        for log in "seen", "hidden":
            driver.create_queue(log=log, queue="q")
        access.write_text(f"{user} read,hold a\n{user} read seen\n{user} read,append x\n")
        daemon.restart()

        driver.connect(address=daemon.address("unix"))
        assert [queue.log for queue in driver.list_queues().queues] == ["a", "seen"]
        for op in "create_queue", "update_queue", "delete_queue", "redrive":
            with fails("permission_denied"):
                getattr(driver, op)(log="a", queue="q")
        for op in "describe_queue", "list_pending":
            with fails("permission_denied"):
                getattr(driver, op)(log="hidden", queue="q")
        for options in {"log": "seen"}, {"outputs": ["x", "seen"]}:
            with fails("permission_denied", None):
                drain(driver, **options)
        assert drain(driver) == [(1, 1)]
        assert bodies(driver, "x") == [b"1"]
        driver.close()
