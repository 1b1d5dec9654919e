"""Hicks's model: each passage state is scaled by its bilinear similarity to the question.

The heads' first layer is linear, so W(a c) is computed as a (W c): once per passage, not once per question.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanflow.qa_model.models.lstm import MaskedLSTM
from spanflow.qa_model.models.word_model import Embedded, WordModel


class Head(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: nn.Dropout) -> None:
        super().__init__()
        self.inner = nn.Linear(width, hidden)
        self.outer = nn.Sequential(nn.Tanh(), dropout, nn.Linear(hidden, 1))

    def forward(self, states: Tensor, similarity: Tensor, passage_of: Tensor) -> Tensor:
        projected = F.linear(states, self.inner.weight).index_select(0, passage_of)  # [B, L, H]
        return self.outer(torch.addcmul(self.inner.bias, similarity[..., None], projected))

    def on_padding(self) -> Tensor:
        """Padding has the zero state, so all of it gets this one logit."""
        return self.outer(self.inner.bias)


class Bilinear(WordModel):
    bidirectional = True

    def build(self, inputs: int, hidden: int) -> None:
        self.encoder = MaskedLSTM(inputs, hidden, self.bidirectional)
        width = self.encoder.width
        self.similarity = nn.Linear(width, width, bias=False)
        self.start, self.end = Head(width, hidden, self.dropout), Head(width, hidden, self.dropout)

    def point(self, question: Embedded, passage: Embedded, passage_of: Tensor) -> tuple[Tensor, Tensor]:
        rows = torch.arange(len(passage_of), device=passage_of.device)
        forwards, backwards = self.encoder(*question).tensor_split([self.config.hidden], dim=-1)
        summary = self.dropout(torch.cat([forwards[rows, question.lengths - 1], backwards[:, 0]], dim=-1))  # [B, 2H]
        states = self.dropout(self.encoder(*passage))  # [P, L, 2H]

        every_pair = F.normalize(states, dim=-1) @ self.similarity(F.normalize(summary, dim=-1)).T  # [P, L, B]
        similarity = every_pair[passage_of, :, rows]  # [B, L]

        heads = self.start, self.end
        logits = torch.cat([head(states, similarity, passage_of) for head in heads], dim=-1)
        return logits, torch.cat([head.on_padding() for head in heads])
