"""What a flow that makes a version returns, and `--json` prints."""

from typing import Any

from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.promote import Decision
from spanflow.tasks.register import Registered
from spanflow.tasks.stage import Result
from spanflow.tasks.train import Trained


def stages(**results: Result) -> dict[str, str]:
    return {name: "cached" if result.cached else "ran" for name, result in results.items()}


def _making(trained: Trained) -> dict[str, str]:
    """A teacher reads on the worker that trains, so only the training's facts can tell whether it had to."""
    recipe, output = trained.plan.recipe, trained.output
    taught = not trained.cached and output and output.facts.get("taught")
    teaching = {"teach": "ran" if taught else "cached"} if recipe.inputs.get("teacher") else {}
    return teaching | stages(**{recipe.stage: trained})


def run_summary(
    trained: Trained, scored: StageOutput, registered: Registered, decision: Decision, **earlier: Result
) -> dict[str, Any]:
    plan = trained.plan
    later = stages(evaluate=scored, register=registered, promote=decision)
    return {
        "name": plan.name,
        "version": registered.version.number,
        "run_id": registered.version.run_id,
        "from": plan.params().get("from"),
        "promoted": decision.promoted,
        "champion": decision.champion,
        "reason": decision.reason,
        **scored.facts["scores"],
        "counts": plan.counts(),
        "stages": stages(**earlier) | _making(trained) | later,
    }
