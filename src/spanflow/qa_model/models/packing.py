"""Attention for sequences laid end to end in one row, so that no arithmetic is spent on padding.

It plugs into transformers' attention interface: the encoder's own layers run, and its weights stay ordinary.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanflow.qa_model.models import thinning
from spanflow.qa_model.models.base import within


class Row:
    """The sequences of one forward pass. Attention is from [1, heads, tokens, width] to [1, tokens, heads, width]."""

    def __init__(self, lengths: list[int], device: torch.device) -> None:
        self.lengths, self.device = lengths, device

    def attend_in_turn(self, query: Tensor, key: Tensor, value: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        """One call per sequence."""
        sequences = zip(*(each.split(self.lengths, dim=2) for each in (query, key, value)))
        return torch.cat([attend(*each).transpose(1, 2) for each in sequences], dim=1)

    def attend_at_once(self, query: Tensor, key: Tensor, value: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        """The same in one masked call, for a GPU, where a launch costs more than padding this one operation."""
        real, token, kept = self._padding
        query, key, value = (each[0].transpose(0, 1)[token].transpose(1, 2) for each in (query, key, value))
        return attend(query, key, value, real[:, None, None]).transpose(1, 2).flatten(0, 1)[kept][None]

    @cached_property
    def _padding(self) -> list[Tensor]:
        """Worked out on the host and sent once for all the layers, so that nothing waits for the device."""
        sizes, longest = torch.tensor(self.lengths), max(self.lengths)
        real = within(sizes, longest)
        token = ((sizes.cumsum(0) - sizes)[:, None] + torch.arange(longest)) * real
        kept = real.flatten().nonzero().squeeze(1)
        return [each.to(self.device, non_blocking=self.device.type == "cuda") for each in (real, token, kept)]


def packed_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, *, row: Row, **given: Any
) -> tuple[Tensor, None]:
    attend: Callable[..., Tensor] = partial(F.scaled_dot_product_attention, dropout_p=given["dropout"])
    if thinning.is_thinned(module) and not given["dropout"]:
        attend = thinning.attend
    arrange = row.attend_in_turn if query.is_cpu else row.attend_at_once
    return arrange(query, key, value, partial(attend, scale=given["scaling"])), None
