"""The evaluate stage, which scores the new model on the test set."""

from prefect.runtime import deployment

from spanflow.tasks.cache.outputs import Evaluation
from spanflow.tasks.registry.predictions import cached_evaluation
from spanflow.tasks.stage import publish_artifact, stage
from spanflow.tasks.train import TrainedModel
from spanflow.tasks.worker import offload


@stage("evaluate")
def evaluate(trained: TrainedModel) -> Evaluation:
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
    publish_artifact("scores", f"F1 {scores['f1']:.2f}, exact match {scores['exact_match']:.2f}", rows)
    return evaluation
