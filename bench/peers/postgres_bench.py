"""Measures pgbench with each kind of synchronous standby, and with none."""

import argparse
import os
import re
import signal
import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from clusters import SLOT, VERSIONS, Cluster, Receiver
from harness import Daemon, background, eventually, output
from peers.command import PLACES, add_directories, exiting_on_failure, machine, some_of
from peers.server import BenchError, check_directory, output_of

PROGRAM = "bench/peers/run-postgres"
CLIENTS = 1, 32
# A branch for each client, so that they wait for the WAL and not for each other.
SCALE = 32
LABELS = {
    "none": "None",
    "receivewal": "`pg_receivewal --synchronous`",
    "standby": "A real standby",
    "ring": "firmlog, ring",
    "grpc": "firmlog, gRPC",
    "emulated": "firmlog, ring, emulated",
}
PEERS = "receivewal", "standby"

Rates = dict[str, list[float]]


def attach(stack: ExitStack, system: str, primary: Cluster, flags: argparse.Namespace) -> None:
    if system == "standby":
        stack.enter_context(Cluster(flags.version, flags.disk)).follow(primary, SLOT)
    elif system == "receivewal":
        archive = primary.directory / "archive"
        archive.mkdir()
        command = primary.command("pg_receivewal", f"--slot={SLOT}", f"-dapplication_name={SLOT}")
        output(*command, "--create-slot")
        stack.enter_context(background(*command, "--synchronous", f"-D{archive}"))
    else:
        medium, parent = (
            ("emulated", flags.tmpfs) if system == "emulated" else ("block", flags.disk)
        )
        daemon = stack.enter_context(Daemon(f"--medium={medium}", parent=parent))
        server = daemon.address("grpc" if system == "grpc" else "ring")
        stack.enter_context(Receiver(server, primary.conninfo))


def start(stack: ExitStack, system: str, flags: argparse.Namespace) -> Cluster:
    primary = stack.enter_context(Cluster(flags.version, flags.disk))
    primary.initialize()
    # Nothing that would run in another system's round.
    primary.configure(
        shared_buffers="1GB", checkpoint_timeout="1d", max_wal_size="100GB", autovacuum="off"
    )
    primary.start()
    if system != "none":
        attach(stack, system, primary, flags)
        primary.require(SLOT)
    output_of(primary.command("pgbench", "-iq", f"-s{SCALE}", "postgres"))
    return primary


def one_round(system: str, primary: Cluster, clients: int, seconds: int) -> float:
    os.sync()
    load = "-n", "-Mprepared", f"-c{clients}", f"-j{min(clients, 2)}", f"-T{seconds}", "postgres"
    printed = output_of(primary.command("pgbench", *load), seconds)
    if primary.sql("select sync_state from pg_stat_replication") != "sync" * (system != "none"):
        raise BenchError(f"{system} was not the synchronous standby")
    if system == "standby":
        query = "select replay_lsn = flush_lsn from pg_stat_replication"
        eventually(lambda: primary.sql(query) == "t")
    return float(re.findall(r"tps = ([0-9.]+)", printed)[0])


def measure(primaries: dict[str, Cluster], clients: int, flags: argparse.Namespace) -> Rates:
    systems = list(primaries)
    rates: Rates = {system: [] for system in systems}
    for turn in range(flags.rounds + 1):
        first = turn % len(systems)
        for system in systems[first:] + systems[:first]:
            rates[system].append(one_round(system, primaries[system], clients, flags.seconds))
        print(clients, {name: round(each[-1]) for name, each in rates.items()}, file=sys.stderr)
    return {system: each[1:] for system, each in rates.items()}


def cells(rates: Rates, system: str) -> str:
    peer = max(PEERS, key=lambda name: statistics.median(rates[name]))
    ratios = [ours / theirs for ours, theirs in zip(rates[system], rates[peer], strict=True)]
    spread = "" if system == peer else f" ({min(ratios):.2f} to {max(ratios):.2f})"
    return f"{statistics.median(rates[system]):,.0f} | {statistics.median(ratios):.2f}{spread}"


def table(flags: argparse.Namespace) -> Iterator[str]:
    with ExitStack() as stack:
        systems = [system for system in LABELS if system in (*PEERS, *flags.systems)]
        primaries = {system: start(stack, system, flags) for system in systems}
        results = [measure(primaries, clients, flags) for clients in CLIENTS]
        version = primaries["standby"].sql("show server_version")
    yield f"PostgreSQL {version} on {machine()}.\n"
    yield "| Standby | 1 client, tps | To the better peer | 32 clients, tps | To the better peer |"
    yield "|---|--:|--:|--:|--:|"
    for system in systems:
        yield f"| {LABELS[system]} | {' | '.join(cells(rates, system) for rates in results)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog=PROGRAM, description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--systems", type=some_of(LABELS), default=LABELS, help=f"of {', '.join(LABELS)}")
    add("--version", choices=VERSIONS, default="newest", help="of PostgreSQL (%(default)s)")
    add("--rounds", type=int, default=12, help="after one that is discarded (%(default)s)")
    add("--seconds", type=int, default=2, help="of each (%(default)s)")
    add("--no-build", action="store_true", help="use what is installed and built already")
    add_directories(parser, *PLACES[:2])
    flags = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with exiting_on_failure(PROGRAM):
        for medium in "disk", "tmpfs":
            check_directory(medium, Path(getattr(flags, medium)))
        print(*table(flags), sep="\n")


if __name__ == "__main__":
    main()
