"""Measures how small the lines of some text files are stored, and how fast they are searched."""

import argparse
import filecmp
import os
import re
import resource
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from peers.command import exiting_on_failure, machine, parse_setup
from peers.firmlog_server import Firmlog
from peers.server import BenchError, Command, Setup, check_directory, cpu_seconds
from peers.work import DEFAULT_JOURNAL_MIB, Plan

PROGRAM = "bench/peers/run-history"
PLAN = Plan("history", 1, 0, 0, 0, DEFAULT_JOURNAL_MIB)
PIECE_BYTES = 256 << 10
ROUNDS = 7
# With files sealed after a second, an archive that stays as it is for this long is compressed.
SETTLED_SECONDS = 4
PATIENCE_SECONDS = 600
PATTERNS = (
    "ERROR",
    "FATAL|Exception|panic|denied",
    "Failed password for .* from [0-9.]+",
    "(GET|POST) /[^ ]* HTTP/1\\.[01].* (404|500)",
    "([0-9]{1,3}\\.){3}[0-9]{1,3}:[0-9]{5}",
    "[0-9a-f]{40}",
)


class Seconds(NamedTuple):
    wall: float
    cpu: float


class History(Firmlog):
    """A daemon whose log has the lines of one file."""

    def load(self, text: Path, *flags: str) -> None:
        self.more_flags = ("--seal-after=1s", *flags)
        self.start()
        run(self.command("append"), given=text)
        self.settle()

    def settle(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        before = None
        while before != (before := self.archive_bytes()) or self._is_behind():
            if time.monotonic() > deadline:
                raise self.failure("did not finish compressing")
            time.sleep(SETTLED_SECONDS)

    def command(self, verb: str, *options: str) -> Command:
        return [self.setup.program("firmlog"), "--server", self.target(), verb, "bench", *options]

    def archive_bytes(self) -> int:
        listing = run(
            [
                "find",
                self.directory / "data/archive",
                "-ignore_readdir_race",
                "-type",
                "f",
                "-printf",
                "%s\n",
            ]
        )
        return sum(map(int, listing.split()))

    def time(self, command: Command, output: Path) -> Seconds:
        """Counts the CPU of the command, and of the daemon meanwhile."""

        def clocks() -> Seconds:
            children = resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu = children.ru_utime + children.ru_stime + cpu_seconds(self.process)
            return Seconds(time.monotonic(), cpu)

        with output.open("wb") as out:
            start = clocks()
            if subprocess.run(command, stdout=out, check=False).returncode != 0:
                raise BenchError(f"{' '.join(map(str, command))} failed")
            end = clocks()
        return Seconds(end.wall - start.wall, end.cpu - start.cpu)

    def _is_behind(self) -> bool:
        metrics = self._metrics()
        return any(metrics[f"firmlog_archive_{name}"] for name in ("lag_bytes", "waiting_segments"))


def run(command: Command, given: Path | bytes = b"") -> bytes:
    text = given.read_bytes() if isinstance(given, Path) else given
    done = subprocess.run(command, input=text, capture_output=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"{command[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout


def sizes(setup: Setup, files: Sequence[Path]) -> Iterator[str]:
    yield "| File | Text, bytes | `zstd -1` in pieces | firmlog | Ratio (at most 1.25) |"
    yield "|---|--:|--:|--:|--:|"
    for file in files:
        text = file.read_bytes()
        pieces = (text[at : at + PIECE_BYTES] for at in range(0, len(text), PIECE_BYTES))
        theirs = sum(len(run(["zstd", "-1", f"--stream-size={len(p)}"], p)) for p in pieces)
        with History(setup, "disk", "grpc") as server:
            server.load(file)
            ours = server.archive_bytes()
        yield f"| {file.name} | {len(text):,} | {theirs:,} | {ours:,} | {ours / theirs:.2f} |"


def costs(setup: Setup, text: bytes) -> Iterator[str]:
    """Stores the records plain, and then has another daemon compress them."""
    yield f"| CPU for {len(text) / 1e6:.0f} MB of | Appending, ms | Compressing, ms | Ratio |"
    yield "|---|--:|--:|--:|"
    noise = b"\n".join(
        os.urandom(len(line)).replace(b"\n", b" ").replace(b"\r", b" ")
        for line in text.split(b"\n")
    )
    for label, lines in ("Those lines", text), ("Random bytes", noise):
        with History(setup, "disk", "grpc") as server:
            file = server.directory / "text"
            file.write_bytes(lines)
            server.load(file, "--compress=off")
            appending = cpu_seconds(server.process)
            server.more_flags = ("--seal-after=1s",)
            server.restart()
            server.settle()
            spent = cpu_seconds(server.process)
        yield f"| {label} | {appending * 1e3:.0f} | {spent * 1e3:.0f} | {spent / appending:.2f} |"


def compare(label: str, ours: tuple[History, Command], theirs: tuple[History, Command]) -> str:
    """Gives each some rounds in turn, after one that is discarded."""
    outputs = [ours[0].scratch / name for name in ("ours", "theirs")]
    rounds = [
        [
            server.time(command, output)
            for (server, command), output in zip((ours, theirs), outputs, strict=True)
        ]
        for _ in range(ROUNDS + 1)
    ][1:]
    if not filecmp.cmp(outputs[0], outputs[1], shallow=False):
        raise BenchError(f"{label}: the two give different lines")
    lines = outputs[0].read_bytes().count(b"\n")
    mine, peer = (
        Seconds(*map(statistics.median, zip(*side, strict=True)))
        for side in zip(*rounds, strict=True)
    )
    times = f"{mine.wall * 1e3:.0f} | {peer.wall * 1e3:.0f}"
    ratios = f"{peer.wall / mine.wall:.2f} | {peer.cpu / mine.cpu:.2f}"
    return f"| {label} | {lines:,} | {times} | {ratios} |"


def rare_word(text: bytes) -> str:
    """Stands in for a trace id: the longest of the rarest words."""
    counts = Counter(re.findall(rb"\w[\w-]{0,39}", text))
    return min(counts, key=lambda word: (counts[word], -len(word)), default=b"none").decode()


def rates(setup: Setup, lines: bytes, patterns: list[str]) -> Iterator[str]:
    columns = "Lines | firmlog, ms | {}, ms | Ratio of rates (at least {}) | For a second of CPU |"
    rule = "|---|--:|--:|--:|--:|--:|"
    with History(setup, "disk", "grpc") as server, History(setup, "disk", "grpc") as plain:
        text = server.directory / "text"
        size = text.write_bytes(lines)
        run(["zstd", "-1", text])
        server.load(text)
        plain.load(text, "--compress=off")

        yield f"| Reading {size / 1e6:.0f} MB | {columns.format('`--compress off`', 0.5)}"
        yield rule
        yield compare("All of it", (server, server.command("read")), (plain, plain.command("read")))
        yield ""
        yield f"| Searching it for | {columns.format('`zstd -dc` and `grep -E`', 1)}"
        yield rule
        # grep is at its fastest in this locale, and exits with 1 if it finds nothing.
        pipeline = 'zstd -dc "$1" | LC_ALL=C grep -aE -e "$2" || [ $? = 1 ]'
        for pattern in patterns:
            yield compare(
                "`" + pattern.replace("|", "\\|") + "`",
                (server, server.command("read", f"--grep={pattern}")),
                (server, ["sh", "-c", pipeline, "sh", f"{text}.zst", pattern]),
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog=PROGRAM, description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="a log, with a record on each line")
    add("--only", choices=("sizes", "costs", "rates"), help="one part")
    add("--megabytes", type=int, default=300, help="how much text to search (%(default)s)")
    add("--pattern", action="append", default=[], help="in place of the usual; may be repeated")
    arguments, setup = parse_setup(parser, PLAN)
    with exiting_on_failure(PROGRAM):
        check_directory("disk", setup.directories["disk"])
        for file in arguments.files:
            if file.stat().st_size == 0:
                raise BenchError(f"{file} is empty")
        print(f"Run on {machine()}.", flush=True)
        sample = b"".join(file.read_bytes().removesuffix(b"\n") + b"\n" for file in arguments.files)
        text = sample * max(1, arguments.megabytes * 10**6 // len(sample))
        parts = {
            "sizes": sizes(setup, arguments.files),
            "costs": costs(setup, text),
            "rates": rates(setup, text, arguments.pattern or [rare_word(sample), *PATTERNS]),
        }
        for name, table in parts.items():
            if arguments.only in (None, name):
                print("", *table, sep="\n", flush=True)


if __name__ == "__main__":
    main()
