"""Sending a deployment run's long readings to the `gpu` pool, when that is quicker than doing them here.

This only ever fills the cache. If the pool is away, busy or fails, the caller finds nothing there and reads for itself.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import httpx
from prefect import get_client
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.runtime import deployment
from prefect.variables import Variable

from spanflow.qa_model.cpu import seconds_to_read
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest
from spanflow.tasks.cache import local as cache
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.predictions import EvalSet, answers_recipe
from spanflow.tasks.stage import cause_of
from spanflow.tasks.worker import dispatch
from spanflow.tasks.worker.inference_spec import PREDICTIONS, InferenceSpec
from spanflow.workspace import Workspace

if TYPE_CHECKING:
    from spanflow.qa_model.inference.batch import BatchPredictor

log = logging.getLogger(__name__)
POOL_DEVICE = "spanflow_gpu_pool_device"  # a Prefect variable: what the pool's latest run found


def announce_device() -> bool:
    """For a run on the `gpu` pool: say whether it has a GPU, so that no reading is sent to another CPU."""
    device = _device_here()
    with suppress(httpx.HTTPError, ObjectAlreadyExists):
        Variable.set(POOL_DEVICE, device, overwrite=True)
    return device != "cpu"


def evaluate(models: Sequence[ModelRef], exam: EvalSet) -> bool:
    """Whether the pool has now put in the cache the answers that these models lacked."""
    if not deployment.id:
        return False
    sizes = [(model, model.gpu_parameters()) for model in models if not cache.find(answers_recipe(model, exam))]
    heavy = [model for model, parameters in sizes if parameters]
    if not heavy:
        return False
    characters = sum(len(question.text) + len(question.context) for question in exam.questions().questions)
    seconds = seconds_to_read(characters, sum(parameters for _, parameters in sizes))
    return bool(_on_pool(seconds, lambda: [InferenceSpec.to_evaluate(model, exam) for model in heavy]))


def predict(model: ModelRef, job: BatchPredictor, abstain: bool) -> Path | None:
    """The file of predictions, if the pool has written it."""
    if not deployment.id:
        return None
    seconds = seconds_to_read(job.characters, model.gpu_parameters())
    outputs = _on_pool(seconds, lambda: [InferenceSpec.to_predict(model, job, abstain)])
    return outputs[0].path / PREDICTIONS if outputs else None


def _on_pool(seconds_here: float, make_jobs: Callable[[], list[InferenceSpec]]) -> list[StageOutput]:
    """All their outputs, or none. A busy pool is waited for about as long as the work would take here."""
    if seconds_here <= Workspace().offload_seconds:
        return []
    minutes = math.ceil(seconds_here / 60)
    try:
        if Variable.get(POOL_DEVICE) == "cpu" or _device_here() != "cpu":
            return []
        with get_client(sync_client=True) as client:
            if obstacle := dispatch.pool_obstacle(client, "gpu"):
                raise SpanflowError(f"For now, {obstacle}.")
        return _run(make_jobs(), minutes)
    except (SpanflowError, ObjectNotFound, httpx.HTTPError) as error:
        log.warning("Answering on this CPU, which may take %d minutes, and not on the gpu pool. %s", minutes, error)
        return []


def _run(jobs: list[InferenceSpec], minutes: int) -> list[StageOutput]:
    if not all(cache.find(job.recipe) for job in jobs):
        log.info("Answering on the gpu pool.")
        key = value_digest([job.recipe.key for job in jobs])
        parameters = {"jobs": [job.model_dump(mode="json") for job in jobs]}
        child = dispatch.start("answer/gpu", jobs[0].recipe.stage, key, parameters)
        state = dispatch.wait(child, "Answering", minutes, takes_turn=False)
        if not state.is_completed():
            raise SpanflowError(f"Its run there ended as {state.name}: {cause_of(state)}")
    return [cache.fetch(job.recipe) for job in jobs]


def _device_here() -> str:
    from spanflow.qa_model.devices import pick_device

    return pick_device(Workspace().device).type
