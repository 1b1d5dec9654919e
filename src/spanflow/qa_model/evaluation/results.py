"""The results table: how one model did on one set of questions, with a row for each question, in the set's order.

Its columns are:

    id, passage              the question's id, and the index of its passage
    prediction, start        the predicted text, and its character offset
    score, raw_score         the model's confidence, after and before calibration
    seen                     whether the model has learnt from the passage
    exact_match, f1, metric  as in `SquadScores`

and one for each kind of slice in slices.py. What is not known is null: a file of predictions gives only the text.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import polars as pl

from spanflow.qa_model.data.fingerprints import fingerprints, were_seen
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation.metrics import match_predictions, squad_scores
from spanflow.qa_model.evaluation.significance import bootstrap_interval
from spanflow.qa_model.evaluation.slices import SLICES, slice_columns
from spanflow.qa_model.inference.answer import Answer, chunks
from spanflow.qa_model.inference.calibration import calibration_error, uncalibrated
from spanflow.qa_model.progress import log_progress

if TYPE_CHECKING:
    from spanflow.qa_model.inference.reader import Reader

# Polars cannot infer the type of a column that holds only nulls.
_NULLABLE_COLUMNS = {
    "prediction": pl.String(),
    "start": pl.Int64(),
    "score": pl.Float64(),
    "raw_score": pl.Float64(),
    "seen": pl.Boolean(),
}


def of_reader(questions: QuestionSet, reader: Reader) -> pl.DataFrame:
    """Have a reader answer every question, and return the results table."""
    answers: list[Answer] = []
    question_chunks = chunks(questions.questions, context=lambda question: question.context)
    for chunk in log_progress("evaluate", question_chunks, len(questions)):
        texts = [question.text for question in chunk]
        contexts = [question.context for question in chunk]
        answers.extend(reader.answer_many(texts, contexts))

    details: dict[str, Sequence[Any]] = {
        "start": [answer.start for answer in answers],
        "score": [answer.score for answer in answers],
        "raw_score": [uncalibrated(answer.score, *reader.config.calibration) for answer in answers],
    }
    if reader.seen is not None:
        passages, passage_of_question = questions.passages()
        passage_was_seen = were_seen([fingerprints(passage) for passage in passages], reader.seen)
        details["seen"] = passage_was_seen[passage_of_question].tolist()
    return _build_table(questions, [answer.answer for answer in answers], details)


def of_predictions(questions: QuestionSet, predictions: Mapping[str, str]) -> pl.DataFrame:
    """Return the results table for predictions that map question ids to answer texts."""
    keys = [(question.id, question.text, question.context) for question in questions.questions]
    return _build_table(questions, match_predictions(keys, predictions), details={})


def _build_table(
    questions: QuestionSet, predictions: Sequence[str | None], details: Mapping[str, Sequence[Any]]
) -> pl.DataFrame:
    """Score the predictions. `details` has those of the nullable columns that are known."""
    scores = squad_scores(questions.texts, questions.answers, predictions)
    _, passage_of_question = questions.passages()
    nulls = [None] * len(questions)
    columns = {
        "id": [question.id for question in questions.questions],
        "passage": passage_of_question,
        "prediction": predictions,
        "start": details.get("start", nulls),
        "score": details.get("score", nulls),
        "raw_score": details.get("raw_score", nulls),
        "seen": details.get("seen", nulls),
        "exact_match": scores.exact_match,
        "f1": scores.f1,
        "metric": scores.metric,
        **slice_columns(questions),
    }
    return pl.DataFrame(columns, schema_overrides=_NULLABLE_COLUMNS)


def slices(results: pl.DataFrame) -> list[tuple[str, str, pl.Series]]:
    """Return the kind, the name and the row mask of each slice that has questions."""
    non_empty = []
    for kind, names in SLICES.items():
        for name in names:
            mask = results[kind] == name
            if mask.any():
                non_empty.append((kind, name, mask))
    return non_empty


def summary(results: pl.DataFrame) -> dict[str, Any]:
    """Return the scores of a results table, overall and by slice, as `spanflow evaluate --json` has them."""
    f1 = results["f1"].to_numpy()
    exact_match = results["exact_match"].to_numpy()

    error_after = None
    error_before = None
    if not results["score"].has_nulls():
        error_after = calibration_error(results["score"].to_numpy(), exact_match / 100)
        error_before = calibration_error(results["raw_score"].to_numpy(), exact_match / 100)

    seen_questions = None
    if not results["seen"].has_nulls():
        seen_questions = int(results["seen"].sum())

    return {
        "exact_match": fmean(exact_match),
        "f1": fmean(f1),
        "total": len(results),
        "metric": results["metric"][0],
        "f1_interval": bootstrap_interval(f1, results["passage"].to_numpy()),
        "calibration_error": error_after,
        "calibration_error_before": error_before,
        "seen_questions": seen_questions,
        "slices": [
            {"by": kind, "slice": name, "total": int(mask.sum()), "f1": float(f1[mask].mean())}
            for kind, name, mask in slices(results)
        ],
    }
