"""Training on this machine: in this process, or through torchrun where there are several GPUs."""

import logging
import shutil
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path

import torch

from spanflow.qa_model.devices import pick_device
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.training import distributed
from spanflow.qa_model.training.checkpoint import Checkpoint
from spanflow.qa_model.training.distillation import compute_teacher_logits
from spanflow.qa_model.training.result import TrainingResult
from spanflow.qa_model.training.train import PreparedData, Teacher, train_model
from spanflow.qa_model.training.trainer import TrainState
from spanflow.tasks.cache import remote
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.cache.outputs import TrainMetadata, TrainOutput
from spanflow.tasks.stage import stage
from spanflow.tasks.worker import torchrun
from spanflow.tasks.worker.progress import progress_reporter
from spanflow.tasks.worker.spec import TrainSpec
from spanflow.workspace import Workspace

log = logging.getLogger(__name__)
_MAX_SECONDS_WITHOUT_GPU = 3600  # for a worker that was expected to have one


def train_here(spec: TrainSpec, expects_gpu: bool = False) -> TrainOutput:
    """Train into the cache. A worker that `expects_gpu` and finds none refuses a run that would take hours."""

    def build(out: Path) -> TrainMetadata:
        teacher_ran = False
        if spec.teacher:
            teacher_ran = not _teach(spec).cached
        torchrun_arguments = _torchrun_arguments(spec)
        if torchrun_arguments:
            result = torchrun.launch(torchrun_arguments, spec, out, expects_gpu=expects_gpu)
        else:
            result = train_on_this_rank(spec, out, expects_gpu=expects_gpu)
        return TrainMetadata(**asdict(result), teacher_ran=teacher_ran)

    spec.fetch_inputs()
    output = TrainOutput.get_or_build(spec.key, build)
    shutil.rmtree(spec.checkpoint_file.parent, ignore_errors=True)
    with suppress(SpanflowError):
        remote.remove_file(spec.checkpoint_file)
    return output


def train_on_this_rank(spec: TrainSpec, out: Path, expects_gpu: bool) -> TrainingResult:
    """What each process of a training does. Only rank 0 keeps the checkpoint, reports, and writes to `out`."""
    device = pick_device(_requested_device(spec))
    gpu_is_missing = expects_gpu and device.type == "cpu" and _requested_device(spec) == "auto"
    if gpu_is_missing:
        log.warning("train: on %s, as no GPU was found.", device)
    else:
        log.info("train: on %s.", device)

    is_rank0 = distributed.rank() == 0
    checkpoint_file = spec.checkpoint_file
    if is_rank0:
        remote.pull_file_if_newer(checkpoint_file)
    data = PreparedData(
        ingested=spec.corpus.path,
        tokenized=spec.tokens.path,
        filtered=spec.windows.path,
        revision=spec.tokens.revision,
    )
    teacher = Teacher(spec.teacher.bundle, _soft_targets(spec).path) if spec.teacher else None

    with ExitStack() as stack:
        reporter = stack.enter_context(progress_reporter(spec)) if is_rank0 else None

        def on_step(state: TrainState) -> None:
            if reporter:
                reporter.update(state)
            if gpu_is_missing:
                _refuse_long_cpu_run(state)

        return train_model(
            data,
            spec.settings,
            out,
            device=device,
            checkpoint=Checkpoint(checkpoint_file, lambda: _push_checkpoint(checkpoint_file)),
            init_from=spec.init_from.bundle if spec.init_from else None,
            teacher=teacher,
            prune_thresholds=spec.prune_thresholds,
            on_step=on_step,
        )


@stage("teach")
def _teach(spec: TrainSpec) -> StageOutput[None]:
    """Have the teacher read the training questions, for distillation."""
    return _soft_targets(spec)


def _soft_targets(spec: TrainSpec) -> StageOutput[None]:
    def build(out: Path) -> None:
        assert spec.teacher
        compute_teacher_logits(spec.teacher.bundle, spec.corpus.path / "train", _requested_device(spec), out)

    return StageOutput.get_or_build(spec.soft_targets_key, build)


def _requested_device(spec: TrainSpec) -> str:
    """The run's own setting comes before the worker's SPANFLOW_DEVICE."""
    device = spec.settings.train.device
    return Workspace().device if device == "auto" else device


def _torchrun_arguments(spec: TrainSpec) -> str | None:
    """None if one process is enough."""
    on_cuda = pick_device(_requested_device(spec)).type == "cuda"
    if Workspace().torchrun:
        return Workspace().torchrun
    if on_cuda and torch.cuda.device_count() > 1:
        return "--standalone --nproc-per-node gpu"
    return None


def _push_checkpoint(path: Path) -> None:
    try:
        remote.push_file(path)
    except SpanflowError as error:
        log.warning("train: this checkpoint is on this machine only. %s", error)


def _refuse_long_cpu_run(state: TrainState) -> None:
    has_estimate = state.step >= 3 and state.seconds > 5
    if has_estimate and state.seconds_left > _MAX_SECONDS_WITHOUT_GPU:
        raise SpanflowError(
            f"This gpu worker finds no GPU, and its CPU would take {state.seconds_left / 3600:.0f} hours. "
            "Mend the worker, or ask for the CPU with train.device=cpu or with SPANFLOW_DEVICE=cpu on the worker."
        )
