"""A batch as an encoder's input: packed end to end in one row, or padded to a row for each sequence.

All the index arithmetic is done here on the host, so the device gets plain arrays and is never asked for a value.
Each token is also given a slot: its place in the [sequences, longest] table of logits that the model returns. Tokens
that cannot be an answer get places past the table's end. No two share a slot, so the backward pass is a plain gather.
"""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from spanflow.qa_model.data.tokenization.subword import Joined
from spanflow.qa_model.data.tokens import Ints

Array = TypeVar("Array", np.ndarray, Tensor)


class Shape(NamedTuple):
    """The size of a packed row. Tokens that a batch leaves over are filler, in sequences of their own.

    A token in no sequence would get unwritten memory from attention, and could poison the gradient.
    """

    tokens: int
    sequences: int  # with the filler; any that are not needed are empty
    longest: int

    @classmethod
    def fitting(cls, batches: Sequence[Ints], longest: int, multiple: int) -> Self:
        """The smallest that holds each of these batches of lengths, with a `multiple` of tokens."""
        most = max(int(lengths.sum()) for lengths in batches)
        tokens = multiple * math.ceil(most / multiple)
        return cls(tokens, max(_sequences_needed(lengths, tokens, longest) for lengths in batches), longest)

    def holds(self, lengths: Ints) -> bool:
        if lengths.sum() > self.tokens or lengths.max() > self.longest:
            return False
        return _sequences_needed(lengths, self.tokens, self.longest) <= self.sequences


def _sequences_needed(lengths: Ints, tokens: int, longest: int) -> int:
    return len(lengths) + math.ceil((tokens - lengths.sum()) / longest)


class PackedSequences(NamedTuple, Generic[Array]):
    """Each is [tokens], but for `boundaries`: where each sequence starts and the last one ends, [sequences + 1]."""

    ids: Array
    types: Array
    positions: Array
    slots: Array
    boundaries: Array


class PaddedSequences(NamedTuple, Generic[Array]):
    """Each is [sequences, longest], but for `slots`, which is that flattened."""

    ids: Array
    types: Array
    mask: Array
    slots: Array


def pack(joined: Joined, shape: Shape) -> PackedSequences[np.ndarray]:
    ends = np.cumsum(joined.lengths)
    filler_ends = ends[-1] + shape.longest * np.arange(1, shape.sequences - len(ends) + 1)
    boundaries = np.concatenate([[0], ends, filler_ends.clip(max=shape.tokens)], dtype=np.int32)
    filler = np.zeros(shape.tokens - ends[-1], np.int64)
    return PackedSequences(
        ids=np.concatenate([joined.ids, filler]),
        types=np.concatenate([joined.types, filler]),
        positions=np.arange(shape.tokens) - np.repeat(boundaries[:-1], np.diff(boundaries)),
        slots=_slots(joined, boundaries[: len(ends)], shape),
        boundaries=boundaries,
    )


def pad(joined: Joined) -> tuple[PaddedSequences[np.ndarray], Shape]:
    sequences, longest = len(joined.lengths), int(joined.lengths.max())
    shape = Shape(sequences * longest, sequences, longest)
    real = np.arange(longest) < joined.lengths[:, None]
    ids, types = np.zeros((2, sequences, longest), np.int64)
    ids[real] = joined.ids
    types[real] = joined.types
    slots = _slots(joined, longest * np.arange(sequences), shape)
    return PaddedSequences(ids, types, real.astype(np.int64), slots), shape


def _slots(joined: Joined, starts: Ints, shape: Shape) -> np.ndarray:
    """A sequence's first token stands for "not in this window" in slot 0, and its passage's tokens follow."""
    slots = shape.sequences * shape.longest + np.arange(shape.tokens)
    first_slot = shape.longest * np.arange(len(starts))
    slots[starts] = first_slot

    passage_start, passage_length = starts + joined.sizes[:, :3].sum(axis=1), joined.sizes[:, 3]
    sequence = np.repeat(np.arange(len(starts)), passage_length)
    within_passage = np.arange(len(sequence)) - (np.cumsum(passage_length) - passage_length)[sequence]
    slots[passage_start[sequence] + within_passage] = first_slot[sequence] + 1 + within_passage
    return slots


def into_slots(logits: Tensor, slots: Tensor, shape: Shape) -> Tensor:
    """From [tokens, 2] to [sequences, longest, 2]. Filler is left with slot 0 alone, so any loss on it is zero."""
    size = shape.sequences * shape.longest
    table = logits.new_full((size + shape.tokens, 2), -torch.inf)
    table[: size : shape.longest].zero_()
    table = table.scatter(0, slots[:, None].expand(-1, 2), logits)
    return table[:size].view(shape.sequences, shape.longest, 2)
