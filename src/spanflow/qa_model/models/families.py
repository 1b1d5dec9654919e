"""The encoders with fast paths. All are BERT's stack under other names, and each is tested against transformers."""

from typing import Any

from torch import nn

FAMILIES = {"bert", "distilbert", "electra", "roberta", "xlm-roberta"}
_COUNT_FROM_PADDING = {"roberta", "xlm-roberta"}


def first_position(config: Any) -> int:
    return config.pad_token_id + 1 if config.model_type in _COUNT_FROM_PADDING else 0


def layers_of(network: Any) -> list[nn.Module]:
    """From the bottom up."""
    return list(next(module for module in network.modules() if isinstance(module, nn.ModuleList)))
