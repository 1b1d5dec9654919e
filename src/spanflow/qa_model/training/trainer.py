"""The training loop.

Batches and dropout are drawn from the seed and the step number alone. So a checkpoint holds no random state, and a
resumed run takes the very steps that an unbroken one would.
"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.devices import seed_generators
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.models import SpanModel
from spanflow.qa_model.reader_config import ReaderConfig
from spanflow.qa_model.training import distributed
from spanflow.qa_model.training.checkpoint import Checkpoint, deferred_signals
from spanflow.qa_model.training.distillation import SoftTargets
from spanflow.qa_model.training.schedule import Schedule, StepConfig
from spanflow.qa_model.training.step import TrainStep
from spanflow.qa_model.training.validation import validate

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings

log = logging.getLogger(__name__)
_CHARACTERS_IN_A_TOKEN = 4  # roughly


@dataclass
class TrainState:
    step: int = 0
    epoch: int = 0
    batch: int = 0  # within the epoch
    seconds: float = 0.0
    spent: float = 0.0  # share of the budget
    peak_rate: float = 0.0
    step_kind: str = "uncaptured"
    validation_due: bool = False
    curve: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, Any] | None = None  # the step, F1 and reading of the best validation
    rungs: list[float] = field(default_factory=list)  # the best F1 after each part of the budget, if there is a bar
    below_the_bar: bool = False

    @property
    def seconds_left(self) -> float:
        return self.seconds * (1 - self.spent) / self.spent if self.spent else math.inf


class Trainer:
    def __init__(
        self,
        model: SpanModel,
        examples: tuple[Windows, Ints],
        validation: QuestionSet,
        reading: ReaderConfig,
        settings: TrainSettings,
        warm_start: bool = False,
        lessons: SoftTargets | None = None,
        bar: Sequence[float] = (),
    ) -> None:
        """A `bar` splits the budget into equal parts. Training stops after one if its F1 is below the bar's."""
        self.model, self.windows, self.reading, self.settings = model, examples[0], reading, settings
        self.validation, self.bar = validation, bar
        self.stepper = TrainStep(model, *examples, settings, reading.window, lessons)
        self.tokens = self.windows.tokens()
        on_cuda = model.device.type == "cuda"
        self.budget = Schedule(settings, int(self.tokens.sum()), model.describe()[1], warm_start, on_cuda)
        self.plan = self._plan(0)
        self.per_epoch = len(self.plan)
        self.log_every = min(max(self.budget.steps(self.per_epoch) // 50, 1), 25)
        self.validation_tokens = sum(map(len, validation.contexts)) / _CHARACTERS_IN_A_TOKEN
        self.progress = TrainState(spent=1.0, validation_due=True) if settings.max_steps == 0 else TrainState()
        self.best_weights: dict[str, Tensor] = {}
        self.recent: list[tuple[Tensor, Ints, float]] = []  # losses, rows and start of the steps not yet logged
        self.setup_seconds = 0.0

    def run(self, checkpoint: Checkpoint, report: Callable[[TrainState], None] = lambda _: None) -> ReaderConfig:
        """Leave the model with its best weights, and return the reading that was fitted to them."""
        if state := distributed.broadcast_from_rank0(checkpoint.load):
            self._resume(state)
        progress = self.progress
        if progress.spent < 1:
            self._set_up()
        started = time.monotonic() - progress.seconds
        while progress.spent < 1 or progress.validation_due:
            with deferred_signals() as signals:
                self._train_until_validation(checkpoint, report, lambda: (time.monotonic() - started, bool(signals)))
            self._validate()
            report(progress)
        assert progress.best
        self.stepper.release()
        self.model.load_state_dict(self.best_weights, strict=False)
        return ReaderConfig.of(progress.best["reading"])

    def _set_up(self) -> None:
        """The time that capturing takes is not charged to a budget in minutes."""
        began, steps = time.monotonic(), self.budget.steps(self.per_epoch)
        self.stepper.capture(self.plan, compiled=self.budget.repays_compiling(self.per_epoch, distributed.world_size()))
        self.setup_seconds = time.monotonic() - began
        self.progress.step_kind = self.stepper.kind
        kind = f", {self.stepper.kind}" if self.stepper.capturable else ""
        log.info("train: up to %s steps of %s tokens%s.", f"{steps:,}", f"{self.budget.batch_tokens:,}", kind)

    def _train_until_validation(
        self, checkpoint: Checkpoint, report: Callable[[TrainState], None], clock: Callable[[], tuple[float, bool]]
    ) -> None:
        """`clock` gives the seconds spent and whether to stop. A checkpoint comes last, so validating risks nothing."""
        progress, saved_at = self.progress, self.progress.seconds
        while not progress.validation_due:
            self._step()
            progress.seconds, stopping = distributed.broadcast_from_rank0(clock)
            progress.spent = self.budget.spent(progress.step, self.per_epoch, progress.seconds)
            periodic = progress.batch == 0 or progress.step % self.settings.validate_every == 0
            periodic = periodic and self.budget.can_spare(self.validation_tokens, progress.step, progress.seconds)
            progress.validation_due = periodic or progress.spent == 1 or self._at_a_rung()
            save = (
                stopping or progress.validation_due or progress.seconds - saved_at >= self.settings.checkpoint_seconds
            )
            if save or progress.step % self.log_every == 0:
                self._log(clock)
            if save:
                distributed.broadcast_from_rank0(lambda: checkpoint.save(self._state()))
                saved_at = progress.seconds
            report(progress)
            if stopping:
                raise InterruptedError(f"Training was stopped at step {progress.step}, and saved a checkpoint.")

    def _plan(self, epoch: int) -> list[Ints]:
        rng = np.random.default_rng([self.settings.seed, epoch])
        return self.stepper.make_batches(self.budget.batch_tokens, rng)

    def _pace(self) -> StepConfig:
        return self.budget.pace(self.progress.step + 0.5, self.per_epoch, self.progress.seconds)

    def _step(self) -> None:
        progress, began = self.progress, time.monotonic()
        rows = self.plan[progress.batch]
        seed_generators(hash((self.settings.seed, progress.step, distributed.rank())), self.model.device)
        pace = self._pace()
        self.recent.append((self.stepper.step(rows, pace), rows, began))
        progress.peak_rate = max(progress.peak_rate, pace.learning_rate)
        progress.step, progress.batch = progress.step + 1, progress.batch + 1
        if progress.batch == len(self.plan):
            progress.epoch, progress.batch = progress.epoch + 1, 0
            self.plan = self._plan(progress.epoch)

    def _log(self, clock: Callable[[], tuple[float, bool]]) -> None:
        """Losses are read here and not at each step, as reading waits for a GPU. Only then is the clock right."""
        losses, batches, began = zip(*self.recent)
        self.recent = []
        start, end, norm = torch.stack(losses).mean(dim=0).tolist()
        seconds = time.monotonic() - began[0]
        self.progress.seconds, _ = distributed.broadcast_from_rank0(clock)
        if not math.isfinite(start + end + norm):
            raise SpanflowError(
                f"The loss is not finite at step {self.progress.step}, so no model was made. Lower train.learning_rate."
            )
        rows = np.concatenate(batches)
        point = {
            "step": self.progress.step,
            "seconds": self.progress.seconds,
            "loss": start + end,
            "start_loss": start,
            "end_loss": end,
            "gradient_norm": norm,
            "learning_rate": self._pace().learning_rate,
            "windows_per_second": len(rows) / seconds,
            "tokens_per_second": int(self.tokens[rows].sum()) / seconds,
        }
        self.progress.curve.append(point)

    def _validate(self) -> None:
        progress, patience = self.progress, self.settings.patience
        marks, reading = distributed.broadcast_from_rank0(
            lambda: validate(Reader(self.model, self.reading), self.validation)
        )
        f1 = marks.mean_f1
        scores = {"validation_f1": f1, "validation_exact_match": marks.mean_exact_match}
        progress.curve.append({"step": progress.step, **scores})
        progress.validation_due = False
        if not progress.best or f1 >= progress.best["f1"]:
            progress.best = {"step": progress.step, "f1": f1, "reading": asdict(reading)}
            self.best_weights = {name: value.to("cpu", copy=True) for name, value in self._weights().items()}
        elif patience and progress.spent < 1 and progress.step - progress.best["step"] >= patience * self.per_epoch:
            log.info("Stopping early: validation F1 has not risen for %d epochs.", patience)
            progress.spent = 1.0
        while self._at_a_rung():
            progress.rungs.append(progress.best["f1"])
            if progress.spent < 1 and progress.best["f1"] < self.bar[len(progress.rungs) - 1]:
                progress.spent, progress.below_the_bar = 1.0, True
                break

    def _at_a_rung(self) -> bool:
        passed = len(self.progress.rungs)
        return passed < len(self.bar) and self.progress.spent >= (passed + 1) / (len(self.bar) + 1)

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.detach() for name, value in self.model.named_parameters() if value.requires_grad}

    def _device_kind(self) -> list[str]:
        """What the batches and the schedule depend on, beside the settings and the data."""
        return [self.model.device.type, self.model.layout]

    def _state(self) -> dict[str, Any]:
        return {
            "progress": asdict(self.progress),
            "weights": self._weights(),
            "best_weights": self.best_weights,
            "optimizer": self.stepper.optimizer.state_dict(),
            "device": self._device_kind(),
        }

    def _resume(self, state: dict[str, Any]) -> None:
        if state["device"] != self._device_kind():
            log.warning("The checkpoint was made on another kind of device, so training starts again.")
            return
        self.progress, self.best_weights = TrainState(**state["progress"]), state["best_weights"]
        self.model.load_state_dict(state["weights"], strict=False)
        self.stepper.optimizer.load_state_dict(state["optimizer"])
        self.plan = self._plan(self.progress.epoch)
        log.info("Resuming from step %d.", self.progress.step)
