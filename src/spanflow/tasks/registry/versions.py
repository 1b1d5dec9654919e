"""Reading the versions of a model from MLflow's registry."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spanflow.qa_model.errors import SpanflowError
from spanflow.tasks.registry import tracking

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

TAG = "spanflow."
BUNDLE = "model/artifacts/bundle"  # within a version's run


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    created: datetime
    tags: dict[str, str]  # those that spanflow set, without their prefix

    @classmethod
    def of(cls, found: ModelVersion) -> Self:
        created = datetime.fromtimestamp(found.creation_timestamp // 1000, UTC)
        tags = {name.removeprefix(TAG): value for name, value in found.tags.items() if name.startswith(TAG)}
        return cls(found.name, int(found.version), found.run_id or "", created, tags)

    def __str__(self) -> str:
        return f"{self.name} v{self.number}"

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"

    def tag(self, name: str) -> str:
        if name not in self.tags:
            raise SpanflowError(f"{self} was not registered by spanflow, or has lost its tag {TAG}{name}.")
        return self.tags[name]

    def download(self, artifact: str, into: Path) -> Path:
        with tracking.connected() as client:
            return Path(client.download_artifacts(self.run_id, artifact, str(into)))

    def params(self) -> dict[str, Any]:
        with tracking.connected() as client:
            params = client.get_run(self.run_id).data.params
        return {name: value for name, value in params.items() if name != tracking.WEIGHTS_PARAM}

    def metrics(self) -> dict[str, float]:
        with tracking.connected() as client:
            return client.get_run(self.run_id).data.metrics


def registered_model(client: MlflowClient, name: str) -> RegisteredModel | None:
    from mlflow.exceptions import MlflowException

    try:
        return client.get_registered_model(tracking.check_name(name))
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


def versions(name: str, also: str = "") -> list[Version]:
    """Oldest first."""
    if not tracking.exists():
        return []
    with tracking.connected() as client:
        found = client.search_model_versions(f"name = '{tracking.check_name(name)}'{also}")
    return sorted(map(Version.of, found), key=lambda version: version.number)


def with_key(name: str, key: str) -> Version | None:
    return next(iter(versions(name, f" and tags.`{tracking.KEY_TAG}` = '{key}'")), None)


def aliases(name: str) -> dict[str, int]:
    """They are read from the model, since a search of its versions leaves them out."""
    if not tracking.exists():
        return {}
    with tracking.connected() as client:
        model = registered_model(client, name)
    return {alias: int(number) for alias, number in model.aliases.items()} if model else {}


def get(name: str, which: str | int) -> Version:
    """By number or by alias."""
    known = {version.number: version for version in versions(name)}
    if not known:
        raise SpanflowError(f"No model named {name!r} is registered. `spanflow train` makes one; --name picks another.")
    named = {} if str(which).isdecimal() else aliases(name)
    number = int(which) if str(which).isdecimal() else named.get(str(which))
    if number not in known:
        choices = ", ".join([*named, *map(str, list(known)[-10:])])
        raise SpanflowError(f"{name} has no version or alias {which!r}. It has {choices}.")
    return known[number]
