"""The work of `spanflow versions --prune`: deleting the models of old versions that were never champion.

The rest of such a version stays, so its number, its scores, its test set and its splits are still known.
"""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from spanflow.qa_model.data import SPLITS_FILE
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.descriptions import update_descriptions
from spanflow.tasks.registry.history import History
from spanflow.tasks.registry.lineage import record_of
from spanflow.tasks.registry.tags import SHOWN_PREFIX
from spanflow.tasks.registry.versions import MODEL_ARTIFACT, Version, get_aliases, list_versions

if TYPE_CHECKING:
    from mlflow.store.artifact.artifact_repo import ArtifactRepository


def plan(name: str) -> dict[int, int]:
    """The bytes that pruning would free, by version."""
    sizes = {}
    for version in _prunable(name):
        with version.files() as files:
            sizes[version.number] = _size(files, MODEL_ARTIFACT)
    return {number: size for number, size in sizes.items() if size}  # some stores list a folder that is empty


def prune(name: str, numbers: Collection[int]) -> list[int]:
    """Prune those of the versions that can still be pruned, and return their numbers."""
    versions = [version for version in _prunable(name) if version.number in numbers]
    with tracking.connect() as client:
        for version in versions:
            _store_splits(version)
            # The tag comes first, so that nothing tries to use a model that is half gone.
            client.set_model_version_tag(version.name, str(version.number), SHOWN_PREFIX + "pruned", "true")
            with version.files() as files:
                files.delete_artifacts(MODEL_ARTIFACT)
        update_descriptions(History(client, name))
    return [version.number for version in versions]


def _prunable(name: str) -> list[Version]:
    """The versions that the gate has only ever held, but for the latest, and any that something else relies on."""
    name = tracking.check_name(name)
    everything = list_versions(None)
    versions = [version for version in everything if version.name == name and "bundle" in version.tags]
    if not versions:
        return []
    with tracking.connect() as client:
        history = History(client, name)
        history.reconcile()
    held = {entry.version for entry in history.entries if entry.outcome == "held"}
    champions = {entry.version for entry in history.entries if entry.outcome != "held"}
    numbers = held - champions - {versions[-1].number, *get_aliases(name).values()}

    # A config may name a start or a teacher again, and MLflow's copy of a version, in any model, shares its files.
    whole = [version for version in versions if version.has_artifact(MODEL_ARTIFACT)]
    starts = {version.tags.get("start") for version in everything}
    teachers = {version.params().get("teacher") for version in whole}
    users = Counter(_place_of_files(version) for version in everything if "bundle" in version.tags)
    return [
        version
        for version in whole
        if version.number in numbers
        and version.tag("bundle") not in starts
        and str(version) not in teachers
        and users[_place_of_files(version)] == 1
    ]


def _place_of_files(version: Version) -> str:
    return version.tags.get("logged_model", version.run_id)


def _store_splits(version: Version) -> None:
    """The splits of a version from 0.3.0 are read from its bundle, which is about to go."""
    if not version.has_artifact(SPLITS_FILE):
        with tempfile.TemporaryDirectory() as scratch, version.files() as files:
            path = Path(scratch) / SPLITS_FILE
            record_of(version).save(path)
            files.log_artifact(str(path))


def _size(files: ArtifactRepository, folder: str) -> int:
    entries = files.list_artifacts(folder)
    return sum(_size(files, entry.path) if entry.is_dir else entry.file_size or 0 for entry in entries)
