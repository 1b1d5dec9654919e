"""Sending a deployment run's inference to the `gpu` pool, when that is quicker than doing it here.

This only ever fills the cache. If the pool is away, is busy or fails, the caller finds nothing there and does the work.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx
from prefect import get_client
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.runtime import deployment
from prefect.variables import Variable

from spanflow.qa_model.cpu import estimated_inference_seconds
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.cache.outputs import EvalSet
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.predictions import evaluation_key
from spanflow.tasks.stage import failure_reason
from spanflow.tasks.worker.child_runs import pool_problem, start_child, wait_for_child
from spanflow.tasks.worker.inference_spec import PREDICTIONS_FILE, InferenceSpec
from spanflow.workspace import Workspace

if TYPE_CHECKING:
    from spanflow.qa_model.inference.batch import BatchPredictor, Counts

log = logging.getLogger(__name__)
_DEPLOYMENT = "answer/gpu"
POOL_DEVICE = "spanflow_gpu_pool_device"  # a Prefect variable: the device that the pool's latest run found


def publish_pool_device() -> str:
    """For a run on the `gpu` pool: record its device and return it, so that nothing is offloaded to another CPU."""
    device = _local_device()
    with suppress(httpx.HTTPError, ObjectAlreadyExists):
        Variable.set(POOL_DEVICE, device, overwrite=True)
    return device


def evaluate(models: Sequence[ModelRef], test_set: EvalSet) -> bool:
    """Have the pool evaluate those models that are slow and not yet in the cache. Return whether it did."""
    if not deployment.id:
        return False
    heavy_models = []
    total_parameters = 0
    for model in models:
        if StageOutput.find(evaluation_key(model, test_set)):
            continue
        parameters = model.gpu_parameters()
        if parameters:
            heavy_models.append(model)
            total_parameters += parameters
    if not heavy_models:
        return False

    characters = sum(len(question.text) + len(question.context) for question in test_set.questions().questions)
    outputs = _run_on_pool_if_quicker(
        seconds_here=estimated_inference_seconds(characters, total_parameters),
        make_specs=lambda: [InferenceSpec.to_evaluate(model, test_set) for model in heavy_models],
    )
    return bool(outputs)


def predict(model: ModelRef, predictor: BatchPredictor, abstain: bool) -> tuple[Path, Counts] | None:
    """Have the pool write the file of predictions, if that would be slow here. Return the file and counts if it did."""
    from spanflow.qa_model.inference.batch import Counts

    if not deployment.id:
        return None
    outputs = _run_on_pool_if_quicker(
        seconds_here=estimated_inference_seconds(predictor.characters, model.gpu_parameters()),
        make_specs=lambda: [InferenceSpec.to_predict(model, predictor, abstain)],
    )
    if not outputs:
        return None
    return outputs[0].path / PREDICTIONS_FILE, Counts(**outputs[0].metadata)


def _run_on_pool_if_quicker(
    seconds_here: float, make_specs: Callable[[], list[InferenceSpec]]
) -> list[StageOutput[Any]]:
    """Return every spec's output, or none. A busy pool is waited for about as long as the work would take here."""
    if seconds_here <= Workspace().offload_seconds:
        return []
    minutes = math.ceil(seconds_here / 60)
    try:
        if Variable.get(POOL_DEVICE) == "cpu" or _local_device() != "cpu":
            return []
        with get_client(sync_client=True) as client:
            pool = client.read_deployment_by_name(_DEPLOYMENT).work_pool_name or "gpu"
            problem = pool_problem(client, pool)
        if problem:
            raise SpanflowError(f"For now, {problem}.")
        return _run_on_pool(make_specs(), minutes)
    except (SpanflowError, ObjectNotFound, httpx.HTTPError) as error:
        log.warning("Answering on this CPU, which may take %d minutes, and not on the gpu pool. %s", minutes, error)
        return []


def _run_on_pool(specs: list[InferenceSpec], minutes: int) -> list[StageOutput[Any]]:
    keys = [spec.result_key for spec in specs]
    if not all(StageOutput.find(key) for key in keys):
        log.info("Answering on the gpu pool.")
        child_id = start_child(
            _DEPLOYMENT,
            title=keys[0].stage,
            key=value_digest([key.digest for key in keys]),
            parameters={"jobs": [spec.model_dump(mode="json") for spec in specs]},
        )
        state = wait_for_child(child_id, work="Answering", minutes=minutes, wait_while_busy=False)
        if not state.is_completed():
            raise SpanflowError(f"Its run there ended as {state.name}: {failure_reason(state)}")
    return [StageOutput.fetch(key) for key in keys]


def _local_device() -> str:
    from spanflow.qa_model.devices import pick_device

    return pick_device(Workspace().device).type
