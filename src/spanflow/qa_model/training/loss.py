"""Cross-entropy on the start and on the end."""

import torch
import torch.nn.functional as F
from torch import Tensor


def span_loss(logits: Tensor, labels: Tensor, padded_to: int | None) -> Tensor:
    """Summed over the batch, [2]. Takes logits [B, 1 + L, 2] and labels [B, 2].

    Hicks masks only after the loss, so the padding up to `padded_to` competes with the real tokens. Its positions
    all share the logit of slot 0, so counting that slot once for each gives the same loss without computing them.
    """
    if padded_to:
        padding = (padded_to - (logits[:, 1:, :1] > -torch.inf).sum(dim=1, keepdim=True)).clamp(min=1)
        logits = torch.cat([logits[:, :1] + padding.log(), logits[:, 1:]], dim=1)
    return F.cross_entropy(logits, labels, reduction="none").sum(dim=0)
