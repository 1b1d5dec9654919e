"""What a flow that makes a version returns, and `--json` prints."""

from typing import Any

from spanflow.tasks.cache import Output
from spanflow.tasks.promote import Decision
from spanflow.tasks.register import Registered
from spanflow.tasks.stage import Result
from spanflow.tasks.train import Trained


def stages(**results: Result) -> dict[str, str]:
    return {name: "cached" if result.cached else "ran" for name, result in results.items()}


def outcome(
    trained: Trained, scored: Output, registered: Registered, decision: Decision, **earlier: Result
) -> dict[str, Any]:
    plan = trained.plan
    made: dict[str, Result] = {
        plan.recipe.stage: trained,
        "evaluate": scored,
        "register": registered,
        "promote": decision,
    }
    taught = {}
    if plan.recipe.inputs.get("teacher"):  # that stage runs beside training, on its worker
        taught["teach"] = (
            "ran" if trained.output and not trained.cached and trained.output.facts["taught"] else "cached"
        )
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
        "stages": stages(**earlier) | taught | stages(**made),
    }
