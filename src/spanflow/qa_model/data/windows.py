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


def _fill_batches(order: Ints, lengths: Ints, limit: int) -> list[Ints]:
    """Cut `order` into batches whose `lengths` add up to no more than `limit`. Anything longer goes alone."""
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


def _cut_batches(order: Ints, lengths: Ints, batch_tokens: int) -> list[Ints]:
    """Cut `order` into batches whose `lengths` add up to `batch_tokens` on average."""
    batch_of = (np.cumsum(lengths[order]) - 1) // batch_tokens
    return np.split(order, np.flatnonzero(np.diff(batch_of)) + 1)


def _share_leftover(batches: list[Ints], lengths: Ints) -> list[Ints]:
    """Even out the last two batches. The last may be one question, and would take as large a step as any batch."""
    if len(batches) < 2:
        return batches
    rows = np.concatenate(batches[-2:])
    tokens_before = np.cumsum(lengths[rows])
    cuts = tokens_before[: len(batches[-2])]  # questions only move to the last batch, so the larger batch cannot grow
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

    Window `i` is `questions[question[i]]` with `length[i]` tokens of `passages[passage[i]]` from `offset[i]`. The
    windows of a question are next to each other.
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

    def by_question(self) -> Ragged:
        """The indices of the windows, with a row for each question."""
        firsts = np.flatnonzero(np.diff(self.question, prepend=-1))
        return Ragged(np.arange(len(self)), np.append(firsts, len(self)))

    def inference_batches(self, layout: Layout, batch_tokens: int) -> list[Ints]:
        """Divide all the windows into batches of about `batch_tokens`."""
        if not len(self):
            return []
        return _cut_batches(self._order(layout, rng=None), self.tokens(), batch_tokens)

    def training_batches(self, layout: Layout, batch_tokens: int, rng: np.random.Generator) -> list[Ints]:
        """Return shuffled batches of about `batch_tokens`. A question's windows share a softmax, and so a batch."""
        by_question = self.by_question()
        firsts = by_question.bounds[:-1]
        lengths = np.add.reduceat(self.tokens(), firsts)
        order = self.take(firsts)._order(layout, rng)
        batches = _share_leftover(_cut_batches(order, lengths, batch_tokens), lengths)
        return [by_question.joined(batches[index]) for index in rng.permutation(len(batches))]

    def full_batches(self, window_lengths: Ints, limit: int, rng: np.random.Generator) -> list[Ints]:
        """As `training_batches`, for a packed layout in which `window_lengths` may add up to no more than `limit`."""
        by_question = self.by_question()
        lengths = np.add.reduceat(window_lengths, by_question.bounds[:-1])
        batches = _fill_batches(rng.permutation(len(lengths)), lengths, limit)
        return [by_question.joined(batch) for batch in _share_leftover(batches, lengths)]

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
