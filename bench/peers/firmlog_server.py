"""firmlogd. From C++ it is the systems "ring", "pinned" (in latency mode) and "grpc"."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from peers.others import JAVA_WARMUP_SECONDS, KAFKA_WARMUP_SECONDS, java
from peers.server import Command, Server, free_port, output_of
from peers.work import RATE, Sample, Work


@contextmanager
def running_on(cpus: set[int]) -> Iterator[None]:
    """Confines this thread, and so the processes that it starts."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


class Firmlog(Server):
    more_flags: tuple[str, ...] = ()

    def start(self) -> None:
        self._launch()
        self._cli("create", "bench")

    def run(self, work: Work, warmup: float, seconds: float) -> Sample:
        before = self._metrics()
        sample = super().run(work, warmup, seconds)
        after = self._metrics()
        written, barriers = (
            (after[name] - before[name]) * seconds / (warmup + seconds)
            for name in ("firmlog_journal_written_bytes_total", "firmlog_barriers_total")
        )
        if barriers:
            sample["calls_per_barrier"] = sample[RATE] / work.batch * seconds / barriers
        return {**sample, "wraps": written / (self.setup.plan.journal_mib << 20)}

    def drive(self, work: Work, warmup: float, seconds: float) -> Sample:
        cpus = os.sched_getaffinity(0)
        with running_on(cpus - {max(cpus)} if self.system == "pinned" else cpus):
            # `firmlog bench` has one log, and a connection for each thread. Work that is
            # compared with its spread form must come from the same program.
            pipelined = work.depth > 1 and work.rate == 0
            if work.kind != "append" or work.clients != work.threads or pipelined:
                return self.peers_load(self.target(), work, warmup, seconds)
            return self._bench(work, warmup, seconds)

    def fill(self, history_bytes: int) -> None:
        while self._history_bytes() < history_bytes:
            self._bench(Work(batch=1000, depth=8), 0, 0.2)

    def restart(self) -> None:
        self.stop()
        self._launch()

    def crash_and_restart(self) -> Sample:
        history = self._history_bytes()
        uncovered = self._approach_checkpoint()
        self.process.kill()
        self.process.wait()
        self.evict()
        start = time.monotonic()
        self._launch()
        self._cli("append", "bench", "x")
        elapsed = time.monotonic() - start
        if self._history_bytes() < history:
            raise self.failure("has less history after its restart")
        return {"restart_ms": elapsed * 1e3, "history_bytes": history, "replayed_bytes": uncovered}

    def _approach_checkpoint(self) -> float:
        """Appends until a crash would leave nearly the most to replay, and returns how much."""
        journal = self.setup.plan.journal_mib << 20
        for _ in range(200):
            self._bench(Work(batch=1000, depth=8, rate=2000), 0, 0.04)
            used = self._metrics()["firmlog_journal_used_bytes"]
            # A checkpoint starts at about half.
            if 0.35 * journal < used < 0.42 * journal:
                return used
        raise self.failure("never had about 40% of its journal to replay")

    def _launch(self) -> None:
        latency_mode = [f"--latency-cpu={max(os.sched_getaffinity(0))}"]
        certificate, key = self.certificate() if self.tls else (None, None)
        self.launch(
            [
                self.setup.program("firmlogd"),
                f"--data={self.directory}/data",
                f"--medium={'block' if self.medium == 'disk' else 'emulated'}",
                f"--journal-size={self.setup.plan.journal_mib}MiB",
                f"--listen={self.address}",
                f"--socket={self.scratch}/socket",
                f"--metrics=127.0.0.1:{free_port()}",
                *(latency_mode if self.system == "pinned" else []),
                *([f"--tls-cert={certificate}", f"--tls-key={key}"] if self.tls else []),
                *self.more_flags,
            ],
            ready=lambda: " ready\n" in self.messages(),
        )

    def target(self) -> str:
        on_ring = self.system in ("ring", "pinned", "ring-java")
        return f"ring:{self.scratch}/socket" if on_ring else self.address

    def leader_address(self) -> str:
        return self.address

    def _cli(self, *arguments: str, seconds: float = 0) -> str:
        program = self.setup.program("firmlog")
        trust = [f"--tls-ca={self.certificate()[0]}"] if self.tls else []
        return output_of([program, "--server", self.target(), *trust, *arguments], seconds)

    def _bench(self, work: Work, warmup: float, seconds: float) -> Sample:
        output = self._cli(
            *("--json", "bench", "--log=bench", f"--writers={work.threads}"),
            *(f"--depth={work.depth}", f"--batch={work.batch}"),
            *(f"--warmup={round(warmup * 1e3)}ms", f"--duration={round(seconds * 1e3)}ms"),
            *([f"--rate={work.rate}"] if work.rate else []),
            seconds=warmup + seconds,
        )
        figures = json.loads(output)
        return {k: figures[k] for k in ("records_per_second", "p50_us", "p99_us", "p99_9_us")}

    def _history_bytes(self) -> int:
        return int(json.loads(self._cli("--json", "describe", "bench"))["stored_bytes"])

    def _metrics(self) -> dict[str, float]:
        found = re.findall(r"(?m)^(firmlog_\w+) (\S+)", self._cli("metrics"))
        return {name: float(value) for name, value in found}


class FirmlogFromGo(Firmlog):
    drive = Server.drive

    def load_command(self) -> Command:
        return self.go_load("firmlog", self.target())


class FirmlogFromJava(Firmlog):
    drive = Server.drive

    def load_command(self) -> Command:
        libraries = ":".join(str(directory.parent / "lib") for directory in self.setup.bins)
        program = [*java(self.setup), f"-Djna.library.path={libraries}", "peers.Load"]
        return [*program, "firmlog", self.target()]

    def warm_up(self, work: Work) -> None:
        seconds = KAFKA_WARMUP_SECONDS["read"] if work.kind == "read" else JAVA_WARMUP_SECONDS
        if share := self.setup.plan.java_warmup:
            self.run(work, 0, share * seconds)
