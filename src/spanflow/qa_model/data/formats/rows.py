"""What every format is read into: one row per question, exactly as the file gives it and not yet checked."""

import gzip
import io
from pathlib import Path
from typing import NamedTuple, TextIO


class Label(NamedTuple):
    text: str
    start: int | None = None


class Row(NamedTuple):
    place: str  # where its owner would look for it in the file
    id: str | None = None
    question: str = ""
    context: str = ""
    answers: tuple[Label, ...] | None = None  # empty if unanswerable, None if unlabelled
    document: str | None = None  # the id or title of the document that the passage is from
    problem: str | None = None  # why it could not be read
    passages: tuple[str, ...] = ()  # if it has a problem, what it can be asked of all the same


class NumberId(str):
    """An id that the file gave as a whole number, and that goes back as one."""

    __slots__ = ()


# Opening a file. Gzip is known by its first bytes, since a download can keep the `.gz` and lose the compression.


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if zipped else path.open("rb")


def open_text(path: Path) -> TextIO:
    """Line ends are left as they are, because answer offsets count them."""
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", newline="")
