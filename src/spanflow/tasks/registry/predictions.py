"""A model's answers to a test set, cached. The evaluate stage, the gate and comparisons all get them here."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from spanflow.qa_model.files import read_json
from spanflow.tasks.cache.keys import READER_LIBRARIES, CacheKey
from spanflow.tasks.cache.outputs import EvalSet, Evaluation, EvaluationMetadata
from spanflow.tasks.registry.model_ref import ModelRef

if TYPE_CHECKING:
    from spanflow.qa_model.evaluation.report import ModelReport


def cached_evaluation(model: ModelRef, test_set: EvalSet) -> Evaluation:
    """The model's answers and scores, which are computed here unless the cache has them."""

    def build(out: Path) -> EvaluationMetadata:
        from spanflow.qa_model.evaluation.evaluate import evaluate_reader

        questions = test_set.questions()
        reader = model.reader(abstain=questions.has_unanswerable)
        results, scores, cost = evaluate_reader(reader, questions)
        results.write_parquet(out / "results.parquet")
        return EvaluationMetadata(scores=scores, cost=cost)

    return Evaluation.get_or_build(evaluation_key(model, test_set), build)


def evaluation_key(model: ModelRef, test_set: EvalSet) -> CacheKey:
    return CacheKey.for_code(
        "evaluate",
        module="spanflow.qa_model.evaluation.evaluate",
        libraries=READER_LIBRARIES,
        inputs={"model": model.digest, "questions": test_set.digest, "read_all": model.read_all},
    )


def model_report(model: ModelRef, test_set: EvalSet) -> ModelReport:
    """The model's results on the test set, with all that the registry knows of it, for an HTML report."""
    from spanflow.qa_model.evaluation.report import ModelReport

    evaluation = cached_evaluation(model, test_set)
    if not model.version:
        return ModelReport(label=model.label, results=evaluation.results(), cost=evaluation.metadata.cost)
    with tempfile.TemporaryDirectory() as scratch:
        return ModelReport(
            label=model.label,
            results=evaluation.results(),
            cost=evaluation.metadata.cost,
            settings=model.version.params(),
            histograms=read_json(model.version.download("histograms.json", Path(scratch))),
            curve=read_json(model.version.download("curve.json", Path(scratch))),
        )
