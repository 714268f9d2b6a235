"""A replicated group whose leader is elsewhere, is killed or goes silent."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial

import pytest

from group import Group, refusal_of, running_group
from harness import LANGUAGES, Daemon, Driver, RefusedError, eventually
from steps import (
    await_cursor,
    await_progress,
    batch,
    bodies,
    check_loads,
    connect_briefly,
    fails,
    feed,
    start_loads,
    submit,
    unique,
)


@pytest.fixture(params=[language for language in LANGUAGES if language != "asyncio"])
def driver(request: pytest.FixtureRequest, driver_of: Callable[[str], Driver]) -> Driver:
    """Elections are slow, and asyncio finds a leader with the blocking client's code."""
    return driver_of(request.param)


@pytest.fixture(scope="module")
def shared_group() -> Iterator[Group]:
    with running_group() as started:
        yield started


@pytest.fixture
def group(shared_group: Group) -> Group:
    shared_group.settle()
    return shared_group


@pytest.fixture
def log(group: Group, driver: Driver) -> Iterator[str]:
    """An empty log. The scenario connects the driver."""
    name = unique()
    group.leader.cli("create", name)
    yield name
    if driver.in_step:
        for member in group.members:
            member.revive()
        driver.close()


def holds(member: Daemon, log: str, last_body: bytes) -> bool:
    try:
        return member.cli("tail", log, "-n1", "--stale") == last_body + b"\n"
    except subprocess.CalledProcessError:
        return False


def test_exactly_once_and_in_order_through_a_fail_over(
    driver: Driver, group: Group, log: str
) -> None:
    driver.connect(address=group.address("grpc"))
    start_loads(driver, log)
    await_progress(driver, log)
    group.leader.kill()
    await_progress(driver, log)
    check_loads(driver, log, group.followers[0])


def test_a_consumer_outputs_each_input_once_through_a_fail_over(
    driver: Driver, group: Group, log: str
) -> None:
    witness, output = group.followers[0], unique()
    witness.cli("create", output)
    driver.connect(address=group.address("grpc"))
    driver.start_consumer(consumer="c", log=log, cursor="c", outputs=[output])
    inputs = feed(witness, log, 0, 100)
    await_cursor(witness, log, "c", 2)
    inputs += feed(witness, log, len(inputs), 20_000)
    group.leader.kill()
    await_cursor(witness, log, "c", len(inputs) + 1)
    assert driver.end_consumer(consumer="c", cancel=True).handled == len(inputs)
    assert witness.cli("read", output).split() == inputs


def test_a_silent_leader_is_left(driver: Driver, group: Group, log: str) -> None:
    """Appends on rings, and a read over gRPC, with nothing else to prompt the client."""
    driver.connect(address=group.address("ring"))
    driver.open_writer(writer="w", log=log)
    driver.open_reader(reader="r", log=log, follow=True)
    driver.append(writer="w", records=batch(b"1"))
    seen = driver.next(reader="r", count=1).records
    with group.leader.paused():
        futures = [submit(driver, writer="w", records=batch(body)) for body in (b"2", b"3")]
        assert [driver.wait(future=future).last_lsn for future in futures] == [2, 3]
        seen += driver.next(reader="r", count=2).records
    assert [record.body for record in seen] == [b"1", b"2", b"3"]


def test_one_followers_address_is_enough(driver: Driver, group: Group, log: str) -> None:
    """Each kind of call is redirected in turn, since each has a new client."""
    address = group.followers[0].tcp
    driver.connect(address=address)
    token = driver.fence(log=log, expected_token=0).fence_token
    driver.connect(address=address)
    assert driver.append(log=log, fence_token=token, records=batch(b"1")).last_lsn == 1
    driver.connect(address=address)
    assert bodies(driver, log) == [b"1"]


