"""Decoding the parts of an answer from the start and end logits of one window.

In training, each part is a target of the same softmax. So a model shares its start probability among the parts, and
its end probability too. The likeliest span may then run from the start of one part to the end of another. A token's
*coverage* does not depend on which start goes with which end: it is the probability that the start is at or before the
token, less the probability that the end is before it. It has a hill over each part, and a valley between two.
"""

from collections.abc import Iterator

import numpy as np

from spanflow.qa_model.inference.decoding import Span

LOWEST_THRESHOLD = 0.2
_EDGE_HEIGHT = 0.5  # a part is as wide as its hill is at this share of its height. Chosen on PolicyQA validation data.
_LOWEST_HILL = 0.01


def likely_parts(logits: np.ndarray, max_length: int) -> Iterator[Span]:
    """Yield the hills of coverage, highest first, until one is too low or too long. `logits` is [tokens, 2].

    A span's logit is the log of its height, on a scale that all the windows of a question share.
    """
    log_normalizers = np.logaddexp.reduce(logits)
    starts, ends = np.exp(logits - log_normalizers).T
    coverage = np.cumsum(starts) - np.cumsum(ends) + ends
    lowest = max(LOWEST_THRESHOLD * coverage.max(), _LOWEST_HILL)

    taken = np.zeros(len(coverage), bool)
    for peak in np.argsort(-coverage):
        if coverage[peak] < lowest:
            return
        if taken[peak]:
            continue
        valleys = np.flatnonzero(coverage < _EDGE_HEIGHT * coverage[peak])
        first = int(valleys[valleys < peak].max(initial=-1)) + 1
        stop = int(valleys[valleys > peak].min(initial=len(coverage)))
        if not taken[first:stop].any():  # or else it is the slope of a higher hill
            if stop - first > max_length:
                return
            yield Span(first, stop - 1, float(np.log(coverage[peak]) + log_normalizers.mean()))
        taken[first:stop] = True
