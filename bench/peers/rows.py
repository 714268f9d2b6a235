"""The comparisons and their targets."""

from collections.abc import Iterator
from dataclasses import dataclass

from peers.work import OPEN, RESTART, Key

MEDIA = ("disk", "tmpfs")
RATE = "records_per_second"
NETWORK_PEERS = ("kafka", "nats", "valkey")


@dataclass(frozen=True)
class Check:
    """A figure of firmlog's, over the best of some others."""

    label: str
    ours: Key
    metric: str
    theirs: tuple[Key, ...] = ()
    # A floor for rates and else a ceiling: on the ratio, or with no others on the figure itself.
    target: float | None = None
    # Whether the others are parts of one cost, to be added up.
    summed: bool = False


def compare(
    label: str, ours: Key, metric: str, others: tuple[str, ...], target: float | None = None
) -> Check:
    return Check(label, ours, metric, tuple(ours._replace(system=s) for s in others), target)


def ring_latency() -> Iterator[Check]:
    for system, label, target in (
        ("ring", "One in flight", 1 / 3),
        ("pinned", "Latency mode", None),
    ):
        for name in ("p50", "p99"):
            ours = Key("tmpfs", system, "one")
            yield compare(f"{label}, {name}", ours, f"{name}_us", ("aeron",), target)
    ours = Key("disk", "ring", "one")
    yield compare("One in flight, p50", ours, "p50_us", ("barrier",), 1.1)
    yield compare("One in flight, p50", ours, "p50_us", ("aeron",), 1)
    yield compare("Latency mode, p50", ours._replace(system="pinned"), "p50_us", ("aeron",))


def ring_rate() -> Iterator[Check]:
    yield compare("4,096 in flight", Key("tmpfs", "ring", "pipelined"), RATE, ("aeron",), 2)
    yield compare("64 in flight", Key("tmpfs", "ring", "window"), RATE, ("aeron",))
    yield compare("4,096 in flight", Key("disk", "ring", "pipelined"), RATE, ("aeron",))
    yield compare("64 in flight", Key("disk", "ring", "window"), RATE, ("aeron",), 2.5)
    for medium in MEDIA:
        yield compare("4,096 in flight", Key(medium, "ring", "pipelined"), RATE, ("file",))


def grpc_latency() -> Iterator[Check]:
    label = "One in flight, p50"
    for medium in MEDIA:
        ours = Key(medium, "grpc", "one")
        limit = (ours._replace(system="empty"), ours._replace(system="barrier"))
        yield Check(label, ours, "p50_us", limit, 1.15, summed=True)
        for peer in NETWORK_PEERS:
            yield compare(label, ours, "p50_us", (peer,), None if peer == "valkey" else 1)


def writers() -> Iterator[Check]:
    for system, label in (("go", "64 goroutines"), ("grpc", "64 threads")):
        ours = Key("disk", system, "shared")
        yield compare(f"{label}, one client", ours, RATE, NETWORK_PEERS, 3)
    yield compare("64 connections", Key("disk", "grpc", "separate"), RATE, NETWORK_PEERS)


def batched() -> Iterator[Check]:
    for medium in MEDIA:
        yield compare("Batched", Key(medium, "grpc", "batched"), RATE, ("kafka",), 2)
        yield compare("4,096 in flight", Key(medium, "grpc", "pipelined"), RATE, NETWORK_PEERS)


def spread() -> Iterator[Check]:
    cases = [
        *((Key(medium, "grpc", "batched"), "batched") for medium in MEDIA),
        (Key("disk", "grpc", "shared"), "64 writers"),
        (Key("disk", "ring", "window"), "64 in flight"),
        *((Key(m, s, "pipelined"), "4,096 in flight") for m in MEDIA for s in ("ring", "grpc")),
    ]
    for one_log, label in cases:
        ours = one_log._replace(work=one_log.work + "-spread")
        yield Check(f"1,000 logs, {label}", ours, RATE, (one_log,), 0.5)


def read() -> Iterator[Check]:
    for medium in MEDIA:
        yield compare("History", Key(medium, "grpc", "read"), RATE, ("kafka",), 2)
        yield compare("Following read, p50", Key(medium, "grpc", "follow"), "p50_us", ("kafka",))


