"""What the models on word vectors share: the embedding, padding, the no-answer slot and storage."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from spanflow.qa_model.data.tokenization.word import UNKNOWN, WORD_TOKENIZERS, WordTokenizer
from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.files import read_json, write_json
from spanflow.qa_model.models.base import SpanModel, length_mask


@dataclass(frozen=True)
class WordConfig:
    hidden: int
    dropout: float
    tokenizer: str = "nltk"
    bidirectional: bool | None = None
    match: bool = False
    layers: int = 1
    pool: int = 4
    rounds: int = 4


class Embedded(NamedTuple):
    vectors: Tensor  # [rows, longest, inputs]
    lengths: Tensor  # [rows]


class WordModel(SpanModel):
    tokenizer: WordTokenizer
    bidirectional = False  # as in its paper, unless the config says

    def __init__(self, config: WordConfig, tokenizer: WordTokenizer, vectors: Tensor) -> None:
        super().__init__()
        self.config, self.tokenizer = config, tokenizer
        self.embedding = nn.Embedding.from_pretrained(vectors, freeze=False, padding_idx=UNKNOWN)
        self.dropout = nn.Dropout(config.dropout)
        self.layout = "padded" if config.match else "shared"  # matching makes a passage differ for each question
        if config.bidirectional is not None:
            self.bidirectional = config.bidirectional
        self.build(vectors.shape[1] + tokenizer.shapes - 1 + MATCHES * config.match, config.hidden)

    @abstractmethod
    def build(self, inputs: int, hidden: int) -> None: ...

    @abstractmethod
    def point(self, question: Embedded, passage: Embedded, passage_of: Tensor) -> tuple[Tensor, Tensor]:
        """Logits for the passage's tokens, [B, L, 2], and for a position outside it, [2].

        In training, a decoder that works in rounds gives two for each round.
        """

    def forward(self, batch: Batch) -> Tensor:
        passages, numbers = batch.passages, batch.passage_of
        if self.config.match:
            passages, numbers = [passages[at] for at in numbers], list(range(len(numbers)))
        asked, read, passage_of = (
            self._pad(batch.questions),
            self._pad(passages),
            torch.tensor(numbers, device=self.device),
        )
        logits, outside = self.point(self._embed(*asked, read[0]), self._embed(*read, asked[0]), passage_of)
        real = length_mask(read[1][passage_of], logits.shape[1])
        logits = logits.float().masked_fill(~real[..., None], -torch.inf)
        return torch.cat([outside.float().expand(len(logits), 1, -1), logits], dim=1)

    def _pad(self, texts: list[Ints]) -> tuple[Tensor, Tensor]:
        lengths = [max(len(text), 1) for text in texts]
        ids = np.full((len(texts), max(lengths)), UNKNOWN)
        for padded, text in zip(ids, texts):
            padded[: len(text)] = text
        return torch.from_numpy(ids).to(self.device), torch.tensor(lengths, device=self.device)

    def _embed(self, ids: Tensor, lengths: Tensor, other_ids: Tensor) -> Embedded:
        shapes = self.tokenizer.shapes
        parts = [self.embedding(ids // shapes), F.one_hot(ids % shapes, shapes)[..., 1:]]
        if self.config.match:
            parts.append(matches(ids // shapes, other_ids // shapes, self.embedding.weight))
        return Embedded(torch.cat(parts, dim=-1), lengths)

    def word_embeddings(self) -> nn.Module:
        return self.embedding

    def save(self, folder: Path) -> None:
        write_json(folder / "config.json", asdict(self.config))
        weights = {name: value.cpu().clone() for name, value in self.state_dict().items()}
        save_file(weights, folder / "model.safetensors")

    @classmethod
    def load(cls, folder: Path, **changes: Any) -> Self:
        weights = load_file(folder / "model.safetensors")
        config = WordConfig(**read_json(folder / "config.json") | changes)
        model = cls(config, WORD_TOKENIZERS[config.tokenizer].load(folder), weights["embedding.weight"])
        model.load_state_dict(weights)
        return model


# Telling each word whether the other text has it too, which a small model is slow to learn from vectors alone.

MATCHES = 3


@torch.no_grad()
def matches(rows: Tensor, other: Tensor, table: Tensor) -> Tensor:
    """For the words `rows`, [B, L], against the words `other`, [B, Q], as rows of the `table` of vectors: [B, L, 3].

    They are: whether the word is in the other text; the same, shared among its occurrences here; and its likeness to
    the closest word there. That is weighted by the word's place in the table, which has the commonest words first.
    """
    same = (rows[:, :, None] == other[:, None]) & (rows != UNKNOWN)[..., None]  # [B, L, Q]
    shared = same / same.sum(dim=1, keepdim=True).clamp(min=1)
    likeness = F.normalize(table[rows], dim=-1) @ F.normalize(table[other], dim=-1).mT
    rarity = other.log1p() / 10
    closest = (likeness.clamp(min=0) ** 2 * rarity[:, None]).amax(dim=2)
    return torch.stack([same.any(dim=2), shared.amax(dim=2), closest], dim=-1)
