"""Choosing the weights that a warm start keeps: a checkpoint, the untouched start, or an average of the two.

Averaging the weights of a model and its fine-tuned form (as in WiSE-FT) keeps more of what the start knew. A few dozen
validation questions cannot rank such close candidates. So one of them is the favourite, and another replaces it only
by a lead that noise would rarely give.
"""

from collections.abc import Sequence
from typing import Any, TypedDict

from torch import Tensor

Weights = dict[str, Tensor]

AVERAGE_SHARE = 0.5
# A start that scores this well on the labels has little to learn from them, and the average is the favourite.
_GOOD_START_F1 = 70.0
_LEAD_IN_QUESTIONS = 3  # a rival must do better than the favourite by this many whole answers
_MAX_LEAD = 25.0  # in F1, so that even a handful of questions can show that training has wrecked the model


class Candidate(TypedDict):
    """A set of weights that has been validated. It holds plain values only, as it is saved in checkpoints."""

    step: int
    trained_share: float  # 1 for the weights at that step, 0 for the untouched start
    f1: float
    reader_config: dict[str, Any]  # with the no-answer threshold and the calibration that were fitted to it


def lead_needed(validation_questions: int) -> float:
    """The F1 by which a candidate must beat the favourite: 10 points on 30 questions, and 0.3 on 1,000."""
    return min(100 * _LEAD_IN_QUESTIONS / validation_questions, _MAX_LEAD)


def choose(
    *, start: Candidate, average: Candidate, last: Candidate, earlier: Sequence[Candidate], validation_questions: int
) -> Candidate:
    """Return the candidate to keep. `average` is that of the start and the `last` checkpoint."""
    favourite = average if start["f1"] >= _GOOD_START_F1 else last
    leader = max([start, average, last, *earlier], key=lambda candidate: candidate["f1"])
    if leader["f1"] - favourite["f1"] > lead_needed(validation_questions):
        return leader
    return favourite


def averaged(start: Weights, trained: Weights, trained_share: float) -> Weights:
    return {name: start[name].lerp(trained[name], trained_share) for name in trained}
