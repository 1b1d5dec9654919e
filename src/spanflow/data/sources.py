"""Resolving a source to the files that it stands for right now.

A source is what a user names as data: a built-in data set, a file, a folder, a glob, a URL, `hf:OWNER/NAME` for a data
set on the Hugging Face hub, or `env:VARIABLE` for any of those kept in an environment variable.
"""

import glob
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from spanflow.console import muted
from spanflow.data import catalogue
from spanflow.data.hub_splits import split_of
from spanflow.qa_model.data.formats import SUFFIXES, Files
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import file_digest
from spanflow.workspace import Workspace

log = logging.getLogger(__name__)
_HTTP_SCHEMES = ("http://", "https://")
_DOWNLOAD_ATTEMPTS = 3
_SETTLED_SECONDS = 2  # the coarsest clock of any file system
MAY_BE_EMPTY = ".may-be-empty"  # marks a folder that is yet to be filled, such as a server's feedback
_SAVED_SPLITS_FILE = "dataset_dict.json"
# What the `datasets` library keeps beside its data.
_DATASETS_OWN_FILES = (_SAVED_SPLITS_FILE, "dataset_infos.json", "dataset_info.json", "state.json", "cache-*.arrow")


@dataclass(frozen=True)
class FileKind:
    """Which files a folder or a glob stands for."""

    noun: str  # for messages
    suffixes: tuple[str, ...]
    also_listed: tuple[str, ...] = ()  # so that the user can be told that they are not read

    def has(self, name: str) -> bool:
        """Whether it has such a suffix, and is not hidden, an Office `~$` lock, or the bookkeeping of `datasets`."""
        hidden = any(part.startswith((".", "~$")) for part in name.split("/"))
        bookkeeping = any(fnmatchcase(name.rpartition("/")[2], pattern) for pattern in _DATASETS_OWN_FILES)
        return name.lower().endswith(self.suffixes + self.also_listed) and not hidden and not bookkeeping


_DATA = FileKind("data files", SUFFIXES)


@dataclass(frozen=True)
class SourceFile:
    """One file, on this machine or at a URL."""

    name: str  # for messages and to tell the format; it never includes a host, or a folder above the source
    location: Path | str = field(repr=False)  # a URL can hold a credential
    sha256: str | None = None  # the checksum that it must have, if it is pinned
    revision: str | None = None  # what its store says of it, such as its ETag

    def stamp(self) -> str | None:
        """A text that changes whenever the content does, found without reading it. None if there is no telling."""
        if not isinstance(self.location, Path):
            return self.sha256 or self.revision
        status = self.location.stat()
        if abs(time.time() - status.st_ctime) < _SETTLED_SECONDS:  # it could change again and keep its times
            return None
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"

    def fetch(self, folder: Path) -> Path:
        """Copy or download the file into `folder`, and verify its checksum."""
        target = folder / PurePosixPath(self.name).name
        if isinstance(self.location, Path):
            shutil.copyfile(self.location, target)
        elif self.location.startswith(_HTTP_SCHEMES):
            _download(self.location, target)
        else:
            with wrap_remote_errors(self.location):
                file_system, path = _open_file_system(self.location)
                file_system.get_file(path, str(target))
        self._verify_checksum(target)
        return target

    def local(self, scratch: str) -> Path:
        """The file itself if it is on this machine, and else a copy under the folder `scratch`."""
        if isinstance(self.location, Path):
            self._verify_checksum(self.location)
            return self.location
        return self.copy(scratch)

    def copy(self, scratch: str) -> Path:
        return self.fetch(Path(tempfile.mkdtemp(dir=scratch)))

    def _verify_checksum(self, path: Path) -> None:
        if not self.sha256:
            return
        actual = file_digest(path)
        if actual != self.sha256:
            message = f"{self.location} has the SHA-256 checksum {actual}, but {self.sha256} was expected."
            raise SpanflowError(message, address=str(self.location))


def source_files(sources: Sequence[str], test: bool = False, kind: FileKind = _DATA) -> list[SourceFile]:
    """List the files of these sources. A file that two sources both name is listed once.

    With `test`, SQuAD and hub data sets give their evaluation split in place of their training split.
    """
    by_location = {}
    for source in sources:
        for file in _files_of(expand_env(source), test, kind):
            by_location[file.location] = file
    if sources and not by_location:
        raise _no_files_error(sources[0], kind)
    return list(by_location.values())


