"""Choosing the questions to label next: at random for the test set, and the rest from the model's less sure half."""

from collections.abc import Sequence
from typing import NamedTuple

from spanflow.qa_model.data.check import CheckResult, Origin
from spanflow.qa_model.data.formats import Row
from spanflow.qa_model.data.formats.review import RANDOM, UNSURE
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.data.split import split_questions
from spanflow.qa_model.data.split_record import SplitRecord
from spanflow.qa_model.inference.answer import Answer
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.inference.rows import answer_rows, readable
from spanflow.qa_model.settings import IngestSettings

_READ_FOR_EACH_CHOSEN = 3  # enough for the less sure half of those that may be trained on to fill the batch
_MIN_READ = 200


class Suggestion(NamedTuple):
    """A question to label, with the model's answer. The row's `context` is the passage that the answer is from."""

    row: Row
    answer: Answer
    chosen_as: str = UNSURE


def sample_size(count: int) -> int:
    """How many questions to choose `count` from. A random sample has the same less sure half as the whole."""
    return max(_READ_FOR_EACH_CHOSEN * count, _MIN_READ)


def choose(reader: Reader, rows: Sequence[Row], count: int, earlier: SplitRecord) -> list[Suggestion]:
    """Choose up to `count` of the `rows`, which are in random order and have their `passages`.

    They are first split as ingest will split them, given the `earlier` splits, and with no regard to the scores. So no
    label is wasted on a passage that is kept from training, and the test questions are as hard as any others.
    """
    rows = readable([reader], rows)
    candidates = [
        Suggestion(row._replace(context=row.passages[answer.passage]), answer)
        for row, answer in zip(rows, answer_rows(reader, rows, stage="suggest"))
    ]
    if not candidates:
        return []
    settings = IngestSettings.model_validate(dict(zip(("validation", "test"), earlier.shares)))
    splits = split_questions(_as_checked(candidates), settings, earlier=earlier, complete=not earlier.split_of).rows
    to_test = splits["test"]
    to_learn = sorted(splits["train"] + splits["validation"])

    test_count = max(round(settings.test * count), count - len(to_learn))
    drawn = [candidates[index]._replace(chosen_as=RANDOM) for index in to_test[:test_count]]
    unsure = _less_sure([candidates[index] for index in to_learn], count - len(drawn))
    return _interleaved(drawn, unsure)


def _as_checked(candidates: Sequence[Suggestion]) -> CheckResult:
    """The candidates as the questions of one file."""
    rows = [candidate.row for candidate in candidates]
    questions = [Question(id="", context=row.context, text=row.question, answers=[]) for row in rows]
    origins = [Origin(file="", place=row.place, document=row.document) for row in rows]
    return CheckResult(QuestionSet(questions), origins)


def _less_sure(candidates: Sequence[Suggestion], count: int) -> list[Suggestion]:
    """The first `count` of the less sure half, or the least sure `count` if that is more than half."""
    by_score = sorted(range(len(candidates)), key=lambda index: candidates[index].answer.score)
    half = sorted(by_score[: max(len(candidates) // 2, count)])
    return [candidates[index] for index in half[:count]]


def _interleaved(*groups: Sequence[Suggestion]) -> list[Suggestion]:
    """The groups spread evenly through one list, so that a review which stops early has its share of each."""
    placed = [(index / len(group), suggestion) for group in groups for index, suggestion in enumerate(group)]
    return [suggestion for _, suggestion in sorted(placed, key=lambda entry: entry[0])]
