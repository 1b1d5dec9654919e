"""The summary that a flow returns once it has made a version, and that `--json` prints."""

from typing import Any

from spanflow.tasks.cache.outputs import Evaluation, TrainOutput
from spanflow.tasks.promote import Decision
from spanflow.tasks.register import Registration
from spanflow.tasks.stage import StageResult
from spanflow.tasks.train import TrainedModel


def run_summary(
    trained: TrainedModel,
    evaluation: Evaluation,
    registration: Registration,
    decision: Decision,
    **data_stages: StageResult,
) -> dict[str, Any]:
    """`data_stages` are the results of the stages before training, by name."""
    spec = trained.spec
    stages = stage_states(**data_stages)
    if spec.key.inputs.get("teacher"):
        stages["teach"] = "ran" if _teacher_ran(trained) else "cached"
    stages |= stage_states(**{spec.key.stage: trained})
    stages |= stage_states(evaluate=evaluation, register=registration, promote=decision)
    return {
        "name": spec.name,
        "version": registration.version.number,
        "run_id": registration.version.run_id,
        "from": spec.params().get("from"),
        "promoted": decision.promoted,
        "champion": decision.champion,
        "reason": decision.reason,
        **evaluation.metadata.scores,
        "counts": spec.counts(),
        "stages": stages,
    }


def stage_states(**results: StageResult) -> dict[str, str]:
    return {stage: "cached" if result.cached else "ran" for stage, result in results.items()}


def _teacher_ran(trained: TrainedModel) -> bool:
    return not trained.cached and isinstance(trained.output, TrainOutput) and trained.output.metadata.teacher_ran
