"""The training loss: cross-entropy on the answer's start and end, with optional distance and distillation terms.

Logits are [B, 1 + L, 2], over slots: slot 0 means "no answer in this window", and slot i is the window's i-th token.
A model whose decoder works in R rounds (coattention) gives [B, 1 + L, 2 * R], and each loss is the mean over rounds.

The windows of one question share one softmax (Clark and Gardner's shared normalization), so that their logits compare.
"""

from dataclasses import dataclass
from typing import Generic, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spanflow.qa_model.models.packing import Array

_DISTILLATION_TEMPERATURE = 2.0
_HALF_COST_DISTANCE = 4  # a guess this many tokens away costs half as much as the furthest


class Targets(NamedTuple, Generic[Array]):
    """The labels of a batch, and the teacher's top K slots (K is 0 with no teacher).

    A filler sequence takes a row of zeros, which adds nothing to the loss.
    """

    slots: Array  # [B, A + K, 2]: the start and end of A accepted answers, then the teacher's likeliest
    teacher_logits: Array  # [B, K, 2]
    questions: Array  # [B]: a number above 0, which is the same for the windows of one question
    weight: Array  # a scalar: the weight of each question in the loss


@dataclass(frozen=True)
class Loss:
    """The complete loss. See `span_loss` for the first two fields."""

    padded_to: int | None = None
    distance_weight: float = 0.0
    teacher_weight: float = 0.0
    answers: int = 1  # A, in `Targets.slots`

    def __call__(self, logits: Tensor, targets: Targets[Tensor]) -> Tensor:
        """Return the start loss and the end loss, [2]."""
        labels = likeliest_answer(logits, targets.slots[:, : self.answers])
        same_question = targets.questions[:, None] == targets.questions
        losses = span_loss(logits, labels, self.padded_to, self.distance_weight, same_question)
        losses = losses * _shares_of_question(labels, same_question)[:, None]
        if self.teacher_weight:
            teacher_losses = distillation_loss(logits, targets.slots[:, self.answers :], targets.teacher_logits)
            losses = losses.lerp(teacher_losses / same_question.sum(dim=1, keepdim=True), self.teacher_weight)
        return targets.weight * losses.sum(dim=0)


def _with_other_windows(logits: Tensor, same_question: Tensor) -> Tensor:
    """Return logits whose softmax in each window is the softmax over all the windows of its question.

    A last slot stands for the tokens of the other windows. Slot 0 is that of the window that is surest to hold the
    answer, as it is when a reader decides whether to abstain.
    """
    lowest = torch.finfo(logits.dtype).min  # in place of -inf, whose gradient would be NaN
    is_other = same_question & ~torch.eye(len(logits), dtype=torch.bool, device=logits.device)
    window_totals = logits[:, 1:].clamp(min=lowest).logsumexp(dim=1)
    other_windows = torch.where(is_other[:, :, None], window_totals, lowest).logsumexp(dim=1, keepdim=True)
    other_windows = torch.where(is_other.any(dim=1)[:, None, None], other_windows, -torch.inf)

    surest = torch.where(same_question, logits[:, 0].sum(dim=1), torch.inf).argmin(dim=1)
    return torch.cat([logits[:, :1].index_select(0, surest), logits[:, 1:], other_windows], dim=1)


def _shares_of_question(labels: Tensor, same_question: Tensor) -> Tensor:
    """Return each window's share of its question's loss. Windows without the answer have none, unless all are."""
    has_answer = labels[:, 0] > 0
    counts = has_answer | ~(same_question & has_answer).any(dim=1)
    return counts / (same_question & counts).sum(dim=1)


def likeliest_answer(logits: Tensor, answers: Tensor) -> Tensor:
    """Of each window's accepted `answers`, [B, A, 2], return the one that the model prefers, [B, 2] (hard EM).

    Any of them would be scored as right, so the model is not pushed from one to another. After the first, an answer
    with an end in slot 0 is not in the window.
    """
    if answers.shape[1] == 1:
        return answers[:, 0]
    answers = torch.where((answers > 0).all(dim=2, keepdim=True), answers, answers[:, :1])
    best = logits.detach()[:, :, -2:].gather(1, answers).sum(dim=2).argmax(dim=1)
    return answers.gather(1, best[:, None, None].expand(-1, 1, 2))[:, 0]


def span_loss(
    logits: Tensor,
    labels: Tensor,
    padded_to: int | None = None,
    distance_weight: float = 0.0,
    same_question: Tensor | None = None,
) -> Tensor:
    """Return the cross-entropy of the start and of the end against `labels`, both [B, 2].

    `same_question`, [B, B], says which windows share a softmax. By default each has its own.

    `padded_to` reproduces Hicks's bilinear model, which masks only after the loss: padding up to that length competes
    with the real tokens in the softmax. All padding has the logit of slot 0, so counting that slot once for each
    padded position gives the same loss without computing them.
    """
    rounds = logits.shape[2] // 2
    labels = labels.repeat(1, rounds)
    if padded_to:
        real_tokens = (logits[:, 1:, :1] > -torch.inf).sum(dim=1, keepdim=True)
        padding = (padded_to - real_tokens).clamp(min=1)
        logits = torch.cat([logits[:, :1] + padding.log(), logits[:, 1:]], dim=1)
    shared_logits = logits if same_question is None else _with_other_windows(logits, same_question)
    losses = F.cross_entropy(shared_logits, labels, reduction="none")
    if distance_weight:
        losses = losses + distance_weight * _expected_distance(logits, labels)
    return losses.unflatten(1, (rounds, 2)).mean(dim=1)


def distillation_loss(logits: Tensor, teacher_slots: Tensor, teacher_logits: Tensor) -> Tensor:
    """Return the cross-entropy against the teacher's softened distribution over its top K slots, [B, 2].

    `teacher_slots` and `teacher_logits` are both [B, K, 2].
    """
    rounds = logits.shape[2] // 2
    student_log_probs = (logits / _DISTILLATION_TEMPERATURE).log_softmax(dim=1)
    student_log_probs = student_log_probs.gather(1, teacher_slots.repeat(1, 1, rounds))
    teacher_probs = (teacher_logits / _DISTILLATION_TEMPERATURE).softmax(dim=1).repeat(1, 1, rounds)
    losses = -teacher_probs * student_log_probs
    return _DISTILLATION_TEMPERATURE**2 * losses.sum(dim=1).unflatten(1, (rounds, 2)).mean(dim=1)


def _expected_distance(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the expected cost, from 0 to 1, of how far the predicted slot is from the label.

    The cost levels off with distance. A plain count of tokens, as Hicks tried, swamps the cross-entropy.
    """
    slots = torch.arange(logits.shape[1], device=logits.device)[:, None]
    labels = labels[:, None]
    distance = (slots - labels).abs()
    only_one_is_no_answer = (slots == 0) != (labels == 0)
    cost = torch.where(only_one_is_no_answer, 1.0, distance / (distance + _HALF_COST_DISTANCE))
    return (logits.softmax(dim=1) * cost).sum(dim=1)
