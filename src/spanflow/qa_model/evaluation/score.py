"""Scoring a file of predictions. The gold answers are taken as they stand, as the official scripts take them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats import read_rows
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.evaluation.metrics import mark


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


def score(
    gold: Sequence[tuple[str, Path]], predictions: Mapping[str, str], columns: Mapping[str, str]
) -> dict[str, Any]:
    questions, answers = [], []
    for name, path in gold:
        for row in read_rows(path, name, columns):
            if row.problem or row.answers is None:
                raise SpanflowError(
                    f"{name}, {row.place}, cannot be scored because {row.problem or 'it is not labelled'}."
                )
            questions.append((row.id or row.place, row.question, row.context))
            answers.append([label.text for label in row.answers])
    found = matched(questions, predictions)
    marks = mark([text for _, text, _ in questions], answers, found)
    unknown = predictions.keys() - {id for id, _, _ in questions}
    return {**marks.summary(), "missing": found.count(None), "unknown": len(unknown)}
