"""The kinds of work, and how long each is measured."""

from dataclasses import dataclass
from typing import NamedTuple

# A round's figures. Load programs answer with records_per_second, p50_us, p99_us and p99_9_us.
Sample = dict[str, float]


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

    def request(self, warmup: float, seconds: float) -> str:
        return (
            f"{self.kind} {self.clients} {self.threads} {self.depth} {self.batch} {self.logs} "
            f"{self.rate} {warmup} {seconds}"
        )


WORKS = {
    "one": Work(),
    "window": Work(depth=64),
    "pipelined": Work(depth=4096),
    "shared": Work(threads=64),
    "separate": Work(threads=64, clients=64),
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
WRAPS = 10
DEFAULT_JOURNAL_MIB = 256


@dataclass(frozen=True)
class Plan:
    """How thorough a run is. Times are in seconds."""

    name: str
    passes: int  # Each starts every server anew.
    rounds: int
    round_seconds: float
    round_warmup: float
    kafka_warmup: float
    aeron_warmup: float
    journal_mib: int
    # How long firmlog's rounds may go on in all, to wrap its journal WRAPS times.
    wrap_seconds: float


QUICK = Plan("quick", 1, 3, 0.4, 0.1, 30, 3, 64, 4)
FULL = Plan("full", 3, 3, 1.5, 0.3, 90, 6, 64, 45)
# Shows that everything runs. Its figures mean nothing.
SMOKE = Plan("smoke", 1, 1, 0.5, 0.1, 0, 0, 16, 0)
