"""TLS, certificates, tokens, rights and the safe defaults."""

import contextlib
import hashlib
import os
import pwd
import ssl
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from batches import batch
from brokers import Broker
from clients import Client, Record, numbered, refused, untimed
from harness import certify, run
from victim import KIB
from wire import TOPIC, Error, Wire, framed, one_partition, only_partition

TOKENS = {"writer": "read,append shared", "reader": "read shared", "sender": "append shared"}


@pytest.fixture(scope="module")
def files(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("security")
    certify(directory, "ca")
    certify(directory, "localhost", "ca")
    for name, issuer in ("app", "ca"), ("stranger", ""):
        certificate, key = certify(directory, name, issuer)
        (directory / f"{name}.pem").write_text(key.read_text() + certificate.read_text())
    rules = [
        f"user:{os.geteuid()} admin *",
    ]
    for token, rights in TOKENS.items():
        rules.append(f"token-sha256:{hashlib.sha256(token.encode()).hexdigest()} {rights}")
    (directory / "access").write_text("\n".join(rules))
    (directory / "certified").write_text("\n".join([*rules, "cert:app read,append app.*"]))
    return directory


class Secured(Broker):
    """It has TLS, the access file and two logs. `named` is the address in its certificate."""

    def __init__(self, files: Path, *flags: str, mutual: bool = False) -> None:
        tls = f"--tls-cert={files}/localhost.crt", f"--tls-key={files}/localhost.key"
        if mutual:
            flags += f"--tls-client-ca={files}/ca.crt", f"--access={files}/certified"
        super().__init__(*tls, f"--access={files}/access", *flags, start=False)
        self.named = self.kafka.replace("127.0.0.1", "localhost")
        self._authority = files / "ca.crt"
        self.start()
        for log in "shared", "app.events":
            self.ask("ring", "create", log)

    def command(self) -> list[str]:
        return [*super().command(), f"--kafka-advertise={self.named}"]

    def connect(self, identity: Path | None = None) -> Wire:
        tls = ssl.create_default_context(cafile=self._authority)
        if identity:
            tls.load_cert_chain(identity)
        return Wire(self.kafka, tls)


@contextlib.contextmanager
def logged_in(broker: Secured, token: str) -> Iterator[Wire]:
    with broker.connect() as wire:
        assert log_in(wire, token) == 0
        yield wire


def log_in(wire: Wire, token: str) -> int:
    assert wire.call("SaslHandshake", Mechanism="PLAIN").ErrorCode == 0
    return int(wire.call("SaslAuthenticate", SASLAuthBytes=f"\0me\0{token}".encode()).ErrorCode)


def check_round_trip(client: Client, topic: str) -> None:
    client.write(topic, numbered(3))
    assert untimed(client.subscribe(topic).take(3)) == numbered(3)


def test_rights_come_from_a_certificate(files: Path, client: Client) -> None:
    tls = {"authority": f"{files}/ca.crt", "identity": f"{files}/app.pem"}
    with Secured(files, mutual=True) as broker:
        check_round_trip(client.connect(broker.named, group="g", **tls), "app.events")
        with refused("authoriz"):
            client.connect(broker.named, **tls).write("shared", numbered(1))


def test_rights_come_from_a_token(files: Path, client: Client) -> None:
    with Secured(files) as broker:

        def connect(token: str, **more: str) -> Client:
            return client.connect(broker.named, authority=f"{files}/ca.crt", token=token, **more)

        check_round_trip(connect("writer", group="g"), "shared")
        with refused("authoriz"):
            connect("reader").write("shared", numbered(1, 3))
        connect("sender").write("shared", numbered(1, 3))
        with refused("authoriz"):
            client.subscribe("shared").take(1)
        if client.name != "kafka-python":  # It tries for 30 seconds, and then names no cause.
            with refused("authenticat"):
                connect("wrong").write("shared", numbered(1, 4))


def test_administration_needs_admin(files: Path) -> None:
    with Secured(files, "--kafka-auto-create=1") as broker, logged_in(broker, "writer") as wire:
        wire.write("shared", numbered(3))
        assert wire.commit("g", "shared", 1) == 0
        config = {"Name": "retention.ms", "Value": "1"}
        change = [{"ResourceType": TOPIC, "ResourceName": "shared", "Configs": [config]}]
        new = {"Topic": "new", "NumPartitions": 1, "ReplicationFactor": 1}
        results = [
            *wire.call("CreateTopics", Topics=[new]).Topics,
            *wire.call("Metadata", Topics=[{"Topic": "new"}], AllowAutoTopicCreation=True).Topics,
            *wire.call("CreatePartitions", Topics=[{"Topic": "shared", "Count": 2}]).Topics,
            *wire.call("DeleteTopics", TopicNames=["shared"]).Topics,
            *wire.call("AlterConfigs", Resources=change).Resources,
            *wire.call("IncrementalAlterConfigs", Resources=change).Resources,
            only_partition(wire.call("DeleteRecords", Topics=one_partition("shared", Offset=2))),
            only_partition(wire.call("OffsetDelete", Group="g", Topics=one_partition("shared"))),
        ]
        assert [each.ErrorCode for each in results] == [Error.TOPIC_AUTHORIZATION_FAILED] * 8
        (deleted,) = wire.call("DeleteGroups", Groups=["g"]).Groups
        assert deleted.ErrorCode == Error.GROUP_AUTHORIZATION_FAILED
        assert (wire.read("shared"), wire.committed("g", "shared")) == (numbered(3), (1, ""))


def test_nothing_shows_of_other_logs(files: Path) -> None:
    with Secured(files) as broker, logged_in(broker, "reader") as wire:
        broker.ask("ring", "cursor", "set", "app.events", "private")
        assert [each.Topic for each in wire.call("Metadata", Topics=None).Topics] == ["shared"]
        assert not wire.call("ListGroups").Groups
        assert not wire.call("OffsetFetch", Group="private", Topics=None).Topics
        (directory,) = wire.call("DescribeLogDirs", Topics=None).Dirs
        assert [each.Topic for each in directory.Topics] == ["shared"]
        for topic in "app.events", "absent":
            (found,) = wire.call("Metadata", Topics=[{"Topic": topic}]).Topics
            errors = found.ErrorCode, wire.fetch(topic, 0).ErrorCode, wire.commit("g", topic, 0)
            assert set(errors) == {Error.TOPIC_AUTHORIZATION_FAILED}


def test_a_group_is_closed_to_those_who_cannot_read_its_topics(
    files: Path, start_client: Callable[[str], Client]
) -> None:
    with Secured(files) as broker, logged_in(broker, "sender") as wire:
        wire.write("shared", numbered(1))
        settings = {"authority": f"{files}/ca.crt", "token": "reader", "group": "g"}
        start_client("franz-go").connect(broker.named, **settings).subscribe("shared").take(1)
        with logged_in(broker, "reader") as reader:
            (member,) = reader.call("DescribeGroups", Groups=["g"]).Groups[0].Members

        protocol = {"Name": "cooperative-sticky", "Metadata": member.ProtocolMetadata}
        join = {"ProtocolType": "consumer", "Protocols": [protocol], "SessionTimeoutMillis": 9000}
        results = [
            wire.call("JoinGroup", 3, Group="g", **join),
            wire.call("LeaveGroup", 2, Group="g", MemberID=member.MemberID),
            *wire.call("DescribeGroups", Groups=["g"]).Groups,
        ]
        assert [each.ErrorCode for each in results] == [Error.GROUP_AUTHORIZATION_FAILED] * 3


def test_a_caller_without_credentials_gets_nothing(files: Path) -> None:
    with Secured(files) as broker:
        with broker.connect() as wire:
            assert wire.produce("shared", batch(numbered(1)))[0] == Error.TOPIC_AUTHORIZATION_FAILED
            with pytest.raises((ConnectionError, ssl.SSLError)):
                wire.produce("shared", batch([Record("v" * 64 * KIB)]))
        with broker.connect() as wire:
            offer = wire.call("SaslHandshake", Mechanism="SCRAM-SHA-256")
            assert offer.ErrorCode == Error.UNSUPPORTED_SASL_MECHANISM
            assert offer.SupportedMechanisms == ["PLAIN"]
        with broker.connect() as wire:
            assert log_in(wire, "mistyped") == Error.SASL_AUTHENTICATION_FAILED
            with pytest.raises((ConnectionError, ssl.SSLError)):
                wire.call("Metadata")
        assert "mistyped" not in broker.output()


def test_a_caller_without_credentials_learns_and_holds_little(files: Path) -> None:
    with Secured(files) as broker, broker.connect() as wire:
        listed = wire.call("Metadata")
        assert (listed.ClusterID, listed.Topics or []) == (None, [])
        with pytest.raises((ConnectionError, ssl.SSLError)):
            wire.call("DeleteTopics", TopicNames=["t"] * 1000)


def test_only_a_reader_of_its_topics_joins_a_group(files: Path) -> None:
    def join(token: str, *topics: bytes) -> int:
        names = b"".join(len(topic).to_bytes(2, "big") + topic for topic in topics)
        protocol = {"Name": "range", "Metadata": len(topics).to_bytes(6, "big") + names}
        with logged_in(broker, token) as wire:
            fields: dict[str, Any] = {"ProtocolType": "consumer", "Protocols": [protocol]}
            return int(
                wire.call("JoinGroup", Group="g", SessionTimeoutMillis=9, **fields).ErrorCode
            )

    with Secured(files) as broker:
        denied = {join("sender"), join("sender", b"shared"), join("reader", b"app.events")}
        assert denied == {Error.GROUP_AUTHORIZATION_FAILED}
        assert join("reader", b"shared") == Error.MEMBER_ID_REQUIRED


def test_the_first_handshake_is_followed_by_a_bare_token(files: Path) -> None:
    with Secured(files) as broker, broker.connect() as wire:
        assert wire.call("SaslHandshake", 0, Mechanism="PLAIN").ErrorCode == 0
        wire.socket.sendall(framed(b"\0me\0writer"))
        assert wire.receive_frame() == b""
        wire.write("shared", numbered(1))


def test_only_the_authoritys_certificates_connect(files: Path) -> None:
    with Secured(files, mutual=True) as broker:
        for identity in None, files / "stranger.pem":
            with pytest.raises((ConnectionError, ssl.SSLError)), broker.connect(identity) as wire:
                wire.call("Metadata")
        with broker.connect(files / "app.pem") as wire:
            wire.write("app.events", numbered(1))


def test_an_open_address_needs_security(files: Path) -> None:
    def check(*flags: str) -> tuple[int, str]:
        with Broker("--kafka-listen=0.0.0.0:9092", *flags, "--check-config", start=False) as broker:
            checked = run(*broker.command())
        return checked.returncode, checked.stderr

    tls = f"--tls-cert={files}/localhost.crt", f"--tls-key={files}/localhost.key"
    access = f"--access={files}/access"
    for too_little in (), tls, (access,):
        status, complaint = check(*too_little)
        assert status != 0
        assert "--insecure" in complaint
    assert check(*tls, access)[0] == check("--insecure")[0] == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_local_user_is_refused(broker: Broker, wire: Wire) -> None:
    wire.create("t")
    os.seteuid(pwd.getpwnam("nobody").pw_uid)
    try:
        other = Wire(broker.kafka)
    finally:
        os.seteuid(0)
    with other, contextlib.suppress(ConnectionError):
        assert other.produce("t", batch(numbered(1)))[0] == Error.TOPIC_AUTHORIZATION_FAILED
    wire.write("t", numbered(1))
