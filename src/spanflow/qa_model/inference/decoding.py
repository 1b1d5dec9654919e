"""Span decoding: from the start and end logits of one window to spans of its tokens.

The four decoders are described beside `Decoder`, in reader_config.py.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spanflow.qa_model.reader_config import Decoder

_CONSENSUS_CANDIDATES = 40  # how many of the likeliest spans the consensus decoder compares
_MIN_LOGIT = np.finfo(np.float32).min  # anything lower is -inf, which marks a span that cannot be chosen

# Start and end are scored independently, so the start of one short answer and the end of another make a long span look
# likelier than it is. The consensus decoder therefore takes a penalty off each logit, which grows linearly with the
# span's length and reaches this value at the longest allowed. The value was chosen on SQuAD validation data.
_LENGTH_PENALTY = 2.0
_MIN_PENALTY_LENGTH = 30  # a lower limit on answer length does not make the penalty grow any faster


class Span(NamedTuple):
    """The tokens from `first` to `last`, both included."""

    first: int
    last: int
    logit: float  # the start logit plus the end logit


def best_spans(start_logits: np.ndarray, end_logits: np.ndarray, decoder: Decoder, max_length: int) -> Iterator[Span]:
    """Yield spans that do not overlap, best first.

    The "argmax" and "flip" decoders yield one span at most, and ignore `max_length`.
    """
    if decoder in ("argmax", "flip"):
        first = int(start_logits.argmax())
        last = int(end_logits.argmax())
        logit = float(start_logits[first] + end_logits[last])
        if first <= last:
            yield Span(first, last, logit)
        elif decoder == "flip":
            yield Span(last, first, logit)
        return

    span_logits = _span_logits(start_logits, end_logits, max_length)
    tokens, width = span_logits.shape
    while span_logits.max() > -np.inf:
        flat_index = span_logits.argmax() if decoder == "joint" else _consensus_span(span_logits, max_length)
        first, distance = divmod(int(flat_index), width)
        last = first + distance
        yield Span(first, last, float(span_logits[first, distance]))

        # Rule out every span that overlaps this one.
        firsts = np.arange(tokens)[:, None]
        lasts = firsts + np.arange(width)
        span_logits[(firsts <= last) & (lasts >= first)] = -np.inf


def expected_f1(start_probabilities: np.ndarray, end_probabilities: np.ndarray, span: Span, max_length: int) -> float:
    """Return the span's mean F1 against every span that could be the right one, weighted by their probabilities.

    Unlike the span's own probability, this stays high when the model is sure of the place but not of the exact edges.
    """
    firsts = np.arange(max(span.first - max_length + 1, 0), span.last + 1)
    lasts = np.arange(span.first, min(span.last + max_length, len(end_probabilities)))
    overlaps = np.minimum(lasts, span.last) - np.maximum(firsts, span.first)[:, None] + 1
    lengths = np.abs(lasts - firsts[:, None]) + 1
    f1 = 2 * np.maximum(overlaps, 0) / (lengths + span.last - span.first + 1)  # 0 if the end comes before the start
    return float(start_probabilities[firsts] @ f1 @ end_probabilities[lasts])


def _span_logits(start_logits: np.ndarray, end_logits: np.ndarray, max_length: int) -> np.ndarray:
    """Return the logit of every span, indexed by [first, last - first]. One that runs past the window gets -inf."""
    width = min(max_length, len(start_logits))
    padded = np.concatenate([end_logits, np.full(width - 1, -np.inf, end_logits.dtype)])
    # Row i is padded[i : i + width]. numpy's sliding_window_view gives the same view, but takes longer to make it.
    (stride,) = padded.strides
    ends_by_first = np.ndarray((len(end_logits), width), padded.dtype, buffer=padded, strides=(stride, stride))
    return start_logits[:, None] + ends_by_first


def _consensus_span(span_logits: np.ndarray, max_length: int) -> np.integer:
    """Return the flat index of the span with the highest expected F1 (minimum Bayes risk decoding).

    Each of the likeliest spans is scored by its token overlap with all of them, weighted by their probabilities.
    """
    width = span_logits.shape[1]
    logits = (span_logits - _length_penalties(width, max_length)).ravel()

    count = min(_CONSENSUS_CANDIDATES, len(logits))
    top_logits = np.partition(logits, -count)[-count:]  # far quicker than argpartition; the lowest comes first
    candidates = np.flatnonzero(logits >= max(top_logits[0], _MIN_LOGIT))
    if len(candidates) > count:  # there is a tie for last place
        order = np.argsort(-logits[candidates], kind="stable")
        candidates = candidates[order[:count]]

    firsts, distances = np.divmod(candidates, width)
    lengths = distances + 1.0
    stops = firsts + lengths
    overlaps = np.minimum(stops[:, None], stops) - np.maximum(firsts[:, None], firsts)
    # Constant factors do not move the argmax, so F1 is not doubled and the weights are not normalised.
    half_f1 = np.maximum(overlaps, 0) / (lengths[:, None] + lengths)
    weights = np.exp(logits[candidates] - top_logits.max())
    return candidates[(half_f1 @ weights).argmax()]


@lru_cache(maxsize=256)
def _length_penalties(width: int, max_length: int) -> np.ndarray:
    return _LENGTH_PENALTY * np.arange(width) / max(max_length, _MIN_PENALTY_LENGTH)
