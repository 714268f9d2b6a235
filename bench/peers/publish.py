"""Putting a run's tables, plot and JSON in the README, and its summary in the manual."""

from pathlib import Path

from peers.command import fill_in
from peers.plots import plot
from peers.report import measured, table, tables
from peers.results import Results
from peers.rows import ROWS, SUMMARY, keys_of
from peers.server import BenchError
from peers.work import SMOKE


def publish(source: Path, root: Path) -> None:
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
    home = root / "bench/peers"
    results.save(home / "results/results.json")
    plot(results, home / "results/peers.png")
    fill_in(home / "README.md", "bench/peers/run", tables(results))
    summary = "".join(f"{line}\n" for line in table(SUMMARY, results, columns=3))
    fill_in(root / "docs/performance.md", "bench/peers/run", summary)
