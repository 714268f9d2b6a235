"""A picture of each experiment: its medians, with the range of their rounds."""

import math
import statistics
from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from papers.experiments import Experiment
from papers.report import measured
from papers.results import Results
from peers.plots import STYLES

Series = dict[str, dict[str, list[float]]]
Styles = dict[str, tuple[str, str]]


def binary(value: float) -> str:
    return f"{value / 1024:.0f} Ki" if value >= 1024 else f"{value:.0f}"


def draw_lines(axes: Axes, series: Series, styles: Styles, experiment: Experiment) -> None:
    for name, points in series.items():
        colour, marker = styles[name]
        xs, rounds = list(map(int, points)), list(points.values())
        ys = list(map(statistics.median, rounds))
        every = 1 + len(xs) // 20
        axes.plot(xs, ys, color=colour, marker=marker, markersize=4, markevery=every, label=name)
        lows, highs = list(map(min, rounds)), list(map(max, rounds))
        axes.fill_between(xs, lows, highs, color=colour, alpha=0.12, linewidth=0)
    axes.set_xlabel(experiment.x_label)
    if experiment.log_x:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(lambda x, _: binary(x))
    # An outlying round must not flatten the medians.
    ys = [statistics.median(r) for points in series.values() for r in points.values()]
    if max(ys) > 30 * min(ys):
        axes.set_yscale("log")
        axes.set_ylim(min(ys) / 1.5, max(ys) * 1.5)
    else:
        axes.set_ylim(0, max(ys) * 1.15)


def draw_bars(axes: Axes, series: Series, styles: Styles, xs: list[str]) -> None:
    width = 0.8 / len(series)
    for i, (name, points) in enumerate(series.items()):
        places = [x - 0.4 + (i + 0.5) * width for x in range(len(xs))]
        rounds = list(points.values())
        ys = list(map(statistics.median, rounds))
        axes.bar(places, ys, width, color=styles[name][0], label=name)
        axes.vlines(places, list(map(min, rounds)), list(map(max, rounds)), color="#999999")
    axes.set_xticks(range(len(xs)), xs if len(xs) > 1 else [""])
    axes.margins(y=0.4)  # For a legend.


def plot(results: Results, directory: Path) -> None:
    for name, experiment, panels in measured(results):
        columns = 2 if len(panels) == 4 else min(len(panels), 3)
        rows = math.ceil(len(panels) / columns)
        figure = Figure(figsize=(9, 0.5 + 2.5 * rows), layout="constrained")
        names = list(dict.fromkeys(s for series in panels.values() for s in series))
        shared = len(names) <= len(STYLES)
        handles: dict[str, Artist] = {}
        for i, (panel, series) in enumerate(panels.items()):
            styles = dict(zip(names if shared else series, STYLES.values(), strict=False))
            axes = figure.add_subplot(rows, columns, i + 1)
            xs = list(next(iter(series.values())))
            if len(xs) > 1 and xs[0].isdigit():
                draw_lines(axes, series, styles, experiment)
            else:
                draw_bars(axes, series, styles, xs)
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
            axes.yaxis.set_minor_formatter(NullFormatter())
            axes.grid(color="#e5e5e5")
            axes.set_axisbelow(True)
            unit = experiment.units.get(panel, experiment.unit)
            axes.set_title(f"{panel} ({unit})", fontsize=10, loc="left")
            marks, labels = axes.get_legend_handles_labels()
            handles.update(zip(labels, marks, strict=True))
            if not shared:
                axes.legend(fontsize=8)
        if shared:
            place, count = "outside upper center", len(names)
            figure.legend(handles=list(handles.values()), loc=place, ncols=count, frameon=False)
        figure.savefig(directory / f"{name}.png", dpi=90)
