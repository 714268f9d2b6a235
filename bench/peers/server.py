"""Starting, driving and stopping a server and its load program."""

import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from peers.work import RATE, Plan, Sample, Work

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
    bins: tuple[Path, ...]  # Searched for programs, before the build.
    build: Path
    directories: dict[str, Path]  # By medium.

    def program(self, name: str) -> Path:
        for directory in (*self.bins, self.build / "bin", self.build / "peers/bin"):
            if (directory / name).exists():
                return directory / name
        raise BenchError(f"{name} is not built")


class Clocks(NamedTuple):
    """Readings in seconds: of time, and of the CPU time of each side."""

    wall: float
    server: float
    load: float


def cpu_seconds(process: subprocess.Popen[str]) -> float:
    # What clock_getcpuclockid() returns. /proc counts only in ticks of 10 ms.
    return time.clock_gettime((~process.pid << 3) | 2)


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
    # Whether it is so slow to start that all its work should share it.
    lasting = False
    # Whether it can be stopped between its rounds.
    pauses = True

    def __init__(self, setup: Setup, medium: str, system: str) -> None:
        super().__init__()
        self.setup = setup
        self.medium = medium
        self.system = system
        self.tls = system.endswith("-tls")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.directory = self.new_directory(medium)
        # In memory, so that no message costs a write to the disk under test.
        self.scratch = self.new_directory("tmpfs")
        self._messages = self.scratch / "messages"
        self._load: subprocess.Popen[str] | None = None
        self._processes: list[subprocess.Popen[str]] = []
        self._marks: list[Clocks] = []

    def start(self) -> None:
        """Sets `process`, and returns once it serves."""
        raise NotImplementedError

    def load_command(self) -> Command:
        """Returns a program that answers one request after another."""
        raise NotImplementedError

    def warm_up(self, work: Work) -> None:
        """Does what the system needs before this work, beyond a round that is discarded."""

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Lets it run, and then stops it, so that it takes no CPU from the others' rounds."""
        self._signal(signal.SIGCONT)
        yield
        if self.pauses:
            self._signal(signal.SIGSTOP)

    def run(self, work: Work, warmup: float, seconds: float) -> Sample:
        """Returns one round's figures, with the CPU that each side used for a record."""
        self._marks = []
        first = self._clocks()
        sample = self.drive(work, warmup, seconds)
        last, span = self._clocks(), warmup + seconds
        if self._marks:
            first, last = self._marks
            span = last.wall - first.wall
        if RATE in sample:
            # A load whose rate leaves out its start and end says how many records it handled.
            records = sample.pop("counted", sample[RATE] * span)
            sample["server_cpu_us"] = 1e6 * (last.server - first.server) / records
            sample["load_cpu_us"] = 1e6 * (last.load - first.load) / records
        return sample

    def drive(self, work: Work, warmup: float, seconds: float) -> Sample:
        """Has a load program do the work."""
        if self._load is None:
            self._load = self.spawn(self.load_command(), piped=True)
        print(work.request(warmup, seconds), file=self._load.stdin, flush=True)
        return self._answer(self._load, work, warmup + seconds)

    def peers_load(self, target: str, work: Work, warmup: float, seconds: float) -> Sample:
        request = work.request(warmup, seconds).split()
        self._load = self.spawn([self.setup.program("peers_load"), target, *request], piped=True)
        sample = self._answer(self._load, work, warmup + seconds)
        self._load.communicate(timeout=PATIENCE_SECONDS)
        return sample

    def _answer(self, load: subprocess.Popen[str], work: Work, seconds: float) -> Sample:
        """Reads the clocks at each mark, which leaves out the cost of connecting."""
        assert load.stdout is not None
        patience = threading.Timer(seconds + PATIENCE_SECONDS, load.kill)
        patience.start()
        try:
            while (line := load.stdout.readline()) == "mark\n":
                self._marks.append(self._clocks())
        finally:
            patience.cancel()
        if not line.startswith("{"):
            raise self.failure(f"gave no answer to {work}: {line}")
        return dict(json.loads(line))

    def _clocks(self) -> Clocks:
        living = {p: cpu_seconds(p) for p in self._processes if p.poll() is None}
        # A load program that runs for one round only may have ended.
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        load = ended.ru_utime + ended.ru_stime + (living.pop(self._load, 0) if self._load else 0)
        return Clocks(time.monotonic(), sum(living.values()), load)

    def _signal(self, number: int) -> None:
        for process in self._processes:
            process.send_signal(number)

    def idle(self, seconds: float) -> Sample:
        time.sleep(seconds)
        before = cpu_seconds(self.process)
        time.sleep(seconds)
        used = cpu_seconds(self.process) - before
        maps = Path(f"/proc/{self.process.pid}/smaps").read_text()
        journal = f"{self.directory}/data/journal/"
        kib = sum(
            int(size)
            for mapping, size in re.findall(r"(?ms)^([0-9a-f]+-[^\n]*).*?^Rss: +(\d+)", maps)
            if journal not in mapping
        )
        return {"cpu_percent": 100 * used / seconds, "resident_mib": kib / 1024}

    def evict(self) -> None:
        """Empties the page cache of the store, as a reboot would."""
        for path in filter(os.path.isfile, self.directory.rglob("*")):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def new_directory(self, medium: str) -> Path:
        path = tempfile.mkdtemp(prefix="firmlog-peers-", dir=self.setup.directories[medium])
        self.callback(shutil.rmtree, path)
        return Path(path)

    def certificate(self) -> tuple[Path, Path]:
        """Returns the files of a self-signed certificate for its address, and of the key."""
        certificate, key = self.scratch / "certificate.pem", self.scratch / "key.pem"
        if not certificate.exists():
            output_of(
                [
                    *("openssl", "req", "-x509", "-nodes", "-out", certificate, "-keyout", key),
                    *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
                    *("-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1"),
                ]
            )
        return certificate, key

    def go_load(self, client: str, address: str) -> Command:
        trusted = self.certificate()[:1] if self.tls else ()
        return [self.setup.program("load"), client, address, *trusted]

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
        self._processes.append(process)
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

    def stop(self) -> None:
        """Ends the server cleanly, and keeps its files."""
        self.process.terminate()
        self.process.wait(PATIENCE_SECONDS)

    def messages(self) -> str:
        return self._messages.read_text(errors="replace")

    def failure(self, what: str) -> BenchError:
        return BenchError(f"{self.system} on {self.medium} {what}\n{self.messages()[-3000:]}")
