"""Ranking the windows of a long passage by how well they match a question, with BM25.

The terms are the model's own tokens, which need no second pass over the text and suit any language that it reads. A
term's rarity is measured within the passage, so the subject of a whole paper counts for little.
"""

import numpy as np

from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Windows

_SATURATION = 1.2  # BM25's k1. Its b is 0, as the windows are of one length.


def window_ranks(windows: Windows, more_than: int = 1) -> Ints:
    """Return each window's rank among those of its question, from 0. Windows that tie keep their order.

    A question with no `more_than` so many windows is not worth ranking, and all of its windows get rank 0.
    """
    ranks = np.zeros(len(windows), np.int64)
    by_question = windows.by_question()
    for index in np.flatnonzero(by_question.lengths > more_than).tolist():
        rows = by_question[index]
        question = windows.questions[windows.question[rows[0]]]
        passage = windows.passages[windows.passage[rows[0]]]
        scores = _bm25(question, passage, windows.offset[rows], windows.length[rows])
        ranks[rows[np.argsort(-scores, kind="stable")]] = np.arange(len(rows))
    return ranks


def best_windows(windows: Windows, count: int) -> Windows:
    """Keep the `count` highest-ranked windows of each question."""
    if len(windows) <= count:
        return windows
    return windows.take(np.flatnonzero(window_ranks(windows, more_than=count) < count))


def _bm25(question: Ints, passage: Ints, offsets: Ints, lengths: Ints) -> np.ndarray:
    """Score each stretch of the passage."""
    scores = np.zeros(len(offsets))
    for term in np.unique(question):
        positions = np.flatnonzero(passage == term)
        counts = positions.searchsorted(offsets + lengths) - positions.searchsorted(offsets)
        matching = np.count_nonzero(counts)
        rarity = np.log1p((len(offsets) - matching + 0.5) / (matching + 0.5))
        scores += rarity * counts / (counts + _SATURATION)
    return scores
