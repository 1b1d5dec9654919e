"""Carrying out an order on this machine: in this process, or through torchrun where there are several GPUs."""

import logging
import shutil
from contextlib import nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch

from spanflow.qa_model.devices import pick_device
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.training import distributed
from spanflow.qa_model.training.checkpoint import Checkpoint
from spanflow.qa_model.training.distillation import compute_teacher_logits
from spanflow.qa_model.training.train import Job
from spanflow.qa_model.training.trainer import TrainState
from spanflow.tasks.cache import remote
from spanflow.tasks.cache.local import StageOutput, cached
from spanflow.tasks.stage import stage
from spanflow.tasks.worker import torchrun
from spanflow.tasks.worker.progress import progress_reporter
from spanflow.tasks.worker.spec import TrainSpec
from spanflow.workspace import Workspace

log = logging.getLogger(__name__)
_UNASKED_CPU = timedelta(hours=1)


def _wanted(order: TrainSpec) -> str:
    asked = order.settings.train.device
    return Workspace().device if asked == "auto" else asked


def device_for(order: TrainSpec) -> torch.device:
    return pick_device(_wanted(order))


def _refuse_long_cpu_run(progress: TrainState) -> None:
    if progress.step >= 3 and progress.seconds > 5 and progress.seconds_left > _UNASKED_CPU.total_seconds():
        raise SpanflowError(
            f"This gpu worker finds no GPU, and its CPU would take {progress.seconds_left / 3600:.0f} hours. "
            "Mend the worker, or ask for the CPU with train.device=cpu or with SPANFLOW_DEVICE=cpu on the worker."
        )


def _lessons(order: TrainSpec) -> StageOutput:
    """Have the teacher read the training questions."""

    def build(out: Path) -> dict[str, Any]:
        assert order.teacher
        return compute_teacher_logits(order.teacher.bundle, order.corpus.path / "train", _wanted(order), out)

    return cached(order.lessons, build)


def run_rank(order: TrainSpec, out: Path, expects_gpu: bool) -> dict[str, Any]:
    """What each process does. Only rank 0 keeps the checkpoint, reports, and writes to `out`."""
    device, settings, leader = device_for(order), order.settings, distributed.rank() == 0
    unasked = expects_gpu and device.type == "cpu" and _wanted(order) == "auto"
    log.log(logging.WARNING if unasked else logging.INFO, "train: on %s%s.", device, ", as no GPU was found" * unasked)
    if leader:
        remote.pull_file(order.checkpoint)

    def mirror() -> None:
        try:
            remote.push_file(order.checkpoint)
        except SpanflowError as error:
            log.warning("train: this checkpoint is on this machine only. %s", error)

    folders = order.corpus.path, order.tokens.path, order.windows.path
    start = order.start.bundle if order.start else None
    teacher = (order.teacher.bundle, _lessons(order).path) if order.teacher else None
    job = Job(*folders, settings.model, order.recipe.inputs["revision"], settings.train, start, teacher, order.bar)
    with progress_reporter(order.name, order.key, order.params()) if leader else nullcontext(lambda _: None) as show:

        def report(progress: TrainState) -> None:
            show(progress)
            if unasked:
                _refuse_long_cpu_run(progress)

        return job.run(out, device, Checkpoint(order.checkpoint, mirror), report)


def train_here(order: TrainSpec, expects_gpu: bool = False) -> StageOutput:
    def build(out: Path) -> dict[str, Any]:
        taught = {"taught": not stage("teach")(_lessons)(order).cached} if order.teacher else {}
        several = device_for(order).type == "cuda" and torch.cuda.device_count() > 1
        if arguments := Workspace().torchrun or ("--standalone --nproc-per-node gpu" if several else None):
            return taught | torchrun.launch(arguments, order, out, expects_gpu)
        return taught | run_rank(order, out, expects_gpu)

    order.gather()
    output = cached(order.recipe, build)
    shutil.rmtree(order.checkpoint.parent, ignore_errors=True)
    with suppress(SpanflowError):
        remote.remove_file(order.checkpoint)
    return output
