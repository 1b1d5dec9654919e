"""Xiong, Zhong and Socher's Dynamic Coattention Network: each text attends to the other, and the answer is revised."""

import torch
from torch import Tensor, nn

from spanflow.qa_model.models.base import length_mask
from spanflow.qa_model.models.lstm import MaskedLSTM
from spanflow.qa_model.models.word_model import Embedded, WordModel


class HighwayMaxout(nn.Module):
    """Scores every position as the start, or as the end, given the decoder's state and its current guess."""

    def __init__(self, hidden: int, pool: int) -> None:
        super().__init__()
        self.pool = pool
        self.guess = nn.Linear(5 * hidden, hidden, bias=False)
        # The two halves of one layer on [position; guess]. The first is the same in every round.
        self.first_of_position = nn.Linear(2 * hidden, pool * hidden)
        self.first_of_guess = nn.Linear(hidden, pool * hidden, bias=False)
        self.second = nn.Linear(hidden, pool * hidden)
        self.score = nn.Linear(2 * hidden, pool)

    def forward(self, positions: Tensor, guess: Tensor) -> Tensor:
        """From `first_of_position` of the passage and [state; start; end], the logits [B, L]."""
        first = self._maxout(positions + self.first_of_guess(self.guess(guess).tanh())[:, None])
        second = self._maxout(self.second(first))
        return self.score(torch.cat([first, second], dim=-1)).amax(dim=-1)

    def _maxout(self, x: Tensor) -> Tensor:
        """As pooling over a channels-last image, the one way that a CPU does quickly with its gradient."""
        image = x.view(-1, self.pool, 1, x.shape[-1] // self.pool).permute(0, 3, 1, 2)
        return nn.functional.max_pool2d(image, (self.pool, 1)).view(*x.shape[:-1], -1)


class Coattention(WordModel):
    def build(self, inputs: int, hidden: int) -> None:
        self.encoder = MaskedLSTM(inputs, hidden, self.bidirectional)
        width = self.encoder.width
        self.sentinels = nn.Parameter(torch.zeros(2, width))
        self.project = nn.Linear(width, width)
        widths = [3 * width] + [2 * hidden] * (self.config.layers - 1)
        self.fusion = nn.ModuleList(MaskedLSTM(each, hidden, bidirectional=True) for each in widths)
        self.cell = nn.LSTMCell(4 * hidden, hidden)
        self.start, self.end = HighwayMaxout(hidden, self.config.pool), HighwayMaxout(hidden, self.config.pool)
        self.outside = nn.Parameter(torch.zeros(2))

    def point(self, question: Embedded, passage: Embedded, passage_of: Tensor) -> tuple[Tensor, Tensor]:
        lengths = passage.lengths[passage_of]
        states = self.dropout(self.encoder(*passage)).index_select(0, passage_of)
        fused = self.coattend(self.dropout(self.encoder(*question)), question.lengths, states, lengths)
        for depth, layer in enumerate(self.fusion):
            fused = self.dropout(layer(fused, lengths)) + (fused if depth else 0)
        rounds = self.decode(fused, length_mask(lengths, fused.shape[1]))
        return (
            (torch.cat(rounds, dim=-1), self.outside.repeat(len(rounds)))
            if self.training
            else (rounds[-1], self.outside)
        )

    def coattend(self, asked: Tensor, asked_lengths: Tensor, states: Tensor, lengths: Tensor) -> Tensor:
        """Each passage state with its summary of the question, [B, L, 3 * width]. The sentinels stand first."""
        d, q = (torch.cat([s.expand(len(x), 1, -1), x], dim=1) for s, x in zip(self.sentinels, (states, asked)))
        q = self.project(q).tanh()
        affinity = d @ q.mT  # [B, 1 + L, 1 + Q]
        over_passage = affinity.masked_fill(~length_mask(lengths + 1, d.shape[1])[..., None], -torch.inf).softmax(dim=1)
        over_question = affinity.masked_fill(~length_mask(asked_lengths + 1, q.shape[1])[:, None], -torch.inf).softmax(
            dim=2
        )
        summaries = torch.cat([q, over_passage.mT @ d], dim=-1)  # [B, 1 + Q, 2 * width]
        return torch.cat([states, over_question[:, 1:] @ summaries], dim=-1)

    def decode(self, fused: Tensor, real: Tensor) -> list[Tensor]:
        """The logits after each round, [B, L, 2]. A question whose guess did not move keeps its logits."""
        heads = self.start, self.end
        positions = [head.first_of_position(fused) for head in heads]
        moving = torch.arange(len(fused), device=fused.device)
        guess = torch.zeros(len(fused), 2, dtype=torch.long, device=fused.device)
        logits, state, rounds = fused.new_zeros(*real.shape, 2, dtype=torch.float), None, []
        for _ in range(self.config.rounds):
            if len(moving):
                before, scores = guess, []
                state = self.cell(fused[moving[:, None], guess].flatten(1), state)
                for edge, (head, each) in enumerate(zip(heads, positions)):
                    scores.append(head(each, torch.cat([state[0], fused[moving[:, None], guess].flatten(1)], dim=1)))
                    guess = guess.clone()
                    guess[:, edge] = scores[-1].masked_fill(~real[moving], -torch.inf).argmax(dim=1)
                logits = logits.index_copy(0, moving, torch.stack(scores, dim=-1).float())
                if len(moved := (guess != before).any(dim=1).nonzero()[:, 0]) < len(moving):
                    moving, guess, state = moving[moved], guess[moved], (state[0][moved], state[1][moved])
                    positions = [each.index_select(0, moved) for each in positions]
            rounds.append(logits)
        return rounds
