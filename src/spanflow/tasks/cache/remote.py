"""The copy of the cache at `SPANFLOW_STORE`, for workers that share no disk. If that is not set, nothing is done.

Each function takes a path in the local cache, and acts on the same place in the store. S3 has no rename and no lock, so
a manifest is written last, and whoever pulls checks the files against it.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import atomic_write, read_json
from spanflow.workspace import Workspace

MANIFEST = "manifest.json"


def has(folder: Path) -> bool:
    if not Workspace().store:
        return False
    with _in_store(folder) as (filesystem, remote_folder):
        return filesystem.exists(f"{remote_folder}/{MANIFEST}")


def push(folder: Path, files: Collection[str]) -> None:
    for name in [*files, MANIFEST]:
        push_file(folder / name)


def push_if_incomplete(folder: Path, files: Collection[str]) -> None:
    """Push unless the store has every file at the right size. A bucket's lifecycle rule expires them one at a time."""
    if not Workspace().store:
        return
    with _in_store(folder) as (filesystem, remote_folder):
        listing = filesystem.find(remote_folder, detail=True)
    sizes = {path.removeprefix(f"{remote_folder}/"): info["size"] for path, info in listing.items()}
    has_every_file = all(sizes.get(name) == (folder / name).stat().st_size for name in files)
    if MANIFEST not in sizes or not has_every_file:
        push(folder, files)


def pull(folder: Path, into: Path) -> None:
    """Copy what the manifest lists. Whatever is missing or unreadable is left for the caller's check to find."""
    with _in_store(folder) as (filesystem, remote_folder), suppress(FileNotFoundError, ValueError, KeyError):
        filesystem.get_file(f"{remote_folder}/{MANIFEST}", str(into / MANIFEST))
        for name in read_json(into / MANIFEST)["files"]:
            target = into / name
            if target.resolve().is_relative_to(into.resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                filesystem.get_file(f"{remote_folder}/{name}", str(target))


def push_file(path: Path) -> None:
    if not Workspace().store:
        return
    with _in_store(path) as (filesystem, remote_path):
        if "file" in filesystem.protocol:
            filesystem.makedirs(remote_path.rpartition("/")[0], exist_ok=True)
        filesystem.put_file(str(path), remote_path)


def pull_file_if_newer(path: Path) -> None:
    if not Workspace().store:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with _in_store(path) as (filesystem, remote_path), suppress(FileNotFoundError):
        modified_here = path.stat().st_mtime if path.exists() else 0
        if filesystem.modified(remote_path).timestamp() > modified_here:
            with atomic_write(path) as temporary:
                filesystem.get_file(remote_path, str(temporary))


def remove_file(path: Path) -> None:
    if not Workspace().store:
        return
    with _in_store(path) as (filesystem, remote_path), suppress(FileNotFoundError):
        filesystem.rm_file(remote_path)


@contextmanager
def _in_store(local_path: Path) -> Iterator[tuple[Any, str]]:
    """The store's fsspec file system, and the path in it that matches `local_path`."""
    import fsspec

    workspace = Workspace()
    try:
        filesystem, root = fsspec.url_to_fs(workspace.store, use_listings_cache=False)
        relative_path = local_path.relative_to(workspace.cache).as_posix()
        yield filesystem, f"{root.rstrip('/')}/{relative_path}"
    except Exception as error:  # botocore's errors share no base class with the file system's
        raise SpanflowError(f"Cannot use SPANFLOW_STORE ({workspace.store}): {error}", workspace.store) from None
