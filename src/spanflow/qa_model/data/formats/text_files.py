"""Opening a text file that may be gzipped, within the limits on its size."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from spanflow.qa_model.data.formats import limits

_GZIP_MAGIC = b"\x1f\x8b"


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    """Open a file, and decompress it if its first bytes say so: a download can be unzipped yet keep its `.gz`."""
    with path.open("rb") as file:
        is_gzipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    return gzip.open(path) if is_gzipped else path.open("rb")


def open_text(path: Path) -> TextIO:
    """Open a file as UTF-8. Line ends are left as they are, because answer offsets count them."""
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", newline="")


def read_text(path: Path) -> str:
    """The whole of a file. It is measured first only if it is large, since that unpacks it twice."""
    with open_bytes(path) as file:
        content = file.read(limits.PACKING_RATIO_FROM_BYTES)
        if file.peek(1):
            require_unpacked_size(path, limits.WHOLE_FILE_BYTES)
            content += file.read()
    return content.decode("utf-8-sig")


def require_unpacked_size(path: Path, most: int = limits.FILE_BYTES) -> None:
    """Raise LimitError if the file is too large. A gzipped one is measured by unpacking it, none of which is kept."""
    packed = path.stat().st_size
    limits.require_size(packed, packed, most)
    with open_bytes(path) as file:
        while isinstance(file, gzip.GzipFile) and file.read(limits.MEGABYTE):
            limits.require_size(file.tell(), packed, most)


def lines_of(file: TextIO) -> Iterator[str]:
    """The file's lines. One that is too long is refused before all of it is read."""
    while line := file.readline(limits.ROW_CHARACTERS + 1):
        yield limits.require_length(line, "longest line", limits.ROW_CHARACTERS)
