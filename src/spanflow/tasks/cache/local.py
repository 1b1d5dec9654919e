"""The stage cache on this machine: one folder for each key, with a manifest of the files in it.

A folder appears whole or not at all, and is checked against its manifest on every hit. Prefect's own cache is not used,
because it never looks at the files that a task wrote, and its locks outlive a killed process.
"""

import logging
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spanflow.qa_model.errors import SpanflowError, writing_in
from spanflow.qa_model.files import file_digest, folder_digests, value_digest
from spanflow.tasks.cache import remote
from spanflow.tasks.cache.keys import CacheKey, summarize
from spanflow.tasks.cache.remote import MANIFEST
from spanflow.workspace import Workspace

log = logging.getLogger(__name__)
CHECKPOINTS = "checkpoint"  # a folder beside those of the stages
UPDATED_IN_PLACE = ("read", "index", "extract")  # stages that change a document at a time, and so have no manifest
Metadata = TypeVar("Metadata")
_lease_file: ContextVar[Path | None] = ContextVar("lease_file", default=None)


class StageOutput(BaseModel, Generic[Metadata]):
    """A folder that a stage has written, and what the stage said about it. As JSON, it is the folder's manifest.

    `outputs.py` has a subclass for each stage. The aliases are the names that manifests have on disk.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    key: CacheKey = Field(validation_alias="recipe", serialization_alias="recipe")
    files: dict[str, str]  # path within the folder -> SHA-256
    metadata: Metadata = Field(validation_alias="facts", serialization_alias="facts")
    cached: bool = Field(default=True, exclude=True)  # False if this run had to make it

    @property
    def path(self) -> Path:
        return cache_folder(self.key.stage, self.key.digest)

    def digest(self, prefix: str = "") -> str:
        """A digest of the files under `prefix`. Later stages are keyed by this content, and not by how it was made."""
        files = {}
        for name, sha256 in self.files.items():
            if name.startswith(prefix):
                files[name.removeprefix(prefix)] = sha256
        return value_digest(files)

    def metadata_dict(self) -> dict[str, Any]:
        return self.model_dump(include={"metadata"}, by_alias=False)["metadata"]

    def made_by_this_run(self) -> Self:
        """For an output that another worker put in the cache at this run's request."""
        return self.model_copy(update={"cached": False})

    @classmethod
    def get_or_build(cls, key: CacheKey, build: Callable[[Path], Metadata]) -> Self:
        """The cached output. If there is none, `build` fills an empty folder and returns the metadata."""
        with locked_folder(key) as folder:
            output = cls._look_up(folder)
            if output:
                return output
            if key.code:  # a mere copy of a file is not worth a line
                log.info("%s: running, as %s.", key.stage, _explain_miss(key, folder))
            with _staging_folder(folder) as staging:
                metadata = build(staging)
                output = cls(key=key, files=folder_digests(staging), metadata=metadata, cached=False)
                (staging / MANIFEST).write_text(output.model_dump_json(indent=1), encoding="utf-8")
            remote.push(folder, output.files)
            return output

    @classmethod
    def find(cls, key: CacheKey) -> Self | None:
        """The cached output, from this machine or from the remote store."""
        with locked_folder(key) as folder:
            return cls._look_up(folder)

    @classmethod
    def fetch(cls, key: CacheKey, files: dict[str, str] | None = None) -> Self:
        """An output that another worker has made. If `files` is given, it must have exactly those."""
        output = cls.find(key)
        if not output or (files is not None and output.files != files):
            raise SpanflowError(
                f"This worker cannot find the output of {key.stage}. "
                "Give all workers the same SPANFLOW_HOME or the same SPANFLOW_STORE."
            )
        return output

    @classmethod
    def read_manifest(cls, folder: Path) -> Self | None:
        """The folder's manifest, if it has one that can be read. The files are not checked."""
        try:
            return cls.model_validate_json((folder / MANIFEST).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None

    @classmethod
    def _look_up(cls, folder: Path) -> Self | None:
        output = cls._read_if_intact(folder)
        if output:
            (folder / MANIFEST).touch()  # pruning goes by last use
            remote.push_if_incomplete(folder, output.files)
        elif remote.has(folder):
            with _staging_folder(folder) as staging:
                remote.pull(folder, into=staging)
                output = cls._read_if_intact(staging)
                if not output:
                    (staging / MANIFEST).unlink(missing_ok=True)
                    remote.remove_file(folder / MANIFEST)  # so that a host with a good copy pushes it again
        return output

    @classmethod
    def _read_if_intact(cls, folder: Path) -> Self | None:
        output = cls.read_manifest(folder)
        if not output:
            return None
        try:
            intact = all(file_digest(folder / name) == sha256 for name, sha256 in output.files.items())
        except FileNotFoundError:
            return None
        return output if intact else None


def cache_folder(stage: str, key_digest: str) -> Path:
    return Workspace().cache / stage / key_digest


def key_lock(key_digest: str) -> FileLock:
    return FileLock(Workspace().cache / "locks" / f"{key_digest}.lock")


@contextmanager
def cache_lease() -> Iterator[None]:
    """Protect whatever is looked up inside the block from pruning, until the block ends or its process dies."""
    lease_file = Workspace().cache / "leases" / f"{uuid.uuid4().hex}.keys"
    lock_file = lease_file.with_suffix(".lock")
    with FileLock(lock_file):
        token = _lease_file.set(lease_file)
        try:
            yield
        finally:
            _lease_file.reset(token)
            lease_file.unlink(missing_ok=True)
    lock_file.unlink(missing_ok=True)


@contextmanager
def locked_folder(key: CacheKey) -> Iterator[Path]:
    """The key's folder, which no other process on this host touches until the block ends."""
    lock = key_lock(key.digest)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("%s: waiting for another run that is doing the same work.", key.stage)
        lock.acquire()
    try:
        with writing_in(Workspace().cache / key.stage):
            lease_file = _lease_file.get()
            if lease_file:
                with lease_file.open("a") as file:
                    print(key.digest, file=file)
            yield cache_folder(key.stage, key.digest)
    finally:
        lock.release()


@contextmanager
def _staging_folder(folder: Path) -> Iterator[Path]:
    """An empty folder, which takes the place of `folder` if the block leaves a manifest in it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    for abandoned in folder.parent.glob(f"{folder.name}.*.partial"):
        shutil.rmtree(abandoned)
    with tempfile.TemporaryDirectory(
        prefix=f"{folder.name}.", suffix=".partial", dir=folder.parent, ignore_cleanup_errors=True
    ) as scratch:
        staging = Path(scratch) / "output"
        staging.mkdir()
        yield staging
        if (staging / MANIFEST).exists():
            shutil.rmtree(folder, ignore_errors=True)
            staging.rename(folder)


def _explain_miss(key: CacheKey, folder: Path) -> str:
    if folder.exists():
        return "its cached files were damaged"
    differences = []
    for other_folder in folder.parent.glob("*"):
        other = StageOutput[Any].read_manifest(other_folder)
        if other:
            differences.append(key.differences(other.key))
    nearest = min(differences, key=len, default=None)
    if not nearest:
        return "nothing is cached for it"
    return f"the nearest cached run differs in {summarize(nearest)}"
