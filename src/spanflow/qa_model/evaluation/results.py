"""How one model did on one set of questions: a table with a row for each question, in the set's order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import polars as pl

from spanflow.qa_model.data.fingerprints import fingerprints, were_seen
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation.metrics import matched, squad_scores
from spanflow.qa_model.evaluation.significance import bootstrap_interval
from spanflow.qa_model.evaluation.slices import SLICES, slice_columns
from spanflow.qa_model.inference.answer import chunks
from spanflow.qa_model.inference.calibration import calibration_error, uncalibrated
from spanflow.qa_model.progress import log_progress

if TYPE_CHECKING:
    from spanflow.qa_model.inference.reader import Reader


def _table(questions: QuestionSet, predictions: Sequence[str | None], **known: Sequence[Any]) -> pl.DataFrame:
    marks = squad_scores(questions.texts, questions.answers, predictions)
    scores = dict.fromkeys(("score", "raw_score"), pl.Float64())
    optional = {"prediction": pl.String(), "start": pl.Int64(), **scores, "seen": pl.Boolean()}
    columns = {
        "id": [question.id for question in questions.questions],
        "passage": questions.passages()[1],
        **dict.fromkeys(optional, [None] * len(questions)),
        **{"prediction": predictions, **known},
        **{"exact_match": marks.exact_match, "f1": marks.f1, "metric": marks.metric},
        **slice_columns(questions),
    }
    return pl.DataFrame(columns, schema_overrides=optional)


def of_predictions(questions: QuestionSet, predictions: Mapping[str, str]) -> pl.DataFrame:
    return _table(questions, matched(((each.id, each.text, each.context) for each in questions.questions), predictions))


def of_reader(questions: QuestionSet, reader: Reader) -> pl.DataFrame:
    """`seen` says whether the model has learnt from the passage, and is null if that is unknown."""
    answers = []
    for batch in log_progress("evaluate", chunks(questions.questions, lambda each: each.context), len(questions)):
        answers += reader.answer_many([each.text for each in batch], [each.context for each in batch])
    known: dict[str, Any] = {"start": [each.start for each in answers], "score": [each.score for each in answers]}
    known["raw_score"] = [uncalibrated(each.score, *reader.reading.calibration) for each in answers]
    if reader.seen is not None:
        passages, passage_of = questions.passages()
        known["seen"] = were_seen([fingerprints(text) for text in passages], reader.seen)[passage_of].tolist()
    return _table(questions, [each.answer for each in answers], **known)


def slices(results: pl.DataFrame) -> list[tuple[str, str, pl.Series]]:
    """The kind, the name and the rows of each slice that has questions."""
    every = [(kind, name, results[kind] == name) for kind, names in SLICES.items() for name in names]
    return [each for each in every if each[2].any()]


def summary(results: pl.DataFrame) -> dict[str, Any]:
    f1, exact = results["f1"].to_numpy(), results["exact_match"].to_numpy()
    scored = not results["score"].has_nulls()
    return {
        "exact_match": fmean(exact),
        "f1": fmean(f1),
        "total": len(results),
        "metric": results["metric"][0],
        "f1_interval": bootstrap_interval(f1, results["passage"].to_numpy()),
        **{
            name: calibration_error(results[column].to_numpy(), exact / 100) if scored else None
            for name, column in (("calibration_error", "score"), ("calibration_error_before", "raw_score"))
        },
        "seen_questions": None if results["seen"].has_nulls() else int(results["seen"].sum()),
        "slices": [
            {"by": kind, "slice": name, "total": int(rows.sum()), "f1": float(f1[rows].mean())}
            for kind, name, rows in slices(results)
        ],
    }
