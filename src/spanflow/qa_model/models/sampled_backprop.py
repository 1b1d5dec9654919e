"""A backward pass over a sample of the tokens, which leaves the gradient right on average at a fraction of the work.

Nearly all of a span model's gradient flows through the question, the answer and its few rivals. So each linear layer
keeps a token with a chance in proportion to the size of its gradient, and divides by that chance. The forward pass
and the residual stream stay exact. The price is a little more noise in each step.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanflow.qa_model.models.bert_family import encoder_layers

_SHARE = 0.35
_MAX_LAYERS = 4  # the noise grows some fourfold with each layer that it passes down through


def inclusion_probabilities(sizes: Tensor, quota: int) -> Tensor:
    """In proportion to `sizes` but at most 1, and adding up to `quota`. No other choice gives less noise."""
    largest = sizes.sort(descending=True).values
    rest = largest.flip(0).cumsum(0).flip(0)[:quota]  # the total of each size and all smaller ones
    level = (rest / torch.arange(quota, 0, -1, device=sizes.device)).min()
    return (sizes / level.clamp(min=torch.finfo(sizes.dtype).tiny)).clamp(max=1)


def sample(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Some rows of [tokens, width], and their gradients scaled so that each is unbiased."""
    quota = max(int(_SHARE * len(gradient)), 1)
    chance = inclusion_probabilities(gradient.norm(dim=1), quota)
    # Evenly spaced draws along the running total take the same number of rows each time, and spread them out.
    drawn = (chance.double().cumsum(0) + torch.rand(())).floor()
    rows = drawn.diff(prepend=drawn.new_zeros(1)).nonzero().squeeze(1)
    return rows, gradient.index_select(0, rows).div_(chance[rows, None])


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return F.linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        rows, kept = sample(gradient.flatten(0, -2))
        tokens = x.flatten(0, -2)
        for_x = torch.zeros_like(tokens).index_copy_(0, rows, kept @ weight).view_as(x)
        return for_x, kept.T @ tokens.index_select(0, rows), kept.sum(dim=0) if ctx.needs_input_grad[2] else None


class _Attention(torch.autograd.Function):
    """One sequence, [1, heads, tokens, width]. Only the queries that were kept above are attended from again."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(query, key, value)
        ctx.scale = scale
        return F.scaled_dot_product_attention(query, key, value, scale=scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        query, key, value = ctx.saved_tensors
        rows = gradient[0, 0, :, 0].nonzero().squeeze(1)
        asking, kept = query[:, :, rows] * ctx.scale, gradient[:, :, rows]
        weights = (asking @ key.mT).softmax(dim=-1)
        change = (kept @ value.mT).mul_(weights)
        change.addcmul_(weights, change.sum(dim=-1, keepdim=True), value=-1)
        for_query = torch.zeros_like(query).index_copy_(2, rows, change @ key * ctx.scale)
        return for_query, change.mT @ asking, weights.mT @ kept, None


def attend(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    return _Attention.apply(query, key, value, scale)


def uses_sampled_backprop(attention: nn.Module) -> bool:
    return any(isinstance(child.forward, partial) for child in attention.children())


@contextmanager
def sampled_backprop(network: Any) -> Iterator[None]:
    """Inside, the top layers pass back a sample, and the bottom third learn nothing unless the word embeddings do."""
    layers = encoder_layers(network)
    frozen = 0 if network.get_input_embeddings().weight.requires_grad else len(layers) // 3
    with ExitStack() as undo:
        if frozen:
            undo.enter_context(layers[frozen].register_forward_pre_hook(lambda _, x: (x[0].detach(), *x[1:])))
        for module in nn.ModuleList(layers[frozen:][-_MAX_LAYERS:]).modules():
            if type(module) is nn.Linear:
                module.forward = partial(_forward, module)  # type: ignore[method-assign]
                undo.callback(delattr, module, "forward")
        yield


def _forward(layer: nn.Linear, x: Tensor) -> Tensor:
    return _Linear.apply(x, layer.weight, layer.bias)
