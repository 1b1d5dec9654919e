"""What is done with the logits of a question's windows.

`NBest` turns them into candidate answers, as character offsets. `merge_windows` and `align_logits` move them onto
other tokens, for ensembles and distillation.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.inference.decoding import best_spans
from spanflow.qa_model.reader_config import ReaderConfig

_MAX_COMPETITORS = 50  # how many windows' best spans may take a share of an answer's probability


class WindowLogits(NamedTuple):
    """A model's output for one window. Token `i` is the characters `starts[i]:ends[i]` of the passage."""

    starts: Ints
    ends: Ints
    logits: np.ndarray  # [1 + tokens, 2]: start and end logits, after a first row for "no answer in this window"


class Candidate(NamedTuple):
    """A possible answer: the characters `start:end` of the context's passage number `passage`."""

    logit: float
    passage: int
    start: int
    end: int
    probability: float  # within its own window, and not calibrated

    def overlaps(self, other: "Candidate") -> bool:
        return self.passage == other.passage and self.start < other.end and other.start < self.end


@dataclass
class NBest:
    """The candidate answers to one question, from all its windows, before the choice to answer or abstain."""

    candidates: list[list[Candidate]] = field(default_factory=list)  # a list for each window, best first
    no_answer_logit: float = np.inf  # the lowest of any window: that of the one surest to hold the answer
    no_answer_probability: float = 1.0  # in that same window

    @property
    def score_diff(self) -> float:
        """The best span's logit minus the no-answer logit. A reader abstains when this is below its threshold."""
        best_logit = max((in_window[0].logit for in_window in self.candidates), default=-np.inf)
        return best_logit - self.no_answer_logit

    def add(self, window: WindowLogits, passage: int, text: str, config: ReaderConfig, top_k: int) -> None:
        """Add the `top_k` best spans of a window. `passage` is the number of its passage, and `text` that passage."""
        # Of the start softmax times the end softmax, so a span's probability is exp(logit - log_normalizer).
        log_normalizer = float(np.logaddexp.reduce(window.logits).sum())
        null_logit = float(window.logits[0].sum())
        if null_logit < self.no_answer_logit:
            self.no_answer_logit = null_logit
            self.no_answer_probability = np.exp(null_logit - log_normalizer)

        in_window = [
            Candidate(logit=logit, passage=passage, start=start, end=end, probability=np.exp(logit - log_normalizer))
            for logit, start, end in islice(_character_spans(window, text, config), top_k)
        ]
        if in_window:
            self.candidates.append(in_window)

    def best(self, top_k: int, shared_score: bool) -> list[Candidate]:
        """Return the `top_k` best candidates that do not overlap, best first.

        Several windows can each be sure of a different answer. With `shared_score` they divide the probability among
        them, by a softmax over the logits of their best spans.
        """
        if shared_score:
            candidates = self._with_shared_probabilities()
        else:
            candidates = [candidate for in_window in self.candidates for candidate in in_window]
        return _suppress_overlaps(candidates, top_k)

    def _with_shared_probabilities(self) -> list[Candidate]:
        competitors = _suppress_overlaps([in_window[0] for in_window in self.candidates], _MAX_COMPETITORS)
        shared = []
        for in_window in self.candidates:
            best = in_window[0]
            odds_against = sum(np.exp(other.logit - best.logit) for other in competitors if not other.overlaps(best))
            for candidate in in_window:
                shared.append(candidate._replace(probability=candidate.probability / (1 + odds_against)))
        return shared


def _suppress_overlaps(candidates: list[Candidate], limit: int) -> list[Candidate]:
    """Return up to `limit` candidates, best first, leaving out any that overlaps a better one.

    Windows overlap, so two of them often propose the same words.
    """
    ranked = sorted(candidates, key=lambda candidate: (-candidate.logit, candidate.passage, candidate.start))
    kept: list[Candidate] = []
    for candidate in ranked:
        if len(kept) == limit:
            break
        if not any(candidate.overlaps(better) for better in kept):
            kept.append(candidate)
    return kept


def _character_spans(window: WindowLogits, text: str, config: ReaderConfig) -> Iterator[tuple[float, int, int]]:
    """Yield the logit, start and end of a window's spans, in the decoder's order.

    The consensus decoder's first choice need not have the highest logit. So each logit is capped just below the one
    before, and sorting by logit keeps this order.
    """
    start_logits = window.logits[1:, 0]
    end_logits = window.logits[1:, 1]
    max_logit = np.inf
    for span in best_spans(start_logits, end_logits, config.decoder, max_length=config.answer):
        start, end = _fix_boundaries(text, int(window.starts[span.first]), int(window.ends[span.last]))
        if start < end:
            logit = min(span.logit, max_logit)
            yield logit, start, end
            max_logit = logit - 1e-6


def _fix_boundaries(text: str, start: int, end: int) -> tuple[int, int]:
    """Extend a span over the combining accents that follow it, and trim the whitespace around it.

    Some tokenizers drop the accent on a word's last letter, and some count the space before a word as part of it.
    """
    while end < len(text) and unicodedata.combining(text[end]):
        end += 1
    span_text = text[start:end]
    start += len(span_text) - len(span_text.lstrip())
    return start, start + len(span_text.strip())


def by_question(pages: Iterable[tuple[int, WindowLogits]], questions: int) -> list[list[WindowLogits]]:
    """Group the output of `Reader.window_logits` into one list of windows for each of `questions` questions."""
    grouped: list[list[WindowLogits]] = [[] for _ in range(questions)]
    for question, window in pages:
        grouped[question].append(window)
    return grouped


def merge_windows(pages: list[WindowLogits]) -> WindowLogits:
    """Merge the windows of one passage into one, in which each token appears once."""
    # A token's start and end are packed into one int64, so that a flat np.unique sorts the tokens and drops repeats.
    packed = [(window.starts.astype(np.int64) << 32) | window.ends for window in pages]
    tokens = np.unique(np.concatenate(packed))
    return align_logits(pages, starts=tokens >> 32, ends=tokens & 0xFFFFFFFF)


def align_logits(pages: list[WindowLogits], starts: Ints, ends: Ints) -> WindowLogits:
    """Move the logits of one passage's windows onto the target tokens that have these character offsets.

    Characters are all that two tokenizers have in common. A target token gets the highest start logit of the tokens
    that start within it, and the highest end logit of those that end within it.
    """
    logits = np.full((1 + len(starts), 2), -np.inf, np.float32)
    logits[0] = min((window.logits[0] for window in pages), key=sum, default=0.0)  # the lowest no-answer logits
    last_target = len(starts) - 1
    for window in pages:
        start_targets = ends.searchsorted(window.starts, side="right").clip(0, last_target)
        end_targets = (starts.searchsorted(window.ends) - 1).clip(0, last_target)
        np.maximum.at(logits[1:, 0], start_targets, window.logits[1:, 0])
        np.maximum.at(logits[1:, 1], end_targets, window.logits[1:, 1])
    return WindowLogits(starts, ends, logits)
