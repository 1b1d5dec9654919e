"""The evaluate stage."""

from prefect.runtime import deployment

from spanflow.tasks import offload
from spanflow.tasks.answers import Exam, answers
from spanflow.tasks.cache import Output
from spanflow.tasks.stage import show, stage
from spanflow.tasks.train import Trained


@stage("evaluate")
def evaluate(trained: Trained, corpus: Output) -> Output:
    """Answer every test question, and score with the official exact match and F1."""
    exam = Exam.at(corpus.path / "test")
    sent = offload.evaluate([trained.model], exam)
    output = answers(trained.model, exam)
    if sent or (deployment.id and not trained.cached):  # what the gpu pool answered for this run is found in the cache
        output = output.model_copy(update={"cached": False})
    scores = output.facts["scores"]
    overall = {"by": "all", "slice": "", "total": scores["total"], "f1": scores["f1"]}
    rows = [{**row, "f1": round(row["f1"], 2)} for row in (overall, *scores["slices"])]
    show("scores", f"F1 {scores['f1']:.2f}, exact match {scores['exact_match']:.2f}", rows)
    return output
