"""The mirror of the cache at `SPANFLOW_STORE`, for workers that share no disk. Without one, these do nothing.

S3 has no rename and no lock, so a manifest is written last and whoever pulls checks the files against it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import atomic_write, read_json
from spanflow.workspace import Workspace

MANIFEST = "manifest.json"


@contextmanager
def _remote(local: Path) -> Iterator[tuple[Any, str]]:
    """The file system, and the place in it of a path in the cache."""
    import fsspec

    workspace = Workspace()
    try:
        system, root = fsspec.url_to_fs(workspace.store, use_listings_cache=False)
        yield system, f"{root.rstrip('/')}/{local.relative_to(workspace.cache).as_posix()}"
    except Exception as error:  # botocore's errors share no base with the file system's
        raise SpanflowError(f"Cannot use SPANFLOW_STORE ({workspace.store}): {error}") from None


def has(folder: Path) -> bool:
    if not Workspace().store:
        return False
    with _remote(folder) as (system, remote):
        return system.exists(f"{remote}/{MANIFEST}")


def push(folder: Path, files: Iterable[str], unless_there: bool = False) -> None:
    """`unless_there` goes by names and sizes, since a lifecycle rule expires files one at a time."""
    names = [*files, MANIFEST]
    if unless_there and Workspace().store:
        with _remote(folder) as (system, remote):
            sizes = {path: info["size"] for path, info in system.find(remote, detail=True).items()}
        if f"{remote}/{MANIFEST}" in sizes and all(
            sizes.get(f"{remote}/{name}") == (folder / name).stat().st_size for name in names[:-1]
        ):
            return
    for name in names:
        push_file(folder / name)


def pull(folder: Path, into: Path) -> None:
    """Whatever is missing or unreadable is left for the check against the manifest to find."""
    with _remote(folder) as (system, remote), suppress(FileNotFoundError, ValueError, KeyError):
        system.get_file(f"{remote}/{MANIFEST}", str(into / MANIFEST))
        for name in read_json(into / MANIFEST)["files"]:
            if (into / name).resolve().is_relative_to(into.resolve()):
                (into / name).parent.mkdir(parents=True, exist_ok=True)
                system.get_file(f"{remote}/{name}", str(into / name))


def push_file(path: Path) -> None:
    if Workspace().store:
        with _remote(path) as (system, remote):
            if "file" in system.protocol:
                system.makedirs(remote.rpartition("/")[0], exist_ok=True)
            system.put_file(str(path), remote)


def pull_file(path: Path) -> None:
    """Unless the copy here is newer."""
    if Workspace().store:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _remote(path) as (system, remote), suppress(FileNotFoundError):
            if system.modified(remote).timestamp() > (path.stat().st_mtime if path.exists() else 0):
                with atomic_write(path) as draft:
                    system.get_file(remote, str(draft))


def remove_file(path: Path) -> None:
    if Workspace().store:
        with _remote(path) as (system, remote), suppress(FileNotFoundError):
            system.rm_file(remote)
