"""What each of the reports' next steps adds to `affinity`, after the same number of steps on the same questions."""

import time
from pathlib import Path
from typing import Any

import spanflow_jobs
from measurements import Figures, Ledger, table

_BUDGET = {"train.max_steps": 1000, "train.batch_tokens": 4096, "model.decoder": "joint"}
_IN_TURN = {
    "`affinity`": {},
    "+ bidirectional encoders": {"model.bidirectional": True},
    "+ exponential decay": {"train.decay": "exponential"},
    "+ the `fine` tokenizer": {"model.tokenizer": "fine"},
    "+ matching words": {"model.match": True},
}
_EACH_ALONE = {
    "that, with trained vectors": {"model.train_embeddings": True},
    "that, with dropout 0.15": {"model.dropout": 0.15},
    "that, with the distance loss at 1": {"train.distance": 1},
}


def _trained(prepared: Path, changes: dict[str, Any], out: Path, preset: str) -> Figures:
    started = time.process_time()
    return spanflow_jobs.train(prepared, changes, out, preset) | {"cpu_seconds": time.process_time() - started}


def next_steps(ledger: Ledger, train: Path, vectors: Path) -> str:
    runs, so_far = {}, dict(_BUDGET)
    for label, changes in _IN_TURN.items():
        runs[label] = "affinity", (so_far := so_far | changes)
    runs |= {label: ("affinity", so_far | changes) for label, changes in _EACH_ALONE.items()}
    runs["`coattention`"] = "coattention", _BUDGET | {"model.tokenizer": "fine"}

    rows = []
    for number, (label, (preset, changes)) in enumerate(runs.items()):
        prepared = ledger.folder / f"words-{preset}-{changes.get('model.tokenizer', 'nltk')}"
        ledger.measure(prepared.name, spanflow_jobs.prepare, train, None, prepared, preset, vectors, changes)
        found = ledger.measure(f"step-{number}", _trained, prepared, changes, ledger.folder / f"step-{number}", preset)
        rows.append([label, f"{found['best_validation_f1']:.1f}", f"{found['cpu_seconds']:.0f}"])
    return table(["After 1,000 steps", "Validation F1", "CPU seconds"], rows)
