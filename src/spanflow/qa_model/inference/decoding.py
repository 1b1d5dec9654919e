"""From one window's logits to spans of its tokens."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spanflow.qa_model.reader_config import Decoder

_VOTERS = 40
_LOWEST = np.finfo(np.float32).min  # of the logits of spans that can be chosen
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

    width = min(longest, len(start))
    ends = np.concatenate([end, np.full(width - 1, -np.inf, end.dtype)])
    following = np.ndarray((len(end), width), ends.dtype, ends, strides=2 * ends.strides)  # a quick sliding window
    logits = start[:, None] + following  # [first, last - first]
    while logits.max() > -np.inf:
        best = logits.argmax() if decoder == "joint" else _consensus(logits, longest)
        first, extra = divmod(int(best), width)
        yield Span(first, first + extra, float(logits[first, extra]))
        firsts = np.arange(len(start))[:, None]
        logits[(firsts <= first + extra) & (firsts + np.arange(width) >= first)] = -np.inf


def _consensus(logits: np.ndarray, longest: int) -> np.integer:
    """Of the likeliest spans, the one that overlaps best with them all, each weighted by its probability."""
    width = logits.shape[1]
    flat = (logits - _length_costs(width, longest)).ravel()
    likeliest = np.partition(flat, -min(_VOTERS, len(flat)))[-_VOTERS:]  # far quicker than argpartition
    voters = np.flatnonzero(flat >= max(likeliest[0], _LOWEST))
    if len(voters) > _VOTERS:  # there is a tie for last place
        voters = voters[np.argsort(-flat[voters], kind="stable")[:_VOTERS]]
    first, extra = np.divmod(voters, width)
    length = extra + 1.0
    stop = first + length
    shared = np.minimum(stop[:, None], stop) - np.maximum(first[:, None], first)
    half_f1 = np.maximum(shared, 0) / (length[:, None] + length)
    return voters[(half_f1 @ np.exp(flat[voters] - likeliest.max())).argmax()]


@lru_cache(maxsize=256)
def _length_costs(width: int, longest: int) -> np.ndarray:
    return _LENGTH_COST * np.arange(width) / max(longest, _SHORTEST_CAP)
