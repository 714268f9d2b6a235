"""Tables: each ratio beside the published one, and the figures behind them."""

from collections.abc import Iterable, Iterator

from papers.experiments import EXPERIMENTS, Experiment
from papers.results import Panels, Results, medians
from peers.report import number


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join("| " + " | ".join(line) + " |\n" for line in (header, rule, *rows))


def measured(results: Results) -> Iterator[tuple[str, Experiment, Panels]]:
    for name, experiment in EXPERIMENTS.items():
        if name in results.experiments:
            yield name, experiment, results.experiments[name]


def ratio_tables(results: Results, plots: str) -> str:
    """`plots` is the way from the text to the plots' directory."""
    about = results.about
    parts = [
        f"{about['plan']['name'].capitalize()} run on {about['machine']}. "
        f"Persistent memory: {about['medium']}.\n"
    ]
    paper = ""
    for name, experiment, panels in measured(results):
        if experiment.paper != paper:
            paper = experiment.paper
            parts.append(f"### {paper}\n")
        rows = [[c.what, c.published, c.measured(panels)] for c in experiment.claims]
        parts.append(table([f"{experiment.title} (`{name}`)", "Published", "Here"], rows))
        parts.append(f"![{experiment.title}]({plots}/{name}.png)\n")
    return "\n".join(parts)


def figure_tables(results: Results) -> str:
    parts = []
    for _, experiment, panels in measured(results):
        for panel, series in panels.items():
            columns = [medians(panels, panel, name) for name in series]
            rows = [[x, *(number(column[x]) for column in columns)] for x in columns[0]]
            unit = experiment.units.get(panel, experiment.unit)
            parts.append(f"### {experiment.title}: {panel}, {unit}\n")
            parts.append(table(["", *series], rows))
    return "\n".join(parts)
