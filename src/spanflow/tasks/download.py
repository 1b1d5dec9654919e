"""The download stage. Each file is cached under the digest of its bytes, so later stages read what was hashed."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spanflow.data.sources import SourceFile, source_files
from spanflow.qa_model.files import file_digest
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.stage import stage


@dataclass(frozen=True)
class DownloadedFile:
    """The cache's copy of one source file."""

    name: str
    sha256: str
    path: Path
    cached: bool


@dataclass(frozen=True)
class Downloads:
    """The files of `--data`, `--eval` and `--mix`."""

    data: list[DownloadedFile]
    test: list[DownloadedFile]
    mix: list[DownloadedFile]

    @property
    def cached(self) -> bool:
        return all(file.cached for file in self.data + self.test + self.mix)


@stage("download")
def download(data: Sequence[str], test: Sequence[str], mix: Sequence[str]) -> Downloads:
    """Look at every source, and keep a copy of whatever is new."""
    data_files = source_files(data)
    test_files = source_files(test, test=True)
    mix_files = source_files(mix)
    return Downloads(
        data=[_cache_file(file) for file in data_files],
        test=[_cache_file(file) for file in test_files],
        mix=[_cache_file(file) for file in mix_files],
    )


def _cache_file(file: SourceFile) -> DownloadedFile:
    """A file with no pinned checksum is read afresh. Its copy is checked against that, in case it is being written."""

    def copy(out: Path) -> None:
        folder = out / "file"  # a folder apart, so that a source may be called manifest.json
        folder.mkdir()
        file.fetch(folder)

    with tempfile.TemporaryDirectory() as scratch:
        if not file.sha256:
            local_path = file.local(scratch)
            file = replace(file, location=local_path, sha256=file_digest(local_path))
        key = CacheKey(stage="download", inputs={"sha256": file.sha256, "name": Path(file.name).name})
        output = StageOutput.get_or_build(key, copy)
    [(relative_path, sha256)] = output.files.items()
    return DownloadedFile(name=file.name, sha256=sha256, path=output.path / relative_path, cached=output.cached)
