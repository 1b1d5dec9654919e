"""Exact match and F1 as SQuAD 1.1 and 2.0 define them, question by question."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from spanflow.qa_model.data.text import is_unspaced, normalize_answer_tokens, words
from spanflow.qa_model.errors import SpanflowError


@dataclass(frozen=True)
class SquadScores:
    """Percentages, one for each question."""

    exact_match: list[float]
    f1: list[float]
    metric: str

    @property
    def mean_f1(self) -> float:
        return fmean(self.f1)

    @property
    def mean_exact_match(self) -> float:
        return fmean(self.exact_match)

    def summary(self) -> dict[str, float | str]:
        return {"exact_match": self.mean_exact_match, "f1": self.mean_f1, "total": len(self.f1), "metric": self.metric}


def _overlap(guess: list[str], truth: list[str]) -> float:
    shared = (Counter(guess) & Counter(truth)).total()
    return 2 * shared / (len(guess) + len(truth)) if shared else 0.0


def matched(questions: Iterable[tuple[str, str, str]], predictions: Mapping[str, str]) -> list[str | None]:
    """The prediction for each (id, question, context). An id must stand for one question to be matched at all."""
    known: dict[str, tuple[str, str]] = {}
    found = []
    for id, question, context in questions:
        if known.setdefault(id, (question, context)) != (question, context):
            raise SpanflowError(f"Different questions have the id {id!r}, so predictions cannot be matched to them.")
        found.append(predictions.get(id))
    if found.count(None) == len(found):
        raise SpanflowError(f"None of the predictions has the id of a question, such as {next(iter(known))!r}.")
    return found


def squad_scores(
    questions: Sequence[str], answers: Sequence[Sequence[str]], predictions: Sequence[str | None]
) -> SquadScores:
    """A question with no answers is unanswerable, and any such question brings in the rules of SQuAD 2.0.

    A missing prediction scores 0. A question in a script without spaces is marked by characters, since the official
    metric would take a whole phrase for one word.
    """
    version_2 = not all(answers)
    exact_match, f1, by_characters = [], [], False
    for question, golds, prediction in zip(questions, answers, predictions, strict=True):
        split = words if is_unspaced(question) else normalize_answer_tokens
        by_characters |= split is words
        guess, truths = split(prediction or ""), [split(gold) for gold in set(golds)]
        if version_2:
            truths = [truth for truth in truths if truth] or [[]]
        exact = prediction is not None and guess in truths
        exact_match.append(100.0 * exact)
        f1.append(100.0 if exact and version_2 else 100 * max(_overlap(guess, truth) for truth in truths))
    official = "SQuAD 2.0" if version_2 else "SQuAD 1.1"
    return SquadScores(exact_match, f1, "by characters, not the official metric" if by_characters else official)
