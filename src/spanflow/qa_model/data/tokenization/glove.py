"""Word vectors in GloVe's text format: plain, gzipped, or a member of the GloVe zip."""

import gzip
import zipfile
import zlib
from collections.abc import Container
from pathlib import Path
from typing import IO

import numpy as np

from spanflow.qa_model.errors import SpanflowError

# A GloVe file lists words by frequency. This many are kept even if training never meets them, for later questions.
COMMONEST = 100_000


def read_vectors(path: Path, dimensions: int, needed: Container[str]) -> tuple[list[str], np.ndarray]:
    """Return a lower-case vocabulary of the commonest and the `needed` words, and its embedding table.

    Row 0 of the table is zeros, and row `i + 1` is the vector of word `i`. `dimensions` only picks a member of a zip.
    """
    vectors: dict[str, np.ndarray] = {}
    width = 0  # taken from the first vector
    line_number = 0
    try:
        with _open_vectors(path, dimensions) as file:
            for line_number, line in enumerate(file, start=1):  # noqa: B007  (the error names it)
                fields = line.replace("\t", " ").strip(" \r\n").split(" ")
                is_count_header = not vectors and len(fields) == 2 and fields[0].isdigit()  # as word2vec writes
                if fields == [""] or is_count_header:
                    continue
                width = width or len(fields) - 1
                if not 0 < width < len(fields):
                    raise ValueError(f"expected a word and {width or 'some'} numbers")
                word = " ".join(fields[:-width]).lower()  # a few words contain spaces
                if word not in vectors and (len(vectors) < COMMONEST or word in needed):
                    vectors[word] = np.array(fields[-width:], np.float32)
    except SpanflowError:
        raise
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise SpanflowError(f"{path}, line {line_number}: not word vectors in GloVe's text format ({error}).") from None
    if not vectors:
        raise SpanflowError(f"{path} holds no word vectors.")
    return list(vectors), np.stack([np.zeros(width, np.float32), *vectors.values()])


def _open_vectors(path: Path, dimensions: int) -> IO[str]:
    if path.suffix == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    if path.suffix != ".zip":
        return path.open(encoding="utf-8-sig")
    for member in zipfile.Path(path).iterdir():
        if member.name.endswith(f".{dimensions}d.txt"):
            return member.open(encoding="utf-8-sig")
    raise SpanflowError(f"{path} holds no vectors of {dimensions} dimensions: see model.dimensions.")
