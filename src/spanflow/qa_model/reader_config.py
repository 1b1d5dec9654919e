"""What a model needs beside its weights in order to answer."""

from dataclasses import dataclass
from typing import Any, Literal, Self

# "joint" is the likeliest span, and "consensus" the one with the best expected F1. The reports take two argmaxes: if
# the end comes before the start, Agarwal's "argmax" has no answer and Hicks's "flip" swaps them.
Decoder = Literal["consensus", "joint", "argmax", "flip"]


@dataclass(frozen=True)
class ReaderConfig:
    """How a model's input is cut, and how its output becomes an answer. Sizes are in tokens."""

    window: int = 370
    overlap: int = 128
    question: int = 64
    answer: int = 30
    decoder: Decoder = "joint"
    abstain_below: float | None = None  # no answer unless the best span's logit beats the no-answer logit by this
    calibration: tuple[float, float] = (1.0, 0.0)  # slope and intercept on the log odds of the span
    shared_score: bool = False  # whether windows that compete share those odds; a calibration holds for only one way

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        return cls(**{**fields, "calibration": tuple(fields["calibration"])})


def split_token_budget(room: int, question: int) -> tuple[int, int]:
    """The tokens that a question gets of an encoder's input, and those that are left for a window."""
    question = min(question, room // 4)
    return question, room - question
