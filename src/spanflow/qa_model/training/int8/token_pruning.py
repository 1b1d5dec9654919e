"""Token pruning, which speeds up the int8 model by dropping unlikely parts of the passage between layers.

A pruner is a small head that predicts, from a middle layer's hidden states, where the model will finally point. The
layers above it then read only those parts and the question. Pruners are fitted to the trained model, and do not change
it. `graph.py` builds them into the ONNX graph.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.models.bert_family import encoder_layers
from spanflow.qa_model.models.packing import passage_lengths, passage_offsets
from spanflow.qa_model.models.transformer import Transformer

_FEATURES = 16  # for each token
_CONTEXT_TOKENS = 20  # a token's score depends on this many tokens on each side
_TRAINING_TOKENS = 60_000
_BATCH_WINDOWS = 8
_EPOCHS = 4
_LEARNING_RATE = 3e-3


class TokenPruner(nn.Module):
    """Predicts where the answer starts or ends, from the hidden states that enter one layer."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.features = nn.Linear(hidden_size, _FEATURES)
        self.conv = nn.Conv1d(_FEATURES, 1, kernel_size=2 * _CONTEXT_TOKENS + 1, padding=_CONTEXT_TOKENS)

    def forward(self, states: Tensor) -> Tensor:
        """Map one passage's hidden states, [L, H], to log probabilities, [L]."""
        features = self.features(states).relu()
        return self.conv(features.T)[0].log_softmax(dim=0)


class _Example(NamedTuple):
    """What the pruners learn from one window."""

    states: dict[int, Tensor]  # the passage's hidden states as they enter each pruned layer, [L, H]
    target: Tensor  # the mean of the model's start and end probabilities, [L]


def fit_token_pruners(model: Transformer, windows: Windows) -> dict[int, TokenPruner]:
    """Fit a pruner to the input of up to three middle layers, and return them by the layer's index."""
    depth = len(encoder_layers(model.network))
    layer_indices = sorted({depth // 3, depth // 2, 2 * depth // 3} - {0})
    if not layer_indices:
        return {}
    examples = _collect_examples(model, windows, layer_indices)
    epoch = [examples[first : first + _BATCH_WINDOWS] for first in range(0, len(examples), _BATCH_WINDOWS)]
    total_steps = _EPOCHS * len(epoch)

    torch.manual_seed(0)
    pruners = {index: TokenPruner(model.network.config.hidden_size) for index in layer_indices}
    parameters = nn.ModuleList(pruners.values()).parameters()
    optimizer = torch.optim.AdamW(parameters, lr=_LEARNING_RATE, weight_decay=0.1, fused=True)
    for step in range(total_steps):
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / total_steps)
        optimizer.zero_grad()
        losses = []
        for example in epoch[step % len(epoch)]:
            for index, pruner in pruners.items():
                losses.append(-example.target @ pruner(example.states[index].float()))  # cross-entropy
        torch.stack(losses).sum().backward()
        optimizer.step()
    return pruners


@torch.no_grad()
def _collect_examples(model: Transformer, windows: Windows, layer_indices: list[int]) -> list[_Example]:
    """Run the model, which must have the packed layout, on a random sample of the windows."""
    rows = np.random.default_rng(0).permutation(len(windows))
    rows = rows[np.cumsum(windows.tokens()[rows]) <= _TRAINING_TOKENS]
    layer_inputs: dict[int, Tensor] = {}  # of the latest batch, each [tokens, H]

    def record_input(index: int, layer: nn.Module, inputs: tuple[Any, ...]) -> None:
        layer_inputs[index] = inputs[0][0]

    layers = encoder_layers(model.network)
    hooks = [layers[index].register_forward_pre_hook(partial(record_input, index)) for index in layer_indices]
    model.eval()
    examples = []
    for first in range(0, len(rows), _BATCH_WINDOWS):
        batch = windows.batch(rows[first : first + _BATCH_WINDOWS])
        targets = model(batch)[:, 1:].softmax(dim=1).mean(dim=2).cpu()
        joined = model.template.join(batch)
        passage_starts = np.cumsum(joined.lengths) - joined.lengths + passage_offsets(joined)
        for target, start, length in zip(targets, passage_starts, passage_lengths(joined)):
            passage = slice(start, start + length)
            states = {index: inputs[passage].to("cpu", torch.bfloat16) for index, inputs in layer_inputs.items()}
            examples.append(_Example(states, target[:length]))
    for hook in hooks:
        hook.remove()
    return examples
