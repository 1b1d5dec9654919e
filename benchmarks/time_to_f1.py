"""F1 against minutes of training. Each point is a run of its own, with its schedule fitted into its time."""

from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import answering
import hf_baseline
import spanflow_jobs
from measurements import Ledger, table

LABELS = {"spanflow": "spanflow", "tuned": "`Trainer`, tuned", "defaults": "`Trainer`, as `run_qa.py` sets it"}
RUNS = [f"{run}-{seed}" for run in ("spanflow-3", "tuned-6") for seed in range(3)]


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
    def recipe(self) -> hf_baseline.Recipe:
        """0.0002 was the tuned peer's best rate in short runs. Like spanflow's, it is lowered for long ones."""
        return (
            hf_baseline.Recipe(True, 2e-4 if self.minutes <= 6 else 1.2e-4)
            if self.side == "tuned"
            else hf_baseline.Recipe()
        )

    def model(self, ledger: Ledger) -> Path:
        return ledger.folder / self.name / ("bundle" if self.side == "spanflow" else "")

    def train(self, ledger: Ledger, prepared: Path) -> dict[str, float]:
        out = ledger.folder / self.name
        if self.side == "spanflow":
            changes = {"train.max_minutes": self.minutes, "train.seed": self.seed}
            return ledger.measure(self.name, spanflow_jobs.train, prepared, changes, out)
        budget = self.minutes, self.seed, out
        return ledger.measure(
            self.name, hf_baseline.train, prepared / "ingest" / "train", self.recipe, *budget, peer=True
        )

    def score(
        self, ledger: Ledger, data: Path, engine: str | None = None, sample: int | None = None
    ) -> dict[str, float]:
        engine = engine or ("spanflow" if self.side == "spanflow" else "transformers")
        name = f"{self.name}.{engine}.{data.name}.{sample or 'all'}"
        return ledger.measure(
            name, answering.score, engine, self.model(ledger), data, sample, peer=engine != "spanflow"
        )


def race(ledger: Ledger, prepared: Path, runs: list[Run], tests: list[Path], sample: int | None) -> str:
    """A row for each side and budget: the mean over its seeds, and then each seed."""
    seeds_of: dict[tuple[str, float], list[Run]] = {}
    for run in runs:
        seeds_of.setdefault((run.side, run.minutes), []).append(run)
    rows = []
    for (side, minutes), seeds in seeds_of.items():
        in_all = fmean(run.train(ledger, prepared)["seconds"] for run in seeds) / 60
        row = [LABELS[side], f"{minutes:g}", f"{in_all:.1f}"]
        for data in tests:
            scores = [run.score(ledger, data, sample=sample)["f1"] for run in seeds]
            row.append(f"{fmean(scores):.1f} ({', '.join(f'{score:.1f}' for score in scores)})")
        rows.append(row)
    return table(["", "Minutes of training", "Minutes in all", *(f"F1, {each.name}" for each in tests)], rows)
