"""spanflow's side of each job: the library calls that its stages make, with their default settings."""

import time
from pathlib import Path

import numpy as np

from spanflow.qa_model.data.filter import filter_by_length
from spanflow.qa_model.data.ingest import ingest
from spanflow.qa_model.data.tokenize import tokenize_subwords, tokenize_words
from spanflow.qa_model.data.tokenized import read_windows
from spanflow.qa_model.data.windows import Batch, Windows
from spanflow.qa_model.devices import pick_device
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.presets import resolve
from spanflow.qa_model.training.job import Job
from spanflow.qa_model.training.step import Stepper


def prepare(
    squad: Path, folder: Path, preset: str = "fast", test: Path | None = None, vectors: Path | None = None
) -> Job:
    settings, revision = resolve(preset), None
    ingested, tokenized, filtered = stages = [folder / stage for stage in ("ingest", "tokenize", "filter")]
    for stage in stages:
        stage.mkdir(parents=True)
    ingest([(squad.name, squad)], [(test.name, test)] if test else [], settings.ingest, ingested)
    if vectors:
        facts = tokenize_words(ingested / "train", vectors, settings.model.dimensions, tokenized)
    else:
        revision = revision_of(settings.model.encoder)
        facts = tokenize_subwords(ingested / "train", settings.model.encoder, revision, tokenized)
    filter_by_length(tokenized, settings.filter, facts.get("longest_input"), filtered)
    return Job(ingested, tokenized, filtered, settings.model, revision, settings.train)


class Copies(Windows):
    """The usual way to batch: each question has its own copy of its passage."""

    def batch(self, rows: np.ndarray) -> Batch:
        shared = super().batch(rows)
        return Batch(shared.questions, [shared.passages[at] for at in shared.passage_of], list(range(len(rows))))


def train(job: Job, steps: int, copies: bool = False) -> float:
    """Windows a second. With `copies`, the same model runs on random batches of them, padded to the longest."""
    model, (windows, labels) = job.new_model().to(pick_device()), read_windows(job.tokenized, job.filtered, 64)
    plan = windows.plan("packed" if copies else model.layout, job.train.batch_tokens, np.random.default_rng(0))[:steps]
    stepper = Stepper(
        model, Copies(**vars(windows)) if copies else windows, labels, job.train, int(windows.length.max())
    )
    started = time.perf_counter()
    losses = [stepper.step(rows, job.train.learning_rate) for rows in plan]
    losses[-1].tolist()  # waits for a GPU
    return sum(map(len, plan)) / (time.perf_counter() - started)
