"""Agarwal's model: each passage word attends to the question, and a second LSTM finds the end.

The report leaves open whether question and passage share an LSTM. Here they do, so that equal words start out alike.
"""

import torch
from torch import Tensor, nn

from spanflow.qa_model.models.base import length_mask
from spanflow.qa_model.models.lstm import MaskedLSTM
from spanflow.qa_model.models.word_model import Embedded, WordModel


class Affinity(WordModel):
    def build(self, inputs: int, hidden: int) -> None:
        self.encoder = MaskedLSTM(inputs, hidden, self.bidirectional)
        # The two halves of the report's one linear layer on [summary; state], each applied before it is copied.
        self.mix_summary = nn.Linear(self.encoder.width, hidden, bias=False)
        self.mix_state = nn.Linear(self.encoder.width, hidden)
        self.start = nn.Linear(hidden, 1)
        self.end_encoder = MaskedLSTM(hidden, hidden, self.bidirectional)
        self.end = nn.Linear(self.end_encoder.width, 1)
        self.outside = nn.Parameter(torch.zeros(2))

    def point(self, question: Embedded, passage: Embedded, passage_of: Tensor) -> tuple[Tensor, Tensor]:
        asked = self.dropout(self.encoder(*question))  # [B, Q, H]
        states = self.dropout(self.encoder(*passage))  # [P, L, H]

        affinity = states.index_select(0, passage_of) @ asked.mT  # [B, L, Q]
        real = length_mask(question.lengths, asked.shape[1])
        attention = affinity.masked_fill(~real[:, None], -torch.inf).softmax(dim=-1)
        mixed = attention @ self.mix_summary(asked) + self.mix_state(states).index_select(0, passage_of)  # [B, L, H]

        ending = self.end_encoder(mixed, passage.lengths[passage_of])
        return torch.cat([self.start(mixed), self.end(ending)], dim=-1), self.outside
