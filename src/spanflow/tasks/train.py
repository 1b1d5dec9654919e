"""The train stage: from the registry, from the cache, on the `gpu` pool or here, in that order."""

from dataclasses import dataclass

from prefect.runtime import deployment

from spanflow.tasks import cache
from spanflow.tasks.cache import Output
from spanflow.tasks.dispatch import train_on_pool
from spanflow.tasks.models import Model
from spanflow.tasks.order import Order
from spanflow.tasks.stage import stage


@dataclass(frozen=True)
class Trained:
    order: Order
    model: Model
    output: Output | None  # None if the registry already holds the model
    cached: bool


@stage("train")
def train(order: Order) -> Trained:
    """Train, unless this very training has been done before."""
    if version := order.registered():
        return Trained(order, Model.of_version(version), None, cached=True)
    if not (output := cache.find(order.recipe)):
        if deployment.id:
            output = train_on_pool(order)
        else:
            from spanflow.tasks.training import train_here

            output = train_here(order)
    return Trained(order, Model(order.preset, output.digest("bundle/"), output.path / "bundle"), output, output.cached)
