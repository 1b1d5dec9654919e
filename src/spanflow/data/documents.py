"""Resolving the sources of `--docs` to their files, each with a name of its own."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spanflow.data import catalogue
from spanflow.data.sources import FileKind, SourceFile, expand_env, is_path, source_files
from spanflow.qa_model.documents.formats import SUFFIXES, UNREAD_SUFFIXES
from spanflow.qa_model.errors import SpanflowError, redact
from spanflow.qa_model.files import value_digest

_DOCUMENTS = FileKind("documents", SUFFIXES, also_listed=UNREAD_SUFFIXES)


def anchored(sources: str | Path | Sequence[str | Path]) -> list[str]:
    """The sources as a list, with paths made absolute, so that they mean the same from any working folder."""
    listed = [sources] if isinstance(sources, str | Path) else sources
    if not listed:
        raise SpanflowError("There are no documents: `docs` names no source.")
    return [_anchored(source) for source in listed]


def identity_of(sources: Sequence[str]) -> str:
    """A digest that says which sources these are, whatever they hold now."""
    return value_digest(sorted({_anchored(expand_env(source)) for source in sources}))


def document_files(sources: Sequence[str]) -> list[SourceFile]:
    """List the documents. Files of different sources that have the same name are named by their whole paths."""
    files = source_files(sources, kind=_DOCUMENTS)
    counts = Counter(file.name for file in files)
    by_name: dict[str, SourceFile] = {}
    for file in files:
        name = file.name if counts[file.name] == 1 else redact(str(file.location), address=str(file.location))
        name = os.fsencode(name).decode(errors="backslashreplace")  # a name on disk need not be UTF-8
        if name in by_name:
            raise SpanflowError(f"Two documents have the name {name}. Download them, and name them apart.")
        by_name[name] = replace(file, name=name)
    return list(by_name.values())


def _anchored(source: str | Path) -> str:
    if not str(source).strip():
        raise SpanflowError("A source of documents is empty.")
    is_local = isinstance(source, Path) or is_path(source)
    if is_local or (source in catalogue.NAMES and Path(source).is_dir()):
        return str(Path(source).expanduser().absolute())
    if source in catalogue.NAMES:
        raise SpanflowError(f"{source} is a set of questions. Documents are files that end in {', '.join(SUFFIXES)}.")
    return str(source)
