"""The training loop: steps, logging, checkpoints, validation and early stopping.

Batches and dropout are drawn from the seed and the step number alone. So a checkpoint needs no random state, and a
resumed run takes exactly the steps that an uninterrupted one would.

Under torchrun, whatever could differ between ranks (the clock, signals, validation scores) is taken from rank 0. Every
rank therefore holds the same `TrainState`, and makes the same decisions.
"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.devices import seed_generators
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.evaluation.metrics import SquadScores
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.models import SpanModel
from spanflow.qa_model.reader_config import ReaderConfig
from spanflow.qa_model.training import distributed, selection
from spanflow.qa_model.training.checkpoint import Checkpoint, deferred_signals
from spanflow.qa_model.training.distillation import SoftTargets
from spanflow.qa_model.training.schedule import Schedule, StepConfig
from spanflow.qa_model.training.selection import Candidate, Weights
from spanflow.qa_model.training.step import UNCAPTURED, TrainStep
from spanflow.qa_model.training.validation import validate

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings

log = logging.getLogger(__name__)
_CHARACTERS_PER_TOKEN = 4  # roughly
_MIN_CURVE_POINTS = 50  # if the run has that many steps
_MAX_STEPS_BETWEEN_LOGS = 25


@dataclass
class TrainState:
    """How far training has come. It holds plain values only, as it is saved in checkpoints."""

    step: int = 0
    epoch: int = 0
    batch: int = 0  # the next one, within the epoch
    epochs_done: float = 0.0  # below 1, the share of the data that it has seen
    seconds: float = 0.0
    fraction_done: float = 0.0  # of the budget in steps or in minutes, whichever will end first
    peak_learning_rate: float = 0.0
    step_kind: str = UNCAPTURED
    validation_due: bool = False
    curve: list[dict[str, float]] = field(default_factory=list)  # logged losses and validation scores, in order
    best: Candidate | None = None  # the checkpoint with the highest validation F1 so far

    @property
    def finished(self) -> bool:
        return self.fraction_done >= 1

    @property
    def seconds_left(self) -> float:
        if not self.fraction_done:
            return math.inf
        return self.seconds * (1 - self.fraction_done) / self.fraction_done

    def stop(self) -> None:
        """End training early."""
        self.fraction_done = 1.0


class Callback(Protocol):
    """A hook that can ask for validations and act on their results. Its own state is kept in checkpoints.

    It runs on every rank. It must decide from the `TrainState` alone, or the ranks would fall out of step.
    """

    def wants_validation(self, state: TrainState) -> bool:
        """Called after a step. Return True to have the model validated now."""

    def on_validation(self, state: TrainState) -> None:
        """Called after each validation, once `state.best` is up to date. It may call `state.stop()`."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, saved: dict[str, Any]) -> None: ...


class WarmStart(NamedTuple):
    """What the trainer needs besides, if the model is already trained."""

    other_answers: Ints  # see `read_other_answers`
    trial_questions: QuestionSet  # training questions that are new to the start, to see how well it answers


class _UnloggedStep(NamedTuple):
    """A step that is not yet on the curve."""

    metrics: Tensor  # the start loss, the end loss and the gradient norm, still on the device
    rows: Ints
    started_at: float


