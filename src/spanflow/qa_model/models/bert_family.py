"""The encoders with fast paths. Each is tested against transformers' own forward pass."""

from typing import Any

from torch import nn

FAMILIES = {"bert", "distilbert", "electra", "roberta", "xlm-roberta"}  # BERT's stack under other names
PACKED_FAMILIES = FAMILIES | {"modernbert"}  # these run with no padding
_COUNT_FROM_PADDING = {"roberta", "xlm-roberta"}


def first_position(config: Any) -> int:
    return config.pad_token_id + 1 if config.model_type in _COUNT_FROM_PADDING else 0


def encoder_layers(network: Any) -> list[nn.Module]:
    """From the bottom up."""
    return list(next(module for module in network.modules() if isinstance(module, nn.ModuleList)))
