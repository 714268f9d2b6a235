"""One picture of every row: a dot for each figure, with the range of its rounds."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

from peers.report import NAMES, label_of, measured, unit_of
from peers.results import Results
from peers.rows import ROWS, Check
from peers.work import RATE, Key

# Told apart by shape as well as by colour.
STYLES = {
    "firmlog": ("#0072b2", "o"),
    "Aeron": ("#d55e00", "s"),
    "Kafka": ("#000000", "^"),
    "NATS": ("#009e73", "v"),
    "Valkey": ("#cc79a7", "D"),
    "Baseline": ("#999999", "X"),
}


def draw(axes: Axes, title: str, checks: list[Check], results: Results) -> None:
    metric = checks[0].metric
    lines: dict[str, dict[Key, tuple[str, str]]] = {}
    for check in checks:
        dots = lines.setdefault(label_of(check, results), {})
        for key in check.theirs:
            dots[key] = (NAMES[key.system], check.metric)
        dots[check.ours] = ("firmlog", check.metric)
    for y, dots in enumerate(lines.values()):
        for key, (name, shown) in dots.items():
            colour, marker = STYLES.get(name, STYLES["Baseline"])
            values = results.values(key, shown)
            axes.plot([min(values), max(values)], [y, y], color=colour)
            axes.plot(results.figure(key, shown), y, marker, color=colour)
    axes.set_yticks(range(len(lines)), list(lines), fontsize=8)
    axes.set_ylim(len(lines) - 0.5, -0.5)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.set_xlim(low / 3, high * 3)
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if metric == RATE else "{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="#e5e5e5")
    unit = "records/s" if metric == RATE else unit_of(metric).strip()
    scale = f"{unit}, {'right' if '_per_' in metric else 'left'}"
    axes.set_title(f"{title} ({scale} is better)", fontsize=10, loc="left")


def plot(results: Results, path: Path) -> None:
    panels: dict[tuple[str, str], list[Check]] = {}
    for title, checks in ROWS.values():
        for check in measured(checks, results):
            panels.setdefault((title, unit_of(check.metric)), []).append(check)
    if not panels:
        return
    heights = [len({label_of(c, results) for c in checks}) for checks in panels.values()]
    figure = Figure(figsize=(8, 0.7 + sum(0.6 + 0.17 * h for h in heights)), layout="constrained")
    grid = figure.subplots(len(panels), height_ratios=heights, squeeze=False)
    for (axes,), ((title, _), checks) in zip(grid, panels.items(), strict=True):
        draw(axes, title, checks, results)
    marks = [Line2D([], [], color=c, marker=m, label=name) for name, (c, m) in STYLES.items()]
    figure.legend(handles=marks, loc="outside upper center", ncols=len(marks), frameon=False)
    figure.savefig(path, dpi=100)
