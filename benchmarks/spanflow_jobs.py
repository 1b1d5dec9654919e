"""spanflow's side of each job: the library calls that its stages make, with their default settings."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from measurements import Figures

from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.dataset import read_windows
from spanflow.qa_model.data.filter import filter_by_length
from spanflow.qa_model.data.ingest import ingest
from spanflow.qa_model.data.tokenization.corpus import tokenize_subwords, tokenize_words
from spanflow.qa_model.data.windows import Batch, Windows
from spanflow.qa_model.devices import pick_device
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.overrides import Overrides, resolve_settings
from spanflow.qa_model.training.checkpoint import Checkpoint
from spanflow.qa_model.training.schedule import DEFAULT_BATCH_TOKENS, StepConfig
from spanflow.qa_model.training.step import TrainStep
from spanflow.qa_model.training.train import Job


def job_in(folder: Path, preset: str = "fast", changes: Overrides | None = None) -> Job:
    settings = resolve_settings(preset, changes)
    revision = revision_of(settings.model.encoder) if settings.model.architecture == "transformer" else None
    return Job(folder / "ingest", folder / "tokenize", folder / "filter", settings.model, revision, settings.train)


def read(squad: Path) -> Figures:
    return check([(squad.name, squad)]).counts()


def prepare(
    squad: Path,
    test: Path | None,
    folder: Path,
    preset: str = "fast",
    vectors: Path | None = None,
    changes: Overrides | None = None,
) -> Figures:
    settings, job = resolve_settings(preset, changes), job_in(folder, preset, changes)
    for stage in (job.ingested, job.tokenized, job.filtered):
        stage.mkdir(parents=True, exist_ok=True)
    ingest([(squad.name, squad)], [(test.name, test)] if test else [], settings.ingest, job.ingested)
    if vectors:
        facts = tokenize_words(
            job.ingested / "train", vectors, settings.model.dimensions, job.tokenized, settings.model.tokenizer
        )
    else:
        facts = tokenize_subwords(job.ingested / "train", settings.model.encoder, job.revision, job.tokenized)
    return filter_by_length(job.tokenized, settings.filter, facts.get("longest_input"), job.filtered)


def train(prepared: Path, changes: Overrides, out: Path, preset: str = "fast") -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = Checkpoint(Path(scratch, "checkpoint.pt"))
        return job_in(prepared, preset, changes).run(out, pick_device(), checkpoint, lambda _: None)


def train_together(prepared: Path, runs: int) -> Figures:
    """The same 50 steps in several processes at once, and the seconds of the slowest."""
    changes = {"train.max_steps": 50, "train.validation_questions": 10}
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(runs, get_context("spawn")) as pool:
        started = [pool.submit(train, prepared, changes, Path(scratch, str(run))) for run in range(runs)]
        return {"training_seconds": max(run.result()["training_seconds"] for run in started)}


class Copies(Windows):
    """The usual way to batch: each question has its own copy of its passage."""

    def batch(self, rows: np.ndarray) -> Batch:
        shared = super().batch(rows)
        return Batch(shared.questions, [shared.passages[at] for at in shared.passage_of], list(range(len(rows))))


def throughput(job: Job, steps: int, copies: bool) -> Figures:
    """With `copies`, the same model runs on random batches of them, padded to the longest."""
    model, (windows, labels) = job.new_model().to(pick_device()), read_windows(job.tokenized, job.filtered, 64)
    plan = windows.make_batches(
        "packed" if copies else model.layout, job.train.batch_tokens or DEFAULT_BATCH_TOKENS, np.random.default_rng(0)
    )[:steps]
    batched = Copies(**vars(windows)) if copies else windows
    stepper = TrainStep(model, batched, labels, job.train, int(windows.length.max()))
    started = time.perf_counter()
    losses = [stepper.step(rows, StepConfig(job.train.learning_rate)) for rows in plan]
    losses[-1].tolist()  # waits for a GPU
    return {"windows_per_second": sum(map(len, plan)) / (time.perf_counter() - started)}
