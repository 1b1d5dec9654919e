"""From one window's logits to spans of its tokens."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# "joint" is the best start and end taken together. The reports take two argmaxes: if the end comes before the start,
# Agarwal's "argmax" has no answer and Hicks's "flip" swaps them.
Decoder = Literal["joint", "argmax", "flip"]


class Span(NamedTuple):
    first: int
    last: int
    logit: float


def best_spans(start: np.ndarray, end: np.ndarray, decoder: Decoder, longest: int, count: int) -> list[Span]:
    """Up to `count` spans that do not overlap, best first. Only "joint" gives several, or keeps within `longest`."""
    if decoder != "joint":
        first, last = int(start.argmax()), int(end.argmax())
        logit = float(start[first] + end[last])
        return [Span(min(first, last), max(first, last), logit)] if first <= last or decoder == "flip" else []

    longest = min(longest, len(start))
    beyond = np.full(longest - 1, -np.inf, end.dtype)
    logits = start[:, None] + sliding_window_view(np.concatenate([end, beyond]), longest)  # [first, last - first]
    spans: list[Span] = []
    while len(spans) < count and logits.max() > -np.inf:
        first, extra = divmod(int(logits.argmax()), longest)
        spans.append(Span(first, first + extra, float(logits[first, extra])))
        firsts = np.arange(len(start))[:, None]
        logits[(firsts <= first + extra) & (firsts + np.arange(longest) >= first)] = -np.inf
    return spans
