"""Where `--out` goes. It appears whole or not at all, here or at a URL such as s3://, and never over an input."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from spanflow.data import catalogue
from spanflow.data.sources import expanded, remote_errors
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import atomic_write


def _require_apart(out: str, sources: Sequence[str]) -> None:
    """An output must not replace a source, nor lie where a folder or a glob would take it for data next time."""

    def place(text: str) -> str:
        return text.rstrip("/") if "://" in text else str(Path(text).expanduser().resolve())

    for source in map(expanded, sources):
        here, there = PurePosixPath(place(out)), PurePosixPath(place(source))
        matches = here.match(str(there)) or ("**" in source and fnmatch(str(here), str(there).replace("**/", "*")))
        if source not in catalogue.NAMES and (here.is_relative_to(there) or matches):
            raise SpanflowError(f"{out} is part of the source {source}. Write somewhere else.")


@contextmanager
def destination(out: str, sources: Sequence[str]) -> Iterator[Path]:
    """A file to write, which becomes `out` if the block succeeds."""
    _require_apart(out, sources)
    if "://" not in out:
        path = Path(out).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as draft:
            yield draft
        return
    import fsspec

    with remote_errors(out, "write"):
        system, place = fsspec.url_to_fs(out)
    with tempfile.TemporaryDirectory() as scratch:
        yield (draft := Path(scratch, "out"))
        with remote_errors(out, "write"):
            system.put_file(str(draft), place)
