"""F1 against minutes of training. Each point is a separate run, with its schedule fitted into its minutes."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import answering
import hf_baseline
import spanflow_jobs
from measurements import Measurements, Metrics, markdown_table
from prepared_data import job_in

TRAINERS = {"spanflow": "spanflow", "tuned": "`Trainer`, tuned", "defaults": "`Trainer`, as `run_qa.py` sets it"}


class Run(NamedTuple):
    """One training run, by one of `TRAINERS`."""

    trainer: str
    minutes: float
    seed: int = 0

    @classmethod
    def parse(cls, name: str) -> "Run":
        """Parse `TRAINER-MINUTES` or `TRAINER-MINUTES-SEED`."""
        trainer, minutes, *seed = name.split("-")
        return cls(trainer, float(minutes), *map(int, seed))

    @property
    def name(self) -> str:
        return f"{self.trainer}-{self.minutes:g}-{self.seed}"

    def model_folder(self, measurements: Measurements) -> Path:
        out = measurements.folder / self.name
        return out / "bundle" if self.trainer == "spanflow" else out

    def train(self, measurements: Measurements, prepared: Path) -> Metrics:
        out = measurements.folder / self.name
        job = job_in(prepared, overrides={"train.max_minutes": self.minutes, "train.seed": self.seed})
        if self.trainer == "spanflow":
            return measurements.measure(self.name, spanflow_jobs.train, job, out)
        return measurements.measure(
            self.name,
            hf_baseline.train,
            job.ingested / "train",
            out,
            config=self._baseline_config(),
            minutes=self.minutes,
            seed=self.seed,
            spin_threads=True,
        )

    def score(
        self, measurements: Measurements, data: Path, engine: str | None = None, sample: int | None = None
    ) -> Metrics:
        """Score the trained model on `data`, by default in the library that trained it."""
        if engine is None:
            engine = "spanflow" if self.trainer == "spanflow" else "transformers"
        name = f"{self.name}.{engine}.{data.name}.{sample or 'all'}"
        model = self.model_folder(measurements)
        is_baseline = engine != "spanflow"
        return measurements.measure(name, answering.score, engine, model, data, sample=sample, spin_threads=is_baseline)

    def _baseline_config(self) -> hf_baseline.BaselineConfig:
        if self.trainer != "tuned":
            return hf_baseline.BaselineConfig()
        # 2e-4 was the tuned `Trainer`'s best rate in short runs. Like spanflow's, it is lowered for long ones.
        learning_rate = 2e-4 if self.minutes <= 6 else 1.2e-4
        return hf_baseline.BaselineConfig(tuned=True, learning_rate=learning_rate)


DEFAULT_RUNS = [Run("spanflow", 3, seed) for seed in range(3)] + [Run("tuned", 6, seed) for seed in range(3)]


def time_to_f1_table(
    measurements: Measurements, *, prepared: Path, runs: list[Run], test_sets: list[Path], sample: int | None
) -> str:
    """Return a row for each trainer and budget, with the mean F1 over its seeds and then that of each seed."""
    groups: dict[tuple[str, float], list[Run]] = defaultdict(list)
    for run in runs:
        groups[run.trainer, run.minutes].append(run)
    rows = []
    for (trainer, minutes), group in groups.items():
        total_minutes = fmean(run.train(measurements, prepared)["seconds"] for run in group) / 60
        row = [TRAINERS[trainer], f"{minutes:g}", f"{total_minutes:.1f}"]
        for data in test_sets:
            scores = [run.score(measurements, data, sample=sample)["f1"] for run in group]
            by_seed = ", ".join(f"{score:.1f}" for score in scores)
            row.append(f"{fmean(scores):.1f} ({by_seed})")
        rows.append(row)
    header = ["", "Minutes of training", "Minutes in all", *(f"F1, {data.name}" for data in test_sets)]
    return markdown_table(header, rows)
