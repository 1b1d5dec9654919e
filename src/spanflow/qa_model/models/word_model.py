"""What the models on word vectors share: the embedding, padding, the no-answer slot and storage."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.data.words import UNKNOWN, WordTokenizer
from spanflow.qa_model.files import read_json, write_json
from spanflow.qa_model.models.base import SpanModel, within


@dataclass(frozen=True)
class WordConfig:
    hidden: int
    dropout: float


class Text(NamedTuple):
    vectors: Tensor  # [rows, longest, dimensions]
    lengths: Tensor  # [rows]


class WordModel(SpanModel):
    layout = "shared"

    def __init__(self, config: WordConfig, tokenizer: WordTokenizer, vectors: Tensor) -> None:
        super().__init__()
        self.config, self.tokenizer = config, tokenizer
        self.embedding = nn.Embedding.from_pretrained(vectors, freeze=False, padding_idx=UNKNOWN)
        self.dropout = nn.Dropout(config.dropout)
        self.build(vectors.shape[1], config.hidden)

    @abstractmethod
    def build(self, dimensions: int, hidden: int) -> None: ...

    @abstractmethod
    def point(self, question: Text, passage: Text, passage_of: Tensor) -> tuple[Tensor, Tensor]:
        """Logits for the passage's tokens, [B, L, 2], and for a position outside it, [2]."""

    def forward(self, batch: Batch) -> Tensor:
        passage, passage_of = self._embed(batch.passages), torch.tensor(batch.passage_of, device=self.device)
        logits, outside = self.point(self._embed(batch.questions), passage, passage_of)
        real = within(passage.lengths[passage_of], logits.shape[1])
        logits = logits.float().masked_fill(~real[..., None], -torch.inf)
        return torch.cat([outside.float().expand(len(logits), 1, 2), logits], dim=1)

    def _embed(self, rows: list[Ints]) -> Text:
        lengths = [max(len(row), 1) for row in rows]
        ids = np.full((len(rows), max(lengths)), UNKNOWN)
        for padded, row in zip(ids, rows):
            padded[: len(row)] = row
        return Text(self.embedding(torch.from_numpy(ids).to(self.device)), torch.tensor(lengths, device=self.device))

    def word_embeddings(self) -> nn.Module:
        return self.embedding

    def save(self, folder: Path) -> None:
        write_json(folder / "config.json", asdict(self.config))
        weights = {name: value.cpu().clone() for name, value in self.state_dict().items()}
        save_file(weights, folder / "model.safetensors")

    @classmethod
    def load(cls, folder: Path) -> Self:
        weights = load_file(folder / "model.safetensors")
        config = WordConfig(**read_json(folder / "config.json"))
        model = cls(config, WordTokenizer.load(folder), weights["embedding.weight"])
        model.load_state_dict(weights)
        return model
