"""Attention for packed sequences, in which a token attends only within its own sequence. One form is for CUDA and one
for the CPU.

Both forms plug into transformers' attention interface, so the encoder's own layers run and its weights stay ordinary.
They take [1, heads, tokens, width] and give [1, tokens, heads, width]. Neither has dropout: the flash kernel has none.
ModernBERT's local layers pass a `sliding_window`: a token then sees only those that are nearer than that.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import varlen

from spanflow.qa_model import devices
from spanflow.qa_model.models import sampled_backprop

# What the flash kernel accepts.
_HEAD_WIDTH_MULTIPLE = 8
_MAX_HEAD_WIDTH = 256


def packed_attention_for(config: Any, device: torch.device) -> str | None:
    """Register the form that suits `device` with transformers, and return its name, or None if padding is better."""
    from transformers import AttentionInterface

    head_width = config.hidden_size // config.num_attention_heads
    fits_flash_kernel = head_width % _HEAD_WIDTH_MULTIPLE == 0 and head_width <= _MAX_HEAD_WIDTH
    if devices.has_flash_attention(device) and fits_flash_kernel:
        attention = varlen_attention
    elif device.type == "cpu":
        attention = looped_attention
    else:
        return None
    AttentionInterface.register(attention.__name__, attention)
    return attention.__name__


def varlen_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, **kwargs: Any
) -> tuple[Tensor, None]:
    """Attend with one call of the flash kernel, which takes only half precision."""
    boundaries = kwargs["boundaries"]
    longest = kwargs["longest"]
    sliding_window = kwargs.get("sliding_window")
    reach = sliding_window - 1 if sliding_window else -1  # -1 is the whole sequence
    q, k, v = (tensor[0].transpose(0, 1).bfloat16() for tensor in (query, key, value))
    # The boundaries and the longest length are each given twice: for the queries, and for the keys.
    attended: Any = varlen.varlen_attn(
        q, k, v, boundaries, boundaries, longest, longest, scale=kwargs["scaling"], window_size=(reach, reach)
    )
    return attended[None].to(value.dtype), None


def looped_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, **kwargs: Any
) -> tuple[Tensor, None]:
    """Attend with one call for each sequence, which costs a CPU nothing extra."""
    lengths = [length for length in kwargs["boundaries"].diff().tolist() if length]
    queries, keys, values = (tensor.split(lengths, dim=2) for tensor in (query, key, value))
    is_sampled = sampled_backprop.uses_sampled_backprop(module)
    attended = []
    for length, q, k, v in zip(lengths, queries, keys, values):
        local_mask = _sliding_window_mask(kwargs.get("sliding_window"), length)
        if is_sampled and local_mask is None:
            result = sampled_backprop.attend(q, k, v, scale=kwargs["scaling"])
        elif q.dtype == torch.bfloat16 and local_mask is None:  # torch's fused kernel is no quicker in bf16 than fp32
            result = (q * kwargs["scaling"] @ k.mT).softmax(dim=-1) @ v
        else:
            result = F.scaled_dot_product_attention(q, k, v, attn_mask=local_mask, scale=kwargs["scaling"])
        attended.append(result.transpose(1, 2))
    return torch.cat(attended, dim=1), None


def _sliding_window_mask(sliding_window: int | None, length: int) -> Tensor | None:
    """Return which tokens each token may see, [length, length], or None if every token sees all."""
    if sliding_window is None or length <= sliding_window:
        return None
    positions = torch.arange(length)
    return (positions[:, None] - positions).abs() < sliding_window
