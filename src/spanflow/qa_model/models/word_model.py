"""What the LSTM models on word vectors share: the embedding and word features, padding, slot 0, saving and loading."""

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

_MATCH_FEATURES = 3  # what `match_features` gives for each word


@dataclass(frozen=True)
class WordConfig:
    """A word model's `config.json`. Each field is the `model.*` setting of the same name."""

    hidden: int
    dropout: float
    tokenizer: str = "nltk"
    bidirectional: bool | None = None
    match: bool = False
    layers: int = 1
    pool: int = 4
    rounds: int = 4


class Embedded(NamedTuple):
    """A padded batch of embedded texts."""

    vectors: Tensor  # [rows, longest, input_size]
    lengths: Tensor  # [rows]


class WordModel(SpanModel):
    """The base of the word models. A subclass makes its layers in `build`, and applies them in `span_logits`."""

    tokenizer: WordTokenizer
    bidirectional = False  # each subclass defaults to what its paper does, and the config can override that

    def __init__(self, config: WordConfig, tokenizer: WordTokenizer, vectors: Tensor) -> None:
        super().__init__()
        self.config = config
        self.tokenizer = tokenizer
        self.embedding = nn.Embedding.from_pretrained(vectors, freeze=False, padding_idx=UNKNOWN)
        self.dropout = nn.Dropout(config.dropout)
        self.layout = "padded" if config.match else "shared"  # match features make a passage differ for each question
        if config.bidirectional is not None:
            self.bidirectional = config.bidirectional

        input_size = vectors.shape[1] + tokenizer.shapes - 1
        if config.match:
            input_size += _MATCH_FEATURES
        self.build(input_size, config.hidden)

    @abstractmethod
    def build(self, input_size: int, hidden: int) -> None:
        """Create the layers above the embedding."""

    @abstractmethod
    def span_logits(self, question: Embedded, passage: Embedded, passage_of: Tensor) -> tuple[Tensor, Tensor]:
        """Return the start and end logits of the passage's tokens, [B, L, 2], and those of "no answer", [2].

        Question `i` is asked of passage `passage_of[i]`. In training, a decoder that works in rounds returns a start
        and an end logit for each round.
        """

    def forward(self, batch: Batch) -> Tensor:
        if self.config.match:
            batch = with_a_passage_per_question(batch)
        question_ids, question_lengths = self._pad(batch.questions)
        passage_ids, passage_lengths = self._pad(batch.passages)
        passage_of = torch.tensor(batch.passage_of, device=self.device)

        question = Embedded(self._embed(question_ids, other_ids=passage_ids), question_lengths)
        passage = Embedded(self._embed(passage_ids, other_ids=question_ids), passage_lengths)
        logits, null_logits = self.span_logits(question, passage, passage_of)

        is_real = length_mask(passage_lengths[passage_of], logits.shape[1])
        logits = logits.float().masked_fill(~is_real[..., None], -torch.inf)
        return torch.cat([null_logits.float().expand(len(logits), 1, -1), logits], dim=1)

    def _pad(self, texts: list[Ints]) -> tuple[Tensor, Tensor]:
        """Return the padded ids and the lengths. An empty text counts as one unknown word."""
        lengths = [max(len(text), 1) for text in texts]
        ids = np.full((len(texts), max(lengths)), UNKNOWN)
        for row, text in zip(ids, texts):
            row[: len(text)] = text
        return torch.from_numpy(ids).to(self.device), torch.tensor(lengths, device=self.device)

    def _embed(self, ids: Tensor, other_ids: Tensor) -> Tensor:
        """Return each token's vector, its shape (such as capitalised) as one-hot, and perhaps its match features.

        A token's id is `word * shapes + shape`. `other_ids` is the text to match against.
        """
        shapes = self.tokenizer.shapes
        words = ids // shapes
        features = [self.embedding(words), F.one_hot(ids % shapes, shapes)[..., 1:]]
        if self.config.match:
            features.append(match_features(words, other_ids // shapes, self.embedding.weight))
        return torch.cat(features, dim=-1)

    def word_embeddings(self) -> nn.Module:
        return self.embedding

    def save(self, folder: Path) -> None:
        write_json(folder / "config.json", asdict(self.config))
        weights = {name: value.cpu().clone() for name, value in self.state_dict().items()}
        save_file(weights, folder / "model.safetensors")

    @classmethod
    def load(cls, folder: Path, **config_overrides: Any) -> Self:
        weights = load_file(folder / "model.safetensors")
        saved_config = read_json(folder / "config.json")
        config = WordConfig(**(saved_config | config_overrides))
        tokenizer = WORD_TOKENIZERS[config.tokenizer].load(folder)
        model = cls(config, tokenizer, weights["embedding.weight"])
        model.load_state_dict(weights)
        return model


def with_a_passage_per_question(batch: Batch) -> Batch:
    """Return the same batch, with each shared passage repeated for every question that is asked of it."""
    passages = [batch.passages[index] for index in batch.passage_of]
    return Batch(batch.questions, passages, list(range(len(passages))))


@torch.no_grad()
def match_features(words: Tensor, other_words: Tensor, vectors: Tensor) -> Tensor:
    """Return features, [B, L, 3], that tell each of `words` [B, L] whether `other_words` [B, Q] has it too.

    A small model is slow to learn this from the vectors alone. Words are given as rows of `vectors`. The features are:
    whether the word is in the other text; the same, divided by how often it occurs in this text; and its similarity to
    the closest word there, weighted by that word's rarity.
    """
    is_known = words != UNKNOWN
    exact = (words[:, :, None] == other_words[:, None]) & is_known[..., None]  # [B, L, Q]
    per_occurrence = exact / exact.sum(dim=1, keepdim=True).clamp(min=1)
    cosine = F.normalize(vectors[words], dim=-1) @ F.normalize(vectors[other_words], dim=-1).mT
    rarity = other_words.log1p() / 10  # the table has the commonest words first
    closest = (cosine.clamp(min=0) ** 2 * rarity[:, None]).amax(dim=2)
    return torch.stack([exact.any(dim=2), per_occurrence.amax(dim=2), closest], dim=-1)
