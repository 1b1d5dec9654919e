"""How much training there is to do, and the pace of each step along the way.

Whatever the settings leave unset is chosen here, by the device, the encoder's size and the amount of data.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings


class _Size(NamedTuple):
    """What suits encoders of up to so many parameters."""

    parameters: float
    rate: float  # at the usual batch, with time enough
    highest_rate: float  # however large the batch or short the time
    adapting_rate: float  # the highest for a trained reader, which has something to lose
    cuda_batch: int  # enough to keep a card busy


_SMALL = _Size(50e6, rate=1e-4, highest_rate=3e-4, adapting_rate=5e-5, cuda_batch=16384)
_BASE = _Size(300e6, rate=1e-4, highest_rate=1e-4, adapting_rate=3e-5, cuda_batch=8192)
_LARGE = _Size(math.inf, rate=1.5e-5, highest_rate=3e-5, adapting_rate=1.5e-5, cuda_batch=8192)

DEFAULT_BATCH_TOKENS = 2048
# A few hundred questions make too few full batches to learn from, so they get smaller ones and more passes.
_MIN_BATCHES, _SMALLEST_BATCH, _MIN_STEPS = 32, 512, 400
_MIN_CUDA_BATCHES = 600  # a batch grows beyond the usual only while an epoch keeps this many
_ONE_EPOCH_TOKENS = 10e6  # about 65,000 SQuAD questions, on which a second epoch on CUDA adds next to nothing
# Compiling takes ten seconds or more and saves a quarter. This many parameters times tokens is about 40 s of an H100.
_WORK_THAT_REPAYS_COMPILING = 1.2e15
_MAX_FOR_VALIDATION = 0.1  # of a budget in minutes, for each but the last
_CROPPED_UNTIL = 0.5  # of the budget; cropping for longer gains nothing, and costs on long answers
_CROPPED_EPOCHS = 2  # time for more than these is spent on whole passages


def default_learning_rate(warm_start: bool, large: bool) -> float:
    """At the usual batch, with time enough."""
    size = _LARGE if large else _SMALL
    return size.adapting_rate if warm_start else size.rate


class StepConfig(NamedTuple):
    learning_rate: float
    hurried: bool = False
    cropped: bool = False


class Schedule:
    def __init__(
        self, settings: TrainSettings, tokens: int, parameters: int, warm_start: bool = False, on_cuda: bool = False
    ) -> None:
        """`tokens` are those of one epoch."""
        self.settings, self.parameters = settings, parameters
        size = next(size for size in (_SMALL, _BASE, _LARGE) if parameters <= size.parameters)

        batch = DEFAULT_BATCH_TOKENS
        if on_cuda:
            batch = min(max(tokens // _MIN_CUDA_BATCHES, DEFAULT_BATCH_TOKENS), size.cuda_batch)
        self.batch_tokens = min(settings.batch_tokens or batch, max(tokens // _MIN_BATCHES, _SMALLEST_BATCH))

        self.rate = size.rate * math.sqrt(max(self.batch_tokens / DEFAULT_BATCH_TOKENS, 1))
        self.highest_rate = size.adapting_rate if warm_start else size.highest_rate
        self.fewest_epochs = 1 if on_cuda and tokens >= _ONE_EPOCH_TOKENS else 2

    def steps(self, per_epoch: int) -> int:
        epochs, max_steps = self.settings.epochs, self.settings.max_steps
        if epochs is None:
            return max_steps or per_epoch * min(max(math.ceil(_MIN_STEPS / per_epoch), self.fewest_epochs), 5)
        return min(epochs * per_epoch, max_steps or epochs * per_epoch)

    def repays_compiling(self, per_epoch: int, cards: int = 1) -> bool:
        """It goes by arithmetic and not by the clock, so that a rerun makes the same choice."""
        if self.settings.compile is not None:
            return self.settings.compile
        work = self.parameters * self.batch_tokens * self.steps(per_epoch) / cards
        return work >= _WORK_THAT_REPAYS_COMPILING and (self.settings.max_minutes or math.inf) >= 1

    def spent(self, steps: float, per_epoch: int, seconds: float) -> float:
        """The share used of whichever budget will end first."""
        return min(max(self._shares(steps, per_epoch, seconds)), 1.0)

    def pace(self, steps: float, per_epoch: int, seconds: float) -> StepConfig:
        """A run takes shortcuts, and a higher rate, only while the clock would end it before its steps are done."""
        of_steps, of_time = self._shares(steps, per_epoch, seconds)
        spent, shortfall = self.spent(steps, per_epoch, seconds), max(of_time / of_steps, 1)
        peak = self.settings.learning_rate or min(self.rate * shortfall ** (1 / 3), self.highest_rate)
        hurried = self.settings.shortcuts and shortfall > 1
        early = spent < _CROPPED_UNTIL and steps < _CROPPED_EPOCHS * per_epoch
        return StepConfig(peak * self._schedule(spent), hurried, hurried and early)

    def can_spare(self, tokens: float, steps: int, seconds: float) -> bool:
        """Whether there is time on the way to read so many tokens. Long documents can take longer than an epoch."""
        needed = seconds * tokens / (steps * self.batch_tokens)
        return needed <= _MAX_FOR_VALIDATION * 60 * (self.settings.max_minutes or math.inf)

    def _shares(self, steps: float, per_epoch: int, seconds: float) -> tuple[float, float]:
        return steps / self.steps(per_epoch), seconds / 60 / (self.settings.max_minutes or math.inf)

    def _schedule(self, spent: float) -> float:
        if spent < (warmup := self.settings.warmup):
            return spent / warmup
        along = (spent - warmup) / (1 - warmup)
        return {"linear": 1 - along, "exponential": 0.05**along, "none": 1.0}[self.settings.decay]
