"""Measures deleting 10 million keys beside Valkey's UNLINK, and forgetting 50 million."""

import re
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BufferedIOBase
from pathlib import Path

import grpc

import firmlog
from peers.command import run_parts
from peers.firmlog_server import Firmlog
from peers.groups import FirmlogGroup
from peers.others import Valkey
from peers.rows import MEDIA
from peers.server import Server, Setup
from peers.work import DEFAULT_JOURNAL_MIB, Plan

PLAN = Plan("keys", 1, 0, 0, 0, DEFAULT_JOURNAL_MIB)
DELETED_KEYS = 10_000_000
FORGOTTEN_KEYS = 50_000_000
BATCH_KEYS = 20_000
# Long enough for the sweep and the checkpoints after it.
WATCH_SECONDS = 30
BODY = b"x" * 128


def add_keys(address: str, first: int, end: int) -> None:
    """Appends records that have only a key, encoded here for speed."""
    with grpc.insecure_channel(address) as channel:
        append: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        append = channel.unary_unary("/firmlog.v1.LogService/Append")
        for start in range(first, end, BATCH_KEYS):
            numbers = range(start, start + BATCH_KEYS)
            append(b"\x0a\x04keys" + b"".join(b"\x12\x12\x12\x10%016d" % n for n in numbers))


def waits_ms(append: Callable[[], object]) -> list[float]:
    """Appends one record at a time, a millisecond apart."""
    waits, end = [], time.monotonic() + WATCH_SECONDS
    while (start := time.monotonic()) < end:
        append()
        waits.append((time.monotonic() - start) * 1e3)
        time.sleep(0.001)
    return waits


def row(label: str, append: Callable[[], object], delete: Callable[[], object]) -> str:
    time.sleep(10)
    before = waits_ms(append)
    with ThreadPoolExecutor() as pool:
        watched = pool.submit(waits_ms, append)
        time.sleep(0.5)
        delete()
        after = watched.result()
    figures = (
        f"{statistics.quantiles(waits, n=1000)[-1]:.1f} | {max(waits):.1f}"
        for waits in (before, after)
    )
    return f"| {label} | {' | '.join(figures)} |"


def delete_in_firmlog(label: str, server: Firmlog) -> str:
    with firmlog.connect(server.target()) as client, firmlog.connect(server.target()) as admin:
        admin.log("keys").create(firmlog.LogSettings(index_keys=True))
        add_keys(server.leader_address(), 0, DELETED_KEYS)
        other = client.log("bench")
        epochs = server.messages().count("epoch")
        line = row(label, lambda: other.append(BODY), admin.log("keys").delete)
    if server.messages().count("epoch") != epochs:
        raise server.failure("held an election")
    return line


def ask_valkey(server: Server, stream: BufferedIOBase, *words: bytes) -> None:
    stream.write(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words))
    stream.flush()
    answer = stream.readline()
    if answer.startswith(b"$"):
        stream.readline()
    elif not answer.startswith(b":"):
        raise server.failure(f"answered {answer!r}")


def delete_in_valkey(server: Server) -> str:
    client, admin = (
        server.enter_context(socket.create_connection(("127.0.0.1", server.port)).makefile("rwb"))
        for _ in range(2)
    )
    for start in range(0, DELETED_KEYS, BATCH_KEYS):
        keys = (b"%016d" % n for n in range(start, start + BATCH_KEYS))
        ask_valkey(server, admin, b"SADD", b"keys", *keys)
    return row(
        "Valkey",
        lambda: ask_valkey(server, client, b"XADD", b"bench", b"*", b"body", BODY),
        lambda: ask_valkey(server, admin, b"UNLINK", b"keys"),
    )


def deleting(setup: Setup, medium: str) -> Iterator[str]:
    yield f"| Waits on {medium}, ms | Before: p99.9 | Longest | After: p99.9 | Longest |"
    yield "|---|--:|--:|--:|--:|"
    with Valkey(setup, medium, "valkey") as valkey:
        valkey.start()
        yield delete_in_valkey(valkey)
    for label, kind in (("firmlog", Firmlog), ("A group of three", FirmlogGroup)):
        with kind(setup, medium, "grpc") as server:
            server.start()
            yield delete_in_firmlog(label, server)


def forgetting(setup: Setup) -> Iterator[str]:
    yield "| Keys appended, millions | Anonymous memory, MiB |"
    yield "|--:|--:|"
    with Firmlog(setup, "disk", "grpc") as server:
        server.start()
        with firmlog.connect(server.target()) as client:
            settings = firmlog.LogSettings(index_keys=True, forget_keys=True, max_bytes=50 << 20)
            client.log("keys").create(settings)
        step = FORGOTTEN_KEYS // 5
        for first in range(0, FORGOTTEN_KEYS, step):
            add_keys(server.leader_address(), first, first + step)
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            kib = int(re.findall(r"RssAnon:\s*(\d+)", status)[0])
            yield f"| {(first + step) // 1_000_000} | {kib // 1024} |"


if __name__ == "__main__":
    on_media = {medium: partial(deleting, medium=medium) for medium in MEDIA}
    run_parts("bench/peers/run-keys", __doc__, PLAN, {**on_media, "forgetting": forgetting})