class Trainer:
    """Trains a model until its budget ends, and keeps the best checkpoint. A warm start has more to choose from."""

    def __init__(
        self,
        model: SpanModel,
        *,
        windows: Windows,
        labels: Ints,
        validation: QuestionSet,
        reader_config: ReaderConfig,
        settings: TrainSettings,
        warm_start: WarmStart | None = None,
        soft_targets: SoftTargets | None = None,
        callbacks: Sequence[Callback] = (),
        on_step: Callable[[TrainState], None] | None = None,
    ) -> None:
        self.model = model
        self.windows = windows
        self.validation = validation
        self.reader_config = reader_config
        self.settings = settings
        self.warm_start = warm_start
        self.callbacks = callbacks
        self.on_step = on_step or (lambda state: None)

        self.train_step = TrainStep(
            model,
            windows=windows,
            labels=labels,
            settings=settings,
            window_size=reader_config.window,
            other_answers=warm_start.other_answers if warm_start else None,
            soft_targets=soft_targets,
        )
        self.window_tokens = windows.tokens()
        passage_tokens = [len(context) / _CHARACTERS_PER_TOKEN for context in validation.contexts]
        self.validation_tokens = sum(min(tokens, reader_config.read_tokens or math.inf) for tokens in passage_tokens)
        self.schedule = Schedule(
            settings,
            epoch_tokens=int(self.window_tokens.sum()),
            questions=len(windows.by_question()),
            parameters=model.num_parameters(),
            warm_start=warm_start is not None,
            on_cuda=model.device.type == "cuda",
        )
        self.batches = self._make_batches(epoch=0)
        self.steps_per_epoch = len(self.batches)
        self.total_steps = self.schedule.total_steps(self.steps_per_epoch)
        self.log_every = min(max(self.total_steps // _MIN_CURVE_POINTS, 1), _MAX_STEPS_BETWEEN_LOGS)

        self.state = TrainState()
        if settings.max_steps == 0:  # only calibrate
            self.state = TrainState(fraction_done=1.0, validation_due=True)
        self.best_weights: Weights = {}
        self.setup_seconds = 0.0
        self._unlogged: list[_UnloggedStep] = []
        self._started_at = 0.0

    def run(self, checkpoint: Checkpoint) -> Candidate:
        """Train, leave the model with the weights to keep, and return their validation."""
        start_weights = self._copy_weights() if self.warm_start else {}
        saved = distributed.broadcast_from_rank0(checkpoint.load)
        if saved:
            self._resume(saved)
        state = self.state
        if not state.finished:
            self._set_up()
        self._started_at = time.monotonic() - state.seconds
        while True:
            with deferred_signals() as signals:
                self._train_until_validation(checkpoint, signals)
            last = self._validate()
            self.on_step(state)
            if state.finished:
                break
        self.train_step.release()
        if self.warm_start and state.step:
            return self._choose_beside_start(self.warm_start, start_weights, last)
        assert state.best
        self._load_weights(self.best_weights)
        return state.best

    def rows_seen_by(self, step: int) -> Ints:
        """Return the windows that the first `step` steps trained on."""
        batches = self._make_batches(epoch=0)[:step]
        return np.concatenate([np.empty(0, np.int64), *batches])

    def _choose_beside_start(self, warm_start: WarmStart, start_weights: Weights, last: Candidate) -> Candidate:
        """Validate the start and its average with the `last` checkpoint, and load whichever candidate is chosen."""
        best = self.state.best
        assert best
        last_weights = self.best_weights if best is last else self._copy_weights()

        def load(trained_share: float) -> None:
            self._load_weights(selection.averaged(start_weights, last_weights, trained_share))

        load(trained_share=0)
        start, _ = self._score(step=0, trained_share=0)
        start_f1 = self._pooled_f1(start, warm_start.trial_questions)
        favourite_share = selection.favourite_share(start_f1, labels=len(np.unique(self.windows.question)))
        average_share = favourite_share if favourite_share < 1 else selection.EVEN_SHARE
        load(average_share)
        average, _ = self._score(last["step"], average_share)
        log.info(
            "train: on %d validation questions, F1 is %.1f for the start, %.1f trained, and %.1f for their average.",
            len(self.validation),
            *(candidate["f1"] for candidate in (start, last, average)),
        )
        favourite = average if favourite_share < 1 else last
        chosen = selection.choose(favourite, [start, average, last, best], len(self.validation))
        if chosen is best:
            self._load_weights(self.best_weights)
        else:
            load(chosen["trained_share"])
        return chosen

    def _pooled_f1(self, candidate: Candidate, questions: QuestionSet) -> float:
        """The F1 of the `candidate` that is loaded, on the validation questions and these together."""
        if not questions:
            return candidate["f1"]
        scores, _ = self._validate_on(questions)
        return fmean([candidate["f1"], scores.mean_f1], weights=[len(self.validation), len(questions)])

    def _set_up(self) -> None:
        """Capture the step in a CUDA graph where possible. This time does not count against `max_minutes`."""
        started_at = time.monotonic()
        compiled = self.schedule.worth_compiling(self.steps_per_epoch, distributed.world_size())
        self.train_step.capture(self.batches, compiled=compiled)
        self.setup_seconds = time.monotonic() - started_at
        self.state.step_kind = self.train_step.kind

        description = f"up to {self.total_steps:,} steps of {self.schedule.batch_tokens:,} tokens"
        if self.train_step.capturable:
            description += f", {self.train_step.kind}"
        log.info("train: %s.", description)

    def _train_until_validation(self, checkpoint: Checkpoint, signals: list[int]) -> None:
        """Take steps until a validation is due, or raise InterruptedError once `signals` has an entry.

        Either way a checkpoint is saved last, so a run that dies while validating loses no steps.
        """
        state = self.state
        last_saved = state.seconds
        while not state.validation_due:
            self._step()
            state.seconds, interrupted = distributed.broadcast_from_rank0(lambda: (self._elapsed(), bool(signals)))
            state.fraction_done = self.schedule.fraction_done(state.step, self.steps_per_epoch, state.seconds)
            state.validation_due = self._should_validate()

            checkpoint_due = state.seconds - last_saved >= self.settings.checkpoint_seconds
            should_save = interrupted or state.validation_due or checkpoint_due
            if should_save or state.step % self.log_every == 0:
                self._log()
            if should_save:
                distributed.broadcast_from_rank0(lambda: checkpoint.save(self._state_dict()))
                last_saved = state.seconds
            self.on_step(state)
            if interrupted:
                raise InterruptedError(f"Training was stopped at step {state.step}, and saved a checkpoint.")

    def _step(self) -> None:
        state = self.state
        started_at = time.monotonic()
        rows = self.batches[state.batch]
        seed_generators(hash((self.settings.seed, state.step, distributed.rank())), self.model.device)
        config = self._step_config()
        metrics = self.train_step.step(rows, config)
        self._unlogged.append(_UnloggedStep(metrics, rows, started_at))

        state.peak_learning_rate = max(state.peak_learning_rate, config.learning_rate)
        state.step += 1
        state.batch += 1
        if state.batch == len(self.batches):
            state.epoch += 1
            state.batch = 0
            self.batches = self._make_batches(state.epoch)
        state.epochs_done = state.epoch + state.batch / len(self.batches)

    def _make_batches(self, epoch: int) -> list[Ints]:
        rng = np.random.default_rng([self.settings.seed, epoch])
        return self.train_step.make_batches(self.schedule.batch_tokens, rng)

    def _step_config(self) -> StepConfig:
        """The schedule is read at the middle of the step, so that neither the first nor the last has a rate of 0."""
        return self.schedule.step_config(self.state.step + 0.5, self.steps_per_epoch, self.state.seconds)

    def _elapsed(self) -> float:
        return time.monotonic() - self._started_at

    def _log(self) -> None:
        """Add the mean of the unlogged steps to the curve, and fail if the loss is not finite.

        Losses are read here and not at every step, because reading one waits for the GPU. The clock is read again
        after that wait, as only then has the work been done.
        """
        steps = self._unlogged
        self._unlogged = []
        start_loss, end_loss, gradient_norm = torch.stack([step.metrics for step in steps]).mean(dim=0).tolist()
        seconds = time.monotonic() - steps[0].started_at
        self.state.seconds = distributed.broadcast_from_rank0(self._elapsed)
        if not math.isfinite(start_loss + end_loss + gradient_norm):
            raise SpanflowError(
                f"The loss is not finite at step {self.state.step}, so no model was made. Lower train.learning_rate."
            )
        rows = np.concatenate([step.rows for step in steps])
        point = {
            "step": self.state.step,
            "seconds": self.state.seconds,
            "loss": start_loss + end_loss,
            "start_loss": start_loss,
            "end_loss": end_loss,
            "gradient_norm": gradient_norm,
            "learning_rate": self._step_config().learning_rate,
            "windows_per_second": len(rows) / seconds,
            "tokens_per_second": int(self.window_tokens[rows].sum()) / seconds,
        }
        self.state.curve.append(point)

    def _should_validate(self) -> bool:
        state = self.state
        if state.finished or any(callback.wants_validation(state) for callback in self.callbacks):
            return True
        epoch_ended = state.batch == 0
        if epoch_ended or state.step % self.settings.validate_every == 0:
            return self.schedule.has_time_to_validate(self.validation_tokens, state.step, state.seconds)
        return False

    def _score(self, step: int, trained_share: float = 1.0) -> tuple[Candidate, float]:
        """Validate the weights that the model has now. Return them as a candidate, and their exact match."""
        scores, fitted = self._validate_on(self.validation)
        candidate = Candidate(step=step, trained_share=trained_share, f1=scores.mean_f1, reader_config=asdict(fitted))
        return candidate, scores.mean_exact_match

    def _validate_on(self, questions: QuestionSet) -> tuple[SquadScores, ReaderConfig]:
        """Every rank reads its share of the windows, so none of them waits for long."""
        result = validate(Reader(distributed.DistributedScorer(self.model), self.reader_config), questions)
        return distributed.broadcast_from_rank0(lambda: result)

    def _validate(self) -> Candidate:
        """Score the model, keep its weights if they are the best so far, and decide whether to stop early."""
        state = self.state
        candidate, exact_match = self._score(state.step)
        f1 = candidate["f1"]
        state.curve.append({"step": state.step, "validation_f1": f1, "validation_exact_match": exact_match})
        state.validation_due = False

        if not state.best or f1 >= state.best["f1"]:
            state.best = candidate
            self.best_weights = self._copy_weights()
        elif not state.finished and self._out_of_patience(state.best["step"]):
            log.info("Stopping early: validation F1 has not risen for %d epochs.", self.settings.patience)
            state.stop()
        for callback in self.callbacks:
            callback.on_validation(state)
        return candidate

    def _out_of_patience(self, best_step: int) -> bool:
        if not self.settings.patience:
            return False
        return self.state.step - best_step >= self.settings.patience * self.steps_per_epoch

    def _copy_weights(self) -> Weights:
        return {name: value.to("cpu", copy=True) for name, value in self._trainable_weights().items()}

    def _load_weights(self, weights: Weights) -> None:
        self.model.load_state_dict(weights, strict=False)

    def _trainable_weights(self) -> Weights:
        return {name: value.detach() for name, value in self.model.named_parameters() if value.requires_grad}

    def _device_kind(self) -> list[str]:
        """What the batches and the schedule depend on, besides the settings and the data."""
        return [self.model.device.type, self.model.layout]

    def _state_dict(self) -> dict[str, Any]:
        return {
            "progress": asdict(self.state),
            "weights": self._trainable_weights(),
            "best_weights": self.best_weights,
            "optimizer": self.train_step.optimizer.state_dict(),
            "callbacks": [callback.state_dict() for callback in self.callbacks],
            "device": self._device_kind(),
        }

    def _resume(self, saved: dict[str, Any]) -> None:
        if saved["device"] != self._device_kind():
            log.warning("The checkpoint was made on another kind of device, so training starts again.")
            return
        self.state = TrainState(**saved["progress"])
        self.best_weights = saved["best_weights"]
        self._load_weights(saved["weights"])
        self.train_step.optimizer.load_state_dict(saved["optimizer"])
        for callback, callback_state in zip(self.callbacks, saved["callbacks"], strict=True):
            callback.load_state_dict(callback_state)
        self.batches = self._make_batches(self.state.epoch)
        log.info("Resuming from step %d.", self.state.step)
