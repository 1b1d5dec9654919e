"""Telling each word whether the other text has it too, which a small model is slow to learn from vectors alone."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spanflow.qa_model.data.words import UNKNOWN

MATCHES = 3


@torch.no_grad()
def matches(rows: Tensor, other: Tensor, table: Tensor) -> Tensor:
    """For the words `rows`, [B, L], against the words `other`, [B, Q], as rows of the `table` of vectors: [B, L, 3].

    They are: whether the word is in the other text; the same, shared among its occurrences here; and its likeness to
    the closest word there. That is weighted by the word's place in the table, which has the commonest words first.
    """
    same = (rows[:, :, None] == other[:, None]) & (rows != UNKNOWN)[..., None]  # [B, L, Q]
    shared = same / same.sum(dim=1, keepdim=True).clamp(min=1)
    likeness = F.normalize(table[rows], dim=-1) @ F.normalize(table[other], dim=-1).mT
    rarity = other.log1p() / 10
    closest = (likeness.clamp(min=0) ** 2 * rarity[:, None]).amax(dim=2)
    return torch.stack([same.any(dim=2), shared.amax(dim=2), closest], dim=-1)
