"""What makes a function a stage: a Prefect task that shows as Cached when it had nothing to do."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import httpx
from prefect import task
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, State

from spanflow.qa_model.errors import UnavailableError
from spanflow.tasks.registry.tracking import WriteConflictError
from spanflow.workspace import Workspace

log = logging.getLogger(__name__)


class Result(Protocol):
    @property
    def cached(self) -> bool: ...


P = ParamSpec("P")
R = TypeVar("R", bound=Result)


def _worth_retrying(task: Any, task_run: Any, state: State) -> bool:
    return isinstance(state.result(raise_on_failure=False), UnavailableError)


def stage(name: str, retry: bool = False) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """A `retry` stage waits for a server to come back, since the work before it was long."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            def run() -> State:
                try:
                    result = function(*args, **kwargs)
                except WriteConflictError:
                    result = function(*args, **kwargs)
                if result.cached:
                    log.info("%s: cached.", name)
                return Completed(name="Cached" if result.cached else "Completed", data=result)

            delays = Workspace().retry_seconds if retry else []
            as_task = task(
                name=name,
                description=function.__doc__,
                cache_policy=NO_CACHE,
                persist_result=False,
                retries=len(delays),
                retry_delay_seconds=delays or None,
                retry_condition_fn=_worth_retrying,
            )(run)
            return cast(R, as_task(return_state=True).result())

        return call

    return decorate


def cause_of(state: State) -> str:
    """Why a run failed, without the words that Prefect puts before a SpanflowError's message."""
    return re.split("SpanflowError: |UnavailableError: ", state.message or "")[-1]


def publish_artifact(key: str, description: str, content: str | list[dict[str, Any]]) -> None:
    """Markdown or a table, as a Prefect artifact. A server that is away costs the artifact and not the run."""
    with suppress(httpx.HTTPError):
        if isinstance(content, str):
            create_markdown_artifact(content, key, description)
        else:
            create_table_artifact(content, key, description)
