"""The kinds of work, and how long each is measured."""

from dataclasses import dataclass
from typing import NamedTuple

# A round's figures. Load programs answer with records_per_second, p50_us, p99_us and p99_9_us.
Sample = dict[str, float]
RATE = "records_per_second"


class Key(NamedTuple):
    """One thing to measure."""

    medium: str
    system: str
    work: str


@dataclass(frozen=True)
class Work:
    """What a load program is asked to do, with records of 128 bytes."""

    kind: str = "append"
    clients: int = 1  # Connections, which the threads share evenly.
    threads: int = 1
    depth: int = 1  # Calls in flight for each thread.
    batch: int = 1  # Records in a call.
    logs: int = 1
    rate: int = 0  # If not 0, an open loop: latency counts from when each call was due.
    records: int = 0  # If not 0, how many a queue's load in Go, or a Kafka tool, handles.

    def request(self, warmup: float, seconds: float) -> str:
        return (
            f"{self.kind} {self.clients} {self.threads} {self.depth} {self.batch} {self.logs} "
            f"{self.rate} {warmup} {seconds} {self.records or ''}"
        ).rstrip()


WORKS = {
    "one": Work(),
    "window": Work(depth=64),
    "pipelined": Work(depth=4096),
    "shared": Work(threads=64),
    "separate": Work(threads=64, clients=64),
    "thousand": Work(threads=1000, clients=1000),
    "batched": Work(batch=1000, depth=8),
    "window-spread": Work(depth=64, logs=1000),
    "batched-spread": Work(batch=1000, depth=8, logs=1000),
    "pipelined-spread": Work(depth=4096, logs=1000),
    "shared-spread": Work(threads=64, logs=1000),
    "cursor": Work("cursor"),
    "cursors": Work("cursor", threads=1000),
    "read": Work("read"),
    "follow": Work("follow"),
}
# "open@SYSTEM" offers half the rate that SYSTEM reached on "pipelined".
OPEN = "open@"
OPEN_DEPTH = 65536
# "restart@N" has N GB of history.
RESTART = "restart@"
IDLE = ("idle", "rested")
FAIL_OVER = "fail-over"
# "SYSTEM-before" is that system, from the programs that --before names.
BEFORE = "-before"
DEFAULT_JOURNAL_MIB = 256


@dataclass(frozen=True)
class Plan:
    """How thorough a run is. Times are in seconds."""

    name: str
    rounds: int
    round_seconds: float
    round_warmup: float
    # The share that a Java program gets of its full warm-up.
    java_warmup: float
    journal_mib: int


FULL = Plan("full", 4, 0.6, 0.1, 1, 64)
QUICK = Plan("quick", 3, 0.4, 0.1, 0.5, 64)
# Shows that everything runs. Its figures mean nothing.
SMOKE = Plan("smoke", 1, 0.3, 0.1, 0, 16)
