"""Starting a child run on the `gpu` pool, and waiting for it.

A child's idempotency key is the key of its work and the number of runs of it that have ended. So identical runs on any
hosts share one child, the orphan of a killed parent is taken up, and a failed child is followed by a new one.
"""

import logging
import time
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES, FlowRun, WorkerStatus
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, State

from spanflow.qa_model.errors import SpanflowError, UnavailableError
from spanflow.tasks.cache import local as cache
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.stage import cause_of
from spanflow.tasks.worker.spec import TrainSpec

log = logging.getLogger(__name__)


def send(order: TrainSpec) -> UUID:
    return start("train/gpu", order.preset, order.key, {"order": order.model_dump(mode="json")})


def collect(order: TrainSpec, child_id: UUID) -> StageOutput:
    state = wait(child_id, "Training", order.settings.train.wait_minutes, takes_turn=True)
    if output := cache.find(order.recipe):
        return output.model_copy(update={"cached": False})
    if state.is_completed():
        raise SpanflowError(
            "The gpu worker's model cannot be found here. Workers must share SPANFLOW_HOME or SPANFLOW_STORE."
        )
    kind = SpanflowError if state.is_failed() else UnavailableError
    raise kind(f"Training on the gpu pool ended as {state.name}: {cause_of(state)}")


def start(deployment: str, title: str, key: str, parameters: dict[str, Any]) -> UUID:
    ended = {"name": {"like_": key}, "state": {"type": {"any_": list(TERMINAL_STATES)}}}
    with get_client(sync_client=True) as client:
        attempt = client.count_flow_runs(flow_run_filter=FlowRunFilter.model_validate(ended))
    while True:
        try:
            child = run_deployment(
                deployment,
                parameters=parameters,
                flow_run_name=f"{title}-{key}",
                idempotency_key=f"{key}-{attempt}",
                timeout=0,
            )
        except ObjectNotFound:
            raise SpanflowError(f"There is no deployment {deployment}. `spanflow deploy` makes it.") from None
        assert isinstance(child, FlowRun) and child.state
        if not (child.state.is_final() or child.state.is_cancelling()):
            return child.id
        attempt += 1  # that one is on its way out, or earlier runs were deleted and so the count fell short


def pool_obstacle(client: SyncPrefectClient, pool: str) -> str | None:
    """Why the pool would take no run, busy or not."""
    if client.read_work_pool(pool).is_paused:
        return f"the {pool} pool is paused"
    if any(worker.status == WorkerStatus.ONLINE for worker in client.read_workers_for_work_pool(pool)):
        return None
    return f"no worker is online in the {pool} pool"


def _obstacle(client: SyncPrefectClient, child: FlowRun) -> str | None:
    """What keeps the child from running, if it will not pass by itself."""
    assert child.state and child.work_pool_name
    if child.state.is_running():
        return None
    if not child.state.is_scheduled():
        return f"its run is stuck as {child.state.name}"
    return pool_obstacle(client, child.work_pool_name)


def wait(child_id: UUID, work: str, minutes: float, takes_turn: bool) -> State:
    """The child's last state. It is cancelled if it cannot start for so many minutes.

    A child that `takes_turn` waits without limit for a worker that is merely busy.
    """
    clear_at, said = time.monotonic(), None
    with get_client(sync_client=True) as client:
        while True:
            overdue = time.monotonic() - clear_at > 60 * minutes
            try:
                child = client.read_flow_run(child_id)
                assert child.state
                if child.state.is_final():
                    return child.state
                obstacle = _obstacle(client, child)
                if not obstacle and (takes_turn or child.state.is_running()):
                    clear_at = time.monotonic()
                elif overdue:
                    obstacle = obstacle or "the gpu pool is busy"
                    client.set_flow_run_state(child_id, Cancelled(message=obstacle), force=True)
                    raise UnavailableError(
                        f"{work} did not start within {minutes:g} minutes: {obstacle}. "
                        "`prefect worker start --pool gpu --limit 1` starts a worker."
                    )
                elif obstacle and obstacle != said and child.state.is_scheduled():
                    log.warning("%s cannot start: %s. Waiting %g minutes.", work, obstacle, minutes)
                    said = obstacle
            except httpx.HTTPError:  # the server may be restarting
                if overdue:
                    raise
            time.sleep(1)
