"""The ops of a driver, with kafka-python."""

import time
import traceback
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    TopicPartition,
)
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import KafkaConnectionError


class Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.revoked: list[int] = []

    def on_partitions_assigned(self, assigned: Any) -> None:
        """poll() asks the consumer instead."""

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.revoked += [each.partition for each in revoked]


class Driver:
    def __init__(self) -> None:
        self._settings: dict[str, Any] = {}
        self._sent: list[Any] = []
        self._listener = Listener()
        self._thread = ThreadPoolExecutor(1)  # The consumer's, once it has subscribed.
        self._polled: deque[Any] = deque()
        self._assigned: list[int] = []
        self._failure: Exception | None = None

    def _make(self, kind: Any) -> Any:
        known = self._settings.keys() & kind.DEFAULT_CONFIG.keys()
        return kind(**{name: self._settings[name] for name in known})

    @cached_property
    def _producer(self) -> Any:
        return self._make(KafkaProducer)

    @cached_property
    def _consumer(self) -> Any:
        return self._make(KafkaConsumer)

    def configure(self, settings: dict[str, Any]) -> None:
        self._settings = {name.replace(".", "_"): value for name, value in settings.items()}
        self._settings["bootstrap_servers"] = settings["bootstrap.servers"].split(",")
        if settings.get("compression.type") == "none":
            self._settings["compression_type"] = None
        if "partition.assignment.strategy" in settings:
            self._settings["partition_assignment_strategy"] = [CooperativeStickyAssignor]

    def close(self) -> None:
        if "_producer" in vars(self):
            self._producer.close(timeout=0)
        if "_consumer" in vars(self):
            self._thread.submit(self._consumer.close).result()
        self._thread.shutdown(cancel_futures=True)

    def create(self, topic: str, partitions: int) -> None:
        with self._make(KafkaAdminClient) as admin:
            admin.create_topics({topic: {"num_partitions": partitions}})

    def produce(self, topic: str, records: list[dict[str, Any]]) -> None:
        for each in records:
            headers = [(name, _encode(value)) for name, value in each["headers"]]
            value, key = _encode(each["value"]), _encode(each["key"])
            sent = self._producer.send(topic, value, key, headers, each["partition"], each["time"])
            self._sent.append(sent)

    def flush(self) -> dict[str, Any]:
        sent, self._sent = self._sent, []
        return {"offsets": [result.get().offset for result in sent]}

    def transact(self) -> None:
        self._producer.init_transactions()

    def subscribe(self, topic: str, partitions: int) -> None:
        if "group_id" in self._settings:
            self._consumer.subscribe([topic], listener=self._listener)
        else:
            self._consumer.assign([TopicPartition(topic, n) for n in range(partitions)])
        self._thread.submit(self._keep_polling)

    def _keep_polling(self) -> None:
        """It discards a join that ends between two polls, so there must be no pause."""
        try:
            for batch in self._consumer.poll(1000).values():
                self._polled += batch
            self._assigned = [each.partition for each in self._consumer.assignment()]
        except KafkaConnectionError:  # It passes some on while its coordinator is away.
            traceback.print_exc()
        except Exception as failure:
            self._failure = failure
            return
        self._thread.submit(self._keep_polling)

    def poll(self) -> dict[str, Any]:
        time.sleep(0.1)
        if self._failure:
            raise self._failure
        fresh = [self._polled.popleft() for _ in range(len(self._polled))]
        records = [[r.value, r.key, r.headers, r.timestamp, r.partition, r.offset] for r in fresh]
        return {"records": records, "assigned": self._assigned, "revoked": self._listener.revoked}

    def commit(self) -> None:
        self._thread.submit(self._consumer.commit).result()

    def offset_at(self, topic: str, time: int) -> dict[str, Any]:
        (found,) = self._consumer.offsets_for_times({TopicPartition(topic, 0): time}).values()
        return {"offset": found.offset if found else -1}


def _encode(text: str | None) -> bytes | None:
    return None if text is None else text.encode()
