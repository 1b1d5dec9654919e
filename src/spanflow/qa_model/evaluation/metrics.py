"""Exact match and F1 as SQuAD 1.1 and 2.0 define them, question by question.

An answer in several parts is scored as a set. For answers in one part, that gives SQuAD's own scores.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from spanflow.qa_model.data.text import is_unspaced, normalize_answer_tokens, words
from spanflow.qa_model.errors import SpanflowError

ABSTENTION_SCORES = ("answer_rate", "has_answer_f1", "no_answer_f1", "never_answer_f1")

AnswerText = str | Sequence[str]  # one text, or the texts of its parts
_Tokenized = frozenset[tuple[str, ...]]  # the words of each part


@dataclass(frozen=True)
class SquadScores:
    """The exact match and F1 of each question, from 0 to 100."""

    exact_match: list[float]
    f1: list[float]
    metric: str  # which rules were applied, such as "SQuAD 1.1"
    has_answer: list[bool]  # false where the right answer is the empty one
    answered: list[bool]  # false where the prediction is empty or missing

    @property
    def mean_f1(self) -> float:
        return fmean(self.f1)

    @property
    def mean_exact_match(self) -> float:
        return fmean(self.exact_match)

    def summary(self) -> dict[str, Any]:
        return {
            "exact_match": self.mean_exact_match,
            "f1": self.mean_f1,
            "total": len(self.f1),
            "metric": self.metric,
            **abstention_scores(self.f1, self.has_answer, self.answered),
        }


def squad_scores(
    questions: Sequence[str], answers: Sequence[Sequence[AnswerText]], predictions: Sequence[AnswerText | None]
) -> SquadScores:
    """Score each prediction against its question's gold answers. A missing prediction (None) scores 0.

    A question with no gold answers is unanswerable, and if there is any such question, the rules of SQuAD 2.0 apply to
    all. A question in a script without spaces, such as Chinese, is scored by characters, since the official metric
    would take a whole phrase for one word.
    """
    is_squad_2 = not all(answers)
    metric = "SQuAD 2.0" if is_squad_2 else "SQuAD 1.1"
    exact_match = []
    f1 = []
    has_answer = []
    has_parts = False
    for question, gold_texts, prediction in zip(questions, answers, predictions, strict=True):
        if is_unspaced(question):
            tokenize = words
            metric = "by characters, not the official metric"
        else:
            tokenize = normalize_answer_tokens
        predicted = _tokenized(prediction or "", tokenize)
        golds = {_tokenized(answer, tokenize) for answer in gold_texts}
        has_parts = has_parts or any(len(gold) > 1 for gold in golds)
        if is_squad_2:
            # Gold answers with no tokens are dropped. If none is left, the right answer is the empty one.
            golds = {gold for gold in golds if gold} or {frozenset()}
        has_answer.append(not is_squad_2 or any(golds))

        is_exact = prediction is not None and predicted in golds
        exact_match.append(100.0 if is_exact else 0.0)
        if is_exact and is_squad_2:  # two empty answers share no token, but SQuAD 2.0 gives them full credit
            f1.append(100.0)
        else:
            f1.append(100 * max(_set_f1(predicted, gold) for gold in golds))
    if has_parts:
        metric += ", with parts scored as a set"
    answered = [bool(prediction) for prediction in predictions]
    return SquadScores(exact_match, f1, metric, has_answer, answered)


def abstention_scores(
    f1: Sequence[float], has_answer: Sequence[bool], answered: Sequence[bool]
) -> dict[str, float | None]:
    """Return the `ABSTENTION_SCORES` as percentages, or nothing if every question has an answer.

    F1 alone hides a model that has learnt only to abstain, since every unanswerable question then scores 100.
    """
    if all(has_answer):
        return {}
    answerable = [score for score, is_answerable in zip(f1, has_answer) if is_answerable]
    unanswerable = [score for score, is_answerable in zip(f1, has_answer) if not is_answerable]
    return {
        "answer_rate": 100 * fmean(answered),
        "has_answer_f1": fmean(answerable) if answerable else None,
        "no_answer_f1": fmean(unanswerable),
        "never_answer_f1": 100 * len(unanswerable) / len(f1),
    }


def describe_abstention(scores: Mapping[str, Any]) -> str:
    """Put a summary's `ABSTENTION_SCORES` into words. The text is empty if it has none."""
    if scores.get("answer_rate") is None:
        return ""
    f1 = f"{scores['no_answer_f1']:.1f} on those without an answer"
    if scores.get("has_answer_f1") is not None:
        f1 = f"{scores['has_answer_f1']:.1f} on those with an answer and {scores['no_answer_f1']:.1f} on those without"
    return (
        f"It answers {scores['answer_rate']:.1f}% of the questions. F1 is {f1}. "
        f"Never answering would score {scores['never_answer_f1']:.2f}."
    )


def _tokenized(answer: AnswerText, tokenize: Callable[[str], list[str]]) -> _Tokenized:
    texts = [answer] if isinstance(answer, str) else answer
    return frozenset(filter(None, (tuple(tokenize(text)) for text in texts)))


def _set_f1(predicted: _Tokenized, gold: _Tokenized) -> float:
    """Each part earns its best F1 with a part on the other side. Precision and recall are the means of those."""
    table = [[_token_f1(part, gold_part) for gold_part in gold] for part in predicted]
    if not any(map(any, table)):
        return 0.0
    precision = fmean(map(max, table))
    recall = fmean(map(max, zip(*table)))
    return precision if precision == recall else 2 * precision * recall / (precision + recall)


def _token_f1(predicted: Sequence[str], gold: Sequence[str]) -> float:
    shared = (Counter(predicted) & Counter(gold)).total()
    if not shared:
        return 0.0
    return 2 * shared / (len(predicted) + len(gold))


def match_predictions(
    questions: Iterable[tuple[str, str, str]], predictions: Mapping[str, AnswerText]
) -> list[AnswerText | None]:
    """Return the prediction for each (id, question, context), or None where there is none.

    Raise if one id stands for two different questions, or if no question has a prediction.
    """
    content_by_id: dict[str, tuple[str, str]] = {}
    matched = []
    for question_id, question, context in questions:
        first_content = content_by_id.setdefault(question_id, (question, context))
        if first_content != (question, context):
            raise SpanflowError(
                f"Different questions have the id {question_id!r}, so predictions cannot be matched to them."
            )
        matched.append(predictions.get(question_id))
    if all(prediction is None for prediction in matched):
        example_id = next(iter(content_by_id))
        raise SpanflowError(f"None of the predictions has the id of a question, such as {example_id!r}.")
    return matched
