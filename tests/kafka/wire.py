"""A connection that sends exactly what a test says. franz-go's kmsg lays out the messages."""

import base64
import collections
import enum
import functools
import json
import select
import socket
import ssl
import struct
from types import SimpleNamespace
from typing import Any

from batches import batch, unpack
from clients import Record, start_driver, untimed
from harness import PATIENCE_SECONDS, Driver
from victim import MIB

# Each API's key, and its highest version.
APIS = {
    "Produce": (0, 9),
    "Fetch": (1, 12),
    "ListOffsets": (2, 6),
    "Metadata": (3, 9),
    "OffsetCommit": (8, 8),
    "OffsetFetch": (9, 7),
    "FindCoordinator": (10, 3),
    "JoinGroup": (11, 7),
    "Heartbeat": (12, 4),
    "LeaveGroup": (13, 4),
    "SyncGroup": (14, 5),
    "DescribeGroups": (15, 5),
    "ListGroups": (16, 5),
    "SaslHandshake": (17, 1),
    "ApiVersions": (18, 3),
    "CreateTopics": (19, 5),
    "DeleteTopics": (20, 5),
    "DeleteRecords": (21, 2),
    "InitProducerId": (22, 4),
    "DescribeConfigs": (32, 4),
    "AlterConfigs": (33, 2),
    "DescribeLogDirs": (35, 2),
    "SaslAuthenticate": (36, 2),
    "CreatePartitions": (37, 3),
    "DeleteGroups": (42, 2),
    "IncrementalAlterConfigs": (44, 1),
    "OffsetDelete": (47, 0),
    "DescribeCluster": (60, 0),
}
EARLIEST, LATEST = -2, -1
TOPIC = "TOPIC"  # The type of resource.


class Error(enum.IntEnum):
    OFFSET_OUT_OF_RANGE = 1
    CORRUPT_MESSAGE = 2
    UNKNOWN_TOPIC_OR_PARTITION = 3
    NOT_LEADER_OR_FOLLOWER = 6
    MESSAGE_TOO_LARGE = 10
    OFFSET_METADATA_TOO_LARGE = 12
    NOT_COORDINATOR = 16
    INVALID_REQUIRED_ACKS = 21
    ILLEGAL_GENERATION = 22
    INCONSISTENT_GROUP_PROTOCOL = 23
    UNKNOWN_MEMBER_ID = 25
    REBALANCE_IN_PROGRESS = 27
    TOPIC_AUTHORIZATION_FAILED = 29
    GROUP_AUTHORIZATION_FAILED = 30
    UNSUPPORTED_SASL_MECHANISM = 33
    UNSUPPORTED_VERSION = 35
    POLICY_VIOLATION = 44
    OUT_OF_ORDER_SEQUENCE_NUMBER = 45
    INVALID_PRODUCER_EPOCH = 47
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53
    SASL_AUTHENTICATION_FAILED = 58
    MEMBER_ID_REQUIRED = 79
    FENCED_INSTANCE_ID = 82
    INVALID_RECORD = 87


@functools.cache
def _tables() -> Driver:
    return start_driver("franz-go")


def framed(payload: bytes) -> bytes:
    return struct.pack(">i", len(payload)) + payload


def decode(api: str, version: int, body: bytes) -> Any:
    """Has kmsg's names for the fields. Bytes are in base64."""
    fields = _tables().decode(api=APIS[api][0], version=version, body=body).fields
    return json.loads(fields, object_hook=lambda each: SimpleNamespace(**each))


def one_partition(topic: str, partition: int = 0, **fields: Any) -> list[dict[str, Any]]:
    return [{"Topic": topic, "Partitions": [{"Partition": partition, **fields}]}]


def only_partition(response: Any) -> Any:
    (topic,) = response.Topics
    (partition,) = topic.Partitions
    return partition


def records_of(fetched: Any) -> list[Record]:
    return unpack(base64.b64decode(fetched.RecordBatches or ""), fetched.Partition)


def produce_request(topic: str, data: bytes, partition: int = 0, **changes: Any) -> dict[str, Any]:
    topics = one_partition(topic, partition, Records=data)
    return {"Acks": -1, "TimeoutMillis": 60_000, "Topics": topics} | changes


def fetch_request(topic: str, offset: int, limit: int = 8 * MIB, **changes: Any) -> dict[str, Any]:
    unknown = dict.fromkeys(["CurrentLeaderEpoch", "LastFetchedEpoch", "LogStartOffset"], -1)
    unknown["HighWatermark"] = 2**63 - 1  # The default, which kmsg leaves out.
    topics = one_partition(topic, FetchOffset=offset, PartitionMaxBytes=limit, **unknown)
    return {"ReplicaID": -1, "MaxBytes": 8 * MIB, "SessionEpoch": -1, "Topics": topics} | changes


