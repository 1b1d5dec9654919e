"""The evaluate stage, which scores the new model on the test set, and beside it the model that it started from."""

from typing import Any

from prefect.runtime import deployment

from spanflow.qa_model.evaluation.metrics import describe_abstention
from spanflow.tasks.cache.outputs import EvalSet, Evaluation
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.predictions import cached_evaluation
from spanflow.tasks.stage import publish_artifact, stage
from spanflow.tasks.train import TrainedModel
from spanflow.tasks.worker import offload
from spanflow.tasks.worker.spec import TrainSpec


class NewModelEvaluation(Evaluation):
    """The new model's evaluation. After a warm start, it also says what the labels gained over the untouched start."""

    over_start: dict[str, Any] | None = None


@stage("evaluate")
def evaluate(trained: TrainedModel) -> NewModelEvaluation:
    """Answer every test question, and score with the official exact match and F1."""
    test_set = trained.spec.corpus.test_set
    was_offloaded = offload.evaluate([trained.model], test_set)
    evaluation = cached_evaluation(trained.model, test_set)
    trained_on_pool = bool(deployment.id) and not trained.cached  # that run answers the test set too
    if was_offloaded or trained_on_pool:
        evaluation = evaluation.made_by_this_run()

    scores = evaluation.metadata.scores
    overall = {"by": "all", "slice": "", "total": scores["total"], "f1": scores["f1"]}
    rows = [row | {"f1": round(row["f1"], 2)} for row in [overall, *scores["slices"]]]
    headline = f"F1 {scores['f1']:.2f}, exact match {scores['exact_match']:.2f}. {describe_abstention(scores)}"
    publish_artifact("scores", headline.strip(), rows)

    spec = trained.spec
    over_start = None
    if isinstance(spec, TrainSpec) and spec.init_from and spec.init_from.digest != trained.model.digest:
        over_start = _gain_over_start(spec.init_from.original, evaluation, test_set)
    return NewModelEvaluation(**dict(evaluation), over_start=over_start)


def _gain_over_start(start: ModelRef, evaluation: Evaluation, test_set: EvalSet) -> dict[str, Any]:
    """The start's scores on the test questions that it has not learnt from, if any, and the new model's gain there."""
    from spanflow.qa_model.evaluation.paired import PairedResults
    from spanflow.qa_model.evaluation.results import abstention

    offload.evaluate([start], test_set)
    paired = PairedResults(cached_evaluation(start, test_set).results(), evaluation.results()).unseen()
    if not paired.passages:
        return {}
    difference = paired.difference()
    return {
        "f1": difference["f1_a"],
        **abstention(paired.a),
        "total": difference["total"],
        "delta_f1": difference["delta_f1"],
        "interval": list(difference["interval"]),
    }
