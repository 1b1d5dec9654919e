"""The inference settings that are stored with a model's weights."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

# How start and end logits become a span:
#   consensus  the span with the best expected F1
#   joint      the likeliest span
#   argmax     the likeliest start and the likeliest end; no answer if the end comes first (as in Agarwal's report)
#   flip       the same, but the two are swapped if the end comes first (as in Hicks's report)
Decoder = Literal["consensus", "joint", "argmax", "flip"]
Calibration = tuple[float, float]  # a slope and an intercept, applied to the log odds of a raw score

UNCALIBRATED: Calibration = (1.0, 0.0)
WORD_MODEL_INPUT = 512  # the `longest_input` of a model that has no limit of its own
# What a stored config means by a field that it lacks. Formats 1 and 2 lack them all, and format 3 all but the first.
_BEFORE_FORMAT_4 = {
    "shared_score": False,
    "score_estimates": "exact_match",
    "whole_words": False,
    "read_tokens": None,
    "cpu_bf16": False,
}
_SMALLEST_WINDOW = 64  # what a long question must leave for the passage


@dataclass(frozen=True)
class ReaderConfig:
    """How a passage is cut into windows, and how the model's logits become an answer. Sizes are in tokens."""

    window: int = 370  # passage tokens in one window
    overlap: int = 128  # tokens that neighbouring windows share
    read_tokens: int | None = 2048  # of one passage, in the windows that rank highest. With None, all are read.
    question: int = 64  # the room kept for a question
    # The most tokens of question and passage that the model takes at once. A long question may use the window's share
    # of them. With None, a question is cut to `question` tokens.
    longest_input: int | None = None
    answer: int = 30  # the longest answer
    decoder: Decoder = "joint"
    whole_words: bool = True  # whether an answer is widened to the edges of its first and last words
    abstain_below: float | None = None  # no answer unless the best span's logit beats the no-answer logit by this
    # A stretch of the passage is a part of the answer if it is this likely, relative to the likeliest. With None, the
    # model has not learnt answers in several parts.
    part_threshold: float | None = None
    cpu_bf16: bool = True  # whether a large transformer computes in bf16 on a CPU that has it

    # A calibration holds only for the kind of score that it was fitted to, which these two fields set.
    score_estimates: Literal["f1", "exact_match"] = "f1"
    shared_score: bool = True  # whether a span's score is shared with competing spans in other windows
    calibration: Calibration = UNCALIBRATED
    no_answer_calibration: Calibration | None = None  # for an empty answer. With None, `calibration` serves for both.

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Build one from its JSON form, of any format."""
        fields = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
        return cls(**(_BEFORE_FORMAT_4 | fields))  # type: ignore[arg-type]

    @property
    def longest_question(self) -> int:
        """The most tokens of a question that the model reads."""
        if self.longest_input is None:
            return self.question
        return max(self.question, self.longest_input - _SMALLEST_WINDOW)

    def with_room_for(self, question_tokens: int) -> Self:
        """Return the config for reading a question of this length. If the window must shrink, so does the overlap."""
        if self.longest_input is None or question_tokens <= self.question:
            return self
        question = min(question_tokens, self.longest_question)
        window = min(self.window, self.longest_input - question)
        return replace(self, question=question, window=window, overlap=self.overlap * window // self.window)

    def calibration_of(self, answer: str) -> Calibration:
        """Return the calibration that applies to this answer's score."""
        if answer or self.no_answer_calibration is None:
            return self.calibration
        return self.no_answer_calibration


def split_token_budget(room: int, question: int) -> tuple[int, int]:
    """Divide an encoder input of `room` tokens into (question tokens, window tokens).

    The question gets the `question` tokens that it asks for, but at most a quarter.
    """
    question = min(question, room // 4)
    return question, room - question
