"""The comparisons and their targets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

from peers.work import BEFORE, FAIL_OVER, OPEN, RATE, RESTART, Key

MEDIA = ("disk", "tmpfs")
SERVER_CPU = "server_cpu_us"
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


def ring_peak() -> Iterator[Check]:
    for medium, target in (("disk", 1), ("tmpfs", 0.7)):
        for system in ("ring", "ring-java"):
            ours = Key(medium, system, "pipelined")
            yield compare("4,096 in flight", ours, RATE, ("aeron",), target)
        yield compare("4,096 in flight", Key(medium, "ring", "pipelined"), RATE, ("file",))


def ring_window() -> Iterator[Check]:
    yield compare("64 in flight", Key("disk", "ring", "window"), RATE, ("aeron",), 2.5)
    yield compare("64 in flight", Key("tmpfs", "ring", "window"), RATE, ("aeron",))


def grpc_latency() -> Iterator[Check]:
    label = "One in flight, p50"
    for medium in MEDIA:
        ours = Key(medium, "go", "one")
        for peer, target in (("floor", 1.15), ("nats", 1), ("valkey", None)):
            yield compare(label, ours, "p50_us", (peer,), target)
        yield compare(label, ours._replace(system="grpc"), "p50_us", NETWORK_PEERS)


def connections() -> Iterator[Check]:
    ours = Key("disk", "go", "separate")
    yield compare("64 connections", ours, RATE, ("valkey",), 1.1)
    yield compare("64 connections", ours, RATE, ("floor",))
    yield compare("64 connections, server's CPU", ours, SERVER_CPU, ("valkey",), 1)


def tls() -> Iterator[Check]:
    yield compare("64 connections", Key("disk", "go-tls", "separate"), RATE, ("valkey-tls",), 1)


def thousand() -> Iterator[Check]:
    ours = Key("disk", "go", "thousand")
    yield compare("1,000 connections", ours, RATE, ("floor",), 0.9)
    yield compare("1,000 connections", ours, RATE, ("valkey",))
    yield compare("1,000 connections, server's CPU", ours, SERVER_CPU, ("valkey",), 1)


def goroutines() -> Iterator[Check]:
    yield compare("64 goroutines, one client", Key("disk", "go", "shared"), RATE, ("valkey",), 3)


def threads() -> Iterator[Check]:
    yield compare("64 threads, one client", Key("disk", "grpc", "shared"), RATE, NETWORK_PEERS)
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
        yield Check(
            f"1,000 logs, {label}",
            ours,
            RATE,
            (one_log,),
            0.6 if one_log.work == "pipelined" else 0.5,
        )


def read() -> Iterator[Check]:
    for medium, target in (("disk", 2), ("tmpfs", 2.5)):
        for system in ("grpc", "java"):
            yield compare("Reading history", Key(medium, system, "read"), RATE, ("kafka",), target)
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


def group() -> Iterator[Check]:
    nats = ("nats-group",)
    for medium, target in (("disk", 0.5), ("tmpfs", 0.7)):
        ours = Key(medium, "group", "one")
        yield compare("One in flight, p50", ours, "p50_us", nats, target)
        yield compare("One in flight, p99", ours, "p99_us", nats)
        yield compare("64 connections", ours._replace(work="separate"), RATE, nats, 2)
        yield compare("64 in flight", ours._replace(work="window"), RATE, nats)
        yield compare("4,096 in flight", ours._replace(work="pipelined"), RATE, nats)
    killed = Key("disk", "group", FAIL_OVER)
    yield Check("Longest pause when the leader is killed", killed, "pause_ms", target=3000)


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
    "ring-peak": ("The ring: peak", list(ring_peak())),
    "ring-window": ("The ring: 64 in flight", list(ring_window())),
    "grpc-latency": ("gRPC: latency", list(grpc_latency())),
    "connections": ("64 connections", list(connections())),
    "tls": ("64 connections, with TLS", list(tls())),
    "thousand": ("1,000 connections", list(thousand())),
    "goroutines": ("64 goroutines", list(goroutines())),
    "threads": ("64 threads of C++", list(threads())),
    "batched": ("gRPC: batches", list(batched())),
    "spread": ("Many logs", list(spread())),
    "read": ("Reading", list(read())),
    "cursors": ("Moving cursors", list(cursors())),
    "tail": ("Open loop at half the peak rate", list(tail())),
    "group": ("A group of three", list(group())),
    "restart": ("Restart after a crash", list(restart())),
    "idle": ("Idle", list(idle())),
}

# For the manual. ROWS measures all that these need.
SUMMARY = [
    compare("One in flight, p50", Key("tmpfs", "ring", "one"), "p50_us", ("aeron",)),
    compare("One in flight, p99", Key("tmpfs", "ring", "one"), "p99_us", ("aeron",)),
    compare("One in flight, p50", Key("disk", "ring", "one"), "p50_us", ("aeron",)),
    compare("64 in flight", Key("disk", "ring", "window"), RATE, ("aeron",)),
    *(check for check in ring_peak() if check.target),
    compare("One in flight, p50", Key("disk", "grpc", "one"), "p50_us", NETWORK_PEERS),
    *connections(),
    *tls(),
    *thousand(),
    *goroutines(),
    compare("Batched", Key("disk", "grpc", "batched"), RATE, ("kafka",)),
    *(check for check in spread() if check.ours[::2] == ("disk", "pipelined-spread")),
    *(check for check in read() if check.target),
    compare("p99.9", Key("disk", "grpc", OPEN + "kafka"), "p99_9_us", ("kafka",)),
    *(check for check in group() if check.target),
    Check("Restart with 10 GB", Key("disk", "ring", f"{RESTART}10"), "restart_ms"),
    compare("Idle memory", Key("disk", "grpc", "idle"), "resident_mib", NETWORK_PEERS),
]


def checks_of(rows: Iterable[str]) -> list[Check]:
    return [check for row in rows for check in ROWS[row][1]]


def with_before(checks: list[Check]) -> list[Check]:
    """Returns a check for each of firmlog's figures, that it is no more than 5% worse."""
    found = (
        replace(
            check,
            theirs=(check.ours._replace(system=check.ours.system + BEFORE),),
            target=0.95 if check.metric == RATE else 1.05,
        )
        for check in checks
        if check.metric != "calls_per_barrier"
    )
    return list({(check.ours, check.metric): check for check in found}.values())


def contests_of(checks: list[Check]) -> list[list[Key]]:
    """Groups the keys that a chain of checks compares. A peak comes before its open loops."""
    contests: list[list[Key]] = []
    for check in checks:
        needs = [[peak_of(check.ours)]] if check.ours.work.startswith(OPEN) else []
        for keys in (*needs, [check.ours, *check.theirs]):
            linked = [contest for contest in contests if set(contest) & set(keys)]
            at = contests.index(linked[0]) if linked else len(contests)
            contests = [contest for contest in contests if contest not in linked]
            contests.insert(at, list(dict.fromkeys(chain(*linked, keys))))
    # One medium at a time, so that one Kafka and one pair of groups are up.
    return sorted(contests, key=lambda keys: keys[0].medium)


def peak_of(key: Key) -> Key:
    return Key(key.medium, key.work.removeprefix(OPEN), "pipelined")