def test_a_follow_reader_crosses_a_fail_over(driver: Driver, group: Group, log: str) -> None:
    witness = group.followers[0]
    driver.connect(address=witness.tcp)
    driver.open_reader(reader="r", log=log, follow=True)
    witness.cli("append", log, "1", "2")
    seen = driver.next(reader="r", count=1).records
    group.leader.kill()
    driver.append(log=log, records=batch(b"3"))
    witness.cli("append", log, "4")
    seen += driver.next(reader="r", count=3).records
    assert [record.body for record in seen] == [b"1", b"2", b"3", b"4"]


def test_a_following_search_crosses_a_fail_over(driver: Driver, group: Group, log: str) -> None:
    driver.connect(address=group.address("grpc"))
    driver.append(log=log, records=batch(b"1", b"2", b"no"))
    driver.open_reader(reader="r", log=log, filters=[{"regex": "[0-9]"}], last=1, follow=True)
    seen = driver.next(reader="r", count=1).records
    group.leader.kill()
    driver.append(log=log, records=batch(b"no", b"3"))
    seen += driver.next(reader="r", count=1).records
    assert [record.body for record in seen] == [b"2", b"3"]


def test_a_stale_read_needs_no_leader(driver: Driver, group: Group, log: str) -> None:
    survivor, other = group.followers
    group.leader.cli("append", log, "1", "2")
    driver.connect(address=survivor.address("ring"))

    def has_caught_up() -> bool:
        try:
            return bodies(driver, log, allow_stale=True) == [b"1", b"2"]
        except RefusedError as refused:
            if refused.error.reason in ("log_not_found", "not_leader"):
                return False
            raise

    eventually(has_caught_up)
    with group.leader.paused(), other.paused():
        driver.connect(address=survivor.tcp)
        assert bodies(driver, log, allow_stale=True) == [b"1", b"2"]
        assert survivor.cli("read", log, "--stale") == b"1\n2\n"
        assert survivor.cli("tail", log, "-n1", "--stale") == b"2\n"
        with pytest.raises(RefusedError, match=r"not_leader|deadline_exceeded"):
            driver.describe_log(log=log, timeout_ms=50)


def test_a_stale_read_waits_out_a_restarted_member(driver: Driver, group: Group, log: str) -> None:
    first, laggard = group.followers
    laggard.kill()
    driver.connect(address=f"{first.tcp},{laggard.tcp}")
    group.leader.cli("append", log, "1", "2")
    driver.open_reader(reader="r", log=log, follow=True, allow_stale=True)
    seen = driver.next(reader="r", count=2).records
    with group.leader.paused():
        first.kill()
        laggard.start()
        driver.send("next", reader="r", count=1)
        assert not driver.has_answer(0.3)
    first.start()
    first.cli("append", log, "3")
    seen += driver.receive().records
    assert [record.body for record in seen] == [b"1", b"2", b"3"]


def test_a_stale_read_turns_to_the_leader_if_it_resumes_on_a_laggard(driver: Driver) -> None:
    # No election may disturb who is who.
    with running_group("--failover-timeout=2s", relayed=True) as group:
        group.settle()
        leader, (first, laggard) = group.leader, group.followers
        for log in ("replaced", "longer"):
            leader.cli("create", log)
        leader.cli("append", "longer", "1")
        eventually(lambda: holds(laggard, "longer", b"1"))

        # Once it is cut off it is sent nothing, but still answers stale reads.
        leader.cli("cluster", "min-in-sync", "1")
        with laggard.paused():  # Until it is evicted, or it would stand for election.
            group.relays[group.members.index(laggard)].cut(for_good=True)
            leader.cli("delete", "replaced")
        for log in ("replaced", "new"):
            leader.cli("create", log)

        # The laggard refuses these as out_of_range, log_not_found and log_replaced.
        for log in ("longer", "new", "replaced"):
            leader.cli("append", log, "2")
            eventually(partial(holds, first, log, b"2"))
            driver.connect(address=f"{first.tcp},{laggard.tcp},{leader.tcp}")
            driver.open_reader(reader="r", log=log, last=1, follow=True, allow_stale=True)
            assert [record.body for record in driver.next(reader="r", count=1).records] == [b"2"]
            first.stop()
            leader.cli("append", log, "3")
            assert [record.body for record in driver.next(reader="r", count=1).records] == [b"3"]
            first.start()
        driver.close()


