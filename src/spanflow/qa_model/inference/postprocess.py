"""From the logits of a question's windows to its best answers, in characters."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.inference.decoding import best_spans
from spanflow.qa_model.reader_config import ReaderConfig

_MAX_RIVALS = 50


class WindowLogits(NamedTuple):
    """What a model made of one stretch of a passage. Token `i` is the characters `starts[i]:ends[i]`."""

    starts: Ints
    ends: Ints
    logits: np.ndarray  # [1 + tokens, 2]; the first row is for "not here"


class Candidate(NamedTuple):
    logit: float
    passage: int
    start: int
    end: int
    probability: float

    def overlaps(self, other: "Candidate") -> bool:
        return self.passage == other.passage and self.start < other.end and other.start < self.end


@dataclass
class NBest:
    """What the pages of one question offer, before the choice between answering and abstaining."""

    offers: list[list[Candidate]] = field(default_factory=list)  # those of each page, best first
    no_answer_logit: float = np.inf  # from the page that is surest that it holds the answer
    no_answer_probability: float = 1.0

    @property
    def score_diff(self) -> float:
        return max((page[0].logit for page in self.offers), default=-np.inf) - self.no_answer_logit

    def add(self, page: WindowLogits, passage: int, text: str, reading: ReaderConfig, top_k: int) -> None:
        total = float(np.logaddexp.reduce(page.logits).sum())
        if (outside := float(page.logits[0].sum())) < self.no_answer_logit:
            self.no_answer_logit, self.no_answer_probability = outside, np.exp(outside - total)
        spans = islice(_spans(page, text, reading), top_k)
        if offered := [Candidate(logit, passage, start, end, np.exp(logit - total)) for logit, start, end in spans]:
            self.offers.append(offered)

    def best(self, top_k: int, shared: bool) -> list[Candidate]:
        """A span can be sure of its own page while others offer as much, so if `shared` each page has its share."""
        if not shared:
            return _suppress_overlaps([each for page in self.offers for each in page], top_k)
        rivals, weighed = _suppress_overlaps([page[0] for page in self.offers], _MAX_RIVALS), []
        for first, *rest in self.offers:
            against = sum(np.exp(rival.logit - first.logit) for rival in rivals if not rival.overlaps(first))
            weighed += [each._replace(probability=each.probability / (1 + against)) for each in (first, *rest)]
        return _suppress_overlaps(weighed, top_k)


def _suppress_overlaps(candidates: list[Candidate], most: int) -> list[Candidate]:
    """Windows overlap, and so offer the same words twice. Only the likelier offer is taken."""
    taken: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda each: (-each.logit, each.passage, each.start)):
        if len(taken) == most:
            break
        if not any(map(candidate.overlaps, taken)):
            taken.append(candidate)
    return taken


def _spans(page: WindowLogits, text: str, reading: ReaderConfig) -> Iterator[tuple[float, int, int]]:
    """The decoder's first choice need not have the highest logit, so later ones are held below it."""
    ceiling = np.inf
    for first, last, logit in best_spans(page.logits[1:, 0], page.logits[1:, 1], reading.decoder, reading.answer):
        start, end = _tidy(text, int(page.starts[first]), int(page.ends[last]))
        if start < end:
            yield (logit := min(logit, ceiling)), start, end
            ceiling = logit - 1e-6


def _tidy(text: str, start: int, end: int) -> tuple[int, int]:
    """Some tokenizers count the space before a word as part of it, and some drop the accent after its last letter."""
    while end < len(text) and unicodedata.combining(text[end]):
        end += 1
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


# Laying one model's logits over the tokens of another. Characters are all that two tokenizers have in common.


def by_question(pages: Iterable[tuple[int, WindowLogits]], questions: int) -> list[list[WindowLogits]]:
    grouped: list[list[WindowLogits]] = [[] for _ in range(questions)]
    for at, page in pages:
        grouped[at].append(page)
    return grouped


def merge_windows(pages: list[WindowLogits]) -> WindowLogits:
    """The windows of one passage as a single page."""
    spans = np.unique(np.concatenate([page.starts.astype(np.int64) << 32 | page.ends for page in pages]))
    return align_logits(pages, spans >> 32, spans & (2**32 - 1))


def align_logits(pages: list[WindowLogits], starts: Ints, ends: Ints) -> WindowLogits:
    """Each of these tokens takes the highest logit of those that start, or end, within it."""
    logits = np.full((1 + len(starts), 2), -np.inf, np.float32)
    logits[0] = min((page.logits[0] for page in pages), key=sum, default=0.0)
    for page in pages:
        places = ends.searchsorted(page.starts, side="right"), starts.searchsorted(page.ends) - 1
        for edge, place in enumerate(places):
            np.maximum.at(logits[1:, edge], place.clip(0, len(starts) - 1), page.logits[1:, edge])
    return WindowLogits(starts, ends, logits)
