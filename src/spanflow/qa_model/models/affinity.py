"""The `affinity` architecture, from Agarwal's report (see docs/models.md).

The report leaves open whether question and passage share an LSTM. Here they do, so that equal words start out alike.
"""

import torch
from torch import Tensor, nn

from spanflow.qa_model.models.base import length_mask
from spanflow.qa_model.models.lstm import MaskedLSTM
from spanflow.qa_model.models.word_model import Embedded, WordModel


class Affinity(WordModel):
    """Each passage word attends to the question. A linear layer then finds the start, and a second LSTM the end."""

    def build(self, input_size: int, hidden: int) -> None:
        self.encoder = MaskedLSTM(input_size, hidden, bidirectional=self.bidirectional)
        # The report has one linear layer on [question summary; passage state]. It is split in two here, so that each
        # half is applied before its input is repeated for every passage word or every question.
        self.mix_summary = nn.Linear(self.encoder.width, hidden, bias=False)
        self.mix_state = nn.Linear(self.encoder.width, hidden)
        self.start = nn.Linear(hidden, 1)
        self.end_encoder = MaskedLSTM(hidden, hidden, bidirectional=self.bidirectional)
        self.end = nn.Linear(self.end_encoder.width, 1)
        self.outside = nn.Parameter(torch.zeros(2))  # the no-answer logits

    def span_logits(self, question: Embedded, passage: Embedded, passage_of: Tensor) -> tuple[Tensor, Tensor]:
        question_states = self.dropout(self.encoder(question.vectors, question.lengths))  # [B, Q, H]
        passage_states = self.dropout(self.encoder(passage.vectors, passage.lengths))  # [P, L, H]

        affinity = passage_states.index_select(0, passage_of) @ question_states.mT  # [B, L, Q]
        question_mask = length_mask(question.lengths, question_states.shape[1])
        attention = affinity.masked_fill(~question_mask[:, None], -torch.inf).softmax(dim=-1)
        summaries = attention @ self.mix_summary(question_states)
        mixed = summaries + self.mix_state(passage_states).index_select(0, passage_of)  # [B, L, H]

        end_states = self.end_encoder(mixed, passage.lengths[passage_of])
        return torch.cat([self.start(mixed), self.end(end_states)], dim=-1), self.outside
