"""A pretrained encoder's own tokenizer.

It is used through `tokenizers` directly, without truncation or padding, because spanflow cuts the windows itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import tokenizers

from spanflow.qa_model.data.text import has_unspaced
from spanflow.qa_model.data.tokens import Ints, Ragged, Spans, Tokens
from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.hub import pretrained

_DEFAULT_POSITIONS = 512  # for an encoder whose config gives no limit
_RESERVED_POSITIONS = 6  # up to four special tokens, and RoBERTa skips two positions


class EncoderInputs(NamedTuple):
    """A batch of encoder inputs, each a question and a window with their special tokens, laid end to end."""

    ids: Ints
    types: Ints  # token type ids
    sizes: Ints  # [batch, 5]: the length of each of the five parts of `PairTemplate`

    @property
    def lengths(self) -> Ints:
        return self.sizes.sum(axis=1)


@dataclass(frozen=True)
class PairTemplate:
    """The special tokens of `before QUESTION between PASSAGE after`, and the type id of each of those five parts."""

    before: list[int]
    between: list[int]
    after: list[int]
    types: list[int]

    @property
    def special_tokens(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)

    def join(self, batch: Batch) -> EncoderInputs:
        """Build the encoder's input for each question of the batch."""
        parts: list[list[int] | Ints] = []
        for question, passage in zip(batch.questions, batch.passage_of):
            parts += [self.before, question, self.between, batch.passages[passage], self.after]
        sizes = np.array([len(part) for part in parts])
        ids = np.concatenate([part for part in parts if len(part)], dtype=np.int64)  # NumPy takes [] for floats
        part_types = np.tile(self.types, len(batch.questions))
        return EncoderInputs(ids=ids, types=np.repeat(part_types, sizes), sizes=sizes.reshape(-1, 5))


class SubwordTokenizer:
    """A Hugging Face fast tokenizer, as a `Tokenizer`."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        backend.no_truncation()  # a tokenizer.json can turn on truncation and padding
        backend.no_padding()
        backend.encode_special_tokens = True  # "[SEP]" in a passage is only text
        self.backend = backend
        unknown_token = getattr(backend.model, "unk_token", None) or "<unk>"
        self.unknown_id = backend.token_to_id(unknown_token)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")))

    @classmethod
    def from_encoder(cls, encoder: str, revision: str | None, save_to: Path | None = None) -> Self:
        """Load the tokenizer of a hub model or a folder, and save its files to `save_to` if that is given."""
        from transformers import AutoTokenizer

        tokenizer = pretrained(AutoTokenizer, encoder, revision)
        if not getattr(tokenizer, "is_fast", False):
            raise SpanflowError(f"{encoder} has no fast tokenizer, and only those give character offsets.")
        if save_to:
            # How the tokenizer was fetched must not change the saved files, or the cache keys that depend on them.
            for name in ("is_local", "local_files_only"):
                tokenizer.init_kwargs.pop(name, None)
            tokenizer.save_pretrained(save_to)
        return cls(tokenizer.backend_tokenizer)

    def passages(self, texts: Sequence[str]) -> Tokens:
        encodings = self.backend.encode_batch(texts, add_special_tokens=False)
        ids = [encoding.ids for encoding in encodings]
        spans = [encoding.offsets for encoding in encodings]
        for row, text in enumerate(texts):
            if has_unspaced(text) and self.unknown_id in ids[row]:
                ids[row], spans[row] = self._split_unknown_tokens(text, ids[row], spans[row])
        return Tokens.of(ids, spans)

    def questions(self, texts: Sequence[str]) -> Ragged:
        return self.passages(single_spaced(texts)).ids

    def _split_unknown_tokens(self, text: str, ids: list[int], spans: Spans) -> tuple[list[int], Spans]:
        """Tokenize again, a character at a time, each unknown token that is in a script without spaces.

        WordPiece makes one unknown token of a whole clause of Thai or kana, and no answer could be shorter than that.
        """
        new_ids = []
        new_spans = []
        for token_id, (start, end) in zip(ids, spans):
            if token_id != self.unknown_id or not has_unspaced(text[start:end]):
                new_ids.append(token_id)
                new_spans.append((start, end))
                continue
            characters = self.backend.encode(list(text[start:end]), is_pretokenized=True, add_special_tokens=False)
            for character_id, index in zip(characters.ids, characters.word_ids):
                position = start + (index or 0)
                new_ids.append(character_id)
                new_spans.append((position, position + 1))
        return new_ids, new_spans

    def pair_template(self) -> PairTemplate:
        """Find where the tokenizer puts its special tokens, by encoding a dummy pair."""
        pair = self.backend.encode("a", "a")
        question = [position for position, sequence in enumerate(pair.sequence_ids) if sequence == 0]
        passage = [position for position, sequence in enumerate(pair.sequence_ids) if sequence == 1]
        one_position_per_part = [0, question[0], question[-1] + 1, passage[0], -1]
        return PairTemplate(
            before=pair.ids[: question[0]],
            between=pair.ids[question[-1] + 1 : passage[0]],
            after=pair.ids[passage[-1] + 1 :],
            types=[pair.type_ids[position] for position in one_position_per_part],
        )


def single_spaced(texts: Sequence[str]) -> list[str]:
    """Strip each text, and collapse each run of whitespace to one space."""
    return [" ".join(text.split()) for text in texts]


def longest_input(encoder: str, revision: str | None) -> int:
    """How many tokens of question and passage the encoder takes at once."""
    from transformers import AutoConfig

    config = pretrained(AutoConfig, encoder, revision)
    positions = getattr(config, "max_position_embeddings", 0)
    if positions <= 0:
        positions = _DEFAULT_POSITIONS
    return positions - _RESERVED_POSITIONS
