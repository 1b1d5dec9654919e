"""What each optional setting adds to `affinity`, after the same number of steps on the same questions."""

import time
from pathlib import Path
from typing import Any

import spanflow_jobs
from measurements import Measurements, Metrics, markdown_table
from prepared_data import Job, job_in, prepare

_COMMON = {"train.max_steps": 1000, "train.batch_tokens": 4096, "model.decoder": "joint"}
# Each of these is added to the ones above it.
_CUMULATIVE = {
    "`affinity`": {},
    "+ bidirectional encoders": {"model.bidirectional": True},
    "+ exponential decay": {"train.decay": "exponential"},
    "+ the `fine` tokenizer": {"model.tokenizer": "fine"},
    "+ matching words": {"model.match": True},
}
# Each of these is added alone to all of the cumulative ones.
_SEPARATE = {
    "that, with trained vectors": {"model.train_embeddings": True},
    "that, with dropout 0.15": {"model.dropout": 0.15},
    "that, with the distance loss at 1": {"train.distance": 1},
}


def ablation_table(measurements: Measurements, train: Path, vectors: Path) -> str:
    rows = []
    for number, (label, preset, overrides) in enumerate(_variants()):
        prepared = measurements.folder / f"words-{preset}-{overrides.get('model.tokenizer', 'nltk')}"
        job = job_in(prepared, preset, overrides)
        measurements.measure(prepared.name, prepare, job, train, vectors=vectors)
        out = measurements.folder / f"step-{number}"
        result = measurements.measure(out.name, _train_with_cpu_time, job, out)
        rows.append([label, f"{result['best_validation_f1']:.1f}", f"{result['cpu_seconds']:.0f}"])
    return markdown_table(["After 1,000 steps", "Validation F1", "CPU seconds"], rows)


def _variants() -> list[tuple[str, str, dict[str, Any]]]:
    """Return the label, the preset and the overrides of each row."""
    variants = []
    cumulative = _COMMON
    for label, overrides in _CUMULATIVE.items():
        cumulative = cumulative | overrides
        variants.append((label, "affinity", cumulative))
    for label, overrides in _SEPARATE.items():
        variants.append((label, "affinity", cumulative | overrides))
    variants.append(("`coattention`", "coattention", _COMMON | {"model.tokenizer": "fine"}))
    return variants


def _train_with_cpu_time(job: Job, out: Path) -> Metrics:
    started = time.process_time()
    result = spanflow_jobs.train(job, out)
    return result | {"cpu_seconds": time.process_time() - started}
