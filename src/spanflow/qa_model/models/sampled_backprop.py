"""A shortcut for runs that are short of time: backpropagating through a sample of the tokens.

Nearly all of a span model's gradient flows through the question, the answer and a few competing spans. So each linear
layer keeps a token with a probability proportional to the norm of its gradient, and divides by that probability
(importance sampling). The gradient stays unbiased, at a fraction of the work. The forward pass and the residual stream
stay exact. The price is a little more noise in each step.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanflow.qa_model.models.bert_family import encoder_layers

_SAMPLED_FRACTION = 0.35  # of the tokens
_MAX_SAMPLED_LAYERS = 4  # the noise grows about fourfold with each layer that it passes down through
_SAMPLED_FLAG = "_uses_sampled_backprop"  # an attribute of every module in a sampled layer


@contextmanager
def sampled_backprop(network: Any) -> Iterator[None]:
    """Within this block, the top layers of `network` backpropagate a sample of the tokens.

    If the word embeddings are frozen, the bottom third of the layers get no gradient either.
    """
    layers = encoder_layers(network)
    trains_embeddings = network.get_input_embeddings().weight.requires_grad
    frozen_layers = 0 if trains_embeddings else len(layers) // 3
    sampled_layers = layers[frozen_layers:][-_MAX_SAMPLED_LAYERS:]
    with ExitStack() as undo:
        if frozen_layers:
            undo.enter_context(layers[frozen_layers].register_forward_pre_hook(_detach_hidden_states))
        for module in nn.ModuleList(sampled_layers).modules():
            setattr(module, _SAMPLED_FLAG, True)
            undo.callback(delattr, module, _SAMPLED_FLAG)
            if type(module) is nn.Linear:
                module.forward = partial(_sampled_linear, module)  # type: ignore[method-assign]
                undo.callback(delattr, module, "forward")
        yield


def uses_sampled_backprop(module: nn.Module) -> bool:
    return getattr(module, _SAMPLED_FLAG, False)


def attend(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Attention on one sequence, [1, heads, tokens, width], whose backward pass skips the unsampled queries."""
    return _SampledAttention.apply(query, key, value, scale)


def sample_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Sample rows of `gradient`, [tokens, width]. Return their indices, and their gradients rescaled to be unbiased."""
    sample_size = max(int(_SAMPLED_FRACTION * len(gradient)), 1)
    probabilities = inclusion_probabilities(gradient.norm(dim=1).float(), sample_size)
    # Systematic sampling: evenly spaced draws along the running total always take as many rows, and spread them out.
    draws_so_far = (probabilities.double().cumsum(0) + torch.rand(())).floor()
    rows = draws_so_far.diff(prepend=draws_so_far.new_zeros(1)).nonzero().squeeze(1)
    return rows, gradient.index_select(0, rows).div_(probabilities[rows, None])


def inclusion_probabilities(norms: Tensor, sample_size: int) -> Tensor:
    """Return probabilities that are proportional to `norms`, capped at 1, and add up to `sample_size`.

    No other choice gives the gradient less variance.
    """
    descending = norms.sort(descending=True).values
    # If the k largest are capped at 1, the rest share `sample_size - k`. The right k gives the smallest divisor.
    remaining_norm = descending.flip(0).cumsum(0).flip(0)[:sample_size]
    remaining_draws = torch.arange(sample_size, 0, -1, device=norms.device)
    divisor = (remaining_norm / remaining_draws).min().clamp(min=torch.finfo(norms.dtype).tiny)
    return (norms / divisor).clamp(max=1)


class _SampledLinear(torch.autograd.Function):
    """`F.linear`, with a backward pass over a sample of the tokens."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return F.linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        rows, grad_sampled = sample_rows(grad_output.flatten(0, -2))
        tokens = x.flatten(0, -2)
        grad_x = torch.zeros_like(tokens).index_copy_(0, rows, grad_sampled @ weight).view_as(x)
        grad_weight = grad_sampled.T @ tokens.index_select(0, rows)
        grad_bias = grad_sampled.sum(dim=0) if ctx.needs_input_grad[2] else None
        return grad_x, grad_weight, grad_bias


class _SampledAttention(torch.autograd.Function):
    """Attention whose backward pass takes only the queries that the linear layer above it sampled."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        weights = (query * scale @ key.mT).softmax(dim=-1)
        ctx.save_for_backward(query, key, value, weights)
        ctx.scale = scale
        return weights @ value

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        query, key, value, all_weights = ctx.saved_tensors
        rows = grad_output[0, 0, :, 0].nonzero().squeeze(1)  # a token that was not sampled has a zero gradient
        scaled_queries = query.index_select(2, rows) * ctx.scale
        grad_sampled = grad_output.index_select(2, rows)
        weights = all_weights.index_select(2, rows)
        # The backward pass of the softmax, in place.
        grad_scores = (grad_sampled @ value.mT).mul_(weights)
        grad_scores.addcmul_(weights, grad_scores.sum(dim=-1, keepdim=True), value=-1)

        grad_query = torch.zeros_like(query).index_copy_(2, rows, grad_scores @ key * ctx.scale)
        grad_key = grad_scores.mT @ scaled_queries
        grad_value = weights.mT @ grad_sampled
        return grad_query, grad_key, grad_value, None


def _sampled_linear(layer: nn.Linear, x: Tensor) -> Tensor:
    """Autocast does not reach a backward pass, so the inputs are cast here."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    bias = None if layer.bias is None else layer.bias.to(dtype)
    return _SampledLinear.apply(x.to(dtype), layer.weight.to(dtype), bias)


def _detach_hidden_states(layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    hidden_states, *rest = inputs
    return hidden_states.detach(), *rest
