"""What surrounds the stages of any flow run: its log, its lease on the cache, and word of its failure."""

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
from spanflow.tasks.cache import local as cache
from spanflow.tasks.registry.notify import announce
from spanflow.tasks.stage import cause_of


class _ToPrefect(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.run_logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self.run_logger.log(record.levelno, "%s", record.getMessage())


@contextmanager
def flow_context() -> Iterator[None]:
    with showing_logs(_ToPrefect()), cache.leased():
        yield


def being_cancelled() -> bool:
    """The trainer holds SIGTERM back until it has a checkpoint, so Prefect would take a cancellation for a crash."""
    with get_client(sync_client=True) as client:
        state = client.read_flow_run(UUID(runtime.flow_run.id)).state
    return bool(state and (state.is_cancelling() or state.is_cancelled()))


def announce_failure(flow: Any, flow_run: FlowRun, state: State) -> None:
    parameters = flow_run.parameters
    name = parameters.get("name") or (parameters.get("config") or {}).get("name", DEFAULT_NAME)
    announce("failed", name, {"reason": redact(cause_of(state)), "flow_run": str(flow_run.id)})
