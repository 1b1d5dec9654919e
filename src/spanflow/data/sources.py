"""From what a user names (a built-in, a path, a folder, a glob, a URL) to the files that it stands for right now."""

import glob
import logging
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from spanflow.data import catalogue
from spanflow.qa_model.data.formats import SUFFIXES, Files
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import file_digest
from spanflow.workspace import Workspace

_ATTEMPTS = 3


@dataclass(frozen=True)
class SourceFile:
    name: str  # for messages and for the format; never a host or a folder above the source
    location: Path | str = field(repr=False)  # a URL can hold a credential
    sha256: str | None = None  # if it is pinned

    def fetch(self, folder: Path) -> Path:
        """Copy it into `folder`, and check it against its pin."""
        target = folder / PurePosixPath(self.name).name
        if isinstance(self.location, Path):
            shutil.copyfile(self.location, target)
        elif self.location.startswith(("http://", "https://")):
            _download(self.location, target)
        else:
            with remote_errors(self.location):
                system, path = _file_system(self.location)
                system.get_file(path, str(target))
        return self._checked(target)

    def local(self, scratch: str) -> Path:
        """The file itself if it is on this machine, and else a copy under `scratch`."""
        if isinstance(self.location, Path):
            return self._checked(self.location)
        return self.fetch(Path(tempfile.mkdtemp(dir=scratch)))

    def _checked(self, path: Path) -> Path:
        if self.sha256 and (found := file_digest(path)) != self.sha256:
            raise SpanflowError(f"{self.location} has the SHA-256 checksum {found}, but {self.sha256} was expected.")
        return path


def _file_system(url: str) -> tuple[Any, str]:
    """One that remembers no listing. The hub's ignores that option, so a new one is made each time."""
    import fsspec

    return fsspec.url_to_fs(url, use_listings_cache=False, skip_instance_cache=url.startswith("hf:"))


def _download(url: str, target: Path) -> None:
    import httpx

    for attempt in range(1, _ATTEMPTS + 1):
        try:
            with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response, target.open("wb") as file:
                if response.is_success:
                    return file.writelines(response.iter_bytes())
            cause = f"the server answered {response.status_code} {response.reason_phrase}"
            passing = response.is_server_error or response.status_code == 429
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause, passing = str(error) or type(error).__name__, True
        if not passing or attempt == _ATTEMPTS:
            raise SpanflowError(f"Cannot download {url} ({cause}).") from None
        time.sleep(attempt)
    return None


@contextmanager
def remote_errors(url: str, verb: str = "read") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each file system has errors of its own
        raise SpanflowError(f"Cannot {verb} {url} ({type(error).__name__}: {error}).") from None


def is_path(source: str) -> bool:
    return source not in catalogue.NAMES and "://" not in source and not source.startswith(("env:", "hf:"))


def _is_data(name: str) -> bool:
    hidden = any(part.startswith((".", "~$")) for part in PurePosixPath(name).parts)
    return name.lower().endswith(SUFFIXES) and not hidden


def _local(source: str) -> list[SourceFile]:
    path = Path(source).expanduser().absolute()
    if path.is_file():
        return [SourceFile(path.name, path)]
    if not path.is_dir() and not glob.has_magic(source):
        names = ", ".join(catalogue.NAMES)
        raise SpanflowError(f"There is no file or folder {path}. (The built-in sources are {names}.)")
    root = next(folder for folder in (path, *path.parents) if folder.is_dir())
    matches = root.glob("**/*" if root == path else path.relative_to(root).as_posix())
    home = Workspace().home
    files = {each.relative_to(root).as_posix(): each for each in matches if each.is_file()}
    return [
        SourceFile(name, file)
        for name, file in sorted(files.items())
        if _is_data(name) and not any(file.resolve().is_relative_to(home / part) for part in Workspace.OWN)
    ]


def _remote(url: str) -> list[SourceFile]:
    """Anything that fsspec reads, such as s3://bucket/labels/ or hf://datasets/owner/name/train-*.parquet."""
    with remote_errors(url):
        system, path = _file_system(url)
        if system.isfile(path):
            return [SourceFile(PurePosixPath(path).name, url)]
        paths = sorted(system.glob(path) if glob.has_magic(path) else system.find(path))
    names = {each: each.removeprefix(os.path.commonpath([path, each]) + "/") for each in paths}
    return [SourceFile(name, system.unstrip_protocol(each)) for each, name in names.items() if _is_data(name)]


def expanded(source: str) -> str:
    if not source.startswith("env:"):
        return source
    if not os.environ.get(source[4:]):
        raise SpanflowError(f"The source {source} needs the environment variable {source[4:]}, which is not set.")
    return os.environ[source[4:]]


def _files(source: str, test: bool) -> list[SourceFile]:
    if source == "sample":
        return [SourceFile(catalogue.SAMPLE.name, catalogue.SAMPLE)]
    if source in catalogue.SQUAD:
        name = catalogue.SQUAD[source][test]
        location = f"{(Workspace().mirror or catalogue.SQUAD_HOME).rstrip('/')}/{name}"
        return [SourceFile(name, location if "://" in location else Path(location), catalogue.SHA256[name])]
    if source.startswith(("http://", "https://")):
        url, _, pin = source.partition("#sha256=")
        return [SourceFile(PurePosixPath(unquote(urlsplit(url).path)).name or "data", url, pin.lower() or None)]
    if source.startswith("hf:") and "://" not in source:
        offered = {file.name: file for file in _remote(f"hf://datasets/{source[3:]}")}
        files = [offered[name] for name in split_of(offered, test)]
    else:
        files = _local(source) if is_path(source) else _remote(source)
    if files:
        return files
    raise SpanflowError(f"{source} has no data files. Their names must end in one of {', '.join(SUFFIXES)}.")


def own_test_set(sources: Sequence[str]) -> list[str]:
    """SQuAD alone is tested on its dev file."""
    return list(sources) if len(sources) == 1 and sources[0] in catalogue.SQUAD else []


def source_files(sources: Sequence[str], test: bool = False) -> list[SourceFile]:
    """A file that two sources both name counts once."""
    return list({file.location: file for each in sources for file in _files(expanded(each), test)}.values())


@contextmanager
def readable(sources: Sequence[str], test: bool = False) -> Iterator[Files]:
    """Names and local paths, for commands that only read and so keep nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        yield [(file.name, file.local(scratch)) for file in source_files(sources, test)]


# Which files of a data set on the Hugging Face hub `hf:OWNER/NAME` stands for.

log = logging.getLogger(__name__)
_TRAIN, _TEST = (
    [{"train", "training"}],
    [{"validation", "valid", "val", "dev"}, {"test", "testing", "eval", "evaluation"}],
)
_NOT_DATA = {"dataset_infos.json", "dataset_info.json", "dataset_dict.json", "state.json"}


def split_of(names: Iterable[str], test: bool) -> list[str]:
    """The training split, or for a `test` set the validation split, since test splits often have no labels.

    Splits are known by the words in their paths. A data set that names none is taken whole.
    """
    words = {name: set(re.findall("[a-z]+", name.lower())) for name in names if name not in _NOT_DATA}
    for wanted in _TEST + _TRAIN if test else _TRAIN + _TEST:
        if found := [name for name, each in words.items() if each & wanted]:
            if (wanted in _TEST) != test:
                log.warning("The data set has no %s split, so %s is read.", "test" if test else "training", found[0])
            return found
    return list(words)
