"""The encoder families that have fast paths. Each is tested against transformers' own forward pass."""

from typing import Any

from torch import nn

FAMILIES = {"bert", "distilbert", "electra", "roberta", "xlm-roberta"}  # BERT's stack under other names
PACKED_FAMILIES = FAMILIES | {"modernbert"}  # these run with no padding
_POSITIONS_START_AFTER_PADDING = {"roberta", "xlm-roberta"}


def first_position(config: Any) -> int:
    """Return the position id of a sequence's first token."""
    if config.model_type in _POSITIONS_START_AFTER_PADDING:
        return config.pad_token_id + 1
    return 0


def encoder_layers(network: Any) -> list[nn.Module]:
    """Return the transformer layers from the bottom up. Each family keeps them in its first `ModuleList`."""
    return list(next(module for module in network.modules() if isinstance(module, nn.ModuleList)))
