"""Three replicas on this machine, of firmlog and of NATS."""

import json
import re
import subprocess
import time
from collections.abc import Callable
from functools import partial

from peers.firmlog_server import FirmlogFromGo
from peers.others import NATS_CONFIG, Nats
from peers.server import PATIENCE_SECONDS, BenchError, Command, Server, accepts, free_port
from peers.work import Sample, Work

MEMBERS = ("a", "b", "c")

NATS_CLUSTER = """\
server_name: "127_0_0_1:{port}"
cluster {{ name: bench, listen: "{route}", routes: {routes} }}
"""


def free_address() -> str:
    return f"127.0.0.1:{free_port()}"


class FirmlogGroup(FirmlogFromGo):
    """Default settings, so two copies at least; with all in sync, a commit waits for three."""

    lasting = True
    pauses = False

    def run(self, work: Work, warmup: float, seconds: float) -> Sample:
        before = self._evictions()
        sample = Server.run(self, work, warmup, seconds)
        # Or the figure could be that of two copies.
        if self._evictions() != before:
            raise self.failure("changed who is in sync under load")
        return sample

    def kill_leader(self) -> Sample:
        """Returns the longest wait of a client that appends throughout. Restarts the member."""
        leader = self._leader()
        before = self._next_lsn()
        client: Command = [self.setup.program("firmlog"), "--server", self.target(), "--json"]
        load = self.spawn([*client, "bench", "--log=bench", "--warmup=0", "--duration=3s"], True)
        self._await("took no appends", lambda: self._next_lsn() > before + 100)
        self._members[leader].kill()
        self._members[leader].wait()
        if load.poll() is not None:
            raise self.failure("lost its load before its leader")
        output, _ = load.communicate(timeout=PATIENCE_SECONDS)
        if load.returncode != 0:
            raise self.failure("did not carry its client through the fail-over")
        figures = json.loads(output)
        stored = self._next_lsn() - before
        if stored != figures["appends"]:
            raise self.failure(f"stored {stored} records of {figures['appends']} acknowledged")
        self._members[leader] = self.spawn(self._commands[leader])
        self._await("did not take its old leader back", lambda: self._is_whole(without=leader))
        return {"pause_ms": figures["max_us"] / 1e3}

    def _launch(self) -> None:
        etcd, etcd_peers = f"127.0.0.1:{self.port}", f"http://{free_address()}"
        self.launch(
            [
                *("etcd", "--name=bench", f"--data-dir={self.directory}/etcd"),
                *(f"--listen-client-urls=http://{etcd}", f"--advertise-client-urls=http://{etcd}"),
                *(f"--listen-peer-urls={etcd_peers}", f"--initial-cluster=bench={etcd_peers}"),
                f"--initial-advertise-peer-urls={etcd_peers}",
            ]
        )
        self._addresses = {name: free_address() for name in MEMBERS}
        self._commands: dict[str, Command] = {
            name: [
                self.setup.program("firmlogd"),
                f"--data={self.directory}/{name}",
                f"--medium={'block' if self.medium == 'disk' else 'emulated'}",
                f"--journal-size={self.setup.plan.journal_mib}MiB",
                *(f"--listen={address}", "--socket=off", "--metrics=off"),
                *("--group=bench", f"--member={name}", f"--etcd={etcd}"),
                f"--peer-listen={free_address()}",
                *(["--bootstrap"] if name == MEMBERS[0] else []),
            ]
            for name, address in self._addresses.items()
        }
        self._members: dict[str, subprocess.Popen[str]] = {
            name: self.spawn(command) for name, command in self._commands.items()
        }
        self._await("did not form", self._is_whole)

    def target(self) -> str:
        return ",".join(self._addresses.values())

    def leader_address(self) -> str:
        return self._addresses[self._leader()]

    def _status(self) -> list[dict[str, object]]:
        """Returns the group's line, and then one for each member."""
        return [json.loads(line) for line in self._cli("--json", "cluster", "status").splitlines()]

    def _evictions(self) -> int:
        return len(re.findall(r"(?m)in sync:( \w){1,2}$", self.messages()))

    def _leader(self) -> str:
        return str(self._status()[0]["leader"])

    def _is_whole(self, without: str = "") -> bool:
        try:
            group, *members = self._status()
        except BenchError:
            return False
        in_sync = sum(member["in_sync"] is True for member in members)
        return group["state"] == "serving" and group["leader"] != without and in_sync == 3

    def _next_lsn(self) -> int:
        return int(json.loads(self._cli("--json", "describe", "bench"))["next_lsn"])

    def _await(self, failure: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not done():
            ended = any(member.poll() is not None for member in self._members.values())
            if ended or time.monotonic() > deadline:
                raise self.failure(failure)
            time.sleep(0.05)


class NatsGroup(Nats):
    """A stream of three replicas. A commit waits for two."""

    lasting = True
    pauses = False

    def start(self) -> None:
        self._ports = [free_port() for _ in MEMBERS]
        routes = [free_address() for _ in MEMBERS]
        for name, port, route in zip(MEMBERS, self._ports, routes, strict=True):
            directory = json.dumps(str(self.directory / name), ensure_ascii=False)
            others = json.dumps([f"nats://{other}" for other in routes if other != route])
            config = self.scratch / f"{name}.conf"
            config.write_text(
                NATS_CONFIG.format(
                    address=f"127.0.0.1:{port}", directory=directory, sync_interval="always"
                )
                + NATS_CLUSTER.format(port=port, route=route, routes=others)
            )
            command: Command = [self.setup.program("nats-server"), "-c", config]
            self.launch(command, ready=partial(accepts, port))

    def load_command(self) -> Command:
        addresses = ",".join(f"127.0.0.1:{port}" for port in self._ports)
        return self.go_load("nats", addresses)
