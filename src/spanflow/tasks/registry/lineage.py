"""A model's lineage: the versions and starts whose splits a new run must keep, so that nothing learnt is tested on.

Each version stores the record of its own splits and of all that came before, so a few versions are enough.
"""

from __future__ import annotations

import json
import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from spanflow.qa_model.data import SPLITS_FILE
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.registry.versions import BUNDLE_ARTIFACT, Version, get_aliases, list_versions

if TYPE_CHECKING:
    from spanflow.qa_model.data.split_record import SplitRecord
    from spanflow.tasks.worker.cached_model import CachedModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lineage:
    """What the ingest stage must respect, and its cache key with that added."""

    key: CacheKey
    versions: list[Version]  # of this model, oldest first
    bundles: list[Path]  # of other models that the run starts from or is taught by

    @classmethod
    def find(cls, name: str, key: CacheKey, parents: Sequence[CachedModel | None]) -> Self:
        """The lineage of a run that trains `name` from `parents`, where `key` is that of ingest without a lineage.

        If a version was made from the same data, the lineage is the one that it had then. So the key is the same
        before and after that version is registered or promoted.
        """
        known = [parent for parent in parents if parent and not parent.digest.startswith("hf:")]
        own_parents = {parent.version.number for parent in known if parent.version and parent.version.name == name}
        others = [parent for parent in known if not parent.version or parent.version.name != name]
        key = _with_input(key, "parents", [parent.digest for parent in others])

        versions = [version for version in list_versions(name) if "bundle" in version.tags]
        same_data = _made_from_same_data(versions, key, own_parents)
        if same_data:
            run_ids = json.loads(same_data.tag("lineage"))
            sources = [version for version in versions if version.run_id in run_ids]
            if {version.run_id for version in sources} != set(run_ids):  # one was deleted, but its record is in this
                sources = [same_data]
        else:
            sources = _nearest(name, versions, own_parents)
            run_ids = [version.run_id for version in sources]
        return cls(_with_input(key, "lineage", run_ids), sources, [parent.bundle for parent in others])

    def record(self) -> SplitRecord:
        """The splits of the whole lineage."""
        from spanflow.qa_model.bundle import load_fingerprints
        from spanflow.qa_model.data.split_record import SplitRecord

        record = _merged_record(self.versions)
        for bundle in self.bundles:
            record = record.followed_by(SplitRecord(learnt=load_fingerprints(bundle)))
        return record


def split_record_of(version: Version) -> SplitRecord:
    """The splits that the next training from this version will respect."""
    versions = [each for each in list_versions(version.name) if "bundle" in each.tags]
    return _merged_record(_nearest(version.name, versions, {version.number}))


def lineage_tags(key: CacheKey) -> dict[str, str]:
    """The tags by which `Lineage.find` knows a version whose data was ingested under `key`."""
    inputs = dict(key.inputs)
    run_ids = inputs.pop("lineage", [])
    return {"data": key.model_copy(update={"inputs": inputs}).digest, "lineage": json.dumps(run_ids)}


def _with_input(key: CacheKey, name: str, values: list[str]) -> CacheKey:
    return key.model_copy(update={"inputs": key.inputs | {name: values}}) if values else key


def _made_from_same_data(versions: Sequence[Version], key: CacheKey, parents: set[int]) -> Version | None:
    """The first such version whose splits respect the parents. One from 0.3.0 counts only if its lineage names it."""
    unrecorded = {version.run_id for version in versions if version.number in parents and "data" not in version.tags}
    for version in versions:
        if version.tags.get("data") == key.digest and unrecorded <= set(json.loads(version.tag("lineage"))):
            return version
    return None


def _nearest(name: str, versions: Sequence[Version], parents: set[int]) -> list[Version]:
    """The champion, the parents, and the version that brought the latest new data, whose record is the fullest."""
    if not versions:
        return []
    first_with_data: dict[str, int] = {}
    for version in versions:
        if "data" in version.tags:
            first_with_data.setdefault(version.tags["data"], version.number)
    champion = get_aliases(name).get("champion", versions[-1].number)
    numbers = {champion, *parents, max(first_with_data.values(), default=champion)}
    return [version for version in versions if version.number in numbers]


def _merged_record(versions: Sequence[Version]) -> SplitRecord:
    from spanflow.qa_model.data.split_record import SplitRecord

    record = SplitRecord()
    for version in versions:
        record = record.followed_by(record_of(version))
    return record


def record_of(version: Version) -> SplitRecord:
    """A version's record. For one that stores none, it is what its bundle has learnt and the test set split off for it.

    A version whose files are gone has nothing left to protect, and must not stop the model that will replace it.
    """
    from spanflow.qa_model.bundle import FINGERPRINTS_FILE, load_fingerprints
    from spanflow.qa_model.data.passages import hash_passages
    from spanflow.qa_model.data.split_record import SplitRecord

    fingerprints_artifact = f"{BUNDLE_ARTIFACT}/{FINGERPRINTS_FILE}"
    with tempfile.TemporaryDirectory() as scratch:
        if version.has_artifact(SPLITS_FILE):
            return SplitRecord.load(version.download(SPLITS_FILE, Path(scratch)))
        if not version.has_artifact(fingerprints_artifact):
            log.warning("ingest: the files of %s are gone, so its splits are not known.", version)
            return SplitRecord()
        record = SplitRecord(learnt=load_fingerprints(version.download(fingerprints_artifact, Path(scratch)).parent))
    if "data.test_files" in version.params() or not version.has_artifact("test"):
        return record
    with version.test_set() as test_set:
        passages, _ = hash_passages(test_set.questions().distinct_passages())
    return record.followed_by(SplitRecord.of((passage, "test") for passage in passages))
