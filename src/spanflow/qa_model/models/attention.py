"""Attention within each of the sequences that are packed into one row.

Both forms plug into transformers' attention interface, so the encoder's own layers run and its weights stay ordinary.
They take [1, heads, tokens, width] and give [1, tokens, heads, width]. Neither has dropout, as the kernel has none.
ModernBERT's local layers pass a `sliding_window`: a token then sees only those that are nearer than that.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import varlen

from spanflow.qa_model import devices
from spanflow.qa_model.models import sampled_backprop

_WIDTH_MULTIPLE, _MAX_WIDTH = 8, 256  # of a head, for the flash kernel


def attention_for(config: Any, device: torch.device) -> str | None:
    """The name under which transformers finds the form that suits `device`. None if it is better off with padding."""
    from transformers import AttentionInterface

    width = config.hidden_size // config.num_attention_heads
    if devices.has_flash_attention(device) and width % _WIDTH_MULTIPLE == 0 and width <= _MAX_WIDTH:
        attention = varlen_attention
    elif device.type == "cpu":
        attention = looped_attention
    else:
        return None
    AttentionInterface.register(attention.__name__, attention)
    return attention.__name__


def varlen_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, **given: Any
) -> tuple[Tensor, None]:
    """One call of the flash kernel, which takes only half precision."""
    boundaries, longest = given["boundaries"], given["longest"]
    reach = (given.get("sliding_window") or 0) - 1  # -1 is the whole sequence
    rows = [tensor[0].transpose(0, 1).bfloat16() for tensor in (query, key, value)]
    attended: Any = varlen.varlen_attn(
        rows[0],
        rows[1],
        rows[2],
        boundaries,
        boundaries,
        longest,
        longest,
        scale=given["scaling"],
        window_size=(reach, reach),
    )
    return attended[None].to(value.dtype), None


def looped_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, **given: Any
) -> tuple[Tensor, None]:
    """One call for each sequence, which costs a CPU nothing extra."""
    lengths = [length for length in given["boundaries"].diff().tolist() if length]
    queries, keys, values = (tensor.split(lengths, dim=2) for tensor in (query, key, value))
    thinned, attended = sampled_backprop.uses_sampled_backprop(module), []
    for length, q, k, v in zip(lengths, queries, keys, values):
        visible = _nearer_than(given.get("sliding_window"), length)
        if thinned and visible is None:
            result = sampled_backprop.attend(q, k, v, scale=given["scaling"])
        else:
            result = F.scaled_dot_product_attention(q, k, v, attn_mask=visible, scale=given["scaling"])
        attended.append(result.transpose(1, 2))
    return torch.cat(attended, dim=1), None


def _nearer_than(distance: int | None, length: int) -> Tensor | None:
    if distance is None or length <= distance:
        return None
    position = torch.arange(length)
    return (position[:, None] - position).abs() < distance
