"""Word vectors in GloVe's text format: plain, gzipped, or a member of the GloVe zip."""

import gzip
import zipfile
import zlib
from collections.abc import Container
from pathlib import Path
from typing import IO

import numpy as np

from spanflow.qa_model.errors import SpanflowError

COMMONEST = 100_000  # these are kept even if training never meets them, for the questions to come


def _open(path: Path, dimensions: int) -> IO[str]:
    if path.suffix != ".zip":
        return gzip.open(path, "rt", encoding="utf-8-sig") if path.suffix == ".gz" else path.open(encoding="utf-8-sig")
    members = [member for member in zipfile.Path(path).iterdir() if member.name.endswith(f".{dimensions}d.txt")]
    if not members:
        raise SpanflowError(f"{path} holds no vectors of {dimensions} dimensions: see model.dimensions.")
    return members[0].open(encoding="utf-8-sig")


def read_vectors(path: Path, dimensions: int, needed: Container[str]) -> tuple[list[str], np.ndarray]:
    """The commonest and the `needed` words, in lower case, with their vectors after a first row of zeros."""
    rows: dict[str, np.ndarray] = {}
    width = number = 0
    try:
        with _open(path, dimensions) as file:
            for number, line in enumerate(file, start=1):  # noqa: B007  (the error names it)
                fields = line.replace("\t", " ").strip(" \r\n").split(" ")
                is_count_header = not rows and len(fields) == 2 and fields[0].isdigit()
                if fields == [""] or is_count_header:
                    continue
                width = width or len(fields) - 1
                if not 0 < width < len(fields):
                    raise ValueError(f"expected a word and {width or 'some'} numbers")
                word = " ".join(fields[:-width]).lower()
                if word not in rows and (len(rows) < COMMONEST or word in needed):
                    rows[word] = np.array(fields[-width:], np.float32)
    except SpanflowError:
        raise
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise SpanflowError(f"{path}, line {number}: not word vectors in GloVe's text format ({error}).") from None
    if not rows:
        raise SpanflowError(f"{path} holds no word vectors.")
    return list(rows), np.stack([np.zeros(width, np.float32), *rows.values()])
