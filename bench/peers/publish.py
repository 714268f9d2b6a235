"""Putting a run's tables, plot and JSON in the manual."""

from pathlib import Path

from peers.command import fill_in
from peers.plots import plot
from peers.report import measured, tables
from peers.results import Results
from peers.rows import ROWS, keys_of
from peers.server import BenchError
from peers.work import SMOKE


def publish(source: Path, docs: Path) -> None:
    results = Results.load(source)
    if results.about["plan"]["name"] == SMOKE.name:
        raise BenchError(f"--publish: {source} comes from --smoke, whose figures mean nothing")
    if missing := [key for key in keys_of(list(ROWS)) if key not in results.rounds]:
        raise BenchError(
            f"--publish: {source} lacks {len(missing)} measurements, such as "
            f"'{' '.join(missing[0])}'; add them with --keep"
        )
    if any(measured(checks, results) != checks for _, checks in ROWS.values()):
        raise BenchError(f"--publish: {source} mixes offered rates; run --keep --rows tail")
    results.save(docs / "peers.json")
    plot(results, docs / "peers.png")
    picture = "![Every figure, with the range of its rounds](peers.png)"
    links = f"{picture}\n\n[peers.json](peers.json) has every round.\n"
    fill_in(docs / "performance.md", "bench/peers/run", f"{tables(results)}\n{links}")
