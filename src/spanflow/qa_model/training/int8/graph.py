"""Building the int8 ONNX graph of a BERT-like encoder, which reads one sequence at a time.

The graph is written node by node, with ONNX Runtime's fused operators. torch's exporter takes far longer, fuses
nothing, and could not prune tokens between layers. `inference/int8_runtime.py` runs the result.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from spanflow.qa_model.models.bert_family import FAMILIES, encoder_layers, first_position
from spanflow.qa_model.training.int8.token_pruning import TokenPruner

_FUSED_OPERATORS = {"BiasGelu", "DynamicQuantizeMatMul", "MultiHeadAttention"}
_FUSED_DOMAIN = "com.microsoft"
_OMITTED = ""  # how ONNX skips an optional input
_MAX_WEIGHT = 63  # with 127, the 16-bit sums of a CPU that lacks VNNI would overflow
_NEIGHBOURHOOD = 7  # tokens whose probabilities are added up, so that a likely token keeps its neighbours


def is_supported(config: Any) -> bool:
    """Whether `int8_graph` can build the encoder that has this transformers config."""
    activation = "activation" if config.model_type == "distilbert" else "hidden_act"
    return config.model_type in FAMILIES and getattr(config, activation) == "gelu"


@torch.no_grad()
def int8_graph(network: Any, pruners: Mapping[int, TokenPruner], cutoff: float) -> bytes:
    """Return the serialized graph of `network`, with each of `pruners` before the layer of its index.

    The inputs are `ids`, `types`, and `passage`, a mask of the passage's tokens. The outputs are the logits of the
    tokens that were not pruned, and their positions. The higher `cutoff`, the more tokens are pruned.
    """
    graph = _GraphBuilder()
    is_passage = "passage"
    positions = graph.node("Range", 0, graph.node("Size", "ids"), 1)
    x = _embeddings(graph, network, positions)
    for index, layer in enumerate(encoder_layers(network)):
        if index in pruners:
            kept = _tokens_to_keep(graph, x, is_passage=is_passage, pruner=pruners[index], cutoff=cutoff)
            x = graph.node("Gather", x, kept, axis=1)
            positions = graph.node("Gather", positions, kept)
            is_passage = graph.node("Gather", is_passage, kept)
        x = _encoder_layer(graph, x, layer, heads=network.config.num_attention_heads)
    logits = graph.linear(x, network.qa_outputs)

    inputs = [
        helper.make_tensor_value_info("ids", TensorProto.INT64, ["tokens"]),
        helper.make_tensor_value_info("types", TensorProto.INT64, ["tokens"]),
        helper.make_tensor_value_info("passage", TensorProto.BOOL, ["tokens"]),
    ]
    outputs = [
        helper.make_tensor_value_info(logits, TensorProto.FLOAT, [1, "read", 2]),
        helper.make_tensor_value_info(positions, TensorProto.INT64, ["read"]),
    ]
    onnx_graph = helper.make_graph(graph.nodes, "spanflow", inputs=inputs, outputs=outputs, initializer=graph.constants)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_FUSED_DOMAIN, 1)]
    model = helper.make_model(onnx_graph, opset_imports=opsets, ir_version=9)
    helper.set_model_props(model, {"parameters": str(network.num_parameters())})
    return model.SerializeToString()


class _GraphBuilder:
    """Collects ONNX nodes and constants. A tensor in the graph is referred to by its name, a string."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An input that is not a name becomes a constant."""
        input_names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output_name = f"n{len(self.nodes)}"
        domain = _FUSED_DOMAIN if operator in _FUSED_OPERATORS else ""
        self.nodes.append(helper.make_node(operator, input_names, [output_name], domain=domain, **attributes))
        return output_name

    def linear(self, x: str, layer: Any) -> str:
        return self.node("Add", self.node("MatMul", x, layer.weight.T), layer.bias)

    def int8_linear(self, x: str, layer: Any, bias: bool = True) -> str:
        """The weights are quantized here, with a scale for each output. `x` is quantized when the graph runs."""
        scale = layer.weight.abs().amax(dim=1).clamp(min=1e-12) / _MAX_WEIGHT
        weight = (layer.weight.T / scale).round().to(torch.int8)
        zero_point = _OMITTED
        return self.node("DynamicQuantizeMatMul", x, weight, scale, zero_point, layer.bias if bias else _OMITTED)

    def add_and_norm(self, x: str, y: str, norm: Any) -> str:
        return self.node("LayerNormalization", self.node("Add", x, y), norm.weight, norm.bias, epsilon=norm.eps)

    def _constant(self, value: Any) -> str:
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _embeddings(graph: _GraphBuilder, network: Any, positions: str) -> str:
    """Add the embedding layer, whose output is [1, tokens, H]. Word embeddings are stored in fp16."""
    embeddings = network.base_model.embeddings
    x = graph.node("Gather", embeddings.word_embeddings.weight.half(), "ids")
    x = graph.node("Cast", x, to=TensorProto.FLOAT)

    type_table = getattr(embeddings, "token_type_embeddings", None)  # DistilBERT has none, and RoBERTa one row
    if type_table is not None:
        type_vectors = type_table.weight
        if type_table.num_embeddings > 1:
            type_vectors = graph.node("Gather", type_table.weight, "types")
        x = graph.node("Add", x, type_vectors)

    position_table = embeddings.position_embeddings.weight[first_position(network.config) :]
    x = graph.add_and_norm(x, graph.node("Gather", position_table, positions), embeddings.LayerNorm)
    x = graph.node("Unsqueeze", x, [0])

    projection = getattr(network.base_model, "embeddings_project", None)  # ELECTRA's embeddings can be narrower
    if projection is not None:
        x = graph.linear(x, projection)
    return x


