"""Showing a training as it goes: a progress bar or log lines, and its curves in MLflow."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

import mlflow  # noqa: F401  (here and not in the thread, where it would race the trainer's own imports)
from rich import progress as rich

from spanflow.console import stderr
from spanflow.qa_model.errors import SpanflowError
from spanflow.tasks.registry import tracking

if TYPE_CHECKING:
    from spanflow.qa_model.training.trainer import TrainState

log = logging.getLogger(__name__)
_SECONDS_BETWEEN = 30


def _status(progress: TrainState) -> str:
    latest = {name: value for point in progress.curve[-2:] for name, value in point.items()}
    parts = [f"step {progress.step:,}", f"loss {latest['loss']:.2f}" if "loss" in latest else ""]
    parts.append(f"best validation F1 {progress.best['f1']:.1f}" if progress.best else "")
    return ", ".join([*filter(None, parts), f"{timedelta(seconds=round(progress.seconds_left))} left"])


@contextmanager
def progress_reporter(name: str, key: str, params: Mapping[str, str]) -> Iterator[Callable[[TrainState], None]]:
    """MLflow is written to from a thread, so that training neither waits for it nor fails with it."""
    curve: list[dict[str, float]] = []
    status, done, said_at = "RUNNING", threading.Event(), time.monotonic()

    def upload() -> None:
        while True:
            last = done.is_set()
            with suppress(SpanflowError, OSError), tracking.connected() as client:  # registering fills any gap
                run_id = tracking.run_for(client, name, key, params)
                tracking.log_curve(client, run_id, list(curve))
                client.set_terminated(run_id, status) if last else client.update_run(run_id, status)
            if last:
                return
            done.wait(_SECONDS_BETWEEN)

    def report(progress: TrainState) -> None:
        nonlocal curve, said_at
        curve = progress.curve
        bar.update(line, completed=progress.spent, description=_status(progress))
        if not stderr.is_terminal and time.monotonic() - said_at > _SECONDS_BETWEEN:
            log.info("train: %.0f%%, %s.", 100 * progress.spent, _status(progress))
            said_at = time.monotonic()

    columns = rich.BarColumn(), rich.TaskProgressColumn(), rich.TextColumn("{task.description}")
    bar = rich.Progress(*columns, console=stderr, refresh_per_second=2, disable=not stderr.is_terminal)
    line = bar.add_task("starting", total=1)
    uploader = threading.Thread(target=upload, daemon=True)
    uploader.start()
    try:
        with bar:
            yield report
        status = "FINISHED"
    except BaseException as error:
        status = "FAILED" if isinstance(error, Exception) else "KILLED"
        raise
    finally:
        done.set()
        uploader.join(timeout=15)
