"""Choosing the weights that a warm start keeps: a checkpoint, the untouched start, or an average of the two.

Averaging the weights of a model and its fine-tuned form (as in WiSE-FT) keeps more of what the start knew. A few dozen
validation questions cannot rank such close candidates. So one of them is the favourite, and another replaces it only
by a lead that noise would rarely give.
"""

from collections.abc import Sequence
from typing import Any, TypedDict

from torch import Tensor

Weights = dict[str, Tensor]

EVEN_SHARE = 0.5
QUESTIONS_TO_JUDGE_A_START = 64  # its F1 on these has a standard error of about 5
# A start that scores the first F1 or less has much to learn from the labels. At the second it has next to nothing.
_POOR_START_F1 = 62.0
_GOOD_START_F1 = 80.0
_LABELS_WORTH_A_START = 500  # with this many, even a good start is averaged evenly with the trained weights
_MIN_FAVOURITE_SHARE = 0.3
_LEAD_IN_QUESTIONS = 3  # a rival must do better than the favourite by this many whole answers
_MAX_LEAD = 25.0  # in F1, so that even a handful of questions can show that training has wrecked the model


class Candidate(TypedDict):
    """A set of weights that has been validated. It holds plain values only, as it is saved in checkpoints."""

    step: int
    trained_share: float  # 1 for the weights at that step, 0 for the untouched start
    f1: float
    reader_config: dict[str, Any]  # with the no-answer threshold and the calibration that were fitted to it


def favourite_share(start_f1: float, labels: int) -> float:
    """The share of the trained weights in the favourite. It is lower for a start that answers well, and few labels."""
    left_to_learn = (_GOOD_START_F1 - start_f1) / (_GOOD_START_F1 - _POOR_START_F1)
    weight_of_labels = labels / (labels + _LABELS_WORTH_A_START)
    share = max(left_to_learn, weight_of_labels, _MIN_FAVOURITE_SHARE)
    return round(min(share, 1.0), 1)


def choose(favourite: Candidate, candidates: Sequence[Candidate], validation_questions: int) -> Candidate:
    """Return the favourite, unless another leads it by 10 F1 on 30 validation questions, or by 0.3 on 1,000."""
    leader = max(candidates, key=lambda candidate: candidate["f1"])
    lead_needed = min(100 * _LEAD_IN_QUESTIONS / validation_questions, _MAX_LEAD)
    return leader if leader["f1"] - favourite["f1"] > lead_needed else favourite


def averaged(start: Weights, trained: Weights, trained_share: float) -> Weights:
    return {name: start[name].lerp(trained[name], trained_share) for name in trained}
