"""Every round's figures, as results.json holds them."""

import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from peers.work import RATE, Key, Sample


@dataclass
class Results:
    about: dict[str, Any]
    rounds: dict[Key, list[Sample]] = field(default_factory=dict)

    @staticmethod
    def load(path: Path) -> "Results":
        stored = json.loads(path.read_text())
        rounds = {Key(m["medium"], m["system"], m["work"]): m["rounds"] for m in stored["measured"]}
        return Results(stored["about"], rounds)

    def save(self, path: Path) -> None:
        measured = [{**key._asdict(), "rounds": rounds} for key, rounds in self.rounds.items()]
        path.write_text(json.dumps({"about": self.about, "measured": measured}, indent=1) + "\n")

    def values(self, key: Key, metric: str) -> list[float]:
        return [sample[metric] for sample in self.rounds[key] if metric in sample]

    def figure(self, key: Key, metric: str) -> float:
        """Returns the median round, but for a rate the mean and for a tail the worst."""
        values = self.values(key, metric)
        if metric in ("p99_9_us", "pause_ms"):
            return max(values)
        return statistics.fmean(values) if metric == RATE else statistics.median(values)
