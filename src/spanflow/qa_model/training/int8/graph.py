"""An encoder as an ONNX graph of ONNX Runtime's fused operators, for one sequence.

It is written out because torch's exporter takes far longer than this, fuses nothing, and could not skim.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from spanflow.qa_model.models.bert_family import FAMILIES, encoder_layers, first_position
from spanflow.qa_model.training.int8.token_pruning import TokenPruner

_FUSED = {"BiasGelu", "DynamicQuantizeMatMul", "MultiHeadAttention"}
_LARGEST_WEIGHT = 63  # with 127, the 16-bit sums of a CPU that lacks VNNI would overflow
_STRETCH = 7  # tokens: a likely one keeps its neighbours


def is_supported(config: Any) -> bool:
    activation = "activation" if config.model_type == "distilbert" else "hidden_act"
    return config.model_type in FAMILIES and getattr(config, activation) == "gelu"


class _Graph:
    """Calling it adds a node and gives the name of the result. An input is such a name, or a constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result, domain = f"n{len(self.nodes)}", "com.microsoft" if operator in _FUSED else ""
        self.nodes.append(helper.make_node(operator, names, [result], domain=domain, **attributes))
        return result

    def _constant(self, value: Any) -> str:
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def linear(self, x: str, layer: Any) -> str:
        return self("Add", self("MatMul", x, layer.weight.T), layer.bias)

    def int8_linear(self, x: str, layer: Any, bias: bool = True) -> str:
        scale = layer.weight.abs().amax(dim=1).clamp(min=1e-12) / _LARGEST_WEIGHT
        weight = (layer.weight.T / scale).round().to(torch.int8)
        return self("DynamicQuantizeMatMul", x, weight, scale, "", layer.bias if bias else "")

    def norm(self, x: str, added: str, layer: Any) -> str:
        return self("LayerNormalization", self("Add", x, added), layer.weight, layer.bias, epsilon=layer.eps)


def _embed(g: _Graph, network: Any, place: str) -> str:
    tables = network.base_model.embeddings
    x = g("Cast", g("Gather", tables.word_embeddings.weight.half(), "ids"), to=TensorProto.FLOAT)
    if types := getattr(tables, "token_type_embeddings", None):
        x = g("Add", x, g("Gather", types.weight, "types") if types.num_embeddings > 1 else types.weight)
    positions = g("Gather", tables.position_embeddings.weight[first_position(network.config) :], place)
    x = g("Unsqueeze", g.norm(x, positions, tables.LayerNorm), [0])
    widen = getattr(network.base_model, "embeddings_project", None)
    return g.linear(x, widen) if widen else x


def _layer(g: _Graph, x: str, layer: nn.Module, heads: int) -> str:
    parts: list[Any] = [each for each in layer.modules() if isinstance(each, nn.Linear | nn.LayerNorm)]
    query, key, value, merge, first_norm, up, down, second_norm = parts
    attended = g("MultiHeadAttention", *(g.int8_linear(x, each) for each in (query, key, value)), num_heads=heads)
    x = g.norm(x, g.int8_linear(attended, merge), first_norm)
    return g.norm(x, g.int8_linear(g("BiasGelu", g.int8_linear(x, up, bias=False), up.bias), down), second_norm)


def _worth_reading(g: _Graph, x: str, passage: str, skimmer: TokenPruner, cutoff: float) -> str:
    """The question's tokens, and each stretch of the passage with `cutoff` times the chance of the likeliest."""
    features = g("Transpose", g("Relu", g.linear(x, skimmer.features)), perm=[0, 2, 1])
    features = g("Where", passage, features, np.float32(0))
    scores = g("Conv", features, skimmer.around.weight, pads=2 * skimmer.around.padding)
    chances = g("Softmax", g("Where", passage, scores, np.float32(-np.inf)))
    stretches = g("Conv", chances, torch.ones(1, 1, _STRETCH), pads=[_STRETCH // 2] * 2)
    likely = g("GreaterOrEqual", stretches, g("Mul", g("ReduceMax", stretches), np.float32(cutoff)))
    return g("Reshape", g("Or", likely, g("Not", passage)), [-1])


@torch.no_grad()
def int8_graph(network: Any, skimmers: Mapping[int, TokenPruner], cutoff: float) -> bytes:
    """From `ids`, `types` and a mask of the `passage`, to the logits of the tokens read and their places."""
    g, passage = _Graph(), "passage"
    place = g("Range", 0, g("Size", "ids"), 1)
    x = _embed(g, network, place)
    for number, layer in enumerate(encoder_layers(network)):
        if number in skimmers:
            kept = g("Reshape", g("NonZero", _worth_reading(g, x, passage, skimmers[number], cutoff)), [-1])
            x, place, passage = g("Gather", x, kept, axis=1), g("Gather", place, kept), g("Gather", passage, kept)
        x = _layer(g, x, layer, network.config.num_attention_heads)
    logits = g.linear(x, network.qa_outputs)

    value = helper.make_tensor_value_info
    kinds = {"ids": TensorProto.INT64, "types": TensorProto.INT64, "passage": TensorProto.BOOL}
    inputs = [value(name, kind, ["tokens"]) for name, kind in kinds.items()]
    outputs = [value(logits, TensorProto.FLOAT, [1, "read", 2]), value(place, TensorProto.INT64, ["read"])]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(g.nodes, "spanflow", inputs, outputs, g.constants)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    helper.set_model_props(model, {"parameters": str(network.num_parameters())})
    return model.SerializeToString()
