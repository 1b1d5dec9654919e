"""An encoder's own tokenizer, used through `tokenizers` directly so that windows are cut by us and not by it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import tokenizers

from spanflow.qa_model.data.text import has_unspaced
from spanflow.qa_model.data.tokens import Ints, Ragged, Tokens
from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.hub import pretrained

Spans = list[tuple[int, int]]


class Joined(NamedTuple):
    """Sequences laid end to end."""

    ids: Ints
    types: Ints
    sizes: Ints  # of the five parts of each, [B, 5]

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

    def join(self, batch: Batch) -> Joined:
        parts = [
            (self.before, question, self.between, batch.passages[passage], self.after)
            for question, passage in zip(batch.questions, batch.passage_of)
        ]
        sizes = np.array([[len(part) for part in sequence] for sequence in parts])
        ids = np.concatenate([part for sequence in parts for part in sequence if len(part)], dtype=np.int64)
        return Joined(ids, np.repeat(np.tile(self.types, len(parts)), sizes.ravel()), sizes)


def single_spaced(texts: Sequence[str]) -> list[str]:
    return [" ".join(text.split()) for text in texts]


class SubwordTokenizer:
    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        backend.no_truncation()  # a tokenizer.json can carry settings for both
        backend.no_padding()
        backend.encode_special_tokens = True  # "[SEP]" in a passage is only text
        self.backend, self.unknown = backend, backend.token_to_id(getattr(backend.model, "unk_token", None) or "<unk>")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")))

    @classmethod
    def from_encoder(cls, encoder: str, revision: str | None, save_to: Path | None = None) -> Self:
        from transformers import AutoTokenizer

        tokenizer = pretrained(AutoTokenizer, encoder, revision)
        if not getattr(tokenizer, "is_fast", False):
            raise SpanflowError(f"{encoder} has no fast tokenizer, and only those give character offsets.")
        if save_to:
            for name in ("is_local", "local_files_only"):  # how it was fetched must not change the files, or any key
                tokenizer.init_kwargs.pop(name, None)
            tokenizer.save_pretrained(save_to)
        return cls(tokenizer.backend_tokenizer)

    def passages(self, texts: Sequence[str]) -> Tokens:
        encodings = self.backend.encode_batch(texts, add_special_tokens=False)
        ids, spans = [each.ids for each in encodings], [each.offsets for each in encodings]
        for at, text in enumerate(texts):
            if has_unspaced(text) and self.unknown in ids[at]:
                ids[at], spans[at] = self._unknown_by_character(text, ids[at], spans[at])
        return Tokens.of(ids, spans)

    def questions(self, texts: Sequence[str]) -> Ragged:
        return self.passages(single_spaced(texts)).ids

    def _unknown_by_character(self, text: str, ids: list[int], spans: Spans) -> tuple[list[int], Spans]:
        """WordPiece makes one unknown token of a whole clause of Thai or kana, and no answer could be shorter."""
        tokens = []
        for number, (start, end) in zip(ids, spans):
            if number != self.unknown or not has_unspaced(word := text[start:end]):
                tokens.append((number, (start, end)))
                continue
            apart = self.backend.encode(list(word), is_pretokenized=True, add_special_tokens=False)
            places = [start + (at or 0) for at in apart.word_ids]
            tokens += [(each, (at, at + 1)) for each, at in zip(apart.ids, places)]
        return [number for number, _ in tokens], [span for _, span in tokens]

    def pair_template(self) -> PairTemplate:
        pair = self.backend.encode("a", "a")
        question, passage = ([at for at, part in enumerate(pair.sequence_ids) if part == side] for side in (0, 1))
        return PairTemplate(
            before=pair.ids[: question[0]],
            between=pair.ids[question[-1] + 1 : passage[0]],
            after=pair.ids[passage[-1] + 1 :],
            types=[pair.type_ids[at] for at in (0, question[0], question[-1] + 1, passage[0], -1)],
        )


def longest_input(encoder: str, revision: str | None) -> int:
    """How many tokens of question and passage the encoder takes at once."""
    from transformers import AutoConfig

    positions = getattr(pretrained(AutoConfig, encoder, revision), "max_position_embeddings", 0)
    return (positions if positions > 0 else 512) - 6  # up to four special tokens, and RoBERTa skips two positions
