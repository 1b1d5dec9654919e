"""The train stage: from the registry, from the cache, on the `gpu` pool or here, in that order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from prefect.runtime import deployment

from spanflow.tasks.cache import local as cache
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.stage import stage
from spanflow.tasks.worker import dispatch
from spanflow.tasks.worker.spec import ModelSpec, TrainSpec


@dataclass(frozen=True)
class Trained:
    plan: ModelSpec
    model: ModelRef
    output: StageOutput | None  # None if the registry already holds the model
    cached: bool

    @classmethod
    def of(cls, plan: ModelSpec, make: Callable[[], StageOutput]) -> Self:
        if version := plan.registered():
            return cls(plan, ModelRef.of_version(version), None, cached=True)
        output = make()
        return cls(plan, ModelRef.in_output(plan.preset, output), output, output.cached)


def begin(order: TrainSpec) -> Callable[[], StageOutput]:
    """Send the order to the pool, if that is where it goes. Calling the result waits for it, or carries it out here."""
    if output := cache.find(order.recipe):
        return lambda: output
    if deployment.id:
        child = dispatch.send(order)
        return lambda: dispatch.collect(order, child)
    from spanflow.tasks.worker.execute import train_here

    return lambda: train_here(order)


@stage("train")
def train(order: TrainSpec) -> Trained:
    """Train, unless this very training has been done before."""
    return Trained.of(order, lambda: begin(order)())