@contextmanager
def local_copies(sources: Sequence[str], test: bool = False, frozen: bool = False) -> Iterator[Files]:
    """Yield each file's name and local path. Downloads are deleted afterwards, for commands that cache nothing.

    With `frozen`, files on this machine are copied too, so that they cannot change while a long job reads them.
    """
    with tempfile.TemporaryDirectory() as scratch:
        get = SourceFile.copy if frozen else SourceFile.local
        yield [(file.name, get(file, scratch)) for file in source_files(sources, test=test)]


def own_test_set(sources: Sequence[str]) -> list[str]:
    """The test sources that come with this data. Only SQuAD, given alone, has any: its dev file."""
    if len(sources) == 1 and sources[0] in catalogue.SQUAD:
        return list(sources)
    return []


def is_path(source: str) -> bool:
    """Whether the source is a local file, folder or glob."""
    return source not in catalogue.NAMES and "://" not in source and not source.startswith(("env:", "hf:"))


def expand_env(source: str) -> str:
    """Replace `env:VARIABLE` by the variable's value. Any other source is returned as it is."""
    if not source.startswith("env:"):
        return source
    variable = source.removeprefix("env:")
    value = os.environ.get(variable)
    if not value:
        raise SpanflowError(f"The source {source} needs the environment variable {variable}, which is not set.")
    # What is neither a URL nor a path may be a credential or a URL that lacks its scheme, so it is not shown.
    if is_path(value) and not _names_local_files(value):
        raise SpanflowError(f"{variable} holds neither a file or folder that exists nor a URL with its scheme.")
    return value


@contextmanager
def wrap_remote_errors(url: str, verb: str = "read") -> Iterator[None]:
    """Turn any error inside the block into a SpanflowError that names the URL."""
    try:
        yield
    except Exception as error:  # each file system has errors of its own
        raise SpanflowError(f"Cannot {verb} {url} ({type(error).__name__}: {error}).", address=url) from None


def _files_of(source: str, test: bool, kind: FileKind) -> list[SourceFile]:
    if source == "sample":
        files = [SourceFile(catalogue.SAMPLE.name, catalogue.SAMPLE)]
    elif source in catalogue.SQUAD:
        files = [_squad_file(source, test=test)]
    elif source.startswith(_HTTP_SCHEMES):
        files = [_http_file(source)]
    elif source.startswith("hf:") and "://" not in source:
        files = _remote_files(f"hf://datasets/{source.removeprefix('hf:')}", kind)
        if kind is _DATA:
            files = _one_split(files, test=test)
    elif is_path(source):
        files = _local_files(source, kind)
        if not files and (Path(source).expanduser() / MAY_BE_EMPTY).is_file():
            return []
        if kind is _DATA and (Path(source).expanduser() / _SAVED_SPLITS_FILE).is_file():
            files = _one_split(files, test=test)
    else:
        files = _remote_files(source, kind)
    if not files:
        raise _no_files_error(source, kind)
    return files


def _no_files_error(source: str, kind: FileKind) -> SpanflowError:
    message = f"{source} has no {kind.noun}. Their names must end in one of {', '.join(kind.suffixes)}."
    return SpanflowError(message, address=source)


def _squad_file(source: str, test: bool) -> SourceFile:
    """SQuAD's train or dev file, from its own site or from the configured mirror, which may be a folder."""
    train_name, dev_name = catalogue.SQUAD[source]
    name = dev_name if test else train_name
    base = Workspace().mirror or catalogue.SQUAD_HOME
    url_or_path = f"{base.rstrip('/')}/{name}"
    location = url_or_path if "://" in url_or_path else Path(url_or_path)
    return SourceFile(name, location, sha256=catalogue.SHA256[name])


def _http_file(source: str) -> SourceFile:
    """The file at a URL, which may end in `#sha256=CHECKSUM`."""
    url, _, checksum = source.partition("#sha256=")
    url_path = unquote(urlsplit(url).path)
    name = PurePosixPath(url_path).name or "data"
    return SourceFile(name, url, sha256=checksum.lower() or None)


