"""Every round's figures, as results.json holds them."""

import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# The rounds of each point: by panel, by series, and by x as text.
Panels = dict[str, dict[str, dict[str, list[float]]]]


@dataclass
class Results:
    about: dict[str, Any]
    experiments: dict[str, Panels] = field(default_factory=dict)

    @staticmethod
    def load(path: Path) -> "Results":
        return Results(**json.loads(path.read_text()))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(vars(self), separators=(",", ":")) + "\n")


def medians(panels: Panels, panel: str, series: str) -> dict[str, float]:
    return {x: statistics.median(rounds) for x, rounds in panels[panel][series].items()}
