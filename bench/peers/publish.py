"""Putting a run's tables, plot and JSON in the manual."""

from pathlib import Path

from peers.plots import plot
from peers.report import measured, tables
from peers.results import Results
from peers.rows import ROWS, keys_of
from peers.server import BenchError
from peers.work import SMOKE

BEGIN = "<!-- bench/peers/run --publish writes from here -->\n"
END = "<!-- to here -->\n"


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
    page = docs / "performance.md"
    head, _, rest = page.read_text().partition(BEGIN)
    _, end, tail = rest.partition(END)
    if not end:
        raise BenchError(f"--publish: {page} lacks the lines\n{BEGIN}{END}")
    results.save(docs / "peers.json")
    plot(results, docs / "peers.png")
    picture = "![Every figure, with the range of its rounds](peers.png)"
    links = f"{picture}\n\n[peers.json](peers.json) has every round.\n"
    page.write_text(f"{head}{BEGIN}\n{tables(results)}\n{links}\n{END}{tail}")