def _names_local_files(source: str) -> bool:
    path = Path(source).expanduser().absolute()
    return path.exists() or any(Path(path.anchor).glob(str(path.relative_to(path.anchor))))


def _one_split(files: list[SourceFile], test: bool) -> list[SourceFile]:
    by_name = {file.name: file for file in files}
    return [by_name[name] for name in split_of(by_name, test=test)]


def _local_files(source: str, kind: FileKind) -> list[SourceFile]:
    """A file, or the files of this kind in a folder or matching a glob, leaving out the workspace's own."""
    path = Path(source).expanduser().absolute()
    if path.is_file():
        return [SourceFile(path.name, path)]
    if path.is_dir():
        root = path
        pattern = "**/*"
    elif glob.has_magic(source):
        root = next(folder for folder in path.parents if folder.is_dir())
        pattern = path.relative_to(root).as_posix()
    else:
        built_in = f" (The built-in sources are {', '.join(catalogue.NAMES)}.)" if kind is _DATA else ""
        raise SpanflowError(f"There is no file or folder {path}.{built_in}")

    home = Workspace().home
    own_paths = tuple(f"{home / part}{os.sep}" for part in Workspace.OWN)
    # Unlike pathlib, the glob module follows links to folders.
    names = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    by_real_path: dict[Path, SourceFile] = {}
    for name in sorted(names, key=lambda name: (name.count("/"), name)):  # a file that links also lead to counts once
        file = root / name
        if not os.access(file, os.R_OK) and file.is_dir():
            log.warning("There is no permission to list %s, so its files are left out.", file)
        if not (kind.has(name) and file.is_file()):
            continue
        real_path = file.resolve()
        if not f"{real_path}{os.sep}".startswith(own_paths):
            by_real_path.setdefault(real_path, SourceFile(name, file))
    return sorted(by_real_path.values(), key=lambda file: file.name)


def _remote_files(url: str, kind: FileKind) -> list[SourceFile]:
    """The files at any URL that fsspec reads, such as s3://bucket/labels/ or hf://datasets/owner/name/*.json."""
    with wrap_remote_errors(url):
        file_system, path = _open_file_system(url)
        if file_system.isfile(path):
            return [SourceFile(PurePosixPath(path).name, url, revision=_revision(file_system.info(path)))]
        list_files = file_system.glob if glob.has_magic(path) else file_system.find
        matches = list_files(path, detail=True)
    files = []
    for match in sorted(matches):
        root = os.path.commonpath([path, match])
        name = match.removeprefix(f"{root}/")
        if kind.has(name):
            files.append(SourceFile(name, file_system.unstrip_protocol(match), revision=_revision(matches[match])))
    return files


def _revision(details: dict[str, Any]) -> str | None:
    """The checksum that a store lists for a file. S3, Google Cloud, Azure and the hub each have a name for it."""
    return details.get("ETag") or details.get("etag") or details.get("blob_id")


def _open_file_system(url: str) -> tuple[Any, str]:
    """The URL's fsspec file system and its path there, with no cached listings, so that new files are seen.

    The hub's file system ignores `use_listings_cache`, so a new instance of it is made each time.
    """
    import fsspec

    return fsspec.url_to_fs(url, use_listings_cache=False, skip_instance_cache=url.startswith("hf:"))


def _download(url: str, target: Path) -> None:
    """Download over HTTP, retrying after a network error, a server error or a rate limit."""
    import httpx

    for attempt in range(1, _DOWNLOAD_ATTEMPTS + 1):
        try:
            with (
                muted("httpx"),
                httpx.stream(
                    "GET", url, headers={"Accept-Encoding": "identity"}, follow_redirects=True, timeout=60
                ) as response,
                target.open("wb") as file,
            ):
                if response.is_success:
                    # Some servers label a .gz file as gzip-encoded. Its checksum is of the file as it is.
                    is_gzip_file = target.suffix.lower() == ".gz"
                    file.writelines(response.iter_raw() if is_gzip_file else response.iter_bytes())
                    return
            cause = f"the server answered {response.status_code} {response.reason_phrase}"
            retryable = response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = str(error) or type(error).__name__
            retryable = True
        if not retryable or attempt == _DOWNLOAD_ATTEMPTS:
            raise SpanflowError(f"Cannot download {url} ({cause}).", address=url) from None
        time.sleep(attempt)
