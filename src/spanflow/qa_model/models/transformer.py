"""The `transformer` architecture: any Hugging Face encoder with a span head."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from spanflow.qa_model import devices
from spanflow.qa_model.data.tokenization.subword import EncoderInputs, SubwordTokenizer
from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.hub import pretrained, pretrained_network
from spanflow.qa_model.models.attention import packed_attention_for
from spanflow.qa_model.models.base import SpanModel
from spanflow.qa_model.models.bert_family import PACKED_FAMILIES, first_position
from spanflow.qa_model.models.packing import (
    PackedSequences,
    PaddedSequences,
    Shape,
    into_slots,
    pack,
    pad,
    passage_lengths,
)

# Packed lengths are rounded up to this. torch caches a CPU kernel for each length, which would add up to gigabytes.
_TOKEN_MULTIPLE = 16
_MIN_PARAMETERS_FOR_CPU_BF16 = 50e6  # a smaller model is quick in fp32, and often has an int8 form
_NEW_PARTS = {"qa_outputs", "pooler"}  # the span head, and a layer that it does not read


class Transformer(SpanModel):
    """Wraps `network`, an `AutoModelForQuestionAnswering`, which reads a question and its window as one sequence.

    The families in `PACKED_FAMILIES` run with no padding where the device allows it. Any other encoder is padded.
    """

    tokenizer: SubwordTokenizer

    def __init__(self, network: Any, tokenizer: SubwordTokenizer) -> None:
        super().__init__()
        self.network = network
        self.tokenizer = tokenizer
        self.template = tokenizer.pair_template()
        self.known_family = network.config.model_type in PACKED_FAMILIES
        self._choose_layout()

    @classmethod
    def from_encoder(cls, encoder: str, revision: str | None, tokenizer: SubwordTokenizer, dropout: float) -> Self:
        """Load a pretrained encoder for training. It gets a new span head unless it has one.

        Attention has no dropout, as the packed attention kernels have none.
        """
        from transformers import AutoConfig

        config = pretrained(AutoConfig, encoder, revision)
        config.num_labels = 2
        for name, value in vars(config).copy().items():
            if "dropout" in name and type(value) is float:
                setattr(config, name, 0.0 if "attention" in name else dropout)
        network, missing = pretrained_network(encoder, revision, config=config)
        _require_encoder_weights(encoder, network, missing)
        return cls(network, tokenizer)

    @classmethod
    def from_reader(cls, name: str, revision: str | None, tokenizer: SubwordTokenizer) -> Self:
        """Load a model that is already trained to answer questions. One with no span head is refused."""
        network, missing = pretrained_network(name, revision)
        if missing:
            raise SpanflowError(f"{name} is not a trained question-answering model: it lacks {min(missing)}.")
        return cls(network, tokenizer)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.from_reader(str(folder), revision=None, tokenizer=SubwordTokenizer.load(folder))

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)

    def word_embeddings(self) -> nn.Module:
        return self.network.get_input_embeddings()

    def to(self, *args: Any, **kwargs: Any) -> Self:
        super().to(*args, **kwargs)
        self._choose_layout()
        return self

    def _choose_layout(self) -> None:
        """Use packed batches if this family has a packed attention on this device, and padded ones otherwise."""
        self.layout = "padded"
        if not self.known_family:
            return
        attention = packed_attention_for(self.network.config, self.device)
        self.network.set_attn_implementation(attention or "sdpa")
        if attention:
            self.layout = "packed"

    @property
    def precision(self) -> torch.dtype:
        """On a GPU without bf16, known families use fp16. Its narrow range is not safe for every other encoder."""
        if self.known_family and self.device.type == "cuda" and not devices.has_bf16(self.device):
            return torch.float16
        if self.known_family and self.bf16_on_cpu:
            return torch.bfloat16
        return super().precision

    def for_inference(self, device: torch.device, cpu_bf16: bool = False) -> Self:
        """Also cast the weights to `precision`: half-precision weights need no autocast, and half the memory."""
        self.to(device)
        self._allow_bf16_on_cpu(cpu_bf16 and self.num_parameters() >= _MIN_PARAMETERS_FOR_CPU_BF16)
        if self.known_family:
            devices.cast_parameters(self, self.precision)
        return self

    def forward(self, batch: Batch) -> Tensor:
        joined = self.template.join(batch)
        logits = self._forward_packed(joined) if self.layout == "packed" else self._forward_padded(joined)
        return logits[: len(batch.questions), : 1 + passage_lengths(joined).max()]

    def _forward_packed(self, joined: EncoderInputs) -> Tensor:
        shape = Shape.fitting([joined.lengths], longest=int(joined.lengths.max()), multiple=_TOKEN_MULTIPLE)
        packed = PackedSequences(*(devices.to_device(array, self.device) for array in pack(joined, shape)))
        return packed_logits(self.network, packed, shape)

    def _forward_padded(self, joined: EncoderInputs) -> Tensor:
        arrays, shape = pad(joined)
        padded = PaddedSequences(*(devices.to_device(array, self.device) for array in arrays))
        logits = _token_logits(self.network, padded.ids, padded.types, attention_mask=padded.mask)
        return into_slots(logits, padded.slots, shape)


def _require_encoder_weights(encoder: str, network: Any, missing: set[str]) -> None:
    """Refuse a checkpoint that lacks any weights below the head, which transformers would fill at random."""
    prefix = "" if network.base_model is network else f"{network.base_model_prefix}."
    lacking = [name for name in missing if name.startswith(prefix) and not _NEW_PARTS & set(name.split("."))]
    if lacking:
        raise SpanflowError(
            f"The weights of {encoder} do not load: {len(lacking)} of the tensors of a {network.config.model_type} "
            f"encoder would be random, such as {min(lacking)}. They may be saved under other names (as with a "
            "`module.` prefix), or need the model's own code, which is never run."
        )


def packed_logits(network: Any, packed: PackedSequences[Tensor], shape: Shape) -> Tensor:
    """Run `network` on packed sequences, and return the logits by slot, [sequences, longest, 2].

    Which operations run, and on what sizes, depends on `shape` alone, so a CUDA graph can capture this.
    """
    logits = _token_logits(
        network,
        packed.ids[None],
        packed.types[None],
        position_ids=packed.positions[None] + first_position(network.config),
        boundaries=packed.boundaries,  # transformers passes this and `longest` on to the attention function
        longest=shape.longest,
    )
    return into_slots(logits, packed.slots, shape)


def _token_logits(network: Any, ids: Tensor, types: Tensor, **inputs: Any) -> Tensor:
    """Return the start and end logit of every input token, [tokens, 2], in fp32."""
    if getattr(network.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = types
    output = network(input_ids=ids, **inputs)
    return torch.stack([output.start_logits.flatten(), output.end_logits.flatten()], dim=1).float()
