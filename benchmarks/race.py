"""F1 against minutes of training. Each point is a run of its own, with its schedule fitted into its time."""

from pathlib import Path
from typing import NamedTuple

import answering
import ours
import peer
from ledger import Ledger, table
from matplotlib.figure import Figure

LABELS = {"spanflow": "spanflow", "tuned": "`Trainer`, tuned", "defaults": "`Trainer`, as `run_qa.py` sets it"}
RUNS = ["spanflow-3", "spanflow-15", "tuned-6", "tuned-30", "defaults-30"]


class Run(NamedTuple):
    side: str
    minutes: float
    seed: int = 0

    @classmethod
    def named(cls, name: str) -> "Run":
        side, minutes, *seed = name.split("-")
        return cls(side, float(minutes), *map(int, seed))

    @property
    def name(self) -> str:
        return f"{self.side}-{self.minutes:g}-{self.seed}"

    @property
    def recipe(self) -> peer.Recipe:
        """0.0002 was the tuned peer's best rate in short runs. Like spanflow's, it is lowered for long ones."""
        return peer.Recipe(True, 2e-4 if self.minutes <= 6 else 1.2e-4) if self.side == "tuned" else peer.Recipe()

    def model(self, ledger: Ledger) -> Path:
        return ledger.folder / self.name / ("bundle" if self.side == "spanflow" else "")

    def train(self, ledger: Ledger, prepared: Path) -> dict[str, float]:
        out = ledger.folder / self.name
        if self.side == "spanflow":
            changes = {"train.max_minutes": self.minutes, "train.seed": self.seed}
            return ledger.measure(self.name, ours.train, prepared, changes, out)
        budget = self.minutes, self.seed, out
        return ledger.measure(self.name, peer.train, prepared / "ingest" / "train", self.recipe, *budget)

    def score(self, ledger: Ledger, data: Path, engine: str | None = None) -> dict[str, float]:
        engine = engine or ("spanflow" if self.side == "spanflow" else "transformers")
        return ledger.measure(f"{self.name}.{engine}.{data.name}", answering.score, engine, self.model(ledger), data)


def race(ledger: Ledger, prepared: Path, runs: list[Run], tests: list[Path]) -> str:
    rows = []
    for run in runs:
        trained = run.train(ledger, prepared)
        scores = [f"{run.score(ledger, data)['f1']:.1f}" for data in tests]
        costs = f"{run.minutes:g}", f"{trained['seconds'] / 60:.1f}"
        rows.append([LABELS[run.side], str(run.seed), *costs, *scores])
    _plot({run: run.score(ledger, tests[0])["f1"] for run in runs}, ledger.folder / "race.png")
    return table(["", "Seed", "Minutes of training", "Minutes in all", *(f"F1, {each.name}" for each in tests)], rows)


def _plot(scores: dict[Run, float], path: Path) -> None:
    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    for side, label in LABELS.items():
        if points := sorted((run.minutes, f1) for run, f1 in scores.items() if run.side == side):
            axes.semilogx(*zip(*points), "o-", label=label.replace("`", ""))
    minutes = sorted({run.minutes for run in scores})
    axes.set_xticks(minutes, [f"{each:g}" for each in minutes])
    axes.set(xlabel="Minutes of training", ylabel="F1 on SQuAD dev")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=120)
