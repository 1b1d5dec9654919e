"""Any Hugging Face encoder with a span head, which reads the question and the window together."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from spanflow.qa_model.data.subwords import SubwordTokenizer
from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.hub import pretrained
from spanflow.qa_model.models import packing
from spanflow.qa_model.models.base import SpanModel, within
from spanflow.qa_model.models.families import FAMILIES, first_position

_ROW_MULTIPLE = 16  # torch keeps a CPU kernel for each length of row that it meets, which adds up to gigabytes


class Transformer(SpanModel):
    tokenizer: SubwordTokenizer

    def __init__(self, network: Any, tokenizer: SubwordTokenizer) -> None:
        from transformers import AttentionInterface

        super().__init__()
        self.network, self.tokenizer, self.template = network, tokenizer, tokenizer.pair_template()
        self.layout = "packed" if network.config.model_type in FAMILIES else "padded"
        if self.layout == "packed":
            AttentionInterface.register("packed", packing.packed_attention)
            network.set_attn_implementation("packed")

    @classmethod
    def from_encoder(cls, encoder: str, revision: str | None, tokenizer: SubwordTokenizer, dropout: float) -> Self:
        """Ready to train: a new span head takes the place of any other head that the checkpoint has."""
        from transformers import AutoConfig

        config = pretrained(AutoConfig, encoder, revision)
        config.num_labels = 2
        config.update(
            {name: dropout for name, rate in vars(config).items() if "dropout" in name and type(rate) is float}
        )
        return cls(_network(encoder, revision, config=config)[0], tokenizer)

    @classmethod
    def from_reader(cls, name: str, revision: str | None, tokenizer: SubwordTokenizer) -> Self:
        network, missing = _network(name, revision)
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

    def forward(self, batch: Batch) -> Tensor:
        ids, types, sizes = self.template.join(batch)
        inputs, lengths = {"input_ids": ids}, sizes.sum(axis=1)
        if getattr(self.network.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = types
        logits = (self._packed if self.layout == "packed" else self._padded)(inputs, lengths)  # [tokens, 2]

        # Each sequence's first token stands for "not in this window", and its passage tokens follow.
        slot = np.arange(1 + sizes[:, 3].max())
        real = slot <= sizes[:, 3, None]
        place = np.where(real & (slot > 0), sizes[:, :3].sum(axis=1)[:, None] + slot - 1, 0)
        token = (np.cumsum(lengths) - lengths)[:, None] + place
        return logits.float()[self._tensor(token)].masked_fill(self._tensor(~real)[..., None], -torch.inf)

    def _packed(self, inputs: dict[str, np.ndarray], lengths: np.ndarray) -> Tensor:
        if spare := -lengths.sum() % _ROW_MULTIPLE:  # filled by one more sequence, whose output nothing reads
            inputs = {name: np.pad(values, (0, spare)) for name, values in inputs.items()}
            lengths = np.append(lengths, spare)
        positions = np.concatenate([np.arange(length) for length in lengths])
        inputs = {**inputs, "position_ids": positions + first_position(self.network.config)}
        tensors = {name: self._tensor(values).long()[None] for name, values in inputs.items()}
        output = self.network(**tensors, row=packing.Row(lengths.tolist(), self.device))
        return torch.stack([output.start_logits[0], output.end_logits[0]], dim=-1)

    def _padded(self, inputs: dict[str, np.ndarray], lengths: np.ndarray) -> Tensor:
        real = within(self._tensor(lengths), lengths.max())
        blank = torch.zeros_like(real, dtype=torch.long)
        rows = {name: blank.masked_scatter(real, self._tensor(values).long()) for name, values in inputs.items()}
        output = self.network(**rows, attention_mask=real.long())
        return torch.stack([output.start_logits[real], output.end_logits[real]], dim=-1)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=self.device.type == "cuda")


def _network(name: str, revision: str | None, **options: Any) -> tuple[Any, set[str]]:
    """The model, and the names of the weights that its checkpoint did not have."""
    from transformers import AutoModelForQuestionAnswering

    network, report = pretrained(
        AutoModelForQuestionAnswering, name, revision, dtype=torch.float32, output_loading_info=True, **options
    )
    return network, set(report["missing_keys"])
