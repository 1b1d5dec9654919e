"""Starting a child run on the `gpu` pool, and waiting for it.

A child's idempotency key is the cache key of its work, plus the number of runs of that work which have ended. So
identical runs on any hosts share one child, the child of a killed parent is taken up again, and a failed child is
followed by a new one.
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

log = logging.getLogger(__name__)


def start_child(deployment: str, *, title: str, key: str, parameters: dict[str, Any]) -> UUID:
    """Start a run of the deployment, or join the one that is already doing this work. Return its id."""
    ended = FlowRunFilter.model_validate({"name": {"like_": key}, "state": {"type": {"any_": list(TERMINAL_STATES)}}})
    with get_client(sync_client=True) as client:
        attempt = client.count_flow_runs(flow_run_filter=ended)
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


def wait_for_child(child_id: UUID, *, work: str, minutes: float, wait_while_busy: bool) -> State:
    """Return the child's final state, or cancel it if it cannot start for so many `minutes`.

    With `wait_while_busy`, time spent in line behind other runs does not count. `work` names the child in messages.
    """
    blocked_since = time.monotonic()
    last_reported = None
    with get_client(sync_client=True) as client:
        while True:
            overdue = time.monotonic() - blocked_since > 60 * minutes
            try:
                child = client.read_flow_run(child_id)
                assert child.state
                if child.state.is_final():
                    return child.state

                problem = _why_not_running(client, child)
                if child.state.is_running() or (wait_while_busy and not problem):
                    blocked_since = time.monotonic()
                elif overdue:
                    problem = problem or "the gpu pool is busy"
                    client.set_flow_run_state(child_id, Cancelled(message=problem), force=True)
                    raise UnavailableError(
                        f"{work} did not start within {minutes:g} minutes: {problem}. "
                        "`prefect worker start --pool gpu --limit 1` starts a worker."
                    )
                elif problem and problem != last_reported and child.state.is_scheduled():
                    log.warning("%s cannot start: %s. Waiting %g minutes.", work, problem, minutes)
                    last_reported = problem
            except httpx.HTTPError:  # the server may be restarting
                if overdue:
                    raise
            time.sleep(1)


def pool_problem(client: SyncPrefectClient, pool: str) -> str | None:
    """Why the pool would take no run at all, if that is so. Being busy is not a problem."""
    if client.read_work_pool(pool).is_paused:
        return f"the {pool} pool is paused"
    workers = client.read_workers_for_work_pool(pool)
    if not any(worker.status == WorkerStatus.ONLINE for worker in workers):
        return f"no worker is online in the {pool} pool"
    return None


def _why_not_running(client: SyncPrefectClient, child: FlowRun) -> str | None:
    """What keeps the child from running, unless it is only waiting its turn."""
    assert child.state and child.work_pool_name
    if child.state.is_running():
        return None
    if not child.state.is_scheduled():
        return f"its run is stuck as {child.state.name}"
    if child.work_queue_id and client.read_work_queue(child.work_queue_id).is_paused:
        return f"the queue {child.work_queue_name} of the {child.work_pool_name} pool is paused"
    return pool_problem(client, child.work_pool_name)
