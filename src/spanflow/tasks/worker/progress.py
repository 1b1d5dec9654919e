"""Showing a training as it goes: a progress bar or log lines, and its curves in MLflow."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

import mlflow  # noqa: F401  (imported here, as in the uploading thread it would race the trainer's own imports)
from rich.progress import BarColumn, Progress, TextColumn

from spanflow.console import stderr
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.training.result import describe_epochs
from spanflow.tasks.registry import tracking
from spanflow.tasks.worker.spec import TrainSpec

if TYPE_CHECKING:
    from spanflow.qa_model.training.trainer import TrainState

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_REPORTS = 30
_SECONDS_FOR_LAST_UPLOAD = 15


class CurveUploader(threading.Thread):
    """Copies the training curve to MLflow from a thread, so that training neither waits for it nor fails with it."""

    def __init__(self, spec: TrainSpec) -> None:
        super().__init__(daemon=True)
        self.curve: list[dict[str, float]] = []
        self._model_name = spec.name
        self._key = spec.key.digest
        self._params = spec.params()
        self._final_status: str | None = None
        self._finished = threading.Event()

    def run(self) -> None:
        while not self._finished.is_set():
            self._upload(final_status=None)
            self._finished.wait(_SECONDS_BETWEEN_REPORTS)
        self._upload(self._final_status)

    def finish(self, status: str) -> None:
        """Upload the rest of the curve, and end the MLflow run with this status."""
        self._final_status = status
        self._finished.set()
        self.join(timeout=_SECONDS_FOR_LAST_UPLOAD)

    def _upload(self, final_status: str | None) -> None:
        with suppress(SpanflowError, OSError), tracking.connect() as client:  # the register stage fills any gap
            run_id = tracking.get_or_create_run(client, self._model_name, key=self._key, params=self._params)
            tracking.log_curve(client, run_id, list(self.curve))
            if final_status:
                client.set_terminated(run_id, final_status)
            else:
                client.update_run(run_id, "RUNNING")


class ProgressReporter:
    """Shows the trainer's state: as a bar on a terminal, and elsewhere as a log line now and then."""

    def __init__(self, bar: Progress, uploader: CurveUploader) -> None:
        self._bar = bar
        self._bar_task = bar.add_task("starting", total=1)
        self._uploader = uploader
        self._last_logged = time.monotonic()

    def update(self, state: TrainState) -> None:
        self._uploader.curve = state.curve
        self._bar.update(self._bar_task, completed=state.fraction_done, description=_describe(state))
        if not stderr.is_terminal and time.monotonic() - self._last_logged > _SECONDS_BETWEEN_REPORTS:
            log.info("train: %s.", _describe(state))
            self._last_logged = time.monotonic()


@contextmanager
def progress_reporter(spec: TrainSpec) -> Iterator[ProgressReporter]:
    """Report on the training that runs inside the block. Its MLflow run ends as the block does."""
    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}"),
        console=stderr,
        refresh_per_second=2,
        disable=not stderr.is_terminal,
    )
    uploader = CurveUploader(spec)
    uploader.start()
    status = "KILLED"
    try:
        with bar:
            yield ProgressReporter(bar, uploader)
        status = "FINISHED"
    except Exception:
        status = "FAILED"
        raise
    finally:
        uploader.finish(status)


def _describe(state: TrainState) -> str:
    parts = [f"step {state.step:,}", describe_epochs(state.epochs_done)]
    losses = [point["loss"] for point in state.curve[-2:] if "loss" in point]  # the last point may be a validation
    if losses:
        parts.append(f"loss {losses[-1]:.2f}")
    if state.best:
        parts.append(f"best validation F1 {state.best['f1']:.1f}")
    parts.append(f"{timedelta(seconds=round(state.seconds_left))} left")
    return ", ".join(parts)
