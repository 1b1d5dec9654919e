"""`spanflow score`: scoring a file of predictions as the official SQuAD scripts do."""

from collections.abc import Mapping
from typing import Any

from spanflow.qa_model.data.formats import Columns, Files
from spanflow.qa_model.data.votes import settle
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.evaluation.metrics import AnswerText, match_predictions, squad_scores


def score(gold: Files, predictions: Mapping[str, AnswerText], columns: Columns) -> dict[str, Any]:
    """Return exact match and F1, and count the questions with no prediction and the predictions with no question.

    Like the official scripts, this takes the gold answers as they stand: none is checked against its passage.
    """
    questions = []
    answers = []
    unknown_ids = set(predictions)
    for settled in settle(gold, columns):
        row = settled.row
        unknown_ids.difference_update(each.id or each.place for each in (row, *settled.other_rows))
        if settled.is_skipped:
            continue
        if settled.problem:
            raise SpanflowError(f"{settled.file}, {row.place}, cannot be scored because {settled.problem}.")
        questions.append((row.id or row.place, row.question, row.context))
        answers.append([label.texts for label in settled.labels])
    if not questions:
        raise SpanflowError("Every question was skipped or rejected by its annotators, so there is nothing to score.")

    matched = match_predictions(questions, predictions)
    scores = squad_scores([text for _, text, _ in questions], answers, matched)
    return {**scores.summary(), "missing": matched.count(None), "unknown": len(unknown_ids)}
