"""The peers, each set to sync before it acknowledges, and the limits of the machine."""

import json
import os
import shutil
from dataclasses import replace

from peers.server import BenchError, Command, Server, Setup, free_port, output_of
from peers.work import WORKS, Sample, Work

NATS_CONFIG = """\
listen: "{address}"
jetstream {{ store_dir: {directory}, sync_interval: "{sync_interval}" }}
"""

KAFKA_CONFIG = """\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{controller}
listeners=PLAINTEXT://{address},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{address}
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs={directory}
offsets.topic.replication.factor=1
group.initial.rebalance.delay.ms=0
socket.send.buffer.bytes=-1
socket.receive.buffer.bytes=-1
broker.session.timeout.ms=3600000
"""
# Its compiler needs many requests, more than many records.
KAFKA_WARMUP_SECONDS = {"one": 20, "separate": 10, "shared": 6, "read": 6, "follow": 5}
JAVA_WARMUP_SECONDS = 3

AERON_PROPERTIES = (
    "threading.mode=SHARED",
    "archive.threading.mode=SHARED",
    "archive.file.sync.level=1",
    "archive.catalog.file.sync.level=1",
    "archive.control.channel.enabled=false",
    "archive.control.response.channel=aeron:ipc",
    "archive.replication.channel=aeron:udp?endpoint=127.0.0.1:0",
    "archive.recording.events.enabled=false",
)


def java(setup: Setup) -> list[str]:
    built = setup.build / "peers/java"
    return [
        "java",
        "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED",
        "--add-opens=java.base/java.util.zip=ALL-UNNAMED",
        "-Dagrona.disable.bounds.checks=true",
        # Aeron is stopped between its rounds.
        *("-Daeron.client.liveness.timeout=600s", "-Daeron.publication.unblock.timeout=900s"),
        *("-Daeron.driver.timeout=600000", "-Daeron.archive.session.liveness.check.interval=600s"),
        *("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"),
        *("-cp", f"{built}/classes:{built}/dependency/*"),
    ]


def valkey_server(setup: Setup) -> str:
    path = f"{setup.build}/peers/valkey/bin:{os.environ['PATH']}"
    found = shutil.which("valkey-server", path=path) or shutil.which("redis-server")
    if found is None:
        raise BenchError("there is neither valkey-server nor redis-server")
    return found


def server_versions(setup: Setup) -> list[str]:
    return [
        output_of([setup.program("firmlogd"), "--version"]).strip(),
        output_of([setup.program("nats-server"), "--version"]).strip(),
        output_of([valkey_server(setup), "--version"]).split(" sha=")[0],
    ]


def jar_versions(setup: Setup, *prefixes: str) -> list[str]:
    jars = setup.build / "peers/java/dependency"
    return [jar.stem for prefix in prefixes for jar in jars.glob(f"{prefix}*.jar")]


def java_version() -> str:
    return output_of(["java", "--version"]).splitlines()[0]


def versions(setup: Setup) -> list[str]:
    ours, *theirs = server_versions(setup)
    return [ours, *jar_versions(setup, "aeron-all", "kafka_"), *theirs, java_version()]


class Nats(Server):
    def start(self) -> None:
        self.start_syncing("always")

    def start_syncing(self, sync_interval: str) -> None:
        config = self.scratch / "nats.conf"
        directory = json.dumps(str(self.directory), ensure_ascii=False)
        config.write_text(
            NATS_CONFIG.format(
                address=self.address, directory=directory, sync_interval=sync_interval
            )
        )
        self.launch([self.setup.program("nats-server"), "-c", config])

    def restart(self) -> None:
        self.stop()
        self.start()

    def load_command(self) -> Command:
        return self.go_load("nats", self.address)


class Valkey(Server):
    def start(self) -> None:
        listening: Command = ["--port", str(self.port)]
        if self.tls:
            certificate, key = self.certificate()
            listening = [
                *("--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"),
                *("--tls-cert-file", certificate, "--tls-key-file", key),
            ]
        self.launch(
            [
                valkey_server(self.setup),
                *("--bind", "127.0.0.1", *listening, "--dir", self.directory),
                *("--appendonly", "yes", "--appendfsync", "always"),
                *("--save", "", "--auto-aof-rewrite-percentage", "0"),
            ]
        )

    def load_command(self) -> Command:
        return self.go_load("valkey", self.address)


class Kafka(Server):
    lasting = True
    syncs = True

    def start(self) -> None:
        config = self.scratch / "kafka.properties"
        config.write_text(
            KAFKA_CONFIG.format(
                address=self.address,
                controller=f"127.0.0.1:{free_port()}",
                directory=self.directory,
            )
            + ("log.flush.interval.messages=1\n" if self.syncs else "")
        )
        tool = [*java(self.setup), "kafka.tools.StorageTool"]
        output_of([*tool, "format", "-t", "MkU3OEVBNTcwNTJENDM2Qk", "-c", config])
        self.launch([*java(self.setup), "kafka.Kafka", config])

    def load_command(self) -> Command:
        return [*java(self.setup), "peers.Load", "kafka", self.address]

    def warm_up(self, work: Work) -> None:
        seconds = {WORKS[name]: seconds for name, seconds in KAFKA_WARMUP_SECONDS.items()}
        if share := self.setup.plan.java_warmup:
            self.run(work, 0, share * seconds.get(work, JAVA_WARMUP_SECONDS))


class Aeron(Server):
    def start(self) -> None:
        properties = (
            *AERON_PROPERTIES,
            f"dir={self.scratch}/aeron",
            f"archive.dir={self.directory}",
        )
        self.launch(
            [
                *java(self.setup),
                *(f"-Daeron.{setting}" for setting in properties),
                "io.aeron.archive.ArchivingMediaDriver",
            ],
            ready=(self.directory / "archive.catalog").exists,
        )

    def load_command(self) -> Command:
        return [*java(self.setup), "peers.Load", "aeron", self.scratch / "aeron"]

    def warm_up(self, work: Work) -> None:
        # Mostly at rates that do not fill the memory.
        if seconds := self.setup.plan.java_warmup * JAVA_WARMUP_SECONDS:
            self.run(WORKS["one"], 0, seconds * 0.3)
            self.run(Work(depth=64, rate=200_000), 0, seconds * 0.5)
            self.run(work, 0, seconds * 0.2)


class Floor(Server):
    """The least that a gRPC server can do, under load from firmlog's Go client."""

    def start(self) -> None:
        self.launch([self.setup.program("peers_floor"), str(self.port), self.directory / "journal"])

    def load_command(self) -> Command:
        return self.go_load("firmlog", self.address)


class Barrier(Server):
    """The least that makes a record durable: a direct write, or a copy and a fence."""

    def start(self) -> None:
        pass

    def drive(self, work: Work, warmup: float, seconds: float) -> Sample:
        work = replace(work, kind="device" if self.medium == "disk" else "barrier")
        return self.peers_load(str(self.directory), work, warmup, seconds)


class PlainFile(Barrier):
    """One thread that does nothing but append records to a file, and sync it."""

    def drive(self, work: Work, warmup: float, seconds: float) -> Sample:
        work = replace(work, kind="file")
        return self.peers_load(str(self.directory), work, warmup, seconds)
