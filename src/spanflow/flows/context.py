"""What surrounds the stages of any flow run: its log, its lease on the cache, and the notice of its failure."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from prefect import get_client, get_run_logger, runtime
from prefect.client.schemas.objects import FlowRun, State

from spanflow import DEFAULT_NAME
from spanflow.console import showing_logs
from spanflow.qa_model.errors import redact
from spanflow.tasks.cache.local import cache_lease
from spanflow.tasks.registry.notify import announce
from spanflow.tasks.stage import failure_reason


class _PrefectLogHandler(logging.Handler):
    """Copies spanflow's log lines into the log of the current flow run."""

    def __init__(self) -> None:
        super().__init__()
        self.run_logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self.run_logger.log(record.levelno, "%s", record.getMessage())


@contextmanager
def flow_context() -> Iterator[None]:
    """Inside, log lines reach Prefect, and whatever the run takes from the cache is safe from pruning."""
    with showing_logs(_PrefectLogHandler()), cache_lease():
        yield


def is_being_cancelled() -> bool:
    """Whether someone has asked Prefect to cancel the current flow run."""
    with get_client(sync_client=True) as client:
        state = client.read_flow_run(UUID(runtime.flow_run.id)).state
    return bool(state and (state.is_cancelling() or state.is_cancelled()))


def announce_failure(flow: Any, flow_run: FlowRun, state: State) -> None:
    """A flow's `on_failure` and `on_crashed` hook."""
    config = flow_run.parameters.get("config") or {}
    name = flow_run.parameters.get("name") or config.get("name", DEFAULT_NAME)
    announce("failed", name, {"reason": redact(failure_reason(state)), "flow_run": str(flow_run.id)})
