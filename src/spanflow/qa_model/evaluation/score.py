"""Scoring a file of predictions. The gold answers are taken as they stand, as the official scripts take them."""

from collections.abc import Mapping
from typing import Any

from spanflow.qa_model.data.formats import Columns, Files, read_rows
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.evaluation.metrics import matched, squad_scores


def score(gold: Files, predictions: Mapping[str, str], columns: Columns) -> dict[str, Any]:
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
    marks = squad_scores([text for _, text, _ in questions], answers, found)
    unknown = predictions.keys() - {id for id, _, _ in questions}
    return {**marks.summary(), "missing": found.count(None), "unknown": len(unknown)}
