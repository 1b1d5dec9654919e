"""Token sequences of uneven length, held as flat arrays, and what every tokenizer offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer]


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[bounds[i]:bounds[i + 1]]`, which is also how Arrow stores a list column."""

    values: Ints
    bounds: Ints

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Self:
        bounds = np.cumsum([0, *map(len, rows)])
        return cls(np.fromiter(chain.from_iterable(rows), np.int32, bounds[-1]), bounds)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, row: int) -> Ints:
        return self.values[self.bounds[row] : self.bounds[row + 1]]

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)


@dataclass(frozen=True)
class Tokens:
    """Token ids, with the characters `text[start:end]` that each stands for."""

    ids: Ragged
    starts: Ragged
    ends: Ragged

    @classmethod
    def of(cls, ids: Sequence[Sequence[int]], spans: Sequence[Sequence[tuple[int, int]]]) -> Self:
        flat = Ragged.of(ids)
        edges = np.fromiter(chain.from_iterable(chain.from_iterable(spans)), np.int32, 2 * len(flat.values))
        return cls(flat, Ragged(edges[0::2], flat.bounds), Ragged(edges[1::2], flat.bounds))


def answer_tokens(tokens: Tokens, passage: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """The first and last token that touch characters `start:end` of each passage. If none does, first > last."""
    row = np.repeat(np.arange(len(tokens.ids)), tokens.ids.lengths) << 32  # lines the passages up on one axis
    origin, shift = tokens.ids.bounds[passage], passage.astype(np.int64) << 32
    first = np.searchsorted(row + tokens.ends.values, shift + start, side="right")
    last = np.searchsorted(row + tokens.starts.values, shift + end, side="left") - 1
    return first - origin, last - origin


class Tokenizer(Protocol):
    def passages(self, texts: Sequence[str]) -> Tokens:
        """Whole passages, with no special tokens and no truncation."""

    def questions(self, texts: Sequence[str]) -> Ragged:
        """Ids alone, since no answer is cut from a question."""
