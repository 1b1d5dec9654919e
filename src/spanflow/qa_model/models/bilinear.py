"""The `bilinear` architecture, from Hicks's report (see docs/models.md)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanflow.qa_model.models.lstm import MaskedLSTM
from spanflow.qa_model.models.word_model import Embedded, WordModel


class Bilinear(WordModel):
    """Each passage state is scaled by its bilinear similarity to the question, and two small MLPs score the result."""

    bidirectional = True

    def build(self, input_size: int, hidden: int) -> None:
        self.encoder = MaskedLSTM(input_size, hidden, bidirectional=self.bidirectional)
        width = self.encoder.width
        self.similarity = nn.Linear(width, width, bias=False)
        self.start = Head(width, hidden, self.dropout)
        self.end = Head(width, hidden, self.dropout)

    def span_logits(self, question: Embedded, passage: Embedded, passage_of: Tensor) -> tuple[Tensor, Tensor]:
        rows = torch.arange(len(passage_of), device=passage_of.device)
        question_states = self.encoder(question.vectors, question.lengths)
        forward_states, backward_states = question_states.tensor_split([self.config.hidden], dim=-1)
        final_states = [forward_states[rows, question.lengths - 1], backward_states[:, 0]]
        summary = self.dropout(torch.cat(final_states, dim=-1))  # [B, 2H]
        states = self.dropout(self.encoder(passage.vectors, passage.lengths))  # [P, L, 2H]

        all_pairs = F.normalize(states, dim=-1) @ self.similarity(F.normalize(summary, dim=-1)).T  # [P, L, B]
        similarity = all_pairs[passage_of, :, rows]  # [B, L]

        start_logits = self.start(states, similarity, passage_of)
        end_logits = self.end(states, similarity, passage_of)
        logits = torch.cat([start_logits, end_logits], dim=-1)
        return logits, torch.cat([self.start.padding_logit(), self.end.padding_logit()])


class Head(nn.Module):
    """A two-layer MLP that scores each scaled passage state as the start, or as the end."""

    def __init__(self, width: int, hidden: int, dropout: nn.Dropout) -> None:
        super().__init__()
        self.inner = nn.Linear(width, hidden)
        self.outer = nn.Sequential(nn.Tanh(), dropout, nn.Linear(hidden, 1))

    def forward(self, states: Tensor, similarity: Tensor, passage_of: Tensor) -> Tensor:
        """Return the logits, [B, L, 1].

        W (similarity * state) is computed as similarity * (W state): once for each passage, not for each question.
        """
        projected = F.linear(states, self.inner.weight).index_select(0, passage_of)  # [B, L, H]
        return self.outer(torch.addcmul(self.inner.bias, similarity[..., None], projected))

    def padding_logit(self) -> Tensor:
        """Return the logit of a zero state, which is what all padding has in the report. It serves as "no answer"."""
        return self.outer(self.inner.bias)
