"""Skimmers: small heads that tell, from a lower layer, which stretches of a passage the model will choose among.

The layers above then read only those and the question. A skimmer learns from the trained model, and changes nothing
in it.
"""

import numpy as np
import torch
from torch import Tensor, nn

from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.models.bert_family import encoder_layers
from spanflow.qa_model.models.transformer import Transformer

_FEATURES, _REACH = 16, 20  # a token's score looks at this many features of this many tokens on each side
_TOKENS, _AT_ONCE, _EPOCHS, _RATE = 60_000, 8, 4, 3e-3


class TokenPruner(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.features = nn.Linear(width, _FEATURES)
        self.around = nn.Conv1d(_FEATURES, 1, 2 * _REACH + 1, padding=_REACH)

    def forward(self, states: Tensor) -> Tensor:
        """From a passage's states, [L, H], the log of the chance that an answer starts or ends at each token, [L]."""
        return self.around(self.features(states).relu().T)[0].log_softmax(dim=0)


def fit_token_pruners(model: Transformer, windows: Windows) -> dict[int, TokenPruner]:
    """A skimmer for the input of three layers in the middle, by the layer's number."""
    depth = len(encoder_layers(model.network))
    numbers = sorted({depth // 3, depth // 2, 2 * depth // 3} - {0})
    if not numbers:
        return {}
    examples = _examples(model, windows, numbers)
    torch.manual_seed(0)
    skimmers = {number: TokenPruner(model.network.config.hidden_size) for number in numbers}
    optimizer = torch.optim.AdamW(nn.ModuleList(skimmers.values()).parameters(), _RATE, weight_decay=0.1, fused=True)
    batches = [examples[at : at + _AT_ONCE] for at in range(0, len(examples), _AT_ONCE)] * _EPOCHS
    for step, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / len(batches))
        optimizer.zero_grad()
        losses = [-chance @ skimmers[n](states[n].float()) for states, chance in batch for n in numbers]
        torch.stack(losses).sum().backward()
        optimizer.step()
    return skimmers


@torch.no_grad()
def _examples(model: Transformer, windows: Windows, numbers: list[int]) -> list[tuple[dict[int, Tensor], Tensor]]:
    """For some windows: the passage's states on entering each of those layers, and where the model then points."""
    rows = np.random.default_rng(0).permutation(len(windows))
    rows = rows[np.cumsum(windows.tokens()[rows]) <= _TOKENS]
    layers, entering, examples = encoder_layers(model.network), {}, []
    hooks = [
        layers[n].register_forward_pre_hook(lambda _, inputs, n=n: entering.update({n: inputs[0][0]})) for n in numbers
    ]
    model.eval()
    for at in range(0, len(rows), _AT_ONCE):
        batch = windows.batch(rows[at : at + _AT_ONCE])
        chances = model(batch)[:, 1:].softmax(dim=1).mean(dim=2).cpu()
        sizes = model.template.join(batch).sizes
        for chance, (start, end) in zip(chances, sizes.cumsum().reshape(sizes.shape)[:, 2:4]):
            states = {n: each[start:end].to("cpu", torch.bfloat16) for n, each in entering.items()}
            examples.append((states, chance[: end - start]))
    for hook in hooks:
        hook.remove()
    return examples
