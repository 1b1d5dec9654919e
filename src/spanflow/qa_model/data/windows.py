"""Windows: a question with one stretch of its passage, the unit that a model reads.

A window's place depends on the passage alone, so that all the questions on a passage share its windows.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from spanflow.qa_model.data.tokens import Ints, Ragged

# How a model wants its batches: "packed" end to end, so that any windows go together; "padded", so that lengths
# should be alike; or "shared", where a window's questions should also stay together, as it is encoded once.
Layout = Literal["packed", "padded", "shared"]
_SORTED_TOGETHER = 2048  # enough to make lengths alike, few enough to leave batches random


def sliding_windows(lengths: Ints, size: int, overlap: int) -> tuple[Ints, Ints, Ints]:
    """Cover sequences of these lengths: for each window, which sequence, at what offset, and how long."""
    assert 0 <= overlap < size
    stride = size - overlap
    counts = np.where(lengths > 0, 1 + -(-np.maximum(lengths - size, 0) // stride), 0)
    owner = np.repeat(np.arange(len(lengths)), counts)
    offset = (np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)) * stride
    return owner, offset, np.minimum(lengths[owner] - offset, size)


def fill_batches(order: Ints, lengths: Ints, limit: int) -> list[Ints]:
    """Cut `order` into runs whose `lengths` add up to no more than `limit`. A longer window goes alone."""
    ends = np.cumsum(lengths[order])
    batches, first = [], 0
    while first < len(order):
        used = ends[first] - lengths[order[first]]
        stop = max(int(ends.searchsorted(used + limit, side="right")), first + 1)
        batches.append(order[first:stop])
        first = stop
    return batches


@dataclass(frozen=True)
class Batch:
    """Question `i` is asked of `passages[passage_of[i]]`."""

    questions: list[Ints]
    passages: list[Ints]
    passage_of: list[int]


@dataclass(frozen=True)
class Windows:
    """Window `i` is `questions[question[i]]` with `length[i]` tokens of `passages[passage[i]]` from `offset[i]`."""

    questions: Ragged
    passages: Ragged
    question: Ints
    passage: Ints
    offset: Ints
    length: Ints
    question_tokens: int

    def __len__(self) -> int:
        return len(self.question)

    def tokens(self) -> Ints:
        return self.length + np.minimum(self.questions.lengths[self.question], self.question_tokens)

    def batch(self, rows: Ints) -> Batch:
        places = list(zip(self.passage[rows].tolist(), self.offset[rows].tolist(), self.length[rows].tolist()))
        distinct = {place: at for at, place in enumerate(dict.fromkeys(places))}
        return Batch(
            questions=[self.questions[row][: self.question_tokens] for row in self.question[rows]],
            passages=[self.passages[passage][offset : offset + length] for passage, offset, length in distinct],
            passage_of=[distinct[place] for place in places],
        )

    def make_batches(self, layout: Layout, batch_tokens: int, rng: np.random.Generator | None = None) -> list[Ints]:
        """Deal every window into a batch of about `batch_tokens`, in random order if given `rng`."""
        tokens = self.tokens()
        group = np.arange(len(self))
        if layout == "shared":
            group = np.unique(self.passage.astype(np.int64) << 32 | self.offset, return_inverse=True)[1]
        turn = rng.permutation(len(self))[group] if rng else group
        rank = np.unique(turn, return_inverse=True)[1]
        size = self.length if layout == "shared" else tokens
        order = np.argsort(rank) if layout == "packed" else np.lexsort((rank, size, rank // _SORTED_TOGETHER))
        number = (np.cumsum(tokens[order]) - 1) // batch_tokens
        batches: list[Any] = np.split(order, np.flatnonzero(np.diff(number)) + 1) if len(self) else []
        return [batches[at] for at in rng.permutation(len(batches))] if rng else batches
