"""Token sequences of uneven length, stored as flat arrays, and the interface that every tokenizer has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer]
Spans = list[tuple[int, int]]  # (start, end) character offsets


@dataclass(frozen=True)
class Ragged:
    """Rows of integers that differ in length. Row `i` is `values[bounds[i]:bounds[i + 1]]`, as in an Arrow list."""

    values: Ints
    bounds: Ints

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Self:
        """Build one from Python lists."""
        bounds = np.cumsum([0, *map(len, rows)])
        values = np.fromiter(chain.from_iterable(rows), np.int32, count=bounds[-1])
        return cls(values, bounds)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, row: int) -> Ints:
        return self.values[self.bounds[row] : self.bounds[row + 1]]

    def joined(self, rows: Ints) -> Ints:
        """The values of these rows, end to end."""
        lengths = self.lengths[rows]
        shifts = self.bounds[rows] - (np.cumsum(lengths) - lengths)
        return self.values[np.repeat(shifts, lengths) + np.arange(lengths.sum())]

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)


@dataclass(frozen=True)
class Tokens:
    """The token ids of several texts, with the characters `text[start:end]` that each token stands for."""

    ids: Ragged
    starts: Ragged
    ends: Ragged

    @classmethod
    def of(cls, ids: Sequence[Sequence[int]], spans: Sequence[Sequence[tuple[int, int]]]) -> Self:
        """Build one from a list of ids and a list of (start, end) offsets for each text."""
        ragged_ids = Ragged.of(ids)
        all_spans = chain.from_iterable(spans)
        offsets = np.fromiter(chain.from_iterable(all_spans), np.int32, count=2 * len(ragged_ids.values))
        return cls(
            ids=ragged_ids,
            starts=Ragged(offsets[0::2], ragged_ids.bounds),
            ends=Ragged(offsets[1::2], ragged_ids.bounds),
        )


def answer_tokens(tokens: Tokens, passage: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """For each answer, the first and last token of its `passage` that overlap the characters `start:end`.

    If no token does, first > last.
    """
    # With the passage's row in the high 32 bits, all offsets are in order, and one binary search serves every passage.
    token_base = np.repeat(np.arange(len(tokens.ids)), tokens.ids.lengths) << 32
    answer_base = passage.astype(np.int64) << 32
    first = np.searchsorted(token_base + tokens.ends.values, answer_base + start, side="right")
    last = np.searchsorted(token_base + tokens.starts.values, answer_base + end, side="left") - 1
    passage_start = tokens.ids.bounds[passage]
    return first - passage_start, last - passage_start


class Tokenizer(Protocol):
    """What the subword and word tokenizers have in common."""

    def passages(self, texts: Sequence[str]) -> Tokens:
        """Tokenize whole passages, with no special tokens and no truncation."""

    def questions(self, texts: Sequence[str]) -> Ragged:
        """Tokenize questions. They need no character offsets, since no answer is cut from a question."""