def cursors() -> Iterator[Check]:
    ours = Key("disk", "go", "cursors")
    yield compare("One cursor, p50", ours._replace(work="cursor"), "p50_us", ("valkey",))
    yield compare("1,000 cursors at once", ours, RATE, ("valkey",))
    yield Check("1,000 cursors at once", ours, "calls_per_barrier")


def tail() -> Iterator[Check]:
    for medium in MEDIA:
        for system, peers in (("ring", ("aeron",)), ("grpc", NETWORK_PEERS)):
            for peer in peers:
                ours = Key(medium, system, OPEN + peer)
                yield compare("p99.9", ours, "p99_9_us", (peer,), 1)
            yield Check("p99.9", Key(medium, system, OPEN + system), "p99_9_us")


def restart() -> Iterator[Check]:
    small, large = (Key("disk", "ring", f"{RESTART}{size}") for size in (1, 10))
    yield Check("1 GB of history", small, "restart_ms", target=1000)
    yield Check("10 GB of history", large, "restart_ms", target=1000)
    yield Check("10 GB of history", large, "restart_ms", (small,), 1.25)


def idle() -> Iterator[Check]:
    ours = Key("disk", "grpc", "idle")
    for label, metric, target in (("CPU", "cpu_percent", 1), ("Memory", "resident_mib", 40)):
        yield Check(label, ours, metric, target=target)
        yield Check(f"{label}, after load", ours._replace(work="rested"), metric, target=target)
        yield compare(label, ours, metric, ("aeron", *NETWORK_PEERS))


ROWS = {
    "ring-latency": ("The ring: latency", list(ring_latency())),
    "ring-rate": ("The ring: throughput", list(ring_rate())),
    "grpc-latency": ("gRPC: latency", list(grpc_latency())),
    "writers": ("gRPC: many writers", list(writers())),
    "batched": ("gRPC: batches", list(batched())),
    "spread": ("Many logs", list(spread())),
    "read": ("Reading", list(read())),
    "cursors": ("Moving cursors", list(cursors())),
    "tail": ("Open loop at half the peak rate", list(tail())),
    "restart": ("Restart after a crash", list(restart())),
    "idle": ("Idle", list(idle())),
}

# For the manual. ROWS measures all that these need.
SUMMARY = [
    compare("One in flight, p50", Key("tmpfs", "ring", "one"), "p50_us", ("aeron",)),
    compare("One in flight, p99", Key("tmpfs", "ring", "one"), "p99_us", ("aeron",)),
    compare("One in flight, p50", Key("disk", "ring", "one"), "p50_us", ("aeron",)),
    compare("64 in flight", Key("disk", "ring", "window"), RATE, ("aeron",)),
    compare("4,096 in flight", Key("tmpfs", "ring", "pipelined"), RATE, ("aeron",)),
    compare("One in flight, p50", Key("disk", "grpc", "one"), "p50_us", NETWORK_PEERS),
    compare("64 goroutines", Key("disk", "go", "shared"), RATE, NETWORK_PEERS),
    compare("64 connections", Key("disk", "grpc", "separate"), RATE, NETWORK_PEERS),
    compare("Batched", Key("disk", "grpc", "batched"), RATE, ("kafka",)),
    compare("Reading history", Key("disk", "grpc", "read"), RATE, ("kafka",)),
    compare("p99.9", Key("disk", "grpc", OPEN + "kafka"), "p99_9_us", ("kafka",)),
    Check("Restart with 10 GB", Key("disk", "ring", f"{RESTART}10"), "restart_ms"),
    compare("Idle memory", Key("disk", "grpc", "idle"), "resident_mib", NETWORK_PEERS),
]


def keys_of(rows: list[str]) -> list[Key]:
    """Returns what the rows need, each after the peak rate that it depends on."""
    keys = []
    for check in (check for row in rows for check in ROWS[row][1]):
        for key in (*check.theirs, check.ours):
            if key.work.startswith(OPEN):
                keys.append(peak_of(key))
            keys.append(key)
    return list(dict.fromkeys(keys))


def peak_of(key: Key) -> Key:
    return Key(key.medium, key.work.removeprefix(OPEN), "pipelined")


def sustained() -> set[Key]:
    """Returns firmlog's work that should span many wraps of the journal."""
    return {
        check.ours
        for _, checks in ROWS.values()
        for check in checks
        if (check.metric == RATE and check.target and check.ours.work != "read")
        or check.ours.work == OPEN + check.ours.system
    }
