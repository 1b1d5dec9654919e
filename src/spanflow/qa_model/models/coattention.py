"""The `coattention` architecture: Xiong, Zhong and Socher's Dynamic Coattention Network."""

import torch
from torch import Tensor, nn

from spanflow.qa_model.models.base import length_mask
from spanflow.qa_model.models.lstm import MaskedLSTM
from spanflow.qa_model.models.word_model import Embedded, WordModel


class Coattention(WordModel):
    """The question and the passage attend to each other, and a decoder then revises its guess over several rounds."""

    def build(self, input_size: int, hidden: int) -> None:
        self.encoder = MaskedLSTM(input_size, hidden, bidirectional=self.bidirectional)
        width = self.encoder.width
        self.sentinels = nn.Parameter(torch.zeros(2, width))  # one for each text, for a word that attends to nothing
        self.project = nn.Linear(width, width)
        self.fusion = nn.ModuleList([MaskedLSTM(3 * width, hidden, bidirectional=True)])
        for _ in range(self.config.layers - 1):
            self.fusion.append(MaskedLSTM(2 * hidden, hidden, bidirectional=True))
        self.cell = nn.LSTMCell(4 * hidden, hidden)
        self.start = HighwayMaxout(hidden, self.config.pool)
        self.end = HighwayMaxout(hidden, self.config.pool)
        self.outside = nn.Parameter(torch.zeros(2))  # the no-answer logits

    def span_logits(self, question: Embedded, passage: Embedded, passage_of: Tensor) -> tuple[Tensor, Tensor]:
        lengths = passage.lengths[passage_of]
        passage_states = self.dropout(self.encoder(passage.vectors, passage.lengths)).index_select(0, passage_of)
        question_states = self.dropout(self.encoder(question.vectors, question.lengths))
        coattended = self.coattend(question_states, question.lengths, passage_states, lengths)

        first_layer, *residual_layers = self.fusion
        fused = self.dropout(first_layer(coattended, lengths))
        for layer in residual_layers:
            fused = self.dropout(layer(fused, lengths)) + fused

        round_logits = self.decode(fused, length_mask(lengths, fused.shape[1]))
        if self.training:  # the loss is taken on every round
            return torch.cat(round_logits, dim=-1), self.outside.repeat(len(round_logits))
        return round_logits[-1], self.outside

    def coattend(
        self, question_states: Tensor, question_lengths: Tensor, passage_states: Tensor, passage_lengths: Tensor
    ) -> Tensor:
        """Return each passage state joined with its summary of the question, [B, L, 3 * width]."""
        passage_sentinel, question_sentinel = self.sentinels
        passage = _prepend(passage_sentinel, passage_states)
        question = self.project(_prepend(question_sentinel, question_states)).tanh()
        passage_mask = length_mask(passage_lengths + 1, passage.shape[1])
        question_mask = length_mask(question_lengths + 1, question.shape[1])

        affinity = passage @ question.mT  # [B, 1 + L, 1 + Q]
        over_passage = affinity.masked_fill(~passage_mask[..., None], -torch.inf).softmax(dim=1)
        over_question = affinity.masked_fill(~question_mask[:, None], -torch.inf).softmax(dim=2)
        summaries = torch.cat([question, over_passage.mT @ passage], dim=-1)  # [B, 1 + Q, 2 * width]
        return torch.cat([passage_states, over_question[:, 1:] @ summaries], dim=-1)

    def decode(self, fused: Tensor, mask: Tensor) -> list[Tensor]:
        """Return the logits after each round, each [B, L, 2].

        A round guesses the start and then the end, given the previous guess. A question whose guess did not change
        is no longer active: it drops out of later rounds, and keeps its logits.
        """
        heads = [self.start, self.end]
        projections = [head.first_of_position(fused) for head in heads]
        active = torch.arange(len(fused), device=fused.device)
        guess = torch.zeros(len(fused), 2, dtype=torch.long, device=fused.device)  # each active row's start and end
        logits = fused.new_zeros(*mask.shape, 2, dtype=torch.float)
        state = None
        round_logits = []
        for _ in range(self.config.rounds):
            if len(active) == 0:
                round_logits.append(logits)
                continue
            previous_guess = guess
            hidden, cell = self.cell(_states_at(fused, active, guess), state)
            scores = []
            for edge, head in enumerate(heads):
                context = torch.cat([hidden, _states_at(fused, active, guess)], dim=1)
                edge_scores = head(projections[edge], context)
                scores.append(edge_scores)
                guess = guess.clone()  # the backward pass needs the old one as it was
                guess[:, edge] = edge_scores.masked_fill(~mask[active], -torch.inf).argmax(dim=1)
            logits = logits.index_copy(0, active, torch.stack(scores, dim=-1).float())
            round_logits.append(logits)

            state = (hidden, cell)
            changed = (guess != previous_guess).any(dim=1).nonzero()[:, 0]
            if len(changed) < len(active):
                active = active[changed]
                guess = guess[changed]
                state = (hidden[changed], cell[changed])
                projections = [projection.index_select(0, changed) for projection in projections]
        return round_logits


class HighwayMaxout(nn.Module):
    """Scores every position as the start, or as the end, given the decoder's state and its current guess."""

    def __init__(self, hidden: int, pool: int) -> None:
        super().__init__()
        self.pool = pool
        self.guess = nn.Linear(5 * hidden, hidden, bias=False)
        # The paper's first layer, on [position; guess], split in two. The first half is the same in every round.
        self.first_of_position = nn.Linear(2 * hidden, pool * hidden)
        self.first_of_guess = nn.Linear(hidden, pool * hidden, bias=False)
        self.second = nn.Linear(hidden, pool * hidden)
        self.score = nn.Linear(2 * hidden, pool)

    def forward(self, projected_positions: Tensor, context: Tensor) -> Tensor:
        """Return the logits, [B, L].

        `projected_positions` is `first_of_position` of the passage. `context` is the decoder's state, joined with the
        passage's states at the guessed start and end.
        """
        projected_guess = self.first_of_guess(self.guess(context).tanh())
        first = self._maxout(projected_positions + projected_guess[:, None])
        second = self._maxout(self.second(first))
        return self.score(torch.cat([first, second], dim=-1)).amax(dim=-1)

    def _maxout(self, x: Tensor) -> Tensor:
        """Map [..., pool * H] to [..., H] by taking the maximum over the pool.

        It is written as max pooling of a channels-last image, the only form whose gradient is fast on a CPU.
        """
        image = x.view(-1, self.pool, 1, x.shape[-1] // self.pool).permute(0, 3, 1, 2)
        return nn.functional.max_pool2d(image, (self.pool, 1)).view(*x.shape[:-1], -1)


def _prepend(sentinel: Tensor, states: Tensor) -> Tensor:
    return torch.cat([sentinel.expand(len(states), 1, -1), states], dim=1)


def _states_at(fused: Tensor, rows: Tensor, guess: Tensor) -> Tensor:
    """Return the states at each row's guessed start and end, side by side."""
    return fused[rows[:, None], guess].flatten(1)
