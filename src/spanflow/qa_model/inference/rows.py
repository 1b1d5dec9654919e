"""Answering the rows of `Traffic`, each from its `passages`."""

from collections.abc import Sequence

from spanflow.qa_model.data.formats import Row
from spanflow.qa_model.inference.answer import Answer, chunks
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.progress import log_progress

_ROWS_PER_CHUNK = 256


def readable(readers: Sequence[Reader], rows: Sequence[Row]) -> list[Row]:
    """The rows whose questions none of the readers refuses."""
    refusals = [reader.refusals([row.question for row in rows]) for reader in readers]
    return [row for row, *reasons in zip(rows, *refusals) if not any(reasons)]


def answer_rows(reader: Reader, rows: Sequence[Row], stage: str) -> list[Answer]:
    """The best answer to each row. Progress is logged under the name `stage`."""
    answers = []
    for chunk in log_progress(stage, chunks(rows, lambda row: row.passages, most=_ROWS_PER_CHUNK), len(rows)):
        answers += reader.answer_many([row.question for row in chunk], [row.passages for row in chunk])
    return answers


def spans_of(answer: Answer) -> list[tuple[int, int]]:
    """The start and end of each of the answer's parts. An empty answer has none."""
    if answer.parts:
        return [(part.start, part.end) for part in answer.parts]
    return [(answer.start, answer.end)] if answer.answer else []
