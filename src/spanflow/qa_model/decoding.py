"""From one window's logits to spans of its tokens."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# "joint" is the likeliest span, and "consensus" the one with the best expected F1. The reports take two argmaxes: if
# the end comes before the start, Agarwal's "argmax" has no answer and Hicks's "flip" swaps them.
Decoder = Literal["consensus", "joint", "argmax", "flip"]

_VOTERS = 40
# Start and end are scored apart, so the start of one short answer and the end of another make a long span look
# likelier than it is. This many logits come off a span as long as the cap; the value is from SQuAD validation data.
_LENGTH_COST, _SHORTEST_CAP = 2.0, 30


class Span(NamedTuple):
    first: int
    last: int
    logit: float


def best_spans(start: np.ndarray, end: np.ndarray, decoder: Decoder, longest: int) -> Iterator[Span]:
    """Spans that do not overlap, best first. Two argmaxes give only one, and ignore `longest`."""
    if decoder in ("argmax", "flip"):
        first, last = int(start.argmax()), int(end.argmax())
        if first <= last or decoder == "flip":
            yield Span(min(first, last), max(first, last), float(start[first] + end[last]))
        return

    firsts, extras = np.arange(len(start))[:, None], np.arange(min(longest, len(start)))
    beyond = np.full(len(extras) - 1, -np.inf, end.dtype)
    logits = start[:, None] + sliding_window_view(np.concatenate([end, beyond]), len(extras))  # [first, last - first]
    while logits.max() > -np.inf:
        best = logits.argmax() if decoder == "joint" else _consensus(logits, longest)
        first, extra = divmod(int(best), len(extras))
        yield Span(first, first + extra, float(logits[first, extra]))
        logits[(firsts <= first + extra) & (firsts + extras >= first)] = -np.inf


def _consensus(logits: np.ndarray, longest: int) -> np.integer:
    """Of the likeliest spans, the one that overlaps best with them all, each weighted by its probability."""
    width = logits.shape[1]
    flat = (logits - _LENGTH_COST * np.arange(width) / max(longest, _SHORTEST_CAP)).ravel()
    voters = np.argpartition(-flat, min(_VOTERS, len(flat)) - 1)[:_VOTERS]
    voters = voters[np.isfinite(flat[voters])]
    first, length = voters // width, voters % width + 1
    shared = np.minimum.outer(first + length, first + length) - np.maximum.outer(first, first)
    f1 = 2 * shared.clip(0) / np.add.outer(length, length)
    return voters[(f1 @ np.exp(flat[voters] - flat.max())).argmax()]
