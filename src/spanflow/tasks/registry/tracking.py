"""The connection to MLflow, and the one run that records each training."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from spanflow.qa_model.errors import SpanflowError, UnavailableError
from spanflow.qa_model.files import atomic_write
from spanflow.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

KEY_TAG = "spanflow.key"
WEIGHTS_PARAM = "weights"
_COLLISION = re.compile("UniqueViolation|UNIQUE constraint failed|Duplicate entry")


class WriteConflictError(UnavailableError):
    """MLflow looks before it inserts, so of two runs that make the same alias or tag at once, one is refused."""


def check_name(name: str) -> str:
    """A name goes into MLflow's search filters, which have no escapes."""
    if not re.fullmatch(r"\w[\w. -]{0,127}", name):
        raise SpanflowError(f"A model name has letters, digits, spaces, '.', '-' and '_' only, unlike {name!r}.")
    return name


def exists() -> bool:
    """Whether there is a registry to read. Asking creates nothing."""
    workspace = Workspace()
    return bool(workspace.address("MLFLOW_TRACKING_URI")) or workspace.database.exists()


def embedded_uri() -> str:
    """MLflow's first migration survives neither a race nor a kill, so it runs under a lock and a temporary name."""
    workspace = Workspace()
    if not workspace.database.exists():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with workspace.lock("registry"):
            if not workspace.database.exists():
                workspace.artifacts.mkdir(parents=True, exist_ok=True)
                with atomic_write(workspace.database) as draft:
                    SqlAlchemyStore(f"sqlite:///{draft}", workspace.artifacts.as_uri()).engine.dispose()
    return f"sqlite:///{workspace.database}"


@contextmanager
def connected() -> Iterator[MlflowClient]:
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    uri = Workspace().address("MLFLOW_TRACKING_URI") or embedded_uri()
    try:
        yield MlflowClient(uri, uri)
    except (MlflowException, RequestException) as error:
        if _COLLISION.search(str(error)):
            raise WriteConflictError(f"MLflow at {uri} had the same write from another run: {error}") from None
        down = isinstance(error, RequestException) or error.get_http_status_code() >= 500
        cause = "cannot be reached or is failing" if down else "refused a request"
        raise (UnavailableError if down else SpanflowError)(f"MLflow at {uri} {cause}: {error}") from None


def experiment(client: MlflowClient, name: str) -> str:
    """A model's runs are in the experiment of the same name."""
    from mlflow.exceptions import MlflowException

    if not (found := client.get_experiment_by_name(name)):
        location = None if client.tracking_uri.startswith("http") else (Workspace().artifacts / name).as_uri()
        try:  # the tag opens MLflow's pages for model training, and not those for generative AI
            return client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
        except MlflowException:
            if not (found := client.get_experiment_by_name(name)):  # unless another run has just made it
                raise
    if found.lifecycle_stage == "deleted":
        client.restore_experiment(found.experiment_id)
    return found.experiment_id


def run_for(client: MlflowClient, name: str, key: str, params: Mapping[str, str], weights: str | None = None) -> str:
    """The run of this training key, which a resumed training and then its registration carry on.

    Two hosts can train one key to different `weights`. The first claims the run, as a parameter is written only once.
    """
    from mlflow.entities import Param
    from mlflow.exceptions import MlflowException

    experiment_id = experiment(client, name)
    runs = client.search_runs([experiment_id], f"tags.`{KEY_TAG}` = '{key}'", order_by=["start_time ASC"])
    while True:
        title = f"{params['preset']}-{key[:8]}"
        run = runs.pop(0) if runs else client.create_run(experiment_id, tags={KEY_TAG: key}, run_name=title)
        new = {name: value for name, value in params.items() if name not in run.data.params}
        try:
            if weights:
                client.log_param(run.info.run_id, WEIGHTS_PARAM, weights)
        except MlflowException:
            if client.get_run(run.info.run_id).data.params.get(WEIGHTS_PARAM, weights) == weights:
                raise
        else:
            client.log_batch(run.info.run_id, params=[Param(*each) for each in new.items()])
            return run.info.run_id


def log_metrics(client: MlflowClient, run_id: str, points: Sequence[Mapping[str, float]]) -> None:
    """Each point is a "step" and its metrics."""
    from mlflow.entities import Metric

    now = time.time_ns() // 1_000_000
    named = ((name, value, int(point.get("step", 0))) for point in points for name, value in point.items())
    client.log_batch(run_id, [Metric(name, value, now, step) for name, value, step in named if name != "step"])


def log_curve(client: MlflowClient, run_id: str, curve: Sequence[Mapping[str, float]]) -> None:
    """Log the points that the run lacks, so that an outage leaves no gap and a resume no doubles."""
    for name in ("loss", "validation_f1"):
        logged = {metric.step for metric in client.get_metric_history(run_id, name)}
        log_metrics(client, run_id, [point for point in curve if name in point and point["step"] not in logged])
