"""The train stage. It takes the model from the registry, or from the cache, or else has it trained."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.stage import stage
from spanflow.tasks.worker.dispatch import submit_training
from spanflow.tasks.worker.spec import ModelSpec, TrainSpec


@dataclass(frozen=True)
class TrainedModel:
    """The model that a spec describes, however it was come by."""

    spec: ModelSpec
    model: ModelRef
    output: StageOutput[Any] | None  # None if the registry already holds the model
    cached: bool


@stage("train")
def train(spec: TrainSpec) -> TrainedModel:
    """Train, unless this very training has been done before."""
    return registered_or_built(spec, build=lambda: submit_training(spec).result())


def registered_or_built(spec: ModelSpec, build: Callable[[], StageOutput[Any]]) -> TrainedModel:
    """The registry is asked first, so that a pruned cache never causes a registered model to be made again."""
    version = spec.registered_version()
    if version:
        return TrainedModel(spec, ModelRef.from_version(version), output=None, cached=True)
    output = build()
    return TrainedModel(spec, ModelRef.from_output(spec.preset, output), output=output, cached=output.cached)
