"""The trainer callback that stops a sweep's weak trials early. `sweep.py` chooses the thresholds."""

from collections.abc import Sequence
from typing import Any

from spanflow.qa_model.training.trainer import TrainState


class SweepPruner:
    """Stops training if the best validation F1 so far is below the threshold of a rung.

    Rungs are evenly spaced points in the budget, one for each threshold: with three, the model is validated at 25%,
    50% and 75%. With no thresholds this callback does nothing.
    """

    def __init__(self, thresholds: Sequence[float]) -> None:
        self.thresholds = thresholds
        self.rungs: list[float] = []  # the best F1 at each rung reached so far
        self.pruned = False

    def wants_validation(self, state: TrainState) -> bool:
        return self._reached_next_rung(state)

    def on_validation(self, state: TrainState) -> None:
        """One step can pass several rungs. A run that has finished is recorded at all the rest, and is not pruned."""
        assert state.best
        best_f1 = state.best["f1"]
        while self._reached_next_rung(state):
            threshold = self.thresholds[len(self.rungs)]
            self.rungs.append(best_f1)
            if best_f1 < threshold and not state.finished:
                self.pruned = True
                state.stop()
                return

    def state_dict(self) -> dict[str, Any]:
        """`pruned` is left out, as no checkpoint follows pruning. A resumed run validates and is pruned again."""
        return {"rungs": list(self.rungs)}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.rungs = list(saved["rungs"])

    def _reached_next_rung(self, state: TrainState) -> bool:
        passed = len(self.rungs)
        if passed == len(self.thresholds):
            return False
        return state.fraction_done >= (passed + 1) / (len(self.thresholds) + 1)
