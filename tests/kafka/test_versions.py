"""Every advertised version of every API does its work, and answers in its own layout."""

import base64
import struct
from typing import Any

import pytest

from batches import batch
from brokers import Broker
from clients import numbered, untimed
from wire import (
    APIS,
    LATEST,
    TOPIC,
    Error,
    Wire,
    decode,
    fetch_request,
    framed,
    one_partition,
    only_partition,
    produce_request,
    records_of,
)

ADVERTISED = {key: (0, highest) for key, highest in APIS.values()}
# In a round, each API is at that version or else at its highest.
ROUNDS = range(max(highest for _, highest in APIS.values()) + 1)


class Round:
    def __init__(self, wire: Wire, number: int) -> None:
        self._wire, self.number = wire, number

    def __call__(self, api: str, **fields: Any) -> Any:
        response = self._wire.call(api, min(self.number, APIS[api][1]), **fields)
        assert not errors_in(response), (api, response)
        return response


def errors_in(part: Any) -> list[int]:
    if isinstance(part, list):
        return [code for each in part for code in errors_in(each)]
    fields = getattr(part, "__dict__", {})
    own = [fields["ErrorCode"]] if fields.get("ErrorCode") else []
    return own + [code for each in fields.values() for code in errors_in(each)]


def ranges(response: Any) -> dict[int, tuple[int, int]]:
    return {each.ApiKey: (each.MinVersion, each.MaxVersion) for each in response.ApiKeys}


@pytest.fixture(params=ROUNDS)
def call(request: pytest.FixtureRequest, wire: Wire) -> Round:
    return Round(wire, request.param)


def test_the_cluster_and_logging_in(broker: Broker, call: Round) -> None:
    software = {"ClientSoftwareName": "test", "ClientSoftwareVersion": "1"}
    assert ranges(call("ApiVersions", **software)) == ADVERTISED
    found = [*call("Metadata").Brokers, *call("DescribeCluster").Brokers]
    found.append(call("FindCoordinator", CoordinatorKey="g"))
    assert [f"{each.Host}:{each.Port}" for each in found] == [broker.kafka] * 3
    assert call("InitProducerId", ProducerID=-1, ProducerEpoch=-1).ProducerID >= 0
    with Wire(broker.kafka) as other:
        assert Round(other, call.number)("SaslHandshake", Mechanism="PLAIN").SupportedMechanisms
    with Wire(broker.kafka) as other:
        other.call("SaslHandshake", Mechanism="PLAIN")
        Round(other, call.number)("SaslAuthenticate", SASLAuthBytes=b"\0me\0any token")


def test_topics(call: Round) -> None:
    def resource(**fields: Any) -> list[dict[str, Any]]:
        return [{"ResourceType": TOPIC, "ResourceName": "t", **fields}]

    call("CreateTopics", Topics=[{"Topic": "t", "NumPartitions": 2, "ReplicationFactor": 1}])
    call("CreatePartitions", Topics=[{"Topic": "t", "Count": 3}])
    (topic,) = call("Metadata", Topics=None).Topics
    assert (topic.Topic, [each.Partition for each in topic.Partitions]) == ("t", [0, 1, 2])
    (directory,) = call("DescribeLogDirs", Topics=None).Dirs
    assert len(directory.Topics[0].Partitions) == 3

    for api, value in ("AlterConfigs", "5000"), ("IncrementalAlterConfigs", "6000"):
        call(api, Resources=resource(Configs=[{"Name": "retention.ms", "Value": value}]))
        asked = resource(ConfigNames=["retention.ms"])
        (described,) = call("DescribeConfigs", Resources=asked, IncludeSynonyms=True).Resources
        assert [(each.Name, each.Value) for each in described.Configs] == [("retention.ms", value)]
    call("DeleteTopics", TopicNames=["t"])
    assert not call("Metadata", Topics=None).Topics


