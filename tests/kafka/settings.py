"""Puts a scenario's settings into each client's words. The rest stay at the client's defaults.

    servers               The bootstrap list
    codec, idempotent     For the producer. Most clients are idempotent anyway
    transaction           A transactional id
    authority, identity   PEM files: whom to trust, and a key with its certificate
    token                 The password for SASL PLAIN
    group, instance       A group to join, and a static member's name
    rebalance             "eager" or "cooperative"
    session, heartbeat    In milliseconds
    outages               The daemon will be away. Only KafkaJS would otherwise soon give up

Every consumer starts at the oldest record, unless its group has an offset.
"""

from typing import Any

Settings = dict[str, Any]

_SHARED_NAMES = {
    "servers": "bootstrap.servers",
    "codec": "compression.type",
    "idempotent": "enable.idempotence",
    "transaction": "transactional.id",
    "group": "group.id",
    "instance": "group.instance.id",
    "session": "session.timeout.ms",
    "heartbeat": "heartbeat.interval.ms",
}
_PROTOCOLS = [["PLAINTEXT", "SSL"], ["SASL_PLAINTEXT", "SASL_SSL"]]


def _properties(settings: Settings, cooperative: str, **own: Settings) -> Settings:
    """`own` has the properties that follow from a setting, where the clients differ."""
    made = {name: settings[ours] for ours, name in _SHARED_NAMES.items() if ours in settings}
    made["auto.offset.reset"] = "earliest"
    made["security.protocol"] = _PROTOCOLS["token" in settings]["authority" in settings]
    if "token" in settings:
        made["sasl.mechanism"] = "PLAIN"
    if settings.get("rebalance") == "cooperative":
        made["partition.assignment.strategy"] = cooperative
    for ours in own.keys() & settings.keys():
        made |= {name: pattern.format(settings[ours]) for name, pattern in own[ours].items()}
    return made


def for_java(settings: Settings) -> Settings:
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    return _properties(
        settings,
        cooperative="org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
        authority={"ssl.truststore.type": "PEM", "ssl.truststore.location": "{}"},
        identity={"ssl.keystore.type": "PEM", "ssl.keystore.location": "{}"},
        token={"sasl.jaas.config": module + ' required username="anyone" password="{}";'},
    )


def for_librdkafka(settings: Settings) -> Settings:
    return _properties(
        settings,
        cooperative="cooperative-sticky",
        authority={"ssl.ca.location": "{}"},
        identity={"ssl.certificate.location": "{}", "ssl.key.location": "{}"},
        token={"sasl.username": "anyone", "sasl.password": "{}"},
    )


def for_kafka_python(settings: Settings) -> Settings:
    return _properties(
        settings,
        cooperative="cooperative-sticky",
        authority={"ssl.cafile": "{}"},
        identity={"ssl.certfile": "{}", "ssl.keyfile": "{}"},
        token={"sasl.plain.username": "anyone", "sasl.plain.password": "{}"},
    )
