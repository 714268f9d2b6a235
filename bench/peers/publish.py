"""Putting a run's tables, plot and JSON in the README, and its summary in the manual."""

from pathlib import Path

from peers.command import fill_in
from peers.plots import plot
from peers.report import measured, table, tables
from peers.results import Results
from peers.rows import ROWS, SUMMARY, checks_of
from peers.server import BenchError
from peers.work import SMOKE

SUMMARY_COLUMNS = ("Work", "firmlog", "Against", "Ratio")


def publish(source: Path, root: Path) -> None:
    results = Results.load(source)
    if results.about["plan"]["name"] == SMOKE.name:
        raise BenchError(f"--publish: {source} comes from --smoke, whose figures mean nothing")
    lacking = [row for row in ROWS if measured(checks_of([row]), results) != checks_of([row])]
    if lacking:
        raise BenchError(f"--publish: {source} needs a run with --keep --rows {','.join(lacking)}")
    home = root / "bench/peers"
    results.save(home / "results/results.json")
    plot(results, home / "results/peers.png")
    fill_in(home / "README.md", "bench/peers/run", tables(results))
    summary = "".join(f"{line}\n" for line in table(SUMMARY, results, SUMMARY_COLUMNS))
    fill_in(root / "docs/performance.md", "bench/peers/run", summary)
