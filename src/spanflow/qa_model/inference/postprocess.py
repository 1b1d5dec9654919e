"""The logits of a question's windows, and moving them onto other tokens, for ensembles and distillation."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spanflow.qa_model.data.tokens import Ints


class WindowLogits(NamedTuple):
    """A model's output for one window. Token `i` is the characters `starts[i]:ends[i]` of the passage."""

    starts: Ints
    ends: Ints
    logits: np.ndarray  # [1 + tokens, 2]: start and end logits, after a first row for "no answer in this window"


def by_question(windows: Iterable[tuple[int, WindowLogits]], questions: int) -> list[list[WindowLogits]]:
    """Group the output of `Reader.window_logits` into one list of windows for each of `questions` questions."""
    grouped: list[list[WindowLogits]] = [[] for _ in range(questions)]
    for question, window in windows:
        grouped[question].append(window)
    return grouped


def merge_windows(windows: list[WindowLogits]) -> WindowLogits:
    """Merge the windows of one passage into one, in which each token appears once."""
    # A token's start and end are packed into one int64, so that a flat np.unique sorts the tokens and drops repeats.
    packed = [(window.starts.astype(np.int64) << 32) | window.ends for window in windows]
    tokens = np.unique(np.concatenate(packed))
    return align_logits(windows, starts=tokens >> 32, ends=tokens & 0xFFFFFFFF)


def align_logits(windows: list[WindowLogits], starts: Ints, ends: Ints) -> WindowLogits:
    """Move the logits of one passage's windows onto the target tokens that have these character offsets.

    Characters are all that two tokenizers have in common. A target token gets the highest start logit of the tokens
    that start within it, and the highest end logit of those that end within it.
    """
    logits = np.full((1 + len(starts), 2), -np.inf, np.float32)
    logits[0] = min((window.logits[0] for window in windows), key=sum, default=0.0)  # the lowest no-answer logits
    last_target = len(starts) - 1
    for window in windows:
        start_targets = ends.searchsorted(window.starts, side="right").clip(0, last_target)
        end_targets = (starts.searchsorted(window.ends) - 1).clip(0, last_target)
        np.maximum.at(logits[1:, 0], start_targets, window.logits[1:, 0])
        np.maximum.at(logits[1:, 1], end_targets, window.logits[1:, 1])
    return WindowLogits(starts, ends, logits)
