"""`NBest`, which gathers the candidate answers to a question from its windows, and gives each a raw score."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from spanflow.qa_model.data.text import normalised
from spanflow.qa_model.inference.boundaries import trimmed, widened_to_words
from spanflow.qa_model.inference.decoding import Span, best_spans, expected_f1
from spanflow.qa_model.inference.parts import likely_parts
from spanflow.qa_model.inference.postprocess import WindowLogits
from spanflow.qa_model.reader_config import ReaderConfig

_MAX_COMPETITORS = 50  # how many windows' best spans may take a share of an answer's score
_MAX_PARTS = 30
MAX_ANSWER_CHARACTERS = 10_000  # a cap in tokens is not enough, since one token can stand for any amount of text


class Candidate(NamedTuple):
    """A possible answer: the characters `start:end` of the context's passage number `passage`."""

    logit: float
    passage: int
    start: int
    end: int
    text: str
    score: float  # not calibrated
    parts: tuple["Candidate", ...] = ()  # in the passage's order, itself among them; none if it stands alone

    def overlaps(self, other: "Candidate") -> bool:
        return self.passage == other.passage and self.start < other.end and other.start < self.end


@dataclass
class NBest:
    """The candidate answers to one question, from all its windows, before the choice to answer or abstain."""

    candidates: list[list[Candidate]] = field(default_factory=list)  # a list for each window, best first
    no_answer_logit: float = np.inf  # the lowest of any window: that of the one surest to hold the answer
    no_answer_probability: float = 1.0  # in that same window
    parts: list[Candidate] = field(default_factory=list)  # the possible parts of the best answer, from all windows
    penalties: Sequence[float] = ()  # see `handicap`

    @property
    def score_diff(self) -> float:
        """The best span's logit minus the no-answer logit. A reader abstains when this is below its threshold."""
        best_logit = max((in_window[0].logit for in_window in self.candidates), default=-np.inf)
        return best_logit - self.no_answer_logit

    def no_answer_score(self, config: ReaderConfig) -> float:
        """Return the raw score of the empty answer."""
        if config.score_estimates == "f1" and not self.candidates:
            return 0.0  # the model found nothing to weigh it against
        return self.no_answer_probability

    def add(self, window: WindowLogits, passage: int, text: str, config: ReaderConfig, top_k: int) -> None:
        """Add the `top_k` best spans of a window. `passage` is the number of its passage, and `text` that passage."""
        log_normalizers = np.logaddexp.reduce(window.logits)  # of the start softmax and of the end softmax
        log_normalizer = float(log_normalizers.sum())
        null_logit = float(window.logits[0].sum())
        if null_logit < self.no_answer_logit:
            self.no_answer_logit = null_logit
            self.no_answer_probability = np.exp(null_logit - log_normalizer)

        start_probabilities, end_probabilities = np.exp(window.logits[1:] - log_normalizers).T
        in_window = []
        spans = best_spans(window.logits[1:, 0], window.logits[1:, 1], config.decoder, max_length=config.answer)
        for span, start, end in islice(_character_spans(spans, window, text, config), top_k):
            if config.score_estimates == "f1":
                score = expected_f1(start_probabilities, end_probabilities, span, config.answer)
            else:
                score = np.exp(span.logit - log_normalizer)
            in_window.append(Candidate(span.logit, passage, start, end, text[start:end], score))
        if in_window:
            self.candidates.append(in_window)
        if config.part_threshold is not None:
            hills = _character_spans(likely_parts(window.logits[1:], config.answer), window, text, config)
            parts = [Candidate(span.logit, passage, start, end, text[start:end], 0.0) for span, start, end in hills]
            # If its answer is too long for a part, its best span stands in. A span's logit sums two, so is halved.
            self.parts += parts or [best._replace(logit=best.logit / 2) for best in in_window[:1]]

    def handicap(self, penalties: Sequence[float]) -> None:
        """Rank the candidates of each passage as if their logits were lower by its penalty. Abstention is unchanged."""
        self.penalties = penalties

    def best(self, top_k: int, config: ReaderConfig) -> list[Candidate]:
        """Return the `top_k` best candidates that do not overlap, best first."""
        by_window = self.candidates
        if len(self.penalties):
            by_window = [[self._penalised(candidate) for candidate in in_window] for in_window in by_window]
        if config.shared_score and len(by_window) > 1:
            candidates = _with_shared_scores(by_window, by_wording=config.score_estimates == "f1")
        else:
            candidates = [candidate for in_window in by_window for candidate in in_window]
        best = _suppress_overlaps(candidates, top_k)
        if config.part_threshold is None or not best:
            return best
        leader = self._in_parts(best[0], config.part_threshold)
        return [leader, *(other for other in best[1:] if not any(map(other.overlaps, leader.parts)))]

    def _in_parts(self, leader: Candidate, threshold: float) -> Candidate:
        """Return the surest part in the leader's passage, with all that are at least `threshold` times as likely.

        It keeps the leader's score.
        """
        possible = _suppress_overlaps([part for part in self.parts if part.passage == leader.passage], _MAX_PARTS)
        surest, *others = possible
        by_wording = {normalised(surest.text): surest}
        for part in others:
            if np.exp(part.logit - surest.logit) >= threshold:
                by_wording.setdefault(normalised(part.text), part)
        parts = sorted(by_wording.values(), key=lambda part: part.start)
        return surest._replace(logit=leader.logit, score=leader.score, parts=tuple(parts))

    def _penalised(self, candidate: Candidate) -> Candidate:
        return candidate._replace(logit=candidate.logit - self.penalties[candidate.passage])


