"""Writing the file that `--out` names, locally or at a URL such as s3://, atomically and never over an input."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from spanflow.data import catalogue
from spanflow.data.sources import expand_env, wrap_remote_errors
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import atomic_write


@contextmanager
def destination(out: str, sources: Sequence[str], replace: bool = True) -> Iterator[Path]:
    """Yield a temporary file to write, which becomes `out` if the block succeeds. `out` may not be in `sources`.

    Without `replace`, `out` may not exist, when the block starts or when it ends.
    """
    _require_outside_sources(out, sources)
    if not replace:
        _require_absent(out)
    writer = _remote_destination(out) if "://" in out else _local_destination(out)
    with writer as tmp:
        yield tmp
        if not replace:
            _require_absent(out)


def _require_absent(out: str) -> None:
    if "://" in out:
        import fsspec

        with wrap_remote_errors(out, verb="write"):
            file_system, remote_path = fsspec.url_to_fs(out, use_listings_cache=False)
            exists = file_system.exists(remote_path)
    else:
        exists = Path(out).expanduser().exists()
    if exists:
        raise SpanflowError(f"{out} already exists, and may hold someone's work. Choose another name.", address=out)


@contextmanager
def _local_destination(out: str) -> Iterator[Path]:
    path = Path(out).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as tmp:
        yield tmp


@contextmanager
def _remote_destination(url: str) -> Iterator[Path]:
    import fsspec

    with wrap_remote_errors(url, verb="write"):
        file_system, remote_path = fsspec.url_to_fs(url)
    with tempfile.TemporaryDirectory() as scratch:
        tmp = Path(scratch, "out")
        yield tmp
        with wrap_remote_errors(url, verb="write"):
            file_system.put_file(str(tmp), remote_path)


def _require_outside_sources(out: str, sources: Sequence[str]) -> None:
    """Refuse an output that would replace a source, or that a folder or glob source would read as data next time."""
    for source in map(expand_env, sources):
        if source in catalogue.NAMES:
            continue
        out_path = _absolute(out)
        source_path = _absolute(source)
        matches_glob = out_path.match(str(source_path))
        if "**" in source:  # `match` does not let ** span folders, but fnmatch's * does
            matches_glob |= fnmatch(str(out_path), str(source_path).replace("**/", "*"))
        if matches_glob or out_path.is_relative_to(source_path):
            raise SpanflowError(f"{out} is part of the source {source}. Write somewhere else.")


def _absolute(location: str) -> PurePosixPath:
    """A URL or a local path, in a form that can be compared with another."""
    if "://" in location:
        import fsspec
        from fsspec.implementations.local import LocalFileSystem

        with wrap_remote_errors(location):
            protocol = fsspec.utils.get_protocol(location)
            if protocol not in LocalFileSystem.protocol:
                return PurePosixPath(location.rstrip("/"))
            location = fsspec.url_to_fs(location)[1]
    return PurePosixPath(str(Path(location).expanduser().resolve()))
