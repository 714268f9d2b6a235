"""The ops of a driver, with confluent-kafka."""

from functools import cached_property
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic


class Driver:
    def __init__(self) -> None:
        self._settings: dict[str, Any] = {}
        self._delivered: list[Message] = []
        self._revoked: list[int] = []

    @cached_property
    def _producer(self) -> Producer:
        return Producer(self._settings)

    @cached_property
    def _consumer(self) -> Consumer:
        # It wants a group even if it joins none.
        return Consumer({"group.id": "unused", "enable.auto.commit": self._joins} | self._settings)

    @property
    def _joins(self) -> bool:
        return "group.id" in self._settings

    def configure(self, settings: dict[str, Any]) -> None:
        def give_up_on_login(error: KafkaError) -> None:
            if error.code() == KafkaError._AUTHENTICATION:
                raise KafkaException(error)

        self._settings = settings | {"error_cb": give_up_on_login}

    def close(self) -> None:
        if "_consumer" in vars(self):
            self._consumer.close()

    def create(self, topic: str, partitions: int) -> None:
        admin = AdminClient(self._settings)
        admin.create_topics([NewTopic(topic, partitions)])[topic].result()

    def produce(self, topic: str, records: list[dict[str, Any]]) -> None:
        for each in records:
            self._producer.produce(
                topic,
                each["value"],
                each["key"],
                each["partition"],
                on_delivery=lambda _, message: self._delivered.append(message),
                timestamp=each["time"] or 0,
                headers=[(name, value) for name, value in each["headers"]],
            )

    def flush(self) -> dict[str, Any]:
        while len(self._producer):  # Unlike its flush(), this ends when a callback raises.
            self._producer.poll(0.1)
        delivered, self._delivered = self._delivered, []
        return {"offsets": [_checked(message).offset() for message in delivered]}

    def transact(self) -> None:
        self._producer.init_transactions()

    def subscribe(self, topic: str, partitions: int) -> None:
        def note(_: Consumer, lost: list[TopicPartition]) -> None:
            self._revoked += [each.partition for each in lost]

        if self._joins:
            self._consumer.subscribe([topic], on_revoke=note)
        else:
            self._consumer.assign([TopicPartition(topic, n) for n in range(partitions)])

    def poll(self) -> dict[str, Any]:
        records = [
            [m.value(), m.key(), m.headers() or [], m.timestamp()[1], m.partition(), m.offset()]
            for m in map(_checked, self._consumer.consume(1000, 0.1))
        ]
        assigned = [each.partition for each in self._consumer.assignment()]
        return {"records": records, "assigned": assigned, "revoked": self._revoked}

    def commit(self) -> None:
        try:
            self._consumer.commit(asynchronous=False)
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError._NO_OFFSET:  # Its timer was first.
                raise

    def offset_at(self, topic: str, time: int) -> dict[str, Any]:
        (found,) = self._consumer.offsets_for_times([TopicPartition(topic, 0, time)])
        return {"offset": found.offset}


def _checked(message: Message) -> Message:
    if message.error():
        raise KafkaException(message.error())
    return message
