"""Every round's figures, as results.json holds them."""

import json
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from peers.work import RATE, Key, Sample


@dataclass
class Results:
    about: dict[str, Any]
    rounds: dict[Key, list[Sample]] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Results":
        stored = json.loads(path.read_text())
        rounds = {Key(m["medium"], m["system"], m["work"]): m["rounds"] for m in stored["measured"]}
        return cls(stored["about"], rounds)

    def save(self, path: Path) -> None:
        measured = [{**key._asdict(), "rounds": rounds} for key, rounds in self.rounds.items()]
        path.write_text(json.dumps({"about": self.about, "measured": measured}, indent=1) + "\n")

    def note(self, key: Key, sample: Sample, began: float) -> None:
        """Adds a round, in place of any from an earlier contest."""
        kept = [earlier for earlier in self.rounds.get(key, []) if earlier["contest"] == began]
        self.rounds[key] = [*kept, {**sample, "contest": began}]
        print(*key, *(f"{name}={value:.4g}" for name, value in sample.items()), file=sys.stderr)

    def values(self, key: Key, metric: str) -> list[float]:
        return [sample[metric] for sample in self.rounds[key] if metric in sample]

    def figure(self, key: Key, metric: str) -> float:
        """Returns the median round, but for a rate the mean and for a tail the worst."""
        values = self.values(key, metric)
        if metric in ("p99_9_us", "pause_ms"):
            return max(values)
        return statistics.fmean(values) if metric == RATE else statistics.median(values)
