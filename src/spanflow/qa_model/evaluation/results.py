"""The results table: how one model did on one set of questions, with a row for each question, in the set's order.

Its columns are:

    id, passage              the question's id, and the index of its passage
    prediction, start        the predicted text, and its character offset; of an answer in several parts, the surest
    parts                    the texts of all its parts
    score, raw_score         the model's confidence, after and before calibration
    score_estimates          the column that the score is an estimate of: "f1" or "exact_match"
    seen                     whether the model has learnt from the passage
    exact_match, f1, metric  as in `SquadScores`
    has_answer               the same

and one for each kind of slice in slices.py. What is not known is null: a file of predictions gives only the text.
Tables that release 0.3.0 stored lack `parts`, `score_estimates` and `has_answer`.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from spanflow.qa_model.data.fingerprints import fingerprints, were_seen
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation.metrics import AnswerText, abstention_scores, match_predictions, squad_scores
from spanflow.qa_model.evaluation.significance import bootstrap_interval
from spanflow.qa_model.evaluation.slices import SLICES, slice_columns
from spanflow.qa_model.inference.answer import Answer, chunks
from spanflow.qa_model.inference.calibration import calibration_error, uncalibrated
from spanflow.qa_model.progress import log_progress

if TYPE_CHECKING:
    from spanflow.qa_model.inference.reader import Reader

log = logging.getLogger(__name__)

# Polars cannot infer the type of a column that holds only nulls.
_NULLABLE_COLUMNS = {
    "prediction": pl.String(),
    "start": pl.Int64(),
    "parts": pl.List(pl.String()),
    "score": pl.Float64(),
    "raw_score": pl.Float64(),
    "score_estimates": pl.String(),
    "seen": pl.Boolean(),
}


def of_reader(questions: QuestionSet, reader: Reader) -> pl.DataFrame:
    """Have a reader answer every question, and return the results table."""
    answers: list[Answer | None] = []
    question_chunks = chunks(questions.questions, context=lambda question: question.context)
    for chunk in log_progress("evaluate", question_chunks, len(questions)):
        refusals = reader.refusals([question.text for question in chunk])
        asked = [question for question, refusal in zip(chunk, refusals) if not refusal]
        given = iter(reader.answer_many([each.text for each in asked], [each.context for each in asked]))
        answers += [None if refusal else next(given) for refusal in refusals]
    return of_answers(questions, answers, reader)


def of_answers(questions: QuestionSet, given: Sequence[Answer | None], reader: Reader) -> pl.DataFrame:
    """Return the results table for the reader's answers. None stands for a question that it refused."""
    predictions = [answer.texts if answer else None for answer in given]
    answers = [answer or reader.no_answer for answer in given]
    if None in predictions:
        log.warning("Questions that are too long for the model to read, and score 0: %d.", predictions.count(None))

    config = reader.config
    details: dict[str, Sequence[Any]] = {
        "prediction": [answer.answer if answer else None for answer in given],
        "start": [answer.start for answer in answers],
        "score": [answer.score for answer in answers],
        "raw_score": [uncalibrated(answer.score, *config.calibration_of(answer.answer)) for answer in answers],
        "score_estimates": [config.score_estimates] * len(answers),
    }
    if reader.seen is not None:
        passages, passage_of_question = questions.passages()
        passage_was_seen = were_seen([fingerprints(passage) for passage in passages], reader.seen)
        details["seen"] = passage_was_seen[passage_of_question].tolist()
    return _build_table(questions, predictions, details)


def of_predictions(questions: QuestionSet, predictions: Mapping[str, AnswerText]) -> pl.DataFrame:
    """Return the results table for predictions that map question ids to answer texts."""
    keys = [(question.id, question.text, question.context) for question in questions.questions]
    matched = [_as_texts(prediction) for prediction in match_predictions(keys, predictions)]
    first_parts = [None if texts is None else next(iter(texts), "") for texts in matched]
    return _build_table(questions, matched, details={"prediction": first_parts})


def _as_texts(prediction: AnswerText | None) -> list[str] | None:
    if prediction is None:
        return None
    return list(filter(None, [prediction] if isinstance(prediction, str) else prediction))


def _build_table(
    questions: QuestionSet, predictions: Sequence[list[str] | None], details: Mapping[str, Sequence[Any]]
) -> pl.DataFrame:
    """Score the predictions. `details` has those of the nullable columns that are known."""
    scores = squad_scores(questions.texts, questions.accepted, predictions)
    _, passage_of_question = questions.passages()
    nulls = [None] * len(questions)
    columns = {
        "id": [question.id for question in questions.questions],
        "passage": passage_of_question,
        "prediction": details["prediction"],
        "start": details.get("start", nulls),
        "parts": predictions,
        "score": details.get("score", nulls),
        "raw_score": details.get("raw_score", nulls),
        "score_estimates": details.get("score_estimates", nulls),
        "seen": details.get("seen", nulls),
        "exact_match": scores.exact_match,
        "f1": scores.f1,
        "metric": scores.metric,
        "has_answer": scores.has_answer,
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
        estimated = results["score_estimates"][0] if "score_estimates" in results else "exact_match"
        outcomes = results[estimated].to_numpy() / 100
        error_after = calibration_error(results["score"].to_numpy(), outcomes)
        error_before = calibration_error(results["raw_score"].to_numpy(), outcomes)

    return {
        "exact_match": fmean(exact_match),
        "f1": fmean(f1),
        "total": len(results),
        "metric": results["metric"][0],
        "f1_interval": bootstrap_interval(f1, results["passage"].to_numpy()),
        **abstention(results),
        "calibration_error": error_after,
        "calibration_error_before": error_before,
        "seen_questions": seen_questions(results),
        "slices": [
            {"by": kind, "slice": name, "total": int(mask.sum()), "f1": float(f1[mask].mean())}
            for kind, name, mask in slices(results)
        ],
    }


def seen_questions(results: pl.DataFrame) -> int | None:
    """Return how many questions are on passages that the model has learnt from, or None if that is not known."""
    return None if results["seen"].has_nulls() else int(results["seen"].sum())


def abstention(results: pl.DataFrame) -> dict[str, float | None]:
    """Return the `ABSTENTION_SCORES` of a results table, or nothing if every question has an answer."""
    return abstention_scores(results["f1"].to_list(), _has_answer(results).to_list(), _answered(results).to_list())


def never_answer_f1(results: pl.DataFrame) -> np.ndarray:
    """Return the F1 that an empty answer gets on each question."""
    return np.where(_has_answer(results).to_numpy(), 0.0, 100.0)


def precision_coverage(results: pl.DataFrame) -> pl.DataFrame:
    """Return what each `min_score` would give, from the highest down. It has no rows if the scores are not known.

    `coverage` is the percentage of all questions that get an answer. `precision` is the mean F1 of those answers, and
    `exact_match` their mean exact match.
    """
    answers = results.filter(_answered(results), pl.col("score").is_not_null())
    by_score = answers.group_by("score").agg(pl.len(), pl.sum("f1"), pl.sum("exact_match"))
    answers_given = pl.col("len").cum_sum()
    return by_score.sort("score", descending=True).select(
        min_score=pl.col("score"),
        coverage=100.0 * answers_given / len(results),
        precision=pl.col("f1").cum_sum() / answers_given,
        exact_match=pl.col("exact_match").cum_sum() / answers_given,
    )


def _has_answer(results: pl.DataFrame) -> pl.Series:
    if "has_answer" in results:
        return results["has_answer"]
    return results["answer_length"] != "no answer"


def _answered(results: pl.DataFrame) -> pl.Series:
    return results["prediction"].fill_null("") != ""
