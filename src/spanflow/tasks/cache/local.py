"""The stage cache: a folder for each key, which appears whole and is checked against its manifest on every hit.

Prefect's own cache never looks at the files that a task wrote, and its locks outlive a killed process. So the cache is
kept here, and `stage.py` tells Prefect what it found.
"""

import errno
import logging
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import file_digest, folder_digests, value_digest
from spanflow.tasks.cache import remote
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.cache.remote import MANIFEST
from spanflow.workspace import Workspace

log = logging.getLogger(__name__)
CHECKPOINTS = "checkpoint"  # a folder beside those of the stages
_lease: ContextVar[Path | None] = ContextVar("lease", default=None)


def folder_of(stage: str, key: str) -> Path:
    return Workspace().cache / stage / key


def lock_of(key: str) -> FileLock:
    return FileLock(Workspace().cache / "locks" / f"{key}.lock")


class StageOutput(BaseModel):
    """What a stage made. It is also the manifest."""

    recipe: CacheKey
    files: dict[str, str]
    facts: dict[str, Any]
    cached: bool = Field(default=True, exclude=True)

    @property
    def path(self) -> Path:
        return folder_of(self.recipe.stage, self.recipe.key)

    def digest(self, prefix: str = "") -> str:
        """Of the content of the files under `prefix`. Later stages are keyed by this, not by how it was made."""
        files = {name.removeprefix(prefix): each for name, each in self.files.items() if name.startswith(prefix)}
        return value_digest(files)


def manifest_in(folder: Path) -> StageOutput | None:
    try:
        return StageOutput.model_validate_json((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None


def _intact(folder: Path) -> StageOutput | None:
    output = manifest_in(folder)
    with suppress(FileNotFoundError):
        if output and all(file_digest(folder / name) == digest for name, digest in output.files.items()):
            return output
    return None


@contextmanager
def leased() -> Iterator[None]:
    """Whatever is looked up inside is safe from pruning until the block ends or its process dies."""
    lease = Workspace().cache / "leases" / f"{uuid.uuid4().hex}.keys"
    with FileLock(lease.with_suffix(".lock")):
        token = _lease.set(lease)
        try:
            yield
        finally:
            _lease.reset(token)
            lease.unlink(missing_ok=True)
    lease.with_suffix(".lock").unlink(missing_ok=True)


@contextmanager
def _holding(recipe: CacheKey) -> Iterator[Path]:
    """The key's folder, which no other process on this host touches meanwhile."""
    lock = lock_of(recipe.key)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("%s: waiting for another run that is doing the same work.", recipe.stage)
        lock.acquire()
    try:
        if lease := _lease.get():
            with lease.open("a") as file:
                print(recipe.key, file=file)
        yield folder_of(recipe.stage, recipe.key)
    except Exception as error:
        if os.strerror(errno.ENOSPC) not in str(error):  # each library has its own class for it
            raise
        raise SpanflowError(
            f"The disk that holds {Workspace().cache} is full. Make room (see `spanflow cache --help`) and run again: "
            "finished stages and the last checkpoint are kept."
        ) from None
    finally:
        lock.release()


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` if the block leaves a manifest in it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    for abandoned in folder.parent.glob(f"{folder.name}.*.partial"):
        shutil.rmtree(abandoned)
    with tempfile.TemporaryDirectory(".partial", f"{folder.name}.", folder.parent, ignore_cleanup_errors=True) as name:
        draft = Path(name) / "output"
        draft.mkdir()
        yield draft
        if (draft / MANIFEST).exists():
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)


def _look(folder: Path) -> StageOutput | None:
    if output := _intact(folder):
        (folder / MANIFEST).touch()  # pruning goes by last use
        remote.push(folder, output.files, unless_there=True)
    elif remote.has(folder):
        with _draft(folder) as draft:
            remote.pull(folder, draft)
            if not (output := _intact(draft)):
                (draft / MANIFEST).unlink(missing_ok=True)
                remote.remove_file(folder / MANIFEST)  # so that a host with a good copy pushes it again
    return output


def find(recipe: CacheKey) -> StageOutput | None:
    with _holding(recipe) as folder:
        return _look(folder)


def fetch(recipe: CacheKey, files: dict[str, str] | None = None) -> StageOutput:
    """An output that another worker has made, with exactly these `files` if they are given."""
    output = find(recipe)
    if not output or (files is not None and output.files != files):
        raise SpanflowError(
            f"This worker cannot find the output of {recipe.stage}. "
            "Give all workers the same SPANFLOW_HOME or the same SPANFLOW_STORE."
        )
    return output


def cached(recipe: CacheKey, build: Callable[[Path], dict[str, Any]]) -> StageOutput:
    """The recipe's output. If there is none, `build` fills a folder and returns the facts worth keeping."""
    with _holding(recipe) as folder:
        if output := _look(folder):
            return output
        if recipe.code:
            log.info("%s: running, as %s.", recipe.stage, _why_missed(recipe, folder))
        with _draft(folder) as draft:
            facts = build(draft)
            output = StageOutput(recipe=recipe, files=folder_digests(draft), facts=facts, cached=False)
            (draft / MANIFEST).write_text(output.model_dump_json(indent=1), encoding="utf-8")
        remote.push(folder, output.files)
        return output


def _why_missed(recipe: CacheKey, folder: Path) -> str:
    if folder.exists():
        return "its cached files were damaged"
    others = filter(None, map(manifest_in, folder.parent.glob("*")))
    changes = min((recipe.differences(other.recipe) for other in others), key=len, default=None)
    return f"the nearest cached run differs in {', '.join(changes)}" if changes else "nothing is cached for it"
