"""The connection to MLflow, and the runs that record trainings."""

from __future__ import annotations

import re
import time
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from spanflow.console import muted
from spanflow.qa_model.errors import SpanflowError, UnavailableError, require_room, writing_in
from spanflow.qa_model.files import atomic_write
from spanflow.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

KEY_TAG = "spanflow.key"  # the cache key of the training that a run records
WEIGHTS_PARAM = "weights"
_SHARED_DATABASES = ("postgresql", "mysql", "mssql")
_UNIQUE_VIOLATION = re.compile("UniqueViolation|UNIQUE constraint failed|Duplicate entry")  # PostgreSQL, SQLite, MySQL


class WriteConflictError(UnavailableError):
    """Two runs made the same alias or tag at once. MLflow looks before it inserts, so it refused one of them."""


@contextmanager
def connect() -> Iterator[MlflowClient]:
    """A client for MLflow's server, or else for the workspace's own database. Its errors become spanflow's."""
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    workspace = Workspace()
    uri = workspace.address("MLFLOW_TRACKING_URI") or embedded_uri()
    try:
        with writing_in(workspace.database.parent), muted("mlflow.store.db.utils"):  # it logs what it also raises
            yield MlflowClient(tracking_uri=uri, registry_uri=uri)
    except (MlflowException, RequestException) as error:
        require_room(workspace.database.parent)  # SQLite has several other words for a full disk
        if _UNIQUE_VIOLATION.search(str(error)):
            raise WriteConflictError(
                f"MLflow at {uri} had the same write from another run: {error}", address=uri
            ) from None
        if isinstance(error, RequestException) or error.get_http_status_code() >= 500:
            raise UnavailableError(f"MLflow at {uri} cannot be reached or is failing: {error}", address=uri) from None
        raise SpanflowError(f"MLflow at {uri} refused a request: {error}", address=uri) from None


def registry_exists() -> bool:
    """Whether there is a registry to read. Unlike `connect`, this creates nothing."""
    workspace = Workspace()
    return bool(workspace.address("MLFLOW_TRACKING_URI")) or workspace.database.exists()


def embedded_uri() -> str:
    """The address of the workspace's own MLflow database, which is made on first use.

    MLflow's first migration survives neither a race nor a kill, so it runs under a lock and a temporary name. A client
    would keep that file open and put its default experiment in the working folder, so the store is used directly.
    """
    workspace = Workspace()
    if not workspace.database.exists():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with writing_in(workspace.database.parent), workspace.lock("registry"):
            if not workspace.database.exists():
                workspace.artifacts.mkdir(parents=True, exist_ok=True)
                with atomic_write(workspace.database) as temporary:
                    store = SqlAlchemyStore(f"sqlite:///{temporary}", workspace.artifacts.as_uri())
                    store.engine.dispose()
    return f"sqlite:///{workspace.database}"


def artifacts_at(client: MlflowClient, uri: str) -> ArtifactRepository:
    """The files at an address that MLflow has given. They can be reached whether or not their run exists."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(uri, tracking_uri=client.tracking_uri)


def find_run(client: MlflowClient, run_id: str) -> Run | None:
    """The run, unless `mlflow gc` has removed it."""
    from mlflow.exceptions import MlflowException

    try:
        return client.get_run(run_id)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


def check_name(name: str) -> str:
    """Return the model's name with its accents composed, if it is safe in MLflow's filters, which have no escapes."""
    name = unicodedata.normalize("NFC", name)
    if not re.fullmatch(r"\w[\w. -]{0,127}", name):
        raise SpanflowError(f"A model name has letters, digits, spaces, '.', '-' and '_' only, unlike {name!r}.")
    return name


def get_or_create_experiment(client: MlflowClient, name: str) -> str:
    """The id of the experiment that holds a model's runs. It has the model's name."""
    from mlflow.exceptions import MlflowException

    name = check_name(name)
    experiment = client.get_experiment_by_name(name)
    if not experiment:
        has_server = client.tracking_uri.startswith("http")
        if client.tracking_uri.startswith(_SHARED_DATABASES):
            raise SpanflowError(
                "MLFLOW_TRACKING_URI names a database, so models would be stored on this machine's disk, where other "
                "hosts cannot reach them. Run `mlflow server` on that database, and give the server's address."
            )
        location = None if has_server else (Workspace().artifacts / name).as_uri()
        # This tag says that it is for model training, and not for generative AI.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        try:
            return client.create_experiment(name, artifact_location=location, tags=tags)
        except MlflowException:
            experiment = client.get_experiment_by_name(name)  # another run may just have made it
            if not experiment:
                raise
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id


def get_or_create_run(
    client: MlflowClient, name: str, *, key: str, params: Mapping[str, str], weights: str | None = None
) -> str:
    """The id of the one run that records the training with this key, through any resumes and its registration.

    Two hosts can train one key to different weights. Given the digest of its `weights`, each gets a run of its own.
    """
    from mlflow.entities import Param

    experiment_id = get_or_create_experiment(client, name)
    existing = client.search_runs([experiment_id], f"tags.`{KEY_TAG}` = '{key}'", order_by=["start_time ASC"])
    while True:
        if existing:
            run = existing.pop(0)
        else:
            run = client.create_run(experiment_id, tags={KEY_TAG: key}, run_name=f"{params['preset']}-{key[:8]}")
        if not weights or _claim(client, run, weights):
            break
    missing = [Param(param, value) for param, value in params.items() if param not in run.data.params]
    client.log_batch(run.info.run_id, params=missing)
    return run.info.run_id


def _claim(client: MlflowClient, run: Run, weights: str) -> bool:
    """Claim the run for these weights, unless others have. A param can be written only once, so the first wins."""
    from mlflow.exceptions import MlflowException

    try:
        client.log_param(run.info.run_id, WEIGHTS_PARAM, weights)
    except MlflowException:
        claimed_by = client.get_run(run.info.run_id).data.params.get(WEIGHTS_PARAM)
        if claimed_by in (None, weights):  # so the write failed for another reason
            raise
        return False
    return True


def log_metrics(client: MlflowClient, run_id: str, points: Sequence[Mapping[str, float]]) -> None:
    """Log all the points in one request. Each point maps metrics to values, and may have a "step"."""
    from mlflow.entities import Metric

    timestamp = time.time_ns() // 1_000_000
    metrics = []
    for point in points:
        step = int(point.get("step", 0))
        metrics += [Metric(name, value, timestamp, step) for name, value in point.items() if name != "step"]
    client.log_batch(run_id, metrics)


def log_curve(client: MlflowClient, run_id: str, curve: Sequence[Mapping[str, float]]) -> None:
    """Log the points that the run lacks, so that an outage leaves no gap and a resume no duplicates."""
    for name in ("loss", "validation_f1"):
        logged_steps = {metric.step for metric in client.get_metric_history(run_id, name)}
        missing = [point for point in curve if name in point and point["step"] not in logged_steps]
        log_metrics(client, run_id, missing)