class Wire:
    """A request is of the highest version, unless one is given."""

    def __init__(self, address: str, tls: ssl.SSLContext | None = None) -> None:
        host, port = address.split(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self._count = 0
        self._owed: collections.deque[tuple[int, str, int, bool]] = collections.deque()

    def __enter__(self) -> "Wire":
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def frame(self, api: str, version: int | None = None, **fields: Any) -> bytes:
        """A request, whose answer receive() will then expect."""
        key, highest = APIS[api]
        version = highest if version is None else version
        made = _tables().encode(api=key, version=version, fields=fields)
        self._count += 1
        if fields.get("Acks") != 0:
            self._owed.append((self._count, api, version, made.flexible and api != "ApiVersions"))
        header = struct.pack(">hhih4s", key, version, self._count, 4, b"test")
        return framed(header + bytes(made.flexible) + made.body)

    def send(self, api: str, version: int | None = None, **fields: Any) -> None:
        self.socket.sendall(self.frame(api, version, **fields))

    def receive_frame(self) -> bytes:
        return self._read(int.from_bytes(self._read(4), "big"))

    def receive(self) -> Any:
        number, api, version, has_tags = self._owed.popleft()
        header, frame = struct.pack(">i", number) + bytes(has_tags), self.receive_frame()
        assert frame[: len(header)] == header
        return decode(api, version, frame[len(header) :])

    def call(self, api: str, version: int | None = None, **fields: Any) -> Any:
        self.send(api, version, **fields)
        return self.receive()

    def is_silent(self) -> bool:
        """Whether nothing comes for a moment."""
        return not select.select([self.socket], [], [], 0.3)[0]

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data))):
                raise ConnectionResetError("the daemon has closed the connection")
            data += more
        return bytes(data)

    def create(
        self, topic: str, partitions: int = 1, configs: dict[str, str] | None = None
    ) -> None:
        wanted = {"Topic": topic, "NumPartitions": partitions, "ReplicationFactor": -1}
        wanted["Configs"] = [{"Name": n, "Value": v} for n, v in (configs or {}).items()]
        (made,) = self.call("CreateTopics", Topics=[wanted], TimeoutMillis=60_000).Topics
        assert made.ErrorCode == 0, made

    def produce(self, topic: str, data: bytes, partition: int = 0) -> tuple[int, int]:
        """The error code and the first offset."""
        result = only_partition(self.call("Produce", **produce_request(topic, data, partition)))
        return result.ErrorCode, result.BaseOffset

    def write(self, topic: str, records: list[Record]) -> None:
        """To one partition, at the offsets that the records expect."""
        assert self.produce(topic, batch(records), records[0].partition) == (0, records[0].offset)

    def fetch(self, topic: str, offset: int, **changes: Any) -> Any:
        return only_partition(self.call("Fetch", **fetch_request(topic, offset, **changes)))

    def read(self, topic: str) -> list[Record]:
        """All of partition 0, without the times."""
        records: list[Record] = []
        first, end = self.offset_at(topic, EARLIEST), self.offset_at(topic, LATEST)
        while first + len(records) < end:
            more = records_of(self.fetch(topic, first + len(records)))
            assert more
            records += more
        return untimed(records)

    def offset_at(self, topic: str, time: int, partition: int = 0) -> int:
        topics = one_partition(topic, partition, Timestamp=time, CurrentLeaderEpoch=-1)
        found = only_partition(self.call("ListOffsets", ReplicaID=-1, Topics=topics))
        assert found.ErrorCode == 0, found
        return int(found.Offset)

    def commit(self, group: str, topic: str, offset: int, note: str = "", **member: Any) -> int:
        """The error code. By default it is from no member."""
        topics = one_partition(topic, Offset=offset, Metadata=note, LeaderEpoch=-1)
        fields: dict[str, Any] = {"Group": group, "Generation": -1, "Topics": topics}
        return int(only_partition(self.call("OffsetCommit", **fields | member)).ErrorCode)

    def committed(self, group: str, topic: str) -> tuple[int, str]:
        topics = [{"Topic": topic, "Partitions": [0]}]
        found = only_partition(self.call("OffsetFetch", Group=group, Topics=topics))
        assert found.ErrorCode == 0, found
        return found.Offset, found.Metadata or ""
