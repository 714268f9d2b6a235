"""The contests of bench/peers/run-queues. go/queues.go has their loads."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from peers.firmlog_server import FirmlogFromGo
from peers.measure import MOST_RESTARTS, disk_flushes
from peers.others import Nats, Valkey
from peers.results import Results
from peers.server import Server, Setup
from peers.work import RATE, Key, Plan, Sample, Work

WORKERS = 64
BATCHES = {"one": 1, "batches": 100}
FIRST_ROUND_RECORDS = 20_000
SMALL_BACKLOG = 100_000
MEMORY_KINDS = {"plain": "paced", "by-key": "paced-by-key"}


@dataclass(frozen=True)
class QueuePlan(Plan):
    """The stream that the rounds share, and the large backlog of the memory rows."""

    stream_records: int
    large_backlog: int
    memory_seconds: float


def load_stream(server: Server, records: int) -> None:
    fill = Work("fill", records=records)
    if isinstance(server, Nats):
        # With a sync for each record, this would take minutes.
        server.start_syncing("2m")
        server.drive(fill, 0, 0)
        server.restart()
    else:
        server.start()
        server.drive(fill, 0, 0)


def drain(server: Server, key: Key, records: int) -> Sample:
    kind = "drain-library" if key.system == "nats-library" else "drain"
    work = Work(kind, clients=WORKERS, batch=BATCHES[key.work], records=records)
    with server.turn():
        before = disk_flushes(server.directory)
        sample = server.run(work, 0, server.setup.plan.round_seconds)
        return {**sample, "flushes": disk_flushes(server.directory) - before}


def rates(setup: Setup, plan: QueuePlan, contests: list[list[Key]], results: Results) -> None:
    """Each round works off the end of one stream: as much as should fill its time."""
    kinds: dict[str, type[Server]] = {"go": FirmlogFromGo, "nats": Nats, "valkey": Valkey}
    with ExitStack() as stack:
        servers: dict[str, Server] = {}
        for system in dict.fromkeys(k.system.partition("-")[0] for keys in contests for k in keys):
            server = servers[system] = stack.enter_context(kinds[system](setup, "disk", system))
            with server.turn():
                load_stream(server, plan.stream_records)
        os.sync()
        for keys in contests:
            began, sizes = time.time(), dict.fromkeys(keys, FIRST_ROUND_RECORDS)
            # Two short rounds warm up and find the size, and are discarded.
            shares = [0.3, *[1] * (plan.rounds + 1)]
            for number, share in enumerate(shares):
                for key in keys if number % 2 else reversed(keys):
                    server = servers[key.system.partition("-")[0]]
                    sample = drain(server, key, min(sizes[key], plan.stream_records))
                    sizes[key] = max(1, round(sample[RATE] * plan.round_seconds * share))
                    if number >= 2:
                        results.note(key, sample, began)


def latency(setup: Setup, medium: str, results: Results) -> None:
    plan, began = setup.plan, time.time()
    with FirmlogFromGo(setup, medium, "go") as server:
        server.start()
        for _ in range(plan.rounds):
            both = server.drive(Work("notice", clients=3), plan.round_warmup, plan.round_seconds)
            for system, side in (("go", "worker"), ("reader", "reader")):
                sample = {name: both[f"{side}_{name}"] for name in ("p50_us", "p99_us")}
                results.note(Key(medium, system, "notice"), sample, began)


def anonymous_mib(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024


def peak_memory(server: Server, work: Work, seconds: float) -> Sample:
    with ThreadPoolExecutor() as pool:
        working, peak = pool.submit(server.drive, work, 0, seconds), 0.0
        while wait([working], timeout=0.01).not_done:
            peak = max(peak, anonymous_mib(server))
        return {**working.result(), "anonymous_mib": peak}


def memory(setup: Setup, plan: QueuePlan, results: Results) -> None:
    began = time.time()
    # Slowly enough to leave a fifth of the small backlog.
    paced = Work(clients=WORKERS, rate=round(0.8 * SMALL_BACKLOG / plan.memory_seconds))
    for system, records in (("small-backlog", SMALL_BACKLOG), ("go", plan.large_backlog)):
        with FirmlogFromGo(setup, "disk", "go") as server:
            server.start()
            server.drive(Work("fill-tiny", records=records), 0, 0)
            for name, kind in [*MEMORY_KINDS.items()] * min(plan.rounds, MOST_RESTARTS):
                server.restart()
                sample = peak_memory(server, replace(paced, kind=kind), plan.memory_seconds)
                results.note(Key("disk", system, name), sample, began)