def test_a_following_read_moves_on_when_its_member_is_removed(driver: Driver) -> None:
    with running_group() as group:
        group.settle()
        leader, removed = group.leader, group.followers[0]
        leader.cli("create", "a")
        leader.cli("append", "a", "1")
        eventually(lambda: holds(removed, "a", b"1"))
        driver.connect(address=f"{removed.tcp},{leader.tcp}")
        driver.open_reader(reader="r", log="a", follow=True, allow_stale=True, limit=2)
        driver.next(reader="r", count=1)
        leader.cli("cluster", "min-in-sync", "1")
        leader.cli("cluster", "remove", "abc"[group.members.index(removed)])
        leader.cli("append", "a", "2", "3")
        assert [record.body for record in driver.next(reader="r").records] == [b"2"]
        driver.close()


def test_a_following_read_with_nowhere_to_go_fails(driver: Driver, group: Group, log: str) -> None:
    survivor, other = group.followers
    group.leader.cli("append", log, "1")
    connect_briefly(driver, survivor.tcp)
    driver.open_reader(reader="r", log=log, follow=True)
    driver.next(reader="r", count=1)
    group.leader.kill()
    other.kill()
    with fails("not_leader"):
        driver.next(reader="r")


def test_info_says_what_an_append_would_get(driver: Driver, group: Group) -> None:
    driver.connect(address=group.leader.tcp)
    assert not driver.get_info().refusal
    follower = group.followers[0]
    driver.connect(address=follower.tcp)
    info = driver.get_info()
    assert info.member == "abc"[group.members.index(follower)]
    assert (info.refusal.reason, info.refusal.leader) == ("not_leader", group.leader.tcp)
    driver.close()


def test_a_lone_ring_reports_the_leader(driver: Driver, group: Group, log: str) -> None:
    ring = group.followers[0].address("ring")
    driver.connect(address=ring)
    with fails("not_leader", leader=group.leader.tcp):
        driver.append(log=log, records=batch(b"no"))
    with fails("not_leader", leader=group.leader.tcp):
        bodies(driver, log)
    driver.connect(address=f"{ring},{group.followers[1].tcp}")
    assert driver.append(log=log, records=batch(b"yes")).last_lsn == 1


def test_a_lone_ring_learns_that_its_leader_is_deposed(
    driver: Driver, group: Group, log: str
) -> None:
    deposed = group.leader
    driver.connect(address=deposed.address("ring"))
    driver.append(log=log, records=batch(b"1"))
    deposed.stop()
    group.followers[0].cli("append", log, "2")
    group.settle()
    with fails("not_leader", None, leader=group.leader.tcp):
        driver.append(log=log, records=batch(b"no"))
    assert deposed.cli("read", log) == b"1\n2\n"


def test_too_few_replicas_is_reported_at_the_deadline(
    driver: Driver, group: Group, log: str
) -> None:
    driver.connect(address=group.address("grpc"))
    driver.append(log=log, records=batch(b"1"))
    for follower in group.followers:
        follower.kill()
    # The leader takes this one before it misses its followers.
    patient = submit(driver, log=log, records=batch(b"2"))
    eventually(lambda: "too few replicas" in (refusal_of(group.leader) or ""))

    def blames_replicas(call: Callable[..., object], **fields: object) -> bool:
        with pytest.raises(RefusedError) as raised:
            call(log=log, timeout_ms=300, **fields)
        # On a busy machine the deadline can come before the group's first answer.
        assert raised.value.error.reason in ("too_few_replicas", "deadline_exceeded")
        return bool(raised.value.error.reason == "too_few_replicas")

    eventually(lambda: blames_replicas(driver.describe_log))
    eventually(lambda: blames_replicas(driver.append, records=batch(b"late")))
    group.settle()
    assert driver.wait(future=patient).last_lsn == 2
    assert bodies(driver, log) == [b"1", b"2"]
