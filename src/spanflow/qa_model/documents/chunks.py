"""Cutting a document into sentences, and into the overlapping chunks that are searched.

Sizes are in bytes of UTF-8, which come to about the same number of tokens in any script.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

CHUNK_BYTES = 800
OVERLAP_BYTES = 200  # the most that neighbouring chunks share
_MARGIN_BYTES = 300  # the least that is kept on each side of a chunk, for an answer that runs up to its edge
_MAX_SENTENCE_CHARACTERS = 600  # a longer one is most likely a list or a table
_SENTENCE_END = re.compile(
    r"""
    (?: (?<!\b[A-Z][a-z])(?<!\b[A-Z][a-z]{2})(?<!\b\w)\. | [!?؟।] )  # but not the stop of "Dr.", "Fig." or "J."
    ["')\]’”]*+ \s++ (?![a-z])
    | [。！？] ["’”」』）]*+ \s*+
    | \n \s*+ (?![a-z])
    | \n \s*? \n \s*+
    """,
    re.VERBOSE,
)
_PIECE = re.compile(r"(?s).{1,100}(?:\s|\Z)|.{1,50}")


class Chunk(NamedTuple):
    """A run of whole sentences, `start:end`, and a wider run that has a margin on each side of it."""

    start: int
    end: int
    wide_start: int
    wide_end: int


def chunks_of(text: str, size: int = CHUNK_BYTES, overlap: int = OVERLAP_BYTES) -> Iterator[Chunk]:
    """Yield chunks that cover the text, in order."""
    edges = _sentence_edges(text)
    sizes = list(accumulate((len(text[start:end].encode()) for start, end in pairwise(edges)), initial=0))
    final = len(edges) - 1
    first = last = 0
    while last < final:
        last = max(last + 1, bisect_right(sizes, sizes[first] + size) - 1)
        before = max(0, bisect_right(sizes, sizes[first] - _MARGIN_BYTES) - 1)
        after = min(final, bisect_left(sizes, sizes[last] + _MARGIN_BYTES))
        yield Chunk(edges[first], edges[last], wide_start=edges[before], wide_end=edges[after])
        first = max(first + 1, bisect_left(sizes, sizes[last] - overlap))


def sentence_around(text: str, start: int, end: int) -> str:
    """The sentence, or the sentences, that hold `text[start:end]`, on one line."""
    offset = max(0, start - _MAX_SENTENCE_CHARACTERS)
    nearby = text[offset : end + _MAX_SENTENCE_CHARACTERS]
    edges = [0, *(match.end() for match in _SENTENCE_END.finditer(nearby)), len(nearby)]
    first = edges[bisect_right(edges, start - offset) - 1]
    last = edges[bisect_left(edges, end - offset)]
    return " ".join(nearby[first:last].split())


def _sentence_edges(text: str) -> list[int]:
    """Where each sentence starts, and where the last one ends. A very long one is cut between words."""
    edges = [0]
    for end in [*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]:
        if end - edges[-1] > _MAX_SENTENCE_CHARACTERS:
            edges += [piece.end() for piece in _PIECE.finditer(text, edges[-1], end)]
        elif end > edges[-1]:
            edges.append(end)
    return edges
