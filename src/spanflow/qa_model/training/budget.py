"""How much training there is to do, and the learning rate along the way."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings

# A few hundred questions make too few full batches to learn from, so they get smaller ones and more passes.
_FEWEST_BATCHES, _SMALLEST_BATCH, _FEWEST_STEPS = 32, 512, 400


class Budget:
    def __init__(self, settings: TrainSettings, tokens: int) -> None:
        self.settings = settings
        self.batch_tokens = min(settings.batch_tokens, max(tokens // _FEWEST_BATCHES, _SMALLEST_BATCH))

    def steps(self, per_epoch: int) -> int:
        epochs, max_steps = self.settings.epochs, self.settings.max_steps
        if epochs is None:
            return max_steps or per_epoch * min(max(math.ceil(_FEWEST_STEPS / per_epoch), 2), 5)
        return min(epochs * per_epoch, max_steps or epochs * per_epoch)

    def spent(self, steps: float, per_epoch: int, seconds: float) -> float:
        """The share used of whichever budget will end first."""
        return min(max(steps / self.steps(per_epoch), seconds / 60 / (self.settings.max_minutes or math.inf)), 1.0)

    def learning_rate(self, spent: float) -> float:
        peak, warmup = self.settings.learning_rate, self.settings.warmup
        if spent < warmup:
            return peak * spent / warmup
        along = (spent - warmup) / (1 - warmup)
        return peak * {"linear": 1 - along, "exponential": 0.05**along, "none": 1.0}[self.settings.decay]
