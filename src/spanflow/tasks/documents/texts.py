"""The read stage: the text of every document in some sources. Only a file whose bytes are new is parsed."""

import hashlib
import json
import logging
import sqlite3
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spanflow.data.documents import document_files, identity_of
from spanflow.data.sources import SourceFile
from spanflow.qa_model.documents import formats
from spanflow.qa_model.documents.document import Document
from spanflow.qa_model.errors import SpanflowError
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.documents.folders import database, work_in_folder

log = logging.getLogger(__name__)
_TABLES = """
CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY, stamp TEXT, digest TEXT);
CREATE TABLE IF NOT EXISTS texts (digest TEXT PRIMARY KEY, characters INTEGER, problem TEXT, pages TEXT, text TEXT);
"""
_SECONDS_BETWEEN_COMMITS = 2
_SECONDS_BETWEEN_LOG_LINES = 15
_MAX_PROBLEMS_LOGGED = 10


@dataclass(frozen=True)
class Texts:
    """What a collection held when it was last looked at. The texts themselves stay on disk."""

    folder: Path
    digests: dict[str, str]  # of the content of each file that has text, by its name
    unreadable: dict[str, str]  # why, for each file of which all or a part could not be read
    parsed: int  # how many files this run had to parse

    def get(self, name: str) -> Document | None:
        """The file's document, or None if another run has since found that the file has changed."""
        with database(self.folder) as db:
            row = db.execute("SELECT text, pages FROM texts WHERE digest = ?", [self.digests[name]]).fetchone()
        return Document(row[0], json.loads(row[1])) if row else None

    def warn_of_unreadable_files(self) -> None:
        for name, reason in list(self.unreadable.items())[:_MAX_PROBLEMS_LOGGED]:
            log.warning("Cannot read %s%s: %s.", "all of " if name in self.digests else "", name, reason)
        if len(self.unreadable) > _MAX_PROBLEMS_LOGGED:
            log.warning("Cannot read %d more files. --json lists them.", len(self.unreadable) - _MAX_PROBLEMS_LOGGED)


def texts_key(sources: Sequence[str]) -> CacheKey:
    """The key of a collection. It names the sources and not their content, which changes inside its folder."""
    inputs = {"sources": identity_of(sources)}
    return CacheKey.for_code("read", module=formats.__name__, libraries=formats.LIBRARIES, inputs=inputs)


def read_texts(sources: Sequence[str]) -> Texts:
    """Bring the cache's texts up to date with the sources."""
    return work_in_folder(texts_key(sources), lambda folder: update_texts(folder, sources))


def update_texts(folder: Path, sources: Sequence[str]) -> Texts:
    """Do `read_texts`, for a caller that holds the folder. Raise SpanflowError if no file has any text."""
    files = document_files(sources)
    with database(folder) as db:
        db.executescript(_TABLES)
        parsed, unfetched = _store_changed_files(db, files)
        _forget_all_but(db, {file.name for file in files} - unfetched.keys())
        stored = db.execute("SELECT name, digest, characters, problem FROM files JOIN texts USING (digest)").fetchall()

    digests = {name: digest for name, digest, characters, _ in sorted(stored) if characters}
    unreadable = unfetched | {name: problem for name, _, _, problem in stored if problem}
    texts = Texts(folder, digests, dict(sorted(unreadable.items())), parsed)
    if not digests:
        name, reason = next(iter(texts.unreadable.items()))
        others = f" None of the other {len(files) - 1:,} documents can be read either." if len(files) > 1 else ""
        raise SpanflowError(f"Cannot read {name}: {reason}.{others}")
    return texts


def _store_changed_files(db: sqlite3.Connection, files: Sequence[SourceFile]) -> tuple[int, dict[str, str]]:
    """Return how many files were parsed, and why any could not be fetched. Those are tried again on the next run."""
    stamps = dict(db.execute("SELECT name, stamp FROM files"))
    parsed = 0
    unfetched = {}
    committed = logged = time.monotonic()
    for number, file in enumerate(files, start=1):
        try:
            stamp = file.stamp()  # before the bytes, so that a change while they are read is seen next time
            if stamp and stamp == stamps.get(file.name):
                continue
            content = _content_of(file)
        except (OSError, SpanflowError) as error:
            unfetched[file.name] = (getattr(error, "strerror", None) or str(error)).rstrip(".")
            continue
        parsed += _store(db, file.name, stamp, content)
        if time.monotonic() - committed > _SECONDS_BETWEEN_COMMITS:
            db.commit()
            committed = time.monotonic()
        if time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
            log.info("read: %s of %s files.", f"{number:,}", f"{len(files):,}")
            logged = time.monotonic()
    db.commit()
    return parsed, unfetched


def _content_of(file: SourceFile) -> bytes:
    if formats.suffix_of(file.name) not in formats.SUFFIXES:
        return b""  # its name is enough to refuse it
    with tempfile.TemporaryDirectory() as scratch:
        path = file.local(scratch)
        if path.stat().st_size > formats.MAX_FILE_BYTES:
            raise SpanflowError(f"it is larger than the limit of {formats.MAX_FILE_BYTES // 10**6} MB")
        return path.read_bytes()


def _store(db: sqlite3.Connection, name: str, stamp: str | None, content: bytes) -> bool:
    """Record the file. Return whether it had to be parsed, which one that was only renamed or touched does not."""
    suffix = formats.suffix_of(name)
    digest = hashlib.sha256(content).hexdigest() + suffix
    is_new = not db.execute("SELECT 1 FROM texts WHERE digest = ?", [digest]).fetchone()
    if is_new:
        document = formats.read_document(content, suffix)
        row = [digest, len(document.text), document.problem, json.dumps(document.page_starts), document.text]
        db.execute("INSERT INTO texts VALUES (?, ?, ?, ?, ?)", row)
    db.execute("REPLACE INTO files VALUES (?, ?, ?)", [name, stamp, digest])
    return is_new


def _forget_all_but(db: sqlite3.Connection, names: set[str]) -> None:
    gone = [row for row in db.execute("SELECT name FROM files") if row[0] not in names]
    db.executemany("DELETE FROM files WHERE name = ?", gone)
    db.execute("DELETE FROM texts WHERE digest NOT IN (SELECT digest FROM files)")
    db.commit()
