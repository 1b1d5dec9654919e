"""The training schedule: the batch size, the number of steps, and each step's learning rate and shortcuts.

Whatever the settings leave unset is chosen here, from the device, the model's size and the amount of data. A run has
a budget in steps, and may also have one in minutes. The schedule is fitted into whichever will end first.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings

DEFAULT_BATCH_TOKENS = 2048
# A few hundred questions make too few full batches to learn from, so they get smaller batches and more epochs.
_MIN_BATCHES_PER_EPOCH = 32
_MIN_BATCH_TOKENS = 512
_MIN_QUESTIONS_PER_BATCH = 4  # on average. A question on a long document has several windows.
_MIN_STEPS = 400
_MAX_EPOCHS = 5
# A trained model has only the ways of the labels to learn. More passes over them teach it their mistakes.
_MIN_WARM_START_STEPS = 30
_MIN_WARM_START_BATCH_TOKENS = 1024  # so that a step is never one long window
_MIN_CUDA_BATCHES_PER_EPOCH = 600  # on CUDA, the batch grows beyond the default only while an epoch keeps this many
_ONE_EPOCH_TOKENS = 10e6  # about 65,000 SQuAD questions, on which a second epoch on CUDA adds next to nothing
# Compiling takes ten seconds or more and saves a quarter. This many parameters times tokens is about 40 s of an H100.
_MIN_WORK_TO_COMPILE = 1.2e15
_MAX_VALIDATION_FRACTION = 0.1  # of `max_minutes`, for any one validation but the last
_CROP_UNTIL_FRACTION = 0.5  # of the budget; cropping for longer gains nothing, and hurts on long answers
_MAX_CROPPED_EPOCHS = 2  # time for more than these is spent on whole passages
_FINAL_EXPONENTIAL_FACTOR = 0.05


class _SizeDefaults(NamedTuple):
    """The defaults for models of up to `max_parameters`."""

    max_parameters: float
    rate: float  # the learning rate at the default batch size, with enough time
    max_rate: float  # however large the batch or short the time
    warm_start_rate: float  # the highest for a model that is already trained, and so has something to lose
    cuda_batch_tokens: int  # enough to keep a GPU busy


_SMALL = _SizeDefaults(50e6, rate=1e-4, max_rate=3e-4, warm_start_rate=5e-5, cuda_batch_tokens=16384)
_BASE = _SizeDefaults(300e6, rate=1e-4, max_rate=1e-4, warm_start_rate=5e-5, cuda_batch_tokens=8192)
_LARGE = _SizeDefaults(math.inf, rate=1.5e-5, max_rate=3e-5, warm_start_rate=1.5e-5, cuda_batch_tokens=8192)


class StepConfig(NamedTuple):
    """How to take one step. The two shortcuts save work, and only a transformer on a CPU takes them."""

    learning_rate: float
    sample_backprop: bool = False  # see models/sampled_backprop.py
    crop: bool = False  # see cropping.py


class Schedule:
    """The schedule of one run. Its methods take `steps_per_epoch`, which is known only once batches are made."""

    def __init__(
        self,
        settings: TrainSettings,
        *,
        epoch_tokens: int,
        questions: int,
        parameters: int,
        warm_start: bool = False,
        on_cuda: bool = False,
    ) -> None:
        self.settings = settings
        self.parameters = parameters
        self.warm_start = warm_start
        self.max_minutes = settings.max_minutes or math.inf
        defaults = next(size for size in (_SMALL, _BASE, _LARGE) if parameters <= size.max_parameters)

        default_batch = DEFAULT_BATCH_TOKENS
        if on_cuda:
            default_batch = max(epoch_tokens // _MIN_CUDA_BATCHES_PER_EPOCH, DEFAULT_BATCH_TOKENS)
            default_batch = min(default_batch, defaults.cuda_batch_tokens)
        smallest_batch = _MIN_WARM_START_BATCH_TOKENS if warm_start else _MIN_BATCH_TOKENS
        smallest_batch = max(smallest_batch, _MIN_QUESTIONS_PER_BATCH * epoch_tokens // questions)
        largest_batch = max(epoch_tokens // _MIN_BATCHES_PER_EPOCH, smallest_batch)
        self.batch_tokens = min(settings.batch_tokens or max(default_batch, smallest_batch), largest_batch)

        self.base_rate = defaults.rate * math.sqrt(max(self.batch_tokens / DEFAULT_BATCH_TOKENS, 1))
        self.max_rate = defaults.warm_start_rate if warm_start else defaults.max_rate
        self.min_epochs = 1 if on_cuda and epoch_tokens >= _ONE_EPOCH_TOKENS else 2

    def total_steps(self, steps_per_epoch: int) -> int:
        """Return the budget in steps."""
        epochs = self.settings.epochs
        max_steps = self.settings.max_steps
        if epochs and max_steps:
            return min(epochs * steps_per_epoch, max_steps)
        if max_steps:
            return max_steps
        if not epochs:
            min_steps = _MIN_WARM_START_STEPS if self.warm_start else _MIN_STEPS
            epochs = max(math.ceil(min_steps / steps_per_epoch), self.min_epochs)
            epochs = min(epochs, _MAX_EPOCHS)
        return epochs * steps_per_epoch

    def fraction_done(self, step: float, steps_per_epoch: int, seconds: float) -> float:
        """Return the fraction used of whichever budget will end first."""
        return min(max(self._fractions_used(step, steps_per_epoch, seconds)), 1.0)

    def step_config(self, step: float, steps_per_epoch: int, seconds: float) -> StepConfig:
        """A run takes shortcuts, and a higher rate, while its minutes would run out before its steps do.

        A warm start always samples its backward pass.
        """
        step_fraction, time_fraction = self._fractions_used(step, steps_per_epoch, seconds)
        fraction_done = self.fraction_done(step, steps_per_epoch, seconds)
        time_pressure = max(time_fraction / step_fraction, 1)  # at 2, there is time for only half of the steps
        peak_rate = self.settings.learning_rate or min(self.base_rate * time_pressure ** (1 / 3), self.max_rate)
        take_shortcuts = self.settings.shortcuts and time_pressure > 1
        early_in_run = fraction_done < _CROP_UNTIL_FRACTION and step < _MAX_CROPPED_EPOCHS * steps_per_epoch
        return StepConfig(
            learning_rate=peak_rate * self._warmup_and_decay(fraction_done),
            sample_backprop=take_shortcuts or (self.settings.shortcuts and self.warm_start),
            crop=take_shortcuts and early_in_run,
        )

    def worth_compiling(self, steps_per_epoch: int, world_size: int = 1) -> bool:
        """Whether `torch.compile` will repay its cost. It is estimated and not timed, so a rerun chooses the same."""
        if self.settings.compile is not None:
            return self.settings.compile
        work_per_rank = self.parameters * self.batch_tokens * self.total_steps(steps_per_epoch) / world_size
        return work_per_rank >= _MIN_WORK_TO_COMPILE and self.max_minutes >= 1

    def has_time_to_validate(self, validation_tokens: float, step: int, seconds: float) -> bool:
        """Whether a validation fits into `max_minutes`. On long documents, one can take longer than an epoch."""
        seconds_needed = seconds * validation_tokens / (step * self.batch_tokens)
        return seconds_needed <= _MAX_VALIDATION_FRACTION * 60 * self.max_minutes

    def _fractions_used(self, step: float, steps_per_epoch: int, seconds: float) -> tuple[float, float]:
        """Return the fractions used of the budget in steps and of the budget in minutes."""
        return step / self.total_steps(steps_per_epoch), seconds / 60 / self.max_minutes

    def _warmup_and_decay(self, fraction_done: float) -> float:
        """Return the factor on the peak learning rate."""
        warmup = self.settings.warmup
        if fraction_done < warmup:
            return fraction_done / warmup
        decay_progress = (fraction_done - warmup) / (1 - warmup)
        if self.settings.decay == "linear":
            return 1 - decay_progress
        if self.settings.decay == "exponential":
            return _FINAL_EXPONENTIAL_FACTOR**decay_progress
        return 1.0


def default_learning_rate(warm_start: bool, large: bool) -> float:
    """Return the learning rate at the default batch size, for a run with enough time."""
    defaults = _LARGE if large else _SMALL
    return defaults.warm_start_rate if warm_start else defaults.rate