def _with_shared_scores(by_window: list[list[Candidate]], by_wording: bool) -> list[Candidate]:
    """Divide the score among windows that are each sure of a different answer, by a softmax over their logits.

    Two windows agree if their best spans overlap or, `by_wording`, if one has the other's words in it. An answer
    then gets the highest score of the windows that agree on it, so that more evidence never lowers it.
    """
    leaders = [in_window[0] for in_window in by_window]
    wording = {leader: f" {normalised(leader.text)} " for leader in leaders}

    def agree(a: Candidate, b: Candidate) -> bool:
        return a.overlaps(b) or (by_wording and (wording[a] in wording[b] or wording[b] in wording[a]))

    competitors = _suppress_overlaps(leaders, _MAX_COMPETITORS)
    shares = {}
    for leader in leaders:
        odds_against = sum(np.exp(other.logit - leader.logit) for other in competitors if not agree(leader, other))
        shares[leader] = 1 / (1 + odds_against)
    scores = {leader: leader.score * shares[leader] for leader in leaders}

    shared = []
    for leader, *others in by_window:
        score = scores[leader]
        if by_wording and leader in competitors:
            score = max(scores[other] for other in leaders if agree(leader, other))
        shared.append(leader._replace(score=score))
        shared += [other._replace(score=other.score * shares[leader]) for other in others]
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


def _character_spans(
    spans: Iterable[Span], window: WindowLogits, text: str, config: ReaderConfig
) -> Iterator[tuple[Span, int, int]]:
    """Yield a window's spans in the decoder's order, each with its first character and the one after its last.

    The consensus decoder's first choice need not have the highest logit. So each logit is capped just below the one
    before, and sorting by logit keeps this order.
    """
    max_logit = np.inf
    taken: list[tuple[int, int]] = []
    for span in spans:
        start, end = trimmed(text, int(window.starts[span.first]), int(window.ends[span.last]))
        if config.whole_words and start < end:
            start, end = widened_to_words(text, start, end)
        if not 0 < end - start <= MAX_ANSWER_CHARACTERS:
            continue
        if config.whole_words:
            if any(start < taken_end and taken_start < end for taken_start, taken_end in taken):
                continue  # another piece of a word that a better span has
            taken.append((start, end))
        logit = min(span.logit, max_logit)
        yield span._replace(logit=logit), start, end
        max_logit = logit - 1e-6
