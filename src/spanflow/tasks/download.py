"""The download stage. Each file is kept under the digest of its bytes, so later stages read what was hashed."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from spanflow.data.sources import SourceFile, source_files
from spanflow.qa_model.files import file_digest
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.cache.local import cached
from spanflow.tasks.stage import stage


@dataclass(frozen=True)
class DownloadedFile:
    name: str
    sha256: str
    path: Path
    cached: bool


@dataclass(frozen=True)
class Downloads:
    data: list[DownloadedFile]
    test: list[DownloadedFile]
    mix: list[DownloadedFile]

    @property
    def cached(self) -> bool:
        return all(file.cached for file in self.data + self.test + self.mix)


def _keep(file: SourceFile) -> DownloadedFile:
    """A file with no pin is looked at afresh. Its digest then pins the copy, in case it is being written to."""
    with tempfile.TemporaryDirectory() as scratch:
        if not file.sha256:
            local = file.local(scratch)
            file = replace(file, location=local, sha256=file_digest(local))
        recipe = CacheKey(stage="download", inputs={"sha256": file.sha256, "name": Path(file.name).name})
        output = cached(recipe, partial(_copy, file))
    ((name, sha256),) = output.files.items()
    return DownloadedFile(file.name, sha256, output.path / name, output.cached)


def _copy(file: SourceFile, out: Path) -> dict[str, Any]:
    """Into a folder apart, so that a source may be called manifest.json."""
    (out / "file").mkdir()
    file.fetch(out / "file")
    return {}


@stage("download")
def download(data: Sequence[str], test: Sequence[str], mix: Sequence[str]) -> Downloads:
    """Look at every source, and keep a copy of whatever is new."""
    files = source_files(data), source_files(test, test=True), source_files(mix)
    return Downloads(*([_keep(file) for file in each] for each in files))
