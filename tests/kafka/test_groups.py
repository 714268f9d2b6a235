"""Consumer groups, with each stock client."""

import pytest

from brokers import Broker, native
from clients import NAMES, Client, every_client_but, numbered, untimed
from harness import eventually
from wire import Wire

PARTITIONS = {0, 1, 2, 3}


def share(*members: Client) -> None:
    """Polls them until each has an equal part of the topic."""

    def is_shared() -> bool:
        parts = [member.poll().assigned for member in members]
        return set().union(*parts) == PARTITIONS and {len(p) * len(parts) for p in parts} == {4}

    eventually(is_shared)


def check_each_reads_its_part(wire: Wire, first: int, *members: Client) -> None:
    for partition in PARTITIONS:
        wire.write("t", numbered(5, first, partition))
    for member in members:
        expected = [each for n in sorted(member.assigned) for each in numbered(5, first, n)]
        assert untimed(member.take(len(expected))) == expected


def test_a_group_resumes_at_its_cursor(broker: Broker, wire: Wire, client: Client) -> None:
    wire.create("t")
    wire.write("t", numbered(10))
    client.connect(broker.kafka, group="billing").subscribe("t")
    assert untimed(client.take(10)) == numbered(10)
    client.driver.commit()
    client.connect(broker.kafka)
    wire.write("t", numbered(5, 10))

    (cursor,) = native(broker, "cursor", "list", "t")
    assert (cursor["name"], cursor["next_lsn"], cursor["lag"]) == ("billing", 11, 5)
    lag = 'firmlog_cursor_lag_records{log="t",cursor="billing",holds="false"}'
    eventually(lambda: broker.scrape().get(lag) == 5)

    broker.cli("cursor", "set", "t", "billing", "9")
    client.connect(broker.kafka, group="billing").subscribe("t")
    assert untimed(client.take(7)) == numbered(7, 8)


@pytest.mark.parametrize(
    ("client", "rebalance"),
    [(name, "eager") for name in NAMES] + [(n, "cooperative") for n in NAMES if n != "kafkajs"],
    indirect=["client"],
)
def test_members_come_and_go(
    broker: Broker, wire: Wire, client: Client, peer: Client, rebalance: str
) -> None:
    wire.create("t", 4)
    share(client.connect(broker.kafka, group="g", rebalance=rebalance).subscribe("t"))
    share(client, peer.connect(broker.kafka, group="g", rebalance=rebalance).subscribe("t"))
    assert set(client.revoked) == (PARTITIONS if rebalance == "eager" else peer.assigned)
    check_each_reads_its_part(wire, 0, client, peer)
    metrics = broker.scrape()
    assert (metrics["firmlog_kafka_groups"], metrics["firmlog_kafka_members"]) == (1, 2)

    client.driver.commit()
    peer.driver.commit()
    peer.connect(broker.kafka)
    share(client)
    check_each_reads_its_part(wire, 5, client)


@every_client_but("kafkajs")
def test_a_static_member_returns_without_a_rebalance(
    broker: Broker, wire: Wire, client: Client, peer: Client
) -> None:
    def join(member: Client, instance: str) -> Client:
        settings = {"group": "g", "instance": instance, "rebalance": "eager", "heartbeat": 300}
        return member.connect(broker.kafka, **settings).subscribe("t")

    wire.create("t", 4)
    share(join(client, "stays"))
    share(client, join(peer, "restarts"))
    before = peer.assigned, client.revoked, broker.scrape()["firmlog_kafka_rebalances_total"]
    assert before[2] >= 2

    share(client, join(peer, "restarts"))
    check_each_reads_its_part(wire, 0, client, peer)
    after = peer.assigned, client.revoked, broker.scrape()["firmlog_kafka_rebalances_total"]
    assert after == before


def test_the_partitions_of_a_dead_member_pass_on(
    broker: Broker, wire: Wire, client: Client, peer: Client
) -> None:
    wire.create("t", 4)
    client.connect(broker.kafka, group="g", heartbeat=300).subscribe("t")
    peer.connect(broker.kafka, group="g", heartbeat=300, session=6000).subscribe("t")
    share(client, peer)
    peer.driver.kill()
    share(client)
    check_each_reads_its_part(wire, 0, client)
    assert broker.scrape()["firmlog_kafka_members"] == 1
