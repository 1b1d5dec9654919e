"""The inference settings that are stored with a model's weights."""

from dataclasses import dataclass
from typing import Any, Literal, Self

# How start and end logits become a span:
#   consensus  the span with the best expected F1
#   joint      the likeliest span
#   argmax     the likeliest start and the likeliest end; no answer if the end comes first (as in Agarwal's report)
#   flip       the same, but the two are swapped if the end comes first (as in Hicks's report)
Decoder = Literal["consensus", "joint", "argmax", "flip"]


@dataclass(frozen=True)
class ReaderConfig:
    """How a passage is cut into windows, and how the model's logits become an answer. Sizes are in tokens."""

    window: int = 370  # passage tokens in one window
    overlap: int = 128  # tokens that neighbouring windows share
    question: int = 64  # a longer question is truncated
    answer: int = 30  # the longest answer
    decoder: Decoder = "joint"
    abstain_below: float | None = None  # no answer unless the best span's logit beats the no-answer logit by this
    calibration: tuple[float, float] = (1.0, 0.0)  # slope and intercept, applied to the log odds of the span
    # Whether a span's probability is shared with competing spans in other windows. A calibration is fitted either
    # with or without that, and does not hold for the other.
    shared_score: bool = False

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Build one from its JSON form, where `calibration` is a list."""
        fields = {**fields, "calibration": tuple(fields["calibration"])}
        return cls(**fields)


def split_token_budget(room: int, question: int) -> tuple[int, int]:
    """Divide an encoder input of `room` tokens into (question tokens, window tokens).

    The question gets the `question` tokens that it asks for, but at most a quarter.
    """
    question = min(question, room // 4)
    return question, room - question
