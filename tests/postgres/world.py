"""Everything that one test starts."""

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from clusters import LOG, PROGRAM, SLOT, Cluster, Receiver
from harness import Daemon, run


class World(contextlib.ExitStack):
    """A daemon, and the clusters and receivers of one version of PostgreSQL."""

    def __init__(self, version: str) -> None:
        super().__init__()
        self.version = version
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="firmlog-")))
        self.daemon = self.enter_context(Daemon("--medium=block", "--journal-size=16MiB"))
        self.server = self.daemon.address("ring")

    def cluster(self) -> Cluster:
        return self.enter_context(Cluster(self.version))

    def primary(self, segment_mib: int = 1, **settings: object) -> Cluster:
        """Started, with the table `t`."""
        cluster = self.cluster()
        cluster.initialize(segment_mib)
        quick = {"fsync": "off", "shared_buffers": "16MB", "autovacuum": "off"}
        cluster.configure(**(quick | settings))
        cluster.start()
        cluster.sql("create table t (n int)")
        return cluster

    def receiver(self, source: Cluster, *flags: str, slot: str = SLOT) -> Receiver:
        return self.enter_context(Receiver(self.server, source.conninfo, slot, flags))

    def protect(self, primary: Cluster, *flags: str) -> Receiver:
        """Makes a receiver its synchronous standby."""
        receiver = self.receiver(primary, *flags)
        receiver.says("streaming")
        primary.require(SLOT)
        primary.wait_for_standby()
        return receiver

    def back_up(self, primary: Cluster, wal: str = "none") -> Path:
        backup = primary.back_up(Path(tempfile.mkdtemp(dir=self.directory)), wal)
        primary.wait_for_standby()
        return backup

    def recover(self, backup: Path, **settings: object) -> Cluster:
        cluster = self.cluster()
        cluster.prepare_recovery(backup, self.server, **settings)
        cluster.start()
        return cluster

    def run(self, *arguments: str | Path) -> "subprocess.CompletedProcess[str]":
        return run(PROGRAM, f"--server={self.server}", *arguments)

    def restore(self, name: str, *flags: str) -> "subprocess.CompletedProcess[str]":
        return self.run("restore", LOG, name, self.directory / name, *flags)

    def limit(self, more_bytes: int | None) -> None:
        """Has the daemon refuse appends past that, or with None no longer."""
        log = self.described()
        size = 0 if more_bytes is None else log["stored_bytes"] + more_bytes
        flags = f"--max-size={size}", "--when-full=refuse", f"--fence={log['fence_token']}"
        self.daemon.cli("update", LOG, *flags)

    def described(self) -> Any:
        return json.loads(self.daemon.cli("--json", "describe", LOG))

    def file(self, name: str) -> bytes:
        result = self.restore(name)
        assert result.returncode == 0, result.stderr
        return (self.directory / name).read_bytes()


def rows(cluster: Cluster) -> list[int]:
    return [int(n) for n in cluster.sql("select n from t order by n").split()]


def insert(cluster: Cluster, n: int) -> None:
    cluster.sql(f"insert into t values ({n})")


def write_wal(cluster: Cluster, mib: float) -> None:
    cluster.sql(f"select pg_logical_emit_message(true, '', repeat('x', {int(mib * 2**20)}))")
