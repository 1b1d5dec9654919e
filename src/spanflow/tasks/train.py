"""The train stage: from the registry, from the cache, on the `gpu` pool or here, in that order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from prefect.runtime import deployment

from spanflow.tasks import cache, dispatch
from spanflow.tasks.cache import Output
from spanflow.tasks.models import Model
from spanflow.tasks.order import Order
from spanflow.tasks.plan import Plan
from spanflow.tasks.stage import stage


@dataclass(frozen=True)
class Trained:
    plan: Plan
    model: Model
    output: Output | None  # None if the registry already holds the model
    cached: bool

    @classmethod
    def of(cls, plan: Plan, make: Callable[[], Output]) -> Self:
        if version := plan.registered():
            return cls(plan, Model.of_version(version), None, cached=True)
        output = make()
        return cls(plan, Model.in_output(plan.preset, output), output, output.cached)


def begin(order: Order) -> Callable[[], Output]:
    """Send the order to the pool, if that is where it goes. Calling the result waits for it, or carries it out here."""
    if output := cache.find(order.recipe):
        return lambda: output
    if deployment.id:
        child = dispatch.send(order)
        return lambda: dispatch.collect(order, child)
    from spanflow.tasks.worker import train_here

    return lambda: train_here(order)


@stage("train")
def train(order: Order) -> Trained:
    """Train, unless this very training has been done before."""
    return Trained.of(order, lambda: begin(order)())
