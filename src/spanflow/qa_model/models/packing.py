"""Turning a batch into an encoder's input: packed end to end in one row, or padded to one row for each sequence.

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

from spanflow.qa_model.data.tokenization.subword import EncoderInputs
from spanflow.qa_model.data.tokens import Ints

Array = TypeVar("Array", np.ndarray, Tensor)
_PASSAGE_PART = 3  # the column of `EncoderInputs.sizes`, whose parts are: special, question, special, passage, special


class Shape(NamedTuple):
    """The size of a packed row. What a batch leaves unused is filler tokens, grouped into sequences of their own.

    Filler needs those sequences, because attention returns uninitialised memory for a token that is in none, which
    could corrupt the gradient.
    """

    tokens: int
    sequences: int  # including the filler's; any that are not needed are empty
    longest: int  # the most tokens in a sequence

    @classmethod
    def fitting(cls, batches: Sequence[Ints], *, longest: int, multiple: int) -> Self:
        """Return the smallest shape that holds each batch of sequence lengths, with a `multiple` of tokens."""
        largest_batch = max(int(lengths.sum()) for lengths in batches)
        tokens = multiple * math.ceil(largest_batch / multiple)
        sequences = max(_sequences_needed(lengths, tokens, longest) for lengths in batches)
        return cls(tokens, sequences, longest)

    def holds(self, lengths: Ints) -> bool:
        """Whether sequences of these lengths can be packed to this shape."""
        if lengths.sum() > self.tokens or lengths.max() > self.longest:
            return False
        return _sequences_needed(lengths, self.tokens, self.longest) <= self.sequences


class PackedSequences(NamedTuple, Generic[Array]):
    """Sequences laid end to end. Each field is [tokens], except `boundaries`."""

    ids: Array
    types: Array
    positions: Array
    slots: Array
    boundaries: Array  # where each sequence starts and the last one ends, [sequences + 1]


class PaddedSequences(NamedTuple, Generic[Array]):
    """One row for each sequence. Each field is [sequences, longest], and `slots` is that flattened."""

    ids: Array
    types: Array
    mask: Array
    slots: Array


def pack(joined: EncoderInputs, shape: Shape) -> PackedSequences[np.ndarray]:
    """Pack the sequences to `shape`, which must hold them."""
    ends = np.cumsum(joined.lengths)
    real_tokens = ends[-1]
    filler_sequences = shape.sequences - len(ends)
    filler_ends = real_tokens + shape.longest * np.arange(1, filler_sequences + 1)
    boundaries = np.concatenate([[0], ends, filler_ends.clip(max=shape.tokens)], dtype=np.int32)
    filler = np.zeros(shape.tokens - real_tokens, np.int64)
    return PackedSequences(
        ids=np.concatenate([joined.ids, filler]),
        types=np.concatenate([joined.types, filler]),
        positions=np.arange(shape.tokens) - np.repeat(boundaries[:-1], np.diff(boundaries)),
        slots=_slots(joined, boundaries[: len(ends)], shape),
        boundaries=boundaries,
    )


def pad(joined: EncoderInputs) -> tuple[PaddedSequences[np.ndarray], Shape]:
    """Pad the sequences to the longest of them."""
    sequences = len(joined.lengths)
    longest = int(joined.lengths.max())
    shape = Shape(tokens=sequences * longest, sequences=sequences, longest=longest)
    mask = np.arange(longest) < joined.lengths[:, None]
    ids = np.zeros((sequences, longest), np.int64)
    ids[mask] = joined.ids
    types = np.zeros((sequences, longest), np.int64)
    types[mask] = joined.types
    slots = _slots(joined, longest * np.arange(sequences), shape)
    return PaddedSequences(ids=ids, types=types, mask=mask.astype(np.int64), slots=slots), shape


def into_slots(logits: Tensor, slots: Tensor, shape: Shape) -> Tensor:
    """Scatter the tokens' logits, [tokens, 2], into their slots, [sequences, longest, 2]. Unused slots are -inf.

    A filler sequence is left with a finite logit in slot 0 alone, so any loss on it is zero.
    """
    table_size = shape.sequences * shape.longest
    table = logits.new_full((table_size + shape.tokens, 2), -torch.inf)
    table[: table_size : shape.longest].zero_()
    table = table.scatter(0, slots[:, None].expand(-1, 2), logits)
    return table[:table_size].view(shape.sequences, shape.longest, 2)


def passage_offsets(joined: EncoderInputs) -> Ints:
    """Return where the passage starts in each sequence, after the question and the special tokens around it."""
    return joined.sizes[:, :_PASSAGE_PART].sum(axis=1)


def passage_lengths(joined: EncoderInputs) -> Ints:
    return joined.sizes[:, _PASSAGE_PART]


def _sequences_needed(lengths: Ints, tokens: int, longest: int) -> int:
    filler_tokens = tokens - lengths.sum()
    return len(lengths) + math.ceil(filler_tokens / longest)


def _slots(joined: EncoderInputs, sequence_starts: Ints, shape: Shape) -> np.ndarray:
    """Return each token's slot. A sequence's first token ([CLS]) takes slot 0, and its passage's tokens follow."""
    slots = shape.sequences * shape.longest + np.arange(shape.tokens)  # past the table's end, unless set below
    first_slots = shape.longest * np.arange(len(sequence_starts))
    slots[sequence_starts] = first_slots

    starts = sequence_starts + passage_offsets(joined)
    lengths = passage_lengths(joined)
    sequence_of = np.repeat(np.arange(len(starts)), lengths)  # for each passage token of the batch
    index_in_passage = np.arange(len(sequence_of)) - (np.cumsum(lengths) - lengths)[sequence_of]
    slots[starts[sequence_of] + index_in_passage] = first_slots[sequence_of] + 1 + index_in_passage
    return slots
