"""Starting, driving and stopping a server and its load program."""

import json
import re
import select
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from peers.work import Plan, Sample, Work

# For a start, and for a load program's answer beyond the time that it was given.
PATIENCE_SECONDS = 90
FREE_GIB = {"disk": 16, "tmpfs": 10}

Command = Sequence[str | Path]


class BenchError(Exception):
    """A server or a load program failed."""


@dataclass(frozen=True)
class Setup:
    """Where things are."""

    plan: Plan
    firmlog_bin: Path
    build: Path
    directories: dict[str, Path]  # By medium.


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def output_of(command: Command, seconds: float = 0) -> str:
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=seconds + PATIENCE_SECONDS, check=False
    )
    if done.returncode != 0:
        raise BenchError(f"{' '.join(map(str, command))} failed: {done.stderr or done.stdout}")
    return done.stdout


def check_directory(medium: str, path: Path) -> None:
    kind = output_of(["stat", "--file-system", "--format=%T", path]).strip()
    if (kind == "tmpfs") != (medium == "tmpfs"):
        raise BenchError(f"--{medium}: {path} is on {kind}")
    if shutil.disk_usage(path).free < FREE_GIB[medium] << 30:
        raise BenchError(f"--{medium}: {path} has less than {FREE_GIB[medium]} GiB free")


class Server(ExitStack):
    """One system on one medium. Leaving it kills its processes and removes its files."""

    process: subprocess.Popen[str]

    def __init__(self, setup: Setup, medium: str, system: str) -> None:
        super().__init__()
        self.setup = setup
        self.medium = medium
        self.system = system
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.directory = self.new_directory(medium)
        # In memory, so that no message costs a write to the disk under test.
        self.scratch = self.new_directory("tmpfs")
        self._messages = self.scratch / "messages"
        self._load: subprocess.Popen[str] | None = None

    def start(self) -> None:
        """Sets `process`, and returns once it serves."""
        raise NotImplementedError

    def load_command(self) -> Command:
        """Returns a program that answers one request after another."""
        raise NotImplementedError

    def warm_up(self) -> None:
        """Does what the system needs beyond the warm-up of each kind of work."""

    def run(self, work: Work, warmup: float, seconds: float) -> Sample:
        if self._load is None:
            self._load = self.spawn(self.load_command(), piped=True)
        requests, answers = self._load.stdin, self._load.stdout
        assert requests is not None
        assert answers is not None
        print(work.request(warmup, seconds), file=requests, flush=True)
        ready, _, _ = select.select([answers], [], [], warmup + seconds + PATIENCE_SECONDS)
        line = answers.readline() if ready else ""
        if not line.startswith("{"):
            raise self.failure(f"gave no answer to {work}: {line}")
        return dict(json.loads(line))

    def idle(self, seconds: float) -> Sample:
        # What clock_getcpuclockid() returns. /proc counts only in ticks of 10 ms.
        clock = (~self.process.pid << 3) | 2
        time.sleep(seconds)
        before = time.clock_gettime(clock)
        time.sleep(seconds)
        used = time.clock_gettime(clock) - before
        maps = Path(f"/proc/{self.process.pid}/smaps").read_text()
        journal = f"{self.directory}/data/journal/"
        kib = sum(
            int(size)
            for mapping, size in re.findall(r"(?ms)^([0-9a-f]+-[^\n]*).*?^Rss: +(\d+)", maps)
            if journal not in mapping
        )
        return {"cpu_percent": 100 * used / seconds, "resident_mib": kib / 1024}

    def new_directory(self, medium: str) -> Path:
        path = tempfile.mkdtemp(prefix="firmlog-peers-", dir=self.setup.directories[medium])
        self.callback(shutil.rmtree, path)
        return Path(path)

    def spawn(self, command: Command, piped: bool = False) -> subprocess.Popen[str]:
        with self._messages.open("a") as messages:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if piped else messages,
                stderr=messages,
                cwd=self.scratch,
                text=True,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def launch(self, command: Command, ready: Callable[[], bool] | None = None) -> None:
        """Starts the server and waits until it is ready: by default, until its port is open."""
        self._messages.write_text("")
        self.process = self.spawn(command)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (ready() if ready else accepts(self.port)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self.failure("did not start")
            time.sleep(0.002)

    def messages(self) -> str:
        return self._messages.read_text(errors="replace")

    def failure(self, what: str) -> BenchError:
        return BenchError(f"{self.system} on {self.medium} {what}\n{self.messages()[-3000:]}")
