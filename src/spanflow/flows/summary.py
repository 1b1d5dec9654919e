"""The summary that a flow returns once it has made a version, and that `--json` prints. Prefect shows its gist."""

from typing import Any

from spanflow.qa_model.training.result import describe_epochs
from spanflow.tasks.cache.outputs import TrainOutput
from spanflow.tasks.evaluate import NewModelEvaluation
from spanflow.tasks.promote import Decision
from spanflow.tasks.register import Registration
from spanflow.tasks.registry.descriptions import as_markdown, first_sentence
from spanflow.tasks.stage import StageResult, name_run, publish_artifact
from spanflow.tasks.train import TrainedModel
from spanflow.tasks.worker.spec import TrainSpec

_KEPT = {0.0: "the start's own weights", 1.0: "the trained weights"}  # by their trained share


def run_summary(
    trained: TrainedModel,
    evaluation: NewModelEvaluation,
    registration: Registration,
    decision: Decision,
    data_stages: dict[str, str],
) -> dict[str, Any]:
    """`data_stages` are the `stage_states` of the stages before training, by name."""
    spec = trained.spec
    stages = dict(data_stages)
    if spec.key.inputs.get("teacher"):
        stages["teach"] = "ran" if _teacher_ran(trained) else "cached"
    stages |= stage_states(**{spec.key.stage: trained})
    stages |= stage_states(evaluate=evaluation, register=registration, promote=decision)
    training = registration.version.metrics()
    start = _start(trained, evaluation, training)
    notes = [*_start_notes(start), *_budget_notes(training)]
    _show_in_prefect(str(registration.version), evaluation, decision, notes)
    return {
        "name": spec.name,
        "version": registration.version.number,
        "run_id": registration.version.run_id,
        "from": spec.params().get("from"),
        "start": start,
        "epochs": training.get("epochs"),
        "notes": notes,
        "promoted": decision.promoted,
        "champion": decision.champion,
        "reason": decision.reason,
        **evaluation.metadata.scores,
        "counts": spec.counts(),
        "stages": stages,
    }


def stage_states(**results: StageResult) -> dict[str, str]:
    return {stage: "cached" if result.cached else "ran" for stage, result in results.items()}


def publish_bad_rows(summary: dict[str, Any]) -> None:
    """Show in Prefect the rows that a command could not answer, if there were any."""
    if summary["errors"]:
        publish_artifact("bad-rows", "The rows that could not be answered", summary["errors"])


def _show_in_prefect(version: str, evaluation: NewModelEvaluation, decision: Decision, notes: list[str]) -> None:
    """Say in the run's name, and in an artifact, what became of the version and why."""
    outcome = "unchanged" if decision.cached else "promoted" if decision.promoted else "held"
    name_run(f"{version} {outcome}: {first_sentence(decision.reason)}")
    score = f"Its F1 is {evaluation.f1:.1f} on {evaluation.metadata.scores['total']:,} test questions."
    champion = f"The champion is version {decision.champion}." if decision.champion else "There is no champion."
    lines = [as_markdown(line) for line in (f"{version} {outcome}: {decision.reason}.", f"{score} {champion}", *notes)]
    publish_artifact("decision", lines[0], "\n\n".join(lines))


def _start(trained: TrainedModel, evaluation: NewModelEvaluation, training: dict[str, float]) -> dict[str, Any] | None:
    """What a warm start began from, why, how much of it was kept, and what the labels gained over it."""
    spec = trained.spec
    if not isinstance(spec, TrainSpec) or not spec.init_from or evaluation.over_start is None:
        return None
    return {
        "model": spec.init_from.label,
        "reason": spec.start_reason or "the run named it",
        "trained_share": training.get("trained_share", 1.0) if training.get("steps") else 0.0,
        **evaluation.over_start,
    }


def _start_notes(start: dict[str, Any] | None) -> list[str]:
    if not start:
        return []
    share = start["trained_share"]
    kept = _KEPT.get(share, f"an average of the trained weights ({share:.0%}) and the start's")
    notes = [f"It started from {start['model']}, as {start['reason']}, and kept {kept}."]
    if "delta_f1" in start:
        low, high = start["interval"]
        answer_rate = f", answering {start['answer_rate']:.1f}% of them" if "answer_rate" in start else ""
        notes.append(
            f"Untouched, the start has F1 {start['f1']:.2f} on {start['total']:,} test questions{answer_rate}. "
            f"Your labels gained {start['delta_f1']:+.1f} (95% interval {low:+.1f} to {high:+.1f})."
        )
    return notes


def _budget_notes(training: dict[str, float]) -> list[str]:
    """A warning if the training ended before it had seen all of its data."""
    if not training.get("steps") or training["epochs"] >= 1:
        return []
    seen = describe_epochs(training["epochs"])
    return [f"Its budget ended the training at step {training['steps']:,.0f}, when it had seen {seen}."]


def _teacher_ran(trained: TrainedModel) -> bool:
    return not trained.cached and isinstance(trained.output, TrainOutput) and trained.output.metadata.teacher_ran