def test_records(wire: Wire, call: Round) -> None:
    wire.create("t")
    wire.write("t", numbered(2))
    produce, fetch = produce_request("t", batch(numbered(3, 2))), fetch_request("t", 1)
    if call.number < 3:  # These would have older formats of record.
        assert errors_in(wire.call("Produce", call.number, **produce)) == [
            Error.UNSUPPORTED_VERSION
        ]
        wire.write("t", numbered(3, 2))
    else:
        assert only_partition(call("Produce", **produce)).BaseOffset == 2
    if call.number < 4:
        assert errors_in(wire.call("Fetch", call.number, **fetch)) == [Error.UNSUPPORTED_VERSION]
    else:
        fetched = only_partition(call("Fetch", **fetch))
        assert untimed(records_of(fetched))[-4:] == numbered(4, 1)
        assert fetched.HighWatermark == fetched.LastStableOffset == 5

    latest = one_partition("t", Timestamp=LATEST, CurrentLeaderEpoch=-1, MaxNumOffsets=1)
    end = only_partition(call("ListOffsets", ReplicaID=-1, Topics=latest))
    assert (end.OldStyleOffsets or [end.Offset]) == [5]
    trimmed = only_partition(call("DeleteRecords", Topics=one_partition("t", Offset=2)))
    assert trimmed.LowWatermark == 2


def test_groups(wire: Wire, call: Round) -> None:
    wire.create("t")
    wire.write("t", numbered(5))
    join: dict[str, Any] = {"Group": "g", "ProtocolType": "test", "SessionTimeoutMillis": 60_000}
    join |= {"RebalanceTimeoutMillis": 60_000, "Protocols": [{"Name": "p", "Metadata": b"wish"}]}
    joined = wire.call("JoinGroup", min(call.number, APIS["JoinGroup"][1]), **join)
    if call.number >= 4 and joined.ErrorCode == Error.MEMBER_ID_REQUIRED:
        joined = call("JoinGroup", MemberID=joined.MemberID, **join)
    assert (joined.ErrorCode, joined.LeaderID, joined.Protocol) == (0, joined.MemberID, "p")
    assert [base64.b64decode(each.ProtocolMetadata) for each in joined.Members] == [b"wish"]

    member = {"Group": "g", "MemberID": joined.MemberID, "Generation": joined.Generation}
    plan = [{"MemberID": joined.MemberID, "MemberAssignment": b"share"}]
    synced = call("SyncGroup", GroupAssignment=plan, ProtocolType="test", Protocol="p", **member)
    assert base64.b64decode(synced.MemberAssignment) == b"share"
    call("Heartbeat", **member)
    (group,) = call("DescribeGroups", Groups=["g"]).Groups
    assert (group.State, [each.ClientID for each in group.Members]) == ("Stable", ["test"])
    assert [(each.Group, each.ProtocolType) for each in call("ListGroups").Groups] == [
        ("g", "test")
    ]
    call("LeaveGroup", Group="g", MemberID=joined.MemberID, Members=[{"MemberID": joined.MemberID}])

    offset = one_partition("t", Offset=3, Metadata="note", LeaderEpoch=-1, Timestamp=-1)
    deletions: dict[str, dict[str, Any]] = {
        "OffsetDelete": {"Group": "g", "Topics": one_partition("t")},
        "DeleteGroups": {"Groups": ["g"]},
    }
    for api, fields in deletions.items():
        call("OffsetCommit", Group="g", Generation=-1, Topics=offset)
        asked = [{"Topic": "t", "Partitions": [0]}]
        found = only_partition(call("OffsetFetch", Group="g", Topics=asked))
        assert (found.Offset, found.Metadata) == (3, "note")
        call(api, **fields)
        assert wire.committed("g", "t") == (-1, "")


def test_a_later_api_versions_is_answered_in_the_first_layout(wire: Wire) -> None:
    key = APIS["ApiVersions"][0]
    wire.socket.sendall(framed(struct.pack(">hhih", key, 99, 7, -1) + b"as yet unknown"))
    frame = wire.receive_frame()
    response = decode("ApiVersions", 0, frame[4:])
    assert (frame[:4], response.ErrorCode) == (b"\0\0\0\7", Error.UNSUPPORTED_VERSION)
    assert ranges(response)[key] == ADVERTISED[key]
    assert wire.call("ApiVersions", 0).ErrorCode == 0
