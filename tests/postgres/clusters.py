"""Runs real PostgreSQL clusters and receivers, for the tests and the benchmark."""

import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness import BUILD, PATIENCE_SECONDS, ROOT, eventually, output, run

PROGRAM = BUILD / "bin/firmlog-postgres"
LOG = "wal"
SLOT = "firmlog"
VERSIONS = {
    "debian": "postgresql-debian/usr/lib/postgresql/*/bin",
    "newest": "postgresql/bin",
}
# PostgreSQL refuses to be root. This is root under another number.
_UNPRIVILEGED = ["unshare", "--user", "--ipc", "--map-user=1"] if os.geteuid() == 0 else []

# The programs go where they are told, and nowhere else.
for _name in [name for name in os.environ if name.startswith("PG")]:
    del os.environ[_name]


def parse_position(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


class Cluster:
    """A data directory, and a server that listens on a socket of its own."""

    def __init__(self, version: str, parent: str | None = None) -> None:
        (self.programs,) = (ROOT / "build/tools").glob(VERSIONS[version])
        self.directory = Path(tempfile.mkdtemp(prefix="firmlog-pg-", dir=parent))
        self.data = self.directory / "data"
        self.conninfo = f"host={self.directory} user=postgres"
        self._port = "5432"  # It names the socket.
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.directory)

    def initialize(self, segment_mib: int = 16) -> None:
        output(
            *(*_UNPRIVILEGED, f"{self.programs}/initdb", f"-D{self.data}", "--username=postgres"),
            *("--auth=trust", "--no-sync", "--no-locale", f"--wal-segsize={segment_mib}"),
        )
        # Nothing that a kill would leave behind.
        self.configure(listen_addresses="", dynamic_shared_memory_type="mmap")

    def reset_wal(self, first_segment: str) -> None:
        output(*_UNPRIVILEGED, self.programs / "pg_resetwal", f"-l{first_segment}", self.data)

    def listen(self, port: str) -> None:
        """On loopback too, from its next start."""
        self.configure(listen_addresses="127.0.0.1", port=port)
        self._port = port

    def configure(self, **settings: object) -> None:
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def output(self) -> str:
        return (self.directory / "output").read_text()

    def try_start(self) -> bool:
        """Waits until it has exited, or takes writes unless it is a standby."""
        command = [*_UNPRIVILEGED, str(self.programs / "postgres"), f"-D{self.data}"]
        with (self.directory / "output").open("w") as file:
            process = subprocess.Popen([*command, f"-k{self.directory}"], stderr=file)
        self._process = process
        kind = "read-only " if (self.data / "standby.signal").exists() else ""
        ready = f"ready to accept {kind}connections"
        eventually(lambda: ready in self.output() or process.poll() is not None)
        return process.poll() is None

    def start(self) -> None:
        assert self.try_start(), self.output()

    def stop(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGINT)
        assert self._process.wait(PATIENCE_SECONDS) == 0

    def kill(self) -> None:
        """All its processes, as the loss of its machine would."""
        if not self._process or self._process.poll() is not None:
            return
        pid = self._process.pid
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        children = run("pgrep", f"--parent={pid}").stdout.split()
        ends = [os.pidfd_open(int(child)) for child in children]
        for end in ends:
            signal.pidfd_send_signal(end, signal.SIGKILL)
        for end in ends:
            select.select([end], [], [], PATIENCE_SECONDS)
            os.close(end)
        self._process.kill()
        self._process.wait()

    def destroy(self) -> None:
        self.kill()
        shutil.rmtree(self.data)

    def command(self, program: str, *arguments: str | Path) -> list[str]:
        """Of a client."""
        server = f"-h{self.directory}", f"-p{self._port}", "-Upostgres"
        return [str(self.programs / program), *server, *map(str, arguments)]

    def sql_command(self, *statements: str) -> list[str]:
        return self.command("psql", "-XAtq", "-vON_ERROR_STOP=1", *(f"-c{s}" for s in statements))

    def sql(self, *statements: str) -> str:
        return output(*self.sql_command(*statements)).strip()

    def position(self) -> int:
        return parse_position(self.sql("select pg_current_wal_flush_lsn()"))

    def segment(self) -> str:
        """The one that has the last byte."""
        return self.sql("select pg_walfile_name(pg_current_wal_flush_lsn() - 1)")

    def wait_for_standby(self) -> None:
        """Until one has flushed all the WAL so far."""
        query = "select count(*) from pg_stat_replication where flush_lsn - '0/0' >= "
        query += str(self.position())
        eventually(lambda: self.sql(query) != "0")

    def require(self, standby: str) -> None:
        """Makes commits wait for it."""
        self.configure(synchronous_standby_names=standby)
        self.sql("select pg_reload_conf()")
        query = "select sync_state from pg_stat_replication"
        eventually(lambda: "sync" in self.sql(query).split())
        # The checkpointer tells the sessions, once it has read the setting.
        self.sql("checkpoint")

    def back_up(self, target: Path, wal: str = "none") -> Path:
        output(*self.command("pg_basebackup", f"-D{target}", f"-X{wal}", "-cfast", "--no-sync"))
        return target

    def follow(self, primary: "Cluster", name: str = "standby") -> None:
        primary.back_up(self.data, "stream")
        (self.data / "standby.signal").touch()
        self.configure(primary_conninfo=f"{primary.conninfo} application_name={name}")
        self.start()

    def prepare_recovery(self, backup: Path, server: str, **settings: object) -> None:
        shutil.copytree(backup, self.data)
        (self.data / "recovery.signal").touch()
        self.configure(
            **{
                "restore_command": f"{PROGRAM} --server {server} restore {LOG} %f %p",
                "recovery_target_action": "promote",
                "synchronous_standby_names": "",
                **settings,
            }
        )


class Receiver:
    """A `firmlog-postgres receive`, which starts at once."""

    def __init__(self, server: str, source: str, slot: str = SLOT, flags: Sequence[str] = ()):
        self._command = [str(PROGRAM), f"--server={server}", "receive", LOG, *flags]
        self._command += [f"--source={source}", f"--slot={slot}"]
        descriptor, name = tempfile.mkstemp(prefix="firmlog-receiver-")
        os.close(descriptor)
        self._output = Path(name)
        self.start()

    def __enter__(self) -> "Receiver":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        print(self.output(), file=sys.stderr)
        self._output.unlink()

    def start(self) -> None:
        with self._output.open("w") as file:
            self.process = subprocess.Popen(self._command, stderr=file)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def output(self) -> str:
        return self._output.read_text()

    def says(self, words: str) -> None:
        eventually(lambda: self.process.poll() is not None or words in self.output())
        assert words in self.output()

    def refuses(self, words: str) -> None:
        assert self.process.wait(PATIENCE_SECONDS) == 251
        assert words in self.output()
