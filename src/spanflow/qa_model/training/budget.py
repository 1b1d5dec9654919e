"""How much training there is to do, and the pace of each step along the way."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings

# A few hundred questions make too few full batches to learn from, so they get smaller ones and more passes.
_FEWEST_BATCHES, _SMALLEST_BATCH, _FEWEST_STEPS = 32, 512, 400
# A short run does best at a higher rate. A large encoder does not stand one.
_RATE, _HIGHEST_RATE, _MOST_PARAMETERS = 1e-4, 3e-4, 50e6
_ADAPTING_RATES = {True: 5e-5, False: 3e-5}  # a trained reader, small or large, has something to lose
_MOST_FOR_VALIDATION = 0.1  # of a budget in minutes, for each but the last
_CROPPED_UNTIL = 0.8  # of the budget; the rest shows the model whole passages again
_CROPPED_EPOCHS = 2  # time for more than these is spent on whole passages


def usual_rate(adapting: bool) -> float:
    """For a small encoder with time enough."""
    return _ADAPTING_RATES[True] if adapting else _RATE


class Pace(NamedTuple):
    learning_rate: float
    thinned: bool = False
    cropped: bool = False


class Budget:
    def __init__(self, settings: TrainSettings, tokens: int, parameters: int, adapting: bool = False) -> None:
        self.settings = settings
        small = parameters <= _MOST_PARAMETERS
        self.highest_rate = _ADAPTING_RATES[small] if adapting else _HIGHEST_RATE if small else _RATE
        self.batch_tokens = min(settings.batch_tokens, max(tokens // _FEWEST_BATCHES, _SMALLEST_BATCH))

    def steps(self, per_epoch: int) -> int:
        epochs, max_steps = self.settings.epochs, self.settings.max_steps
        if epochs is None:
            return max_steps or per_epoch * min(max(math.ceil(_FEWEST_STEPS / per_epoch), 2), 5)
        return min(epochs * per_epoch, max_steps or epochs * per_epoch)

    def spent(self, steps: float, per_epoch: int, seconds: float) -> float:
        """The share used of whichever budget will end first."""
        return min(max(self._shares(steps, per_epoch, seconds)), 1.0)

    def pace(self, steps: float, per_epoch: int, seconds: float) -> Pace:
        """A run takes shortcuts only while the clock would otherwise end it before its steps are done."""
        of_steps, of_time = self._shares(steps, per_epoch, seconds)
        spent, shortfall = self.spent(steps, per_epoch, seconds), max(of_time / of_steps, 1)
        peak = self.settings.learning_rate or min(_RATE * shortfall ** (1 / 3), self.highest_rate)
        hurried = self.settings.shortcuts and shortfall > 1
        early = spent < _CROPPED_UNTIL and steps < _CROPPED_EPOCHS * per_epoch
        return Pace(peak * self._schedule(spent), hurried, hurried and early)

    def can_spare(self, tokens: float, steps: int, seconds: float) -> bool:
        """Whether there is time on the way to read so many tokens. Long documents can take longer than an epoch."""
        needed = seconds * tokens / (steps * self.batch_tokens)
        return needed <= _MOST_FOR_VALIDATION * 60 * (self.settings.max_minutes or math.inf)

    def _shares(self, steps: float, per_epoch: int, seconds: float) -> tuple[float, float]:
        return steps / self.steps(per_epoch), seconds / 60 / (self.settings.max_minutes or math.inf)

    def _schedule(self, spent: float) -> float:
        if spent < (warmup := self.settings.warmup):
            return spent / warmup
        along = (spent - warmup) / (1 - warmup)
        return {"linear": 1 - along, "exponential": 0.05**along, "none": 1.0}[self.settings.decay]
