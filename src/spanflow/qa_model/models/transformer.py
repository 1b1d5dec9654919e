"""Any Hugging Face encoder with a span head, which reads the question and the window together."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from spanflow.qa_model import devices
from spanflow.qa_model.data.tokenization.subword import Joined, SubwordTokenizer
from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.hub import pretrained, pretrained_network
from spanflow.qa_model.models.attention import attention_for
from spanflow.qa_model.models.base import SpanModel
from spanflow.qa_model.models.bert_family import PACKED_FAMILIES, first_position
from spanflow.qa_model.models.packing import PackedSequences, PaddedSequences, Shape, into_slots, pack, pad

_ROW_MULTIPLE = 16  # torch keeps a CPU kernel for each length of row that it meets, which adds up to gigabytes


class Transformer(SpanModel):
    tokenizer: SubwordTokenizer

    def __init__(self, network: Any, tokenizer: SubwordTokenizer) -> None:
        super().__init__()
        self.network, self.tokenizer, self.template = network, tokenizer, tokenizer.pair_template()
        self.known_family = network.config.model_type in PACKED_FAMILIES
        self._choose_layout()

    @classmethod
    def from_encoder(cls, encoder: str, revision: str | None, tokenizer: SubwordTokenizer, dropout: float) -> Self:
        """Ready to train: a new span head takes the place of any other head that the checkpoint has."""
        from transformers import AutoConfig

        config = pretrained(AutoConfig, encoder, revision)
        config.num_labels = 2
        for name, rate in vars(config).copy().items():
            if "dropout" in name and type(rate) is float:
                setattr(config, name, 0.0 if "attention" in name else dropout)
        return cls(pretrained_network(encoder, revision, config=config)[0], tokenizer)

    @classmethod
    def from_reader(cls, name: str, revision: str | None, tokenizer: SubwordTokenizer) -> Self:
        network, missing = pretrained_network(name, revision)
        if missing:
            raise SpanflowError(f"{name} is not a trained question-answering model: it lacks {min(missing)}.")
        return cls(network, tokenizer)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.from_reader(str(folder), None, SubwordTokenizer.load(folder))

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)

    def word_embeddings(self) -> nn.Module:
        return self.network.get_input_embeddings()

    def to(self, *args: Any, **kwargs: Any) -> Self:
        super().to(*args, **kwargs)
        self._choose_layout()
        return self

    def _choose_layout(self) -> None:
        self.layout = "padded"
        if self.known_family:
            attention = attention_for(self.network.config, self.device)
            self.network.set_attn_implementation(attention or "sdpa")
            if attention:
                self.layout = "packed"

    @property
    def precision(self) -> torch.dtype:
        """A card without bf16 has fp16, whose narrow range is enough for these families but not for every one."""
        if self.known_family and self.device.type == "cuda" and not devices.has_bf16(self.device):
            return torch.float16
        return super().precision

    def for_answering(self, device: torch.device) -> Self:
        """Weights that are in half precision already need no casts on the way, and take half the memory."""
        self.to(device)
        if self.known_family:
            devices.cast_parameters(self, self.precision)
        return self

    def forward(self, batch: Batch) -> Tensor:
        joined = self.template.join(batch)
        logits = self._packed(joined) if self.layout == "packed" else self._padded(joined)
        return logits[: len(batch.questions), : 1 + joined.sizes[:, 3].max()]

    def _packed(self, joined: Joined) -> Tensor:
        shape = Shape.fitting([joined.lengths], int(joined.lengths.max()), _ROW_MULTIPLE)
        packed = PackedSequences(*(devices.to_device(array, self.device) for array in pack(joined, shape)))
        return packed_logits(self.network, packed, shape)

    def _padded(self, joined: Joined) -> Tensor:
        arrays, shape = pad(joined)
        padded = PaddedSequences(*(devices.to_device(array, self.device) for array in arrays))
        logits = _token_logits(self.network, padded.ids, padded.types, attention_mask=padded.mask)
        return into_slots(logits, padded.slots, shape)


def packed_logits(network: Any, packed: PackedSequences[Tensor], shape: Shape) -> Tensor:
    """[sequences, longest, 2]. Which operations run, and on what sizes, depends on `shape` alone."""
    logits = _token_logits(
        network,
        packed.ids[None],
        packed.types[None],
        position_ids=packed.positions[None] + first_position(network.config),
        boundaries=packed.boundaries,
        longest=shape.longest,
    )
    return into_slots(logits, packed.slots, shape)


def _token_logits(network: Any, ids: Tensor, types: Tensor, **inputs: Any) -> Tensor:
    """[tokens, 2], in fp32."""
    if getattr(network.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = types
    output = network(input_ids=ids, **inputs)
    return torch.stack([output.start_logits.flatten(), output.end_logits.flatten()], dim=1).float()
