"""Generations and fencing in a group, with frames made by hand."""

from collections.abc import Iterator
from typing import Any

import pytest

from brokers import Broker
from clients import numbered
from harness import eventually
from wire import Error, Wire


class Member:
    def __init__(self, wire: Wire, instance: str | None = None, rebalance_ms: int = 60_000) -> None:
        self.wire, self._rebalance_ms = wire, rebalance_ms
        self.who: dict[str, Any] = {"MemberID": "", "InstanceID": instance}
        self.generation = -1

    def ask_to_join(self, protocol: str = "p") -> None:
        # The last version in which a new member needs only one request.
        self.wire.send(
            "JoinGroup",
            5 if self.who["InstanceID"] else 3,
            Group="g",
            SessionTimeoutMillis=300_000,
            RebalanceTimeoutMillis=self._rebalance_ms,
            ProtocolType="test",
            Protocols=[{"Name": protocol}],
            **self.who,
        )

    def await_joining(self) -> None:
        joined = self.wire.receive()
        assert joined.ErrorCode == 0
        self.who["MemberID"], self.generation = joined.MemberID, joined.Generation

    def join(self) -> "Member":
        self.ask_to_join()
        self.await_joining()
        assert self.call("SyncGroup") == 0
        return self

    def call(self, api: str) -> int:
        answer = self.wire.call(api, 3, Group="g", Generation=self.generation, **self.who)
        return int(answer.ErrorCode)

    def commit(self, offset: int, **changes: Any) -> int:
        fields: dict[str, Any] = self.who | {"Generation": self.generation} | changes
        return self.wire.commit("g", "t", offset, **fields)


@pytest.fixture
def other(broker: Broker, wire: Wire) -> Iterator[Wire]:
    wire.create("t")
    wire.write("t", numbered(10))
    with Wire(broker.kafka) as connection:
        assert connection.committed("g", "t") == (-1, "")
        yield connection


def test_commits_are_fenced_by_generation(wire: Wire, other: Wire) -> None:
    first, second = Member(wire).join(), Member(other)
    old = first.generation
    assert first.commit(1) == 0
    assert first.commit(9, MemberID="stranger") == Error.UNKNOWN_MEMBER_ID
    assert wire.commit("g", "t", 9) == Error.UNKNOWN_MEMBER_ID

    second.ask_to_join()
    eventually(lambda: first.call("Heartbeat") == Error.REBALANCE_IN_PROGRESS)
    assert first.commit(2) == 0  # Its last chance, before it gives its partitions up.
    first.ask_to_join()
    first.await_joining()
    second.await_joining()
    assert first.generation == second.generation == old + 1
    assert first.commit(9) == Error.REBALANCE_IN_PROGRESS
    assert first.call("SyncGroup") == second.call("SyncGroup") == 0
    assert first.commit(9, Generation=old) == Error.ILLEGAL_GENERATION
    assert wire.committed("g", "t") == (2, "")
    assert second.commit(3) == 0


def test_a_member_that_does_not_join_again_is_left_out(wire: Wire, other: Wire) -> None:
    # The same time bounds the wait for SyncGroup, which a busy machine may miss.
    def joins(member: Member) -> bool:
        member.who["MemberID"] = ""
        member.ask_to_join()
        member.await_joining()
        return member.call("SyncGroup") == 0

    slow, prompt = Member(wire, rebalance_ms=5000), Member(other, rebalance_ms=5000)
    eventually(lambda: joins(slow))
    assert slow.call("Heartbeat") == 0
    eventually(lambda: joins(prompt))
    assert slow.call("Heartbeat") == slow.commit(1) == Error.UNKNOWN_MEMBER_ID


def test_a_static_member_fences_its_former_self(wire: Wire, other: Wire) -> None:
    former, present = Member(wire, "one").join(), Member(other, "one").join()
    assert present.generation == former.generation
    assert former.call("Heartbeat") == former.commit(1) == Error.FENCED_INSTANCE_ID
    assert present.commit(1) == 0


def test_a_member_with_no_protocol_in_common_disturbs_nobody(wire: Wire, other: Wire) -> None:
    first = Member(wire).join()
    Member(other).ask_to_join("another")
    assert other.receive().ErrorCode == Error.INCONSISTENT_GROUP_PROTOCOL
    assert first.call("Heartbeat") == 0


def test_a_member_from_before_a_restart_cannot_commit(
    broker: Broker, wire: Wire, other: Wire
) -> None:
    former = Member(wire).join()
    broker.restart()
    with Wire(broker.kafka) as former.wire:
        assert former.commit(1) in (Error.UNKNOWN_MEMBER_ID, Error.ILLEGAL_GENERATION)
        Member(former.wire).join()
        assert former.commit(1) == Error.UNKNOWN_MEMBER_ID
        assert former.wire.committed("g", "t") == (-1, "")
