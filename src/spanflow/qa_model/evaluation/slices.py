"""Slices: groups of questions, such as all the "why" questions, whose scores are reported and gated separately."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

import polars as pl

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.text import words
from spanflow.qa_model.errors import SpanflowError

# Each kind of slice, with the names of its slices. Every question is in one slice of each kind.
SLICES = {
    "question_type": ["what", "which", "who", "when", "where", "why", "how", "how many", "other"],
    "answer_length": ["no answer", "1 word", "2-3 words", "4-7 words", "8+ words"],
    "passage_length": ["up to 100 words", "101-150 words", "151-300 words", "301+ words"],
}
# The most words in each length slice but the last.
_ANSWER_LENGTH_LIMITS = [0, 1, 3, 7]
_PASSAGE_LENGTH_LIMITS = [100, 150, 300]
_MAX_OWN_SLICES = 30  # of one column, since it may be an id or free text


def slice_columns(questions: QuestionSet) -> dict[str, list[str]]:
    """Return, for each kind of slice, the name of the slice that each question is in."""
    passages, passage_of_question = questions.passages()
    passage_slices = [_passage_length_slice(passage) for passage in passages]
    return {
        "question_type": [_question_type(text) for text in questions.texts],
        "answer_length": [_answer_length_slice(accepted) for accepted in questions.accepted],
        "passage_length": [passage_slices[passage] for passage in passage_of_question],
    }


def own_slice_table(questions: QuestionSet, columns: Sequence[str]) -> pl.DataFrame:
    """Return the same for columns of the user's own data, where each of the commonest values is a slice."""
    require_columns(questions, columns)
    slices = {}
    for column in columns:
        values = [question.extras.get(column, "").strip() or "(blank)" for question in questions.questions]
        commonest = {value for value, _ in Counter(values).most_common(_MAX_OWN_SLICES)}
        slices[column] = [value if value in commonest else "(other)" for value in values]
    return pl.DataFrame(slices)


def require_columns(questions: QuestionSet, columns: Sequence[str]) -> None:
    """Raise SpanflowError if no question has one of the columns."""
    present = {column for question in questions.questions for column in question.extras}
    for column in columns:
        if column not in present:
            others = (
                f"Their other columns are {', '.join(sorted(present))}." if present else "They have no other column."
            )
            raise SpanflowError(f"The test questions have no column {column!r} to slice by. {others}")


def _question_type(question: str) -> str:
    """Return the type of the first English question word."""
    tokens = words(question)
    for word, next_word in zip(tokens, [*tokens[1:], ""]):
        if word == "how" and next_word in ("many", "much"):
            return "how many"
        if word in ("who", "whom", "whose"):
            return "who"
        if word in ("what", "which", "when", "where", "why", "how"):
            return word
    return "other"


def _answer_length_slice(accepted: list[list[str]]) -> str:
    length = 0
    if accepted:
        length = max(len(words(" ".join(accepted[0]))), 1)  # an answer made only of punctuation is still an answer
    return SLICES["answer_length"][bisect_left(_ANSWER_LENGTH_LIMITS, length)]


def _passage_length_slice(passage: str) -> str:
    length = len(words(passage))
    return SLICES["passage_length"][bisect_left(_PASSAGE_LENGTH_LIMITS, length)]
