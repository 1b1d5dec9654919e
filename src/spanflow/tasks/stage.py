"""The `@stage` decorator, which makes a function a Prefect task that shows as Cached when it had nothing to do."""

import logging
import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import httpx
from prefect import Task, get_client
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from prefect.states import Completed, State

from spanflow.qa_model.errors import SpanflowError, UnavailableError
from spanflow.tasks.registry.tracking import WriteConflictError
from spanflow.workspace import Workspace

log = logging.getLogger(__name__)
_MAX_RUN_NAME_LENGTH = 120
_ERROR_PREFIX = re.compile(f"{SpanflowError.__name__}: |{UnavailableError.__name__}: ")


class StageResult(Protocol):
    """What every stage returns: a value that knows whether any work was done for it."""

    @property
    def cached(self) -> bool: ...


P = ParamSpec("P")
R = TypeVar("R", bound=StageResult)


def stage(name: str, *, retry: bool = False, run_name: str | None = None) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Run the function as a Prefect task. When one stage is given another's result, Prefect's graph links the two.

    With `retry`, the stage waits for a server that is down to come back, since the work before it was long.
    `run_name` names each run of the task, and may use its arguments, as in "trial {trial.number}".
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def run_to_state(*args: P.args, **kwargs: P.kwargs) -> State:
            try:
                result = function(*args, **kwargs)
            except WriteConflictError:  # another run made the same write, which a second try will find there
                result = function(*args, **kwargs)
            if result.cached:
                log.info("%s: cached.", name)
            return Completed(name="Cached" if result.cached else "Completed", data=result)

        @wraps(function)
        def run_as_task(*args: Any, **kwargs: Any) -> R:
            delays = Workspace().retry_seconds if retry else []
            task = Task(
                run_to_state,
                name=name,
                task_run_name=run_name,
                cache_policy=NO_CACHE,
                persist_result=False,
                retries=len(delays),
                retry_delay_seconds=delays or None,
                retry_condition_fn=_server_was_down,
            )
            state = task(*args, **kwargs, return_state=True)
            return cast(R, state.result())

        return run_as_task

    return decorate


def _server_was_down(task: Any, task_run: Any, state: State) -> bool:
    return isinstance(state.result(raise_on_failure=False), UnavailableError)


def failure_reason(state: State) -> str:
    """Why a run failed, without the words that Prefect puts before the message of one of spanflow's errors."""
    return _ERROR_PREFIX.split(state.message or "")[-1]


def name_run(name: str) -> None:
    """Rename the current flow run. If the server is down, the run goes on without it."""
    shortened = textwrap.shorten(name, _MAX_RUN_NAME_LENGTH, placeholder="…")
    with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
        client.set_flow_run_name(flow_run.id, shortened)


def publish_artifact(key: str, description: str, content: str | list[dict[str, Any]]) -> None:
    """Show Markdown or a table in Prefect's UI. If the server is down, the run goes on without it."""
    with suppress(httpx.HTTPError):
        if isinstance(content, str):
            create_markdown_artifact(content, key, description)
        else:
            create_table_artifact(content, key, description)
