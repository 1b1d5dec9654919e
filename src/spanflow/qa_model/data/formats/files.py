"""Opening a file. Gzip is known by its first bytes, since a download can keep the `.gz` and lose the compression."""

import gzip
import io
from pathlib import Path
from typing import TextIO


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if zipped else path.open("rb")


def open_text(path: Path) -> TextIO:
    """Line ends are left as they are, because answer offsets count them."""
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", newline="")
