"""A model's answers to a test set, cached. The evaluate stage, the gate and comparisons all get them here."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spanflow.qa_model.files import folder_digests, read_json, value_digest
from spanflow.tasks.cache.keys import READER_LIBRARIES, CacheKey
from spanflow.tasks.cache.local import StageOutput, cached
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.versions import Version

if TYPE_CHECKING:
    import polars as pl

    from spanflow.qa_model.data.questions import QuestionSet
    from spanflow.qa_model.evaluation.report import ModelReport


@dataclass(frozen=True)
class EvalSet:
    """A test set on disk."""

    folder: Path
    digest: str

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(folder, value_digest(folder_digests(folder)))

    def questions(self) -> QuestionSet:
        from spanflow.qa_model.data.questions import QuestionSet

        return QuestionSet.read(self.folder)


def cached_results(model: ModelRef, exam: EvalSet) -> StageOutput:
    """`results.parquet` has a row for each question. The facts are the "scores", and the "cost" in speed and size."""

    def build(out: Path) -> dict[str, Any]:
        from spanflow.qa_model.evaluation.evaluate import evaluate_reader

        questions = exam.questions()
        results, scores, cost = evaluate_reader(model.reader(abstain=questions.has_unanswerable), questions)
        results.write_parquet(out / "results.parquet")
        return {"scores": scores, "cost": cost}

    return cached(answers_recipe(model, exam), build)


def answers_recipe(model: ModelRef, exam: EvalSet) -> CacheKey:
    inputs = {"model": model.digest, "questions": exam.digest}
    return CacheKey.of("evaluate", "spanflow.qa_model.evaluation.evaluate", READER_LIBRARIES, inputs, {})


def results_of(output: StageOutput) -> pl.DataFrame:
    import polars as pl

    return pl.read_parquet(output.path / "results.parquet", glob=False)


def model_report(model: ModelRef, exam: EvalSet) -> ModelReport:
    """The model's results, with all that the registry knows of it."""
    from spanflow.qa_model.evaluation.report import ModelReport

    output = cached_results(model, exam)
    results = results_of(output)
    if not isinstance(model.source, Version):
        return ModelReport(model.label, results, output.facts["cost"])
    with tempfile.TemporaryDirectory() as scratch:
        histograms, curve = (
            read_json(model.source.download(f"{name}.json", Path(scratch))) for name in ("histograms", "curve")
        )
    return ModelReport(model.label, results, output.facts["cost"], model.source.params(), histograms, curve)
