"""Laying one model's logits over the tokens of another. Characters are all that two tokenizers have in common."""

from collections.abc import Iterable

import numpy as np

from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.findings import Page


def by_question(pages: Iterable[tuple[int, Page]], questions: int) -> list[list[Page]]:
    grouped: list[list[Page]] = [[] for _ in range(questions)]
    for at, page in pages:
        grouped[at].append(page)
    return grouped


def whole(pages: list[Page]) -> Page:
    """The windows of one passage as a single page."""
    spans = np.unique(np.concatenate([page.starts.astype(np.int64) << 32 | page.ends for page in pages]))
    return laid_over(pages, spans >> 32, spans & (2**32 - 1))


def laid_over(pages: list[Page], starts: Ints, ends: Ints) -> Page:
    """Each of these tokens takes the highest logit of those that start, or end, within it."""
    logits = np.full((1 + len(starts), 2), -np.inf, np.float32)
    logits[0] = min((page.logits[0] for page in pages), key=sum, default=0.0)
    for page in pages:
        places = ends.searchsorted(page.starts, side="right"), starts.searchsorted(page.ends) - 1
        for edge, place in enumerate(places):
            np.maximum.at(logits[1:, edge], place.clip(0, len(starts) - 1), page.logits[1:, edge])
    return Page(starts, ends, logits)
