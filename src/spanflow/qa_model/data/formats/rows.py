"""What all the format readers share: the Row that they produce, and opening a file that may be gzipped."""

import gzip
import io
from pathlib import Path
from typing import NamedTuple, TextIO

_GZIP_MAGIC = b"\x1f\x8b"
NO_EXTRAS: dict[str, str] = {}  # rows share their dicts of extras, so nothing may change one


class Label(NamedTuple):
    """A labelled answer, with its character offset in the passage if the file gives one."""

    text: str
    start: int | None = None


class Row(NamedTuple):
    """One question as the file gives it, not yet checked against its passage."""

    place: str  # where it is in the file, such as "row 7" or "data[0].paragraphs[2].qas[1]"
    id: str | None = None
    question: str = ""
    context: str = ""
    answers: tuple[Label, ...] | None = None  # empty if unanswerable, None if unlabelled
    document: str | None = None  # the id or title of the document that the passage is from
    problem: str | None = None  # why it could not be read
    passages: tuple[str, ...] = ()  # for a row with a problem, the passages that `predict` can still answer it from
    extras: dict[str, str] = NO_EXTRAS  # its other columns, as text


class NumberId(str):
    """An id that the file gave as a whole number, so that it can be written back as one."""

    __slots__ = ()


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    """Open a file, and decompress it if its first bytes say so: a download can be unzipped yet keep its `.gz`."""
    with path.open("rb") as file:
        is_gzipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    return gzip.open(path) if is_gzipped else path.open("rb")


def open_text(path: Path) -> TextIO:
    """Open a file as UTF-8. Line ends are left as they are, because answer offsets count them."""
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", newline="")
