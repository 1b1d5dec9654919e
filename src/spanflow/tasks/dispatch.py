"""Having an order carried out on the `gpu` pool, and waiting for it.

The child run's idempotency key is the training key and the number of runs of it that have ended. So identical runs on
any hosts share one child, the orphan of a killed parent is taken up, and a failed child is followed by a new one.
"""

import logging
import time
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES, FlowRun, WorkerStatus
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from spanflow.qa_model.errors import SpanflowError, Unreachable
from spanflow.tasks import cache
from spanflow.tasks.cache import Output
from spanflow.tasks.order import Order
from spanflow.tasks.stage import cause_of

log = logging.getLogger(__name__)
DEPLOYMENT = "train/gpu"


def send(order: Order) -> UUID:
    with get_client(sync_client=True) as client:
        return _start(client, order).id


def collect(order: Order, child_id: UUID) -> Output:
    with get_client(sync_client=True) as client:
        child = _wait(client, child_id, order.settings.train.wait_minutes)
    assert child.state
    if output := cache.find(order.recipe):
        return output.model_copy(update={"cached": False})
    if child.state.is_completed():
        raise SpanflowError(
            "The gpu worker's model cannot be found here. Workers must share SPANFLOW_HOME or SPANFLOW_STORE."
        )
    kind = SpanflowError if child.state.is_failed() else Unreachable
    raise kind(f"Training on the gpu pool ended as {child.state.name}: {cause_of(child.state)}")


def _start(client: SyncPrefectClient, order: Order) -> FlowRun:
    named = {"name": {"like_": order.key}, "state": {"type": {"any_": list(TERMINAL_STATES)}}}
    attempt = client.count_flow_runs(flow_run_filter=FlowRunFilter.model_validate(named))
    while True:
        try:
            child = run_deployment(
                DEPLOYMENT,
                parameters={"order": order.model_dump(mode="json")},
                flow_run_name=f"{order.preset}-{order.key}",
                idempotency_key=f"{order.key}-{attempt}",
                timeout=0,
            )
        except ObjectNotFound:
            raise SpanflowError(f"There is no deployment {DEPLOYMENT}. `spanflow deploy` makes it.") from None
        assert isinstance(child, FlowRun) and child.state
        if not (child.state.is_final() or child.state.is_cancelling()):
            return child
        attempt += 1  # that one is on its way out, or earlier runs were deleted and so the count fell short


def _obstacle(client: SyncPrefectClient, child: FlowRun) -> str | None:
    """What keeps the child from running, if it will not pass by itself. A busy worker is waited for without limit."""
    assert child.state and child.work_pool_name
    if child.state.is_running():
        return None
    if not child.state.is_scheduled():
        return f"its run is stuck as {child.state.name}"
    if client.read_work_pool(child.work_pool_name).is_paused:
        return f"the {child.work_pool_name} pool is paused"
    if any(each.status == WorkerStatus.ONLINE for each in client.read_workers_for_work_pool(child.work_pool_name)):
        return None
    return f"no worker is online in the {child.work_pool_name} pool"


def _wait(client: SyncPrefectClient, child_id: UUID, wait_minutes: float) -> FlowRun:
    clear_at, said = time.monotonic(), None
    while True:
        overdue = time.monotonic() - clear_at > 60 * wait_minutes
        try:
            child = client.read_flow_run(child_id)
            assert child.state
            if child.state.is_final():
                return child
            if not (obstacle := _obstacle(client, child)):
                clear_at = time.monotonic()
            elif overdue:
                client.set_flow_run_state(child_id, Cancelled(message=obstacle), force=True)
                raise Unreachable(
                    f"Training did not start within {wait_minutes:g} minutes: {obstacle}. "
                    "`prefect worker start --pool gpu --limit 1` starts a worker."
                )
            elif obstacle != said and child.state.is_scheduled():
                log.warning("train: %s. Waiting %g minutes.", said := obstacle, wait_minutes)
        except httpx.HTTPError:  # the server may be restarting
            if overdue:
                raise
        time.sleep(1)
