"""What the benchmarks measure of spanflow itself: the library calls that its stages make."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from measurements import Metrics
from prepared_data import Job, job_in

from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.dataset import read_windows
from spanflow.qa_model.data.windows import Batch, Windows
from spanflow.qa_model.devices import pick_device
from spanflow.qa_model.models.word_model import with_a_passage_per_question
from spanflow.qa_model.training.checkpoint import Checkpoint
from spanflow.qa_model.training.schedule import DEFAULT_BATCH_TOKENS, StepConfig
from spanflow.qa_model.training.step import TrainStep
from spanflow.qa_model.training.train import new_model, train_model

_QUESTION_TOKENS = 64


def read_and_check(squad: Path) -> Metrics:
    return check([(squad.name, squad)]).counts()


def train(job: Job, out: Path) -> Metrics:
    """Train from the start, and return the fields of the `TrainingResult`. The model is saved in `out/bundle`."""
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = Checkpoint(Path(scratch, "checkpoint.pt"))
        return asdict(train_model(job, job.settings, out, device=pick_device(), checkpoint=checkpoint))


def train_concurrently(prepared: Path, processes: int) -> Metrics:
    """Take the same 50 steps in several processes at once, and return the seconds of the slowest."""
    job = job_in(prepared, overrides={"train.max_steps": 50, "train.validation_questions": 10})
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        futures = [pool.submit(train, job, Path(scratch, str(number))) for number in range(processes)]
        return {"training_seconds": max(future.result()["training_seconds"] for future in futures)}


class UnsharedWindows(Windows):
    """Windows batched in the usual way, where each question has its own copy of its passage."""

    def batch(self, rows: np.ndarray) -> Batch:
        return with_a_passage_per_question(super().batch(rows))


def throughput(job: Job, *, steps: int, share_passages: bool) -> Metrics:
    """Time a word model's steps. Without `share_passages`, its batches are random and padded to the longest."""
    settings = job.settings.train
    model = new_model(job, job.settings).to(pick_device())
    windows, labels = read_windows(job.tokenized, job.filtered, _QUESTION_TOKENS)
    layout = model.layout
    if not share_passages:
        windows = UnsharedWindows(**vars(windows))
        layout = "packed"  # which deals windows into batches at random
    batch_tokens = settings.batch_tokens or DEFAULT_BATCH_TOKENS
    batches = windows.training_batches(layout, batch_tokens, np.random.default_rng(0))[:steps]
    window_size = int(windows.length.max())
    train_step = TrainStep(model, windows=windows, labels=labels, settings=settings, window_size=window_size)

    started = time.perf_counter()
    losses = [train_step.step(rows, StepConfig(settings.learning_rate)) for rows in batches]
    losses[-1].tolist()  # waits for a GPU
    return {"windows_per_second": sum(map(len, batches)) / (time.perf_counter() - started)}
