"""Listing and pruning the cache. The registry keeps its own copy of all that a version needs, and is never touched."""

import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from spanflow.tasks.cache.local import CHECKPOINTS, lock_of, manifest_in
from spanflow.tasks.cache.remote import MANIFEST
from spanflow.workspace import Workspace

_OURS = re.compile(r"(?P<key>[0-9a-f]{32})(?P<draft>\.\w+\.partial)?")


@dataclass(frozen=True)
class CacheEntry:
    stage: str
    key: str
    bytes: int
    days_unused: float
    folder: Path

    @property
    def is_draft(self) -> bool:
        return self.folder.name != self.key


def entries() -> list[CacheEntry]:
    """Longest unused first."""
    found = []
    for folder in Workspace().cache.glob("*/*"):
        if (ours := _OURS.fullmatch(folder.name)) and folder.is_dir():
            with suppress(FileNotFoundError):  # a run is at work in it
                files = [path.stat() for path in folder.rglob("*") if path.is_file()]
                days = (time.time() - max((file.st_mtime for file in files), default=0)) / 86400
                if ours["draft"] or folder.parent.name == CHECKPOINTS or (folder / MANIFEST).exists():
                    found.append(
                        CacheEntry(folder.parent.name, ours["key"], sum(f.st_size for f in files), days, folder)
                    )
    return sorted(found, key=lambda entry: -entry.days_unused)


def _leased_keys() -> set[str]:
    keys = set()
    for lease in (Workspace().cache / "leases").glob("*.keys"):
        try:
            with FileLock(lease.with_suffix(".lock"), blocking=False):
                lease.unlink(missing_ok=True)  # its run has died
        except Timeout:
            with suppress(FileNotFoundError):
                keys.update(lease.read_text().split())
    return keys


def _remove(entry: CacheEntry) -> bool:
    with suppress(Timeout), lock_of(entry.key).acquire(blocking=False):
        if entry.key in _leased_keys():
            return False
        if entry.is_draft or entry.stage == CHECKPOINTS:
            shutil.rmtree(entry.folder, ignore_errors=True)
            return True
        manifest = manifest_in(entry.folder)
        for path in (entry.folder / name for name in (*(manifest.files if manifest else ()), MANIFEST)):
            if path.resolve().is_relative_to(entry.folder.resolve()):
                path.unlink(missing_ok=True)
        for folder in sorted(entry.folder.glob("**/"), reverse=True):
            with suppress(OSError):  # something that is not ours is in it
                folder.rmdir()
        return True
    return False


def prune(older_than_days: float | None, max_bytes: int | None, checkpoints: bool = False) -> list[CacheEntry]:
    """Remove what is too old, then the longest unused until the rest fits.

    What a live run holds always stays. So does the checkpoint of a broken run, unless `checkpoints` says otherwise.
    """
    everything, removed = entries(), []
    size = sum(entry.bytes for entry in everything)
    for entry in sorted(everything, key=lambda entry: not entry.is_draft):
        old = older_than_days is not None and entry.days_unused >= older_than_days
        unwanted = entry.is_draft or old or (max_bytes is not None and size > max_bytes)
        if unwanted and (checkpoints or entry.stage != CHECKPOINTS) and _remove(entry):
            removed.append(entry)
            size -= entry.bytes
    return removed
