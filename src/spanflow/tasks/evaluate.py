"""The evaluate stage."""

from prefect.runtime import deployment

from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry.predictions import EvalSet, cached_results
from spanflow.tasks.stage import publish_artifact, stage
from spanflow.tasks.train import Trained
from spanflow.tasks.worker import offload


@stage("evaluate")
def evaluate(trained: Trained, corpus: StageOutput) -> StageOutput:
    """Answer every test question, and score with the official exact match and F1."""
    exam = EvalSet.at(corpus.path / "test")
    sent = offload.evaluate([trained.model], exam)
    output = cached_results(trained.model, exam)
    if sent or (deployment.id and not trained.cached):  # what the gpu pool answered for this run is found in the cache
        output = output.model_copy(update={"cached": False})
    scores = output.facts["scores"]
    overall = {"by": "all", "slice": "", "total": scores["total"], "f1": scores["f1"]}
    rows = [{**row, "f1": round(row["f1"], 2)} for row in (overall, *scores["slices"])]
    publish_artifact("scores", f"F1 {scores['f1']:.2f}, exact match {scores['exact_match']:.2f}", rows)
    return output
