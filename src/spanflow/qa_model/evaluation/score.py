"""`spanflow score`: scoring a file of predictions as the official SQuAD scripts do."""

from collections.abc import Mapping
from typing import Any

from spanflow.qa_model.data.formats import Columns, Files, read_rows
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.evaluation.metrics import match_predictions, squad_scores


def score(gold: Files, predictions: Mapping[str, str], columns: Columns) -> dict[str, Any]:
    """Return exact match and F1, and count the questions with no prediction and the predictions with no question.

    Like the official scripts, this takes the gold answers as they stand: none is checked against its passage.
    """
    ids = []
    questions = []
    contexts = []
    answers = []
    for name, path in gold:
        for row in read_rows(path, name, columns):
            if row.problem or row.answers is None:
                reason = row.problem or "it is not labelled"
                raise SpanflowError(f"{name}, {row.place}, cannot be scored because {reason}.")
            ids.append(row.id or row.place)
            questions.append(row.question)
            contexts.append(row.context)
            answers.append([label.text for label in row.answers])

    matched = match_predictions(zip(ids, questions, contexts), predictions)
    scores = squad_scores(questions, answers, matched)
    unknown_ids = predictions.keys() - set(ids)
    return {**scores.summary(), "missing": matched.count(None), "unknown": len(unknown_ids)}
