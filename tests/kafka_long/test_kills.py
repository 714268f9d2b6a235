"""Kafka's verifiable producers and consumers, while the daemon that serves them is killed."""

import os
import random
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from brokers import Broker, kafka_address, running_brokers
from group import refusal_of
from harness import Daemon, eventually
from programs import bodies
from verifiable import GROUP, PARTITIONS, TOPIC, Consumer, Event, Producer
from victim import Rpc

KILLS = 50
FLAGS = f"--kafka-auto-create={PARTITIONS}", "--medium=block"

Stored = dict[tuple[int, int], str]  # By partition and offset.


def place_of(record: Event) -> tuple[int, int]:
    return record["partition"], record["offset"]


def await_progress(producers: list[Producer], consumers: list[Consumer]) -> None:
    """Waits until each producer is answered, and the group commits, from now on."""
    now = time.time() * 1000
    producers[0].wait_until(lambda: all(latest(p.records()) > now for p in producers))
    consumers[0].wait_until(lambda: any(latest(c.commits()) > now for c in consumers))


def latest(events: list[Event]) -> int:
    return int(events[-1]["timestamp"]) if events else 0


def check_producers(producers: list[Producer], stored: Stored) -> None:
    """The logs hold what was acknowledged, where it was said to be, in order, and nothing else."""
    acknowledged = [record for producer in producers for record in producer.records()]
    assert len(acknowledged) == len(stored)
    assert all(stored.get(place_of(record)) == record["value"] for record in acknowledged)
    for producer in producers:
        sent = [(place_of(r), int(r["value"].split(".")[1])) for r in producer.records()]
        assert sorted(number for _, number in sent) == list(range(len(sent)))
        for partition in range(PARTITIONS):
            numbers = [number for place, number in sorted(sent) if place[0] == partition]
            assert numbers
            assert numbers == sorted(numbers)


def check_consumers(consumers: list[Consumer], stored: Stored) -> None:
    """They saw every record, and nothing else."""
    seen = {(place_of(r), r["value"]) for consumer in consumers for r in consumer.records()}
    assert seen == set(stored.items())


def check_commits(consumer: Consumer) -> None:
    """No acknowledged commit was lost, or the consumer would have been sent back before it."""
    committed: dict[int, int] = {}
    for event in sorted(consumer.records() + consumer.commits(), key=lambda e: e["position"]):
        if "offsets" in event:
            committed.update(map(place_of, event["offsets"]))
        else:
            assert event["offset"] >= committed.get(event["partition"], 0), event


def verify(directory: Path, address: str, assignor: str, strike: Callable[[], Daemon]) -> None:
    """`strike` kills a daemon, and returns the one that then serves."""
    dice = random.Random(os.environ.get("FIRMLOG_SEED", "1"))
    with ExitStack() as stack:
        producers = [Producer(directory, address, number) for number in (1, 2)]
        consumers = [Consumer(directory, address, assignor, number) for number in (1, 2)]
        for program in (*producers, *consumers):
            stack.enter_context(program)
        await_progress(producers, consumers)
        for _ in range(KILLS):
            time.sleep(dice.uniform(0, 0.5))
            daemon = strike()
            await_progress(producers, consumers)
        for producer in producers:
            assert producer.events("producer_send_error") == []
            producer.stop()

        logs = [f"{TOPIC}:{partition}" for partition in range(PARTITIONS)]
        values = [bodies(daemon, log) for log in logs]
        rpc = Rpc(daemon)

        def committed() -> list[int]:
            return [rpc.GetCursor(log=log, cursor=GROUP).cursor.next_lsn - 1 for log in logs]

        consumers[0].wait_until(lambda: committed() == [len(each) for each in values])
        for consumer in consumers:
            consumer.stop()
            assert consumer.records()

    stored = {(p, offset): v for p, each in enumerate(values) for offset, v in enumerate(each)}
    check_producers(producers, stored)
    check_consumers(consumers, stored)
    for consumer in consumers:
        check_commits(consumer)
    print(f"{KILLS} kills, {len(stored):,} records")


def test_a_lone_daemon_is_killed(tmp_path: Path) -> None:
    with Broker(*FLAGS) as broker:

        def strike() -> Daemon:
            broker.restart()
            return broker

        verify(tmp_path, broker.kafka, "RangeAssignor", strike)


def test_the_leader_of_a_group_is_killed(tmp_path: Path) -> None:
    with running_brokers(*FLAGS) as group:

        def strike() -> Daemon:
            group.leader.kill()
            # Only then does it return, or it might lead again.
            eventually(lambda: any(refusal_of(member) is None for member in group.followers))
            group.settle()
            return group.leader

        group.settle()
        verify(tmp_path, kafka_address(*group.members), "CooperativeStickyAssignor", strike)
