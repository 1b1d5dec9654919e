"""Reading the versions and aliases of a model from MLflow's registry."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spanflow.qa_model.errors import SpanflowError
from spanflow.tasks.cache.outputs import EvalSet
from spanflow.tasks.registry import tracking

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

TAG_PREFIX = "spanflow."
BUNDLE_ARTIFACT = "model/artifacts/bundle"  # within a version's run
_MAX_VERSIONS_SUGGESTED = 10


@dataclass(frozen=True)
class Version:
    """One version of a registered model. Its files, params and metrics are those of its MLflow run."""

    name: str
    number: int
    run_id: str
    created: datetime
    tags: dict[str, str]  # those that spanflow set, without their prefix

    @classmethod
    def from_mlflow(cls, version: ModelVersion) -> Self:
        tags = {}
        for name, value in version.tags.items():
            if name.startswith(TAG_PREFIX):
                tags[name.removeprefix(TAG_PREFIX)] = value
        return cls(
            name=version.name,
            number=int(version.version),
            run_id=version.run_id or "",
            created=datetime.fromtimestamp(version.creation_timestamp // 1000, UTC),
            tags=tags,
        )

    def __str__(self) -> str:
        return f"{self.name} v{self.number}"

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"

    def tag(self, name: str) -> str:
        """A tag that every version made by spanflow has."""
        if name not in self.tags:
            raise SpanflowError(f"{self} was not registered by spanflow, or has lost its tag {TAG_PREFIX}{name}.")
        return self.tags[name]

    def has_artifact(self, artifact: str) -> bool:
        """Whether its run still exists, and has this file or folder."""
        from mlflow.exceptions import MlflowException

        with tracking.connect() as client:
            try:
                listed = client.list_artifacts(self.run_id, artifact.rpartition("/")[0] or None)
            except MlflowException as error:
                if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                    return False
                raise
        return any(entry.path == artifact for entry in listed)

    def download(self, artifact: str, into: Path) -> Path:
        with tracking.connect() as client:
            return Path(client.download_artifacts(self.run_id, artifact, str(into)))

    @contextmanager
    def test_set(self) -> Iterator[EvalSet]:
        """The questions that it was scored on, downloaded for as long as the block lasts."""
        with tempfile.TemporaryDirectory() as scratch:
            yield EvalSet.from_folder(self.download("test", Path(scratch)))

    def params(self) -> dict[str, Any]:
        with tracking.connect() as client:
            params = client.get_run(self.run_id).data.params
        return {name: value for name, value in params.items() if name != tracking.WEIGHTS_PARAM}

    def metrics(self) -> dict[str, float]:
        with tracking.connect() as client:
            return client.get_run(self.run_id).data.metrics


def list_versions(name: str) -> list[Version]:
    """All the model's versions, oldest first."""
    return _search(name, conditions=[])


def version_with_key(name: str, key: str) -> Version | None:
    """The first version that was registered with this training key."""
    versions = _search(name, conditions=[f"tags.`{tracking.KEY_TAG}` = '{key}'"])
    return versions[0] if versions else None


def get_version(name: str, number_or_alias: str | int) -> Version:
    versions = {version.number: version for version in list_versions(name)}
    if not versions:
        raise SpanflowError(f"No model named {name!r} is registered. `spanflow train` makes one; --name picks another.")
    text = str(number_or_alias)
    aliases = {} if text.isdecimal() else get_aliases(name)
    number = int(text) if text.isdecimal() else aliases.get(text)
    if number not in versions:
        latest_numbers = list(versions)[-_MAX_VERSIONS_SUGGESTED:]
        choices = ", ".join(str(choice) for choice in [*aliases, *latest_numbers])
        hint = " `spanflow versions` shows why, and `spanflow promote` names a champion." if text == "champion" else ""
        raise SpanflowError(f"{name} has no version or alias {number_or_alias!r}. It has {choices}.{hint}")
    return versions[number]


def get_aliases(name: str) -> dict[str, int]:
    """Each alias and its version. They are read from the model, since a search of its versions leaves them out."""
    if not tracking.registry_exists():
        return {}
    with tracking.connect() as client:
        model = find_registered_model(client, name)
    if not model:
        return {}
    return {alias: int(number) for alias, number in model.aliases.items()}


def find_registered_model(client: MlflowClient, name: str) -> RegisteredModel | None:
    from mlflow.exceptions import MlflowException

    try:
        return client.get_registered_model(tracking.check_name(name))
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


def _search(name: str, conditions: list[str]) -> list[Version]:
    if not tracking.registry_exists():
        return []
    query = " and ".join([f"name = '{tracking.check_name(name)}'", *conditions])
    with tracking.connect() as client:
        versions = [Version.from_mlflow(version) for version in client.search_model_versions(query)]
    return sorted(versions, key=lambda version: version.number)
