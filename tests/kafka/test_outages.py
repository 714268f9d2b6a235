"""Restarts and fail-overs, with each stock client."""

from collections.abc import Callable, Iterator

import pytest

from batches import batch
from brokers import Broker, kafka_address, native
from clients import Client, numbered, untimed
from group import Group, refusal_of, running_group
from harness import Daemon, eventually, reserve_port
from relay import Relay
from wire import Error, Wire


class Relayed(Broker):
    """It sends its clients through `relay`."""

    def __init__(self, *flags: str) -> None:
        super().__init__(*flags, start=False)
        self._relay_port = reserve_port()  # It refuses connections once the relay is closed.
        self.relay = Relay(self.kafka, self._relay_port.getsockname()[1])
        self.start()

    def command(self) -> list[str]:
        return [*super().command(), f"--kafka-advertise={self.relay.address}"]

    def __exit__(self, *failure: object) -> None:
        self.relay.close()
        self._relay_port.close()
        super().__exit__(*failure)


@pytest.fixture
def group() -> Iterator[Group]:
    # A busy machine must not cause a fail-over of its own.
    with running_group("--kafka-auto-create=1", "--failover-timeout=3s", make=Relayed) as started:
        started.settle()
        yield started


def await_leader(members: list[Daemon]) -> Relayed:
    serving: list[Daemon] = []

    def one_serves() -> bool:
        serving[:] = [member for member in members if refusal_of(member) is None]
        return bool(serving)

    eventually(one_serves)
    assert isinstance(serving[0], Relayed)
    return serving[0]


def check_outage(
    producer: Client, consumer: Client, members: list[Daemon], strike: Callable[[Relayed], Relayed]
) -> None:
    """Strikes when a batch is stored but its answer is lost, so that it must be sent again."""
    records = numbered(300)
    records[100] = records[100]._replace(value="unanswered")
    producer.write("t", records[:100])
    seen = untimed(consumer.subscribe("t").take(100))

    victim = await_leader(members)
    victim.relay.lose_answers_after(b"unanswered")
    producer.produce("t", records[100:200])
    eventually(lambda: native(victim, "describe", "t")[0]["records"] > 100)
    survivor = strike(victim)
    producer.produce("t", records[200:])
    assert producer.flush() == list(range(100, 300))

    # A consumer that had not committed may read some again.
    eventually(lambda: records[-1] in untimed(consumer.poll().records))
    assert list(dict.fromkeys(seen + untimed(consumer.records))) == records
    assert [each["body"] for each in native(survivor, "read", "t")] == [r.value for r in records]


def test_a_restart_loses_and_repeats_nothing(client: Client, peer: Client) -> None:
    def strike(broker: Relayed) -> Relayed:
        broker.restart()
        return broker

    with Relayed("--kafka-auto-create=1") as broker:
        client.connect(broker.relay.address, idempotent=True, outages=True)
        peer.connect(broker.relay.address, group="g", outages=True)
        check_outage(client, peer, [broker], strike)


def test_a_failover_loses_and_repeats_nothing(group: Group, client: Client, peer: Client) -> None:
    def strike(leader: Relayed) -> Relayed:
        leader.kill()
        leader.relay.close()
        return await_leader([member for member in group.members if member is not leader])

    # They know only a follower, through which the topic is also created.
    client.connect(kafka_address(group.followers[0]), idempotent=True, outages=True)
    peer.connect(kafka_address(group.followers[1]), group="g", outages=True)
    check_outage(client, peer, group.members, strike)


def test_followers_name_the_leader_and_a_new_one_knows_the_producers(group: Group) -> None:
    def new_producer(leader: Daemon) -> int:
        with Wire(kafka_address(leader)) as wire:
            return int(wire.call("InitProducerId", ProducerID=-1, ProducerEpoch=-1).ProducerID)

    old, producer = await_leader(group.members), new_producer(group.leader)
    sent = batch(numbered(3), producer=(producer, 0, 0))
    with Wire(old.kafka) as wire:
        wire.create("t")
        assert wire.produce("t", sent) == (0, 0)
        assert wire.commit("g", "t", 2, "note") == 0

    with Wire(kafka_address(group.followers[0])) as wire:
        found = wire.call("FindCoordinator", CoordinatorKey="g")
        assert f"{found.Host}:{found.Port}" == old.relay.address
        assert wire.produce("t", sent) == (Error.NOT_LEADER_OR_FOLLOWER, -1)
        assert wire.fetch("t", 0).ErrorCode == Error.NOT_LEADER_OR_FOLLOWER
        assert wire.commit("g", "t", 3) == Error.NOT_COORDINATOR

    old.kill()
    new = await_leader(group.followers)
    assert new_producer(new) not in (producer, -1)
    with Wire(new.kafka) as wire:
        assert wire.produce("t", sent) == (0, 0)
        assert wire.read("t") == numbered(3)
        assert wire.committed("g", "t") == (2, "note")
