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
from spanflow.qa_model.files import read_json
from spanflow.tasks.cache.outputs import EvalSet
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.tags import own_tags

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

MODEL_ARTIFACT = "model"  # the pyfunc, among a version's files
BUNDLE_ARTIFACT = f"{MODEL_ARTIFACT}/artifacts/bundle"
RUN_ARTIFACT = "run.json"  # the params and metrics of its run
_MAX_VERSIONS_SUGGESTED = 10


@dataclass(frozen=True)
class Version:
    """One version of a registered model.

    Its files are those of a logged model, which `mlflow gc` spares for as long as a version uses it, and which the tag
    `logged_model` names. A version from release 0.3.0 has no such tag, and its files are those of its run.
    """

    name: str
    number: int
    run_id: str
    created: datetime
    tags: dict[str, str]  # those that spanflow set, without their prefix

    @classmethod
    def from_mlflow(cls, version: ModelVersion) -> Self:
        return cls(
            name=version.name,
            number=int(version.version),
            run_id=version.run_id or "",
            created=datetime.fromtimestamp(version.creation_timestamp // 1000, UTC),
            tags=own_tags(version.tags),
        )

    def __str__(self) -> str:
        return f"{self.name} v{self.number}"

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"

    @property
    def is_pruned(self) -> bool:
        return "pruned" in self.tags

    @property
    def lives_in_its_run(self) -> bool:
        return "bundle" in self.tags and "logged_model" not in self.tags

    def tag(self, name: str) -> str:
        """A tag that every version made by spanflow has."""
        if name not in self.tags:
            raise SpanflowError(f"{self} was not registered by spanflow, or has lost its tags, which lack {name!r}.")
        return self.tags[name]

    @contextmanager
    def files(self) -> Iterator[ArtifactRepository]:
        """The folder of its files, which is the one around its pyfunc."""
        with tracking.connect() as client:
            pyfunc = client.get_model_version_download_uri(self.name, str(self.number))
            yield tracking.artifacts_at(client, pyfunc.removesuffix(f"/{MODEL_ARTIFACT}"))

    def has_artifact(self, artifact: str) -> bool:
        with self.files() as files:
            listed = files.list_artifacts(artifact.rpartition("/")[0] or None)
        return any(entry.path == artifact for entry in listed)

    def download(self, artifact: str, into: Path) -> Path:
        with self.files() as files:
            return Path(files.download_artifacts(artifact, str(into)))

    def add_page(self, name: str, html: str) -> None:
        """Put a page among its files, and among its run's if that still exists."""
        with tempfile.TemporaryDirectory() as scratch, self.files() as files, tracking.connect() as client:
            page = Path(scratch) / name
            page.write_text(html, encoding="utf-8")
            files.log_artifact(str(page))
            if not self.lives_in_its_run and tracking.find_run(client, self.run_id):
                client.log_artifact(self.run_id, str(page))

    @contextmanager
    def test_set(self) -> Iterator[EvalSet]:
        """The questions that it was scored on, downloaded for as long as the block lasts."""
        with tempfile.TemporaryDirectory() as scratch:
            yield EvalSet.from_folder(self.download("test", Path(scratch)))

    def params(self) -> dict[str, Any]:
        return {name: value for name, value in self._run_data()["params"].items() if name != tracking.WEIGHTS_PARAM}

    def metrics(self) -> dict[str, float]:
        return self._run_data()["metrics"]

    def _run_data(self) -> dict[str, Any]:
        if "logged_model" in self.tags:
            with tempfile.TemporaryDirectory() as scratch:
                return read_json(self.download(RUN_ARTIFACT, Path(scratch)))
        with tracking.connect() as client:
            return client.get_run(self.run_id).data.to_dictionary()


def list_versions(name: str | None) -> list[Version]:
    """All the model's versions, oldest first. With no name, those of every model."""
    if not tracking.registry_exists():
        return []
    query = None if name is None else f"name = '{tracking.check_name(name)}'"
    with tracking.connect() as client:
        versions = [Version.from_mlflow(version) for version in client.search_model_versions(query)]
    return sorted(versions, key=lambda version: version.number)


def version_with_key(name: str, key: str) -> Version | None:
    """The first version that was registered with this training key, and still has its model."""
    versions = (version for version in list_versions(name) if not version.is_pruned)
    return next((version for version in versions if version.tags.get("key") == key), None)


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
