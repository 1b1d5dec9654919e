"""Attention for sequences laid end to end in one row, so that no arithmetic is spent on padding.

It plugs into transformers' attention interface: the encoder's own layers run, and its weights stay ordinary.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanflow.qa_model.models.base import within

# Families with absolute positions and full attention, each tested against its padded self.
FAMILIES = {"bert", "distilbert", "electra", "roberta", "xlm-roberta"}
_COUNT_FROM_PADDING = {"roberta", "xlm-roberta"}


def first_position(config: Any) -> int:
    return config.pad_token_id + 1 if config.model_type in _COUNT_FROM_PADDING else 0


def attend_in_turn(query: Tensor, key: Tensor, value: Tensor, lengths: list[int], **options: Any) -> Tensor:
    """One call per sequence. Takes [1, heads, tokens, width] and gives [1, tokens, heads, width]."""
    sequences = zip(*(each.split(lengths, dim=2) for each in (query, key, value)))
    return torch.cat([F.scaled_dot_product_attention(*each, **options).transpose(1, 2) for each in sequences], dim=1)


def attend_at_once(query: Tensor, key: Tensor, value: Tensor, lengths: list[int], **options: Any) -> Tensor:
    """The same in one masked call, for a GPU, where a launch costs more than padding this one operation."""
    sizes = torch.tensor(lengths)
    real = within(sizes, max(lengths))
    token = ((sizes.cumsum(0) - sizes)[:, None] + torch.arange(max(lengths))) * real
    kept = real.flatten().nonzero().squeeze(1)
    real, token, kept = (each.to(query.device, non_blocking=True) for each in (real, token, kept))
    query, key, value = (each[0].transpose(0, 1)[token].transpose(1, 2) for each in (query, key, value))
    padded = F.scaled_dot_product_attention(query, key, value, real[:, None, None], **options)
    return padded.transpose(1, 2).flatten(0, 1)[kept][None]


def packed_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, *, lengths: list[int], **given: Any
) -> tuple[Tensor, None]:
    attend = attend_in_turn if query.is_cpu else attend_at_once
    return attend(query, key, value, lengths, dropout_p=given["dropout"], scale=given["scaling"]), None
