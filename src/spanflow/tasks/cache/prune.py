"""Listing and pruning the cache. The registry keeps its own copy of all that a version needs, and is never touched."""

import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from spanflow.tasks.cache.local import CHECKPOINTS, UPDATED_IN_PLACE, StageOutput, key_lock
from spanflow.tasks.cache.remote import MANIFEST
from spanflow.workspace import Workspace

_FOLDER_NAME = re.compile(r"(?P<key>[0-9a-f]{32})(?P<partial>\.\w+\.partial)?")
_WITHOUT_MANIFEST = (CHECKPOINTS, *UPDATED_IN_PLACE)
_SECONDS_IN_A_DAY = 86_400


@dataclass(frozen=True)
class CacheEntry:
    """One folder in the cache: a stage's output, a checkpoint, or what a killed run left half-written."""

    stage: str
    key: str
    bytes: int
    days_unused: float
    folder: Path

    @property
    def is_partial(self) -> bool:
        return self.folder.name != self.key


def entries() -> list[CacheEntry]:
    """Everything that spanflow has put in the cache, longest unused first."""
    found = []
    for folder in Workspace().cache.glob("*/*"):
        name = _FOLDER_NAME.fullmatch(folder.name)
        if not name or not folder.is_dir():
            continue
        stage = folder.parent.name
        if name["partial"] or stage in _WITHOUT_MANIFEST or (folder / MANIFEST).exists():
            with suppress(FileNotFoundError):  # a run is at work in it
                found.append(_measure(stage, name["key"], folder))
    return sorted(found, key=lambda entry: -entry.days_unused)


def prune(older_than_days: float | None, max_bytes: int | None, checkpoints: bool = False) -> list[CacheEntry]:
    """Remove what is partial or too old, then the longest unused until the rest fits. Return what was removed.

    What a live run holds always stays. So does the checkpoint of an interrupted run, unless `checkpoints` is set.
    """
    partial_first = sorted(entries(), key=lambda entry: not entry.is_partial)
    total_bytes = sum(entry.bytes for entry in partial_first)
    removed = []
    for entry in partial_first:
        if entry.stage == CHECKPOINTS and not checkpoints:
            continue
        too_old = older_than_days is not None and entry.days_unused >= older_than_days
        too_full = max_bytes is not None and total_bytes > max_bytes
        if (entry.is_partial or too_old or too_full) and _remove_unless_in_use(entry):
            removed.append(entry)
            total_bytes -= entry.bytes
    return removed


def _measure(stage: str, key: str, folder: Path) -> CacheEntry:
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    last_used = max((file.st_mtime for file in files), default=0)
    return CacheEntry(
        stage=stage,
        key=key,
        bytes=sum(file.st_size for file in files),
        days_unused=(time.time() - last_used) / _SECONDS_IN_A_DAY,
        folder=folder,
    )


def _remove_unless_in_use(entry: CacheEntry) -> bool:
    try:
        lock = key_lock(entry.key).acquire(blocking=False)
    except Timeout:
        return False
    with lock:
        if entry.key in _leased_keys():
            return False
        if entry.is_partial or entry.stage in _WITHOUT_MANIFEST:
            shutil.rmtree(entry.folder, ignore_errors=True)
        else:
            _remove_listed_files(entry.folder)
    return True


def _remove_listed_files(folder: Path) -> None:
    """Remove only what the manifest lists, so that a file which someone else put in the folder stays."""
    manifest = StageOutput[Any].read_manifest(folder)
    names = list(manifest.files) if manifest else []
    for name in [*names, MANIFEST]:
        path = folder / name
        if path.resolve().is_relative_to(folder.resolve()):
            path.unlink(missing_ok=True)
    for subfolder in sorted(folder.glob("**/"), reverse=True):
        with suppress(OSError):  # it is not empty
            subfolder.rmdir()


def _leased_keys() -> set[str]:
    """The keys that live runs have looked up. A lease whose lock is free belongs to a dead run, and is removed."""
    keys = set()
    for lease_file in (Workspace().cache / "leases").glob("*.keys"):
        try:
            with FileLock(lease_file.with_suffix(".lock"), blocking=False):
                lease_file.unlink(missing_ok=True)
        except Timeout:
            with suppress(FileNotFoundError):
                keys.update(lease_file.read_text().split())
    return keys