def _encoder_layer(graph: _GraphBuilder, x: str, layer: nn.Module, heads: int) -> str:
    # The families name these modules differently, but all have them in this order.
    modules: list[Any] = [module for module in layer.modules() if isinstance(module, nn.Linear | nn.LayerNorm)]
    query, key, value, attention_output, attention_norm, mlp_up, mlp_down, mlp_norm = modules

    projections = [graph.int8_linear(x, linear) for linear in (query, key, value)]
    attended = graph.node("MultiHeadAttention", *projections, num_heads=heads)
    x = graph.add_and_norm(x, graph.int8_linear(attended, attention_output), attention_norm)

    hidden = graph.node("BiasGelu", graph.int8_linear(x, mlp_up, bias=False), mlp_up.bias)
    return graph.add_and_norm(x, graph.int8_linear(hidden, mlp_down), mlp_norm)


def _tokens_to_keep(graph: _GraphBuilder, x: str, *, is_passage: str, pruner: TokenPruner, cutoff: float) -> str:
    """Add a pruner, whose output is the indices of the tokens to keep.

    It keeps all that is not passage, and each token whose neighbourhood is at least `cutoff` times as likely as the
    likeliest neighbourhood.
    """
    features = graph.node("Relu", graph.linear(x, pruner.features))
    features = graph.node("Transpose", features, perm=[0, 2, 1])
    features = graph.node("Where", is_passage, features, np.float32(0))
    padding = pruner.conv.padding[0]
    scores = graph.node("Conv", features, pruner.conv.weight, pads=[padding, padding])
    scores = graph.node("Where", is_passage, scores, np.float32(-np.inf))
    probabilities = graph.node("Softmax", scores)

    reach = _NEIGHBOURHOOD // 2
    neighbourhoods = graph.node("Conv", probabilities, torch.ones(1, 1, _NEIGHBOURHOOD), pads=[reach, reach])
    threshold = graph.node("Mul", graph.node("ReduceMax", neighbourhoods), np.float32(cutoff))
    is_likely = graph.node("GreaterOrEqual", neighbourhoods, threshold)
    keep = graph.node("Or", is_likely, graph.node("Not", is_passage))
    indices = graph.node("NonZero", graph.node("Reshape", keep, [-1]))
    return graph.node("Reshape", indices, [-1])
