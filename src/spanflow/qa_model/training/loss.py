"""The loss on the start and on the end."""

from dataclasses import dataclass
from typing import Generic, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spanflow.qa_model.models.packing import Array

_TEMPERATURE = 2.0
_HALF_COST = 4  # a guess this many tokens away costs half of what the furthest does


class Targets(NamedTuple, Generic[Array]):
    """What a batch should be answered with. K is 0 with no teacher. A row of zeros suits filler, and costs nothing."""

    slots: Array  # [B, 1 + K, 2]: the label's start and end, then those that the teacher finds likeliest
    teacher_logits: Array  # [B, K, 2]
    weight: Array  # of each window, []


@dataclass(frozen=True)
class Loss:
    """The loss that the settings ask for."""

    padded_to: int | None = None
    distance: float = 0.0
    teacher_weight: float = 0.0

    def __call__(self, logits: Tensor, targets: Targets[Tensor]) -> Tensor:
        """The start loss and the end loss, [2]."""
        losses = span_loss(logits, targets.slots[:, 0], self.padded_to, self.distance)
        if self.teacher_weight:
            taught = distillation_loss(logits, targets.slots[:, 1:], targets.teacher_logits)
            losses = losses.lerp(taught, self.teacher_weight)
        return targets.weight * losses


def span_loss(logits: Tensor, labels: Tensor, padded_to: int | None, distance: float = 0.0) -> Tensor:
    """Cross-entropy summed over the batch, [2]. Takes labels [B, 2] and logits [B, 1 + L, 2], or such a pair for each
    round of a decoder, over which it takes the mean.

    Hicks masks only after the loss, so the padding up to `padded_to` competes with the real tokens. Its positions
    all share the logit of slot 0, so counting that slot once for each gives the same loss without computing them.
    """
    rounds = logits.shape[2] // 2
    labels = labels.repeat(1, rounds)
    if padded_to:
        padding = (padded_to - (logits[:, 1:, :1] > -torch.inf).sum(dim=1, keepdim=True)).clamp(min=1)
        logits = torch.cat([logits[:, :1] + padding.log(), logits[:, 1:]], dim=1)
    losses = F.cross_entropy(logits, labels, reduction="none")
    if distance:
        losses = losses + distance * _expected_distance(logits, labels)
    return losses.sum(dim=0).view(rounds, 2).mean(dim=0)


def distillation_loss(logits: Tensor, slots: Tensor, teachers: Tensor) -> Tensor:
    """Cross-entropy against the logits `teachers` that a teacher gives these `slots`, both [B, K, 2], softened."""
    rounds = logits.shape[2] // 2
    own = (logits / _TEMPERATURE).log_softmax(dim=1).gather(1, slots.repeat(1, 1, rounds))
    losses = -(teachers / _TEMPERATURE).softmax(dim=1).repeat(1, 1, rounds) * own
    return _TEMPERATURE**2 * losses.sum(dim=(0, 1)).view(rounds, 2).mean(dim=0)


def _expected_distance(logits: Tensor, labels: Tensor) -> Tensor:
    """Hicks's distance, counted in tokens, drowned his cross-entropy. This one levels off, and never passes 1."""
    slots, labels = torch.arange(logits.shape[1], device=logits.device)[:, None], labels[:, None]
    away = (slots - labels).abs()
    cost = torch.where((slots == 0) != (labels == 0), 1.0, away / (away + _HALF_COST))  # "no answer" is near nothing
    return (logits.softmax(dim=1) * cost).sum(dim=1)
