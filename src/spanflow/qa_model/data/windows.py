"""Cutting passages into windows, and grouping windows into batches.

A window is the unit that a model reads: a question with one stretch of its passage. Where the stretches lie depends on
the passage alone, so all the questions on a passage share them.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from spanflow.qa_model.data.tokens import Ints, Ragged

# How a model lays out a batch, which decides what windows should go together:
#   packed  end to end with no padding, so any windows will do
#   padded  to the longest, so their lengths should be alike
#   shared  padded, and a stretch of passage is encoded once, so its questions should also stay together
Layout = Literal["packed", "padded", "shared"]
_SORT_POOL_SIZE = 2048  # how many are sorted by length at a time: enough to match lengths, few enough to stay random


def sliding_windows(lengths: Ints, size: int, overlap: int) -> tuple[Ints, Ints, Ints]:
    """Cover sequences of these lengths with windows. Return each window's sequence index, offset and length."""
    assert 0 <= overlap < size
    stride = size - overlap
    overflow = np.maximum(lengths - size, 0)
    extra_windows = (overflow + stride - 1) // stride
    counts = np.where(lengths > 0, 1 + extra_windows, 0)

    sequence = np.repeat(np.arange(len(lengths)), counts)
    first_window = np.cumsum(counts) - counts
    index_in_sequence = np.arange(len(sequence)) - np.repeat(first_window, counts)
    offset = index_in_sequence * stride
    length = np.minimum(lengths[sequence] - offset, size)
    return sequence, offset, length


def fill_batches(order: Ints, lengths: Ints, limit: int) -> list[Ints]:
    """Cut `order` into batches whose `lengths` add up to no more than `limit`. A longer window goes alone."""
    cumulative_tokens = np.cumsum(lengths[order])
    batches = []
    start = 0
    while start < len(order):
        tokens_before = cumulative_tokens[start] - lengths[order[start]]
        stop = int(cumulative_tokens.searchsorted(tokens_before + limit, side="right"))
        stop = max(stop, start + 1)
        batches.append(order[start:stop])
        start = stop
    return batches


def share_leftover(batches: list[Ints], lengths: Ints) -> list[Ints]:
    """Even out the last two batches. The last may be one window, which would take as large a step as any batch."""
    if len(batches) < 2:
        return batches
    rows = np.concatenate(batches[-2:])
    tokens_before = np.cumsum(lengths[rows])
    cuts = tokens_before[: len(batches[-2])]  # windows only move to the last batch, so the larger batch cannot grow
    cut = 1 + np.abs(2 * cuts - tokens_before[-1]).argmin()
    return [*batches[:-2], rows[:cut], rows[cut:]]


@dataclass(frozen=True)
class Batch:
    """The token ids of a batch of windows. Question `i` is asked of `passages[passage_of[i]]`."""

    questions: list[Ints]
    passages: list[Ints]  # the distinct stretches of passage
    passage_of: list[int]


@dataclass(frozen=True)
class Windows:
    """A set of windows, stored as indices into the tokenized questions and passages.

    Window `i` is `questions[question[i]]` with `length[i]` tokens of `passages[passage[i]]` from `offset[i]`.
    """

    questions: Ragged
    passages: Ragged
    question: Ints
    passage: Ints
    offset: Ints
    length: Ints
    question_tokens: int  # a longer question is truncated

    def __len__(self) -> int:
        return len(self.question)

    def tokens(self) -> Ints:
        """The number of question and passage tokens in each window."""
        return self.length + np.minimum(self.questions.lengths[self.question], self.question_tokens)

    def take(self, rows: Ints) -> Self:
        """Only these windows."""
        question, passage = self.question[rows], self.passage[rows]
        return replace(self, question=question, passage=passage, offset=self.offset[rows], length=self.length[rows])

    def batch(self, rows: Ints) -> Batch:
        """Gather the token ids of these windows."""
        stretches = list(zip(self.passage[rows].tolist(), self.offset[rows].tolist(), self.length[rows].tolist()))
        index_of = {stretch: index for index, stretch in enumerate(dict.fromkeys(stretches))}
        return Batch(
            questions=[self.questions[row][: self.question_tokens] for row in self.question[rows]],
            passages=[self.passages[passage][offset : offset + length] for passage, offset, length in index_of],
            passage_of=[index_of[stretch] for stretch in stretches],
        )

    def make_batches(self, layout: Layout, batch_tokens: int, rng: np.random.Generator | None = None) -> list[Ints]:
        """Divide all the windows into batches of about `batch_tokens`, shuffled if `rng` is given."""
        if not len(self):
            return []
        order = self._order(layout, rng)
        batch_of = (np.cumsum(self.tokens()[order]) - 1) // batch_tokens
        batches = np.split(order, np.flatnonzero(np.diff(batch_of)) + 1)
        if rng:
            batches = share_leftover(batches, self.tokens())
            return [batches[index] for index in rng.permutation(len(batches))]
        return batches

    def _order(self, layout: Layout, rng: np.random.Generator | None) -> Ints:
        """Order the windows so that neighbours make good batches in this layout."""
        # The windows of a group stay together.
        if layout == "shared":
            stretch = self.passage.astype(np.int64) << 32 | self.offset
            _, group = np.unique(stretch, return_inverse=True)
        else:
            group = np.arange(len(self))
        if rng:
            group = rng.permutation(len(self))[group]
        _, rank = np.unique(group, return_inverse=True)  # numbers the groups 0, 1, 2... with no gaps

        if layout == "packed":
            return np.argsort(rank)
        padded_length = self.length if layout == "shared" else self.tokens()
        pool = rank // _SORT_POOL_SIZE
        return np.lexsort((rank, padded_length, pool))  # by pool, then length, then rank
