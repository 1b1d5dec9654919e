"""`SpanModel`, the interface that every architecture implements.

Shapes, here and in each model: B questions, P distinct passages, L passage tokens, Q question tokens, H hidden units.
A slot is a position in a model's output: slot 0 means "no answer in this window", and slot i is the i-th token.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from spanflow.qa_model import devices
from spanflow.qa_model.data.tokens import Ints, Tokenizer
from spanflow.qa_model.data.windows import Batch, Layout, Windows

_INFERENCE_BATCH_TOKENS = {"cpu": 2048, "mps": 8192, "cuda": 32768}
# cuDNN's attention would plan afresh for each shape of batch.
_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class SpanModel(nn.Module, ABC):
    """A model that scores each token of a window as the start and as the end of the answer."""

    layout: Layout  # how its windows should be batched
    tokenizer: Tokenizer
    bf16_on_cpu = False  # see `quick_on_cpu`

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Return the start and end logits of each slot, [B, 1 + L, 2]. Padding is -inf."""

    @abstractmethod
    def word_embeddings(self) -> nn.Module:
        """Return the table of word embeddings, which training can freeze."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the weights and their configuration. The caller copies the tokenizer's files."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self:
        """Load a model, with its tokenizer, from a bundle."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def precision(self) -> torch.dtype:
        """The dtype that a forward pass computes in on this device."""
        return torch.bfloat16 if devices.has_bf16(self.device) else torch.float32

    def num_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def describe(self) -> tuple[str, int]:
        """Return the kind of device that it runs on, and its number of parameters."""
        return self.device.type, self.num_parameters()

    def for_inference(self, device: torch.device, cpu_bf16: bool = False) -> Self:
        """Move the model to `device` for inference only. It must not be trained or saved afterwards.

        `cpu_bf16` allows bf16 on a CPU that has it.
        """
        return self.to(device)

    @contextmanager
    def quick_on_cpu(self, wanted: bool) -> Iterator[None]:
        """Within this block, a model that is `wanted` to may compute in bf16 on a CPU that has it."""
        self._allow_bf16_on_cpu(wanted)
        try:
            yield
        finally:
            self.bf16_on_cpu = False

    def _allow_bf16_on_cpu(self, wanted: bool) -> None:
        self.bf16_on_cpu = wanted and self.device.type == "cpu" and devices.cpu_has_bf16()
        if self.bf16_on_cpu:
            devices.limit_cpu_kernel_caches()

    @contextmanager
    def mixed_precision(self) -> Iterator[None]:
        """Run forward passes in this block in `precision`, whatever dtype the weights have."""
        with ExitStack() as stack:
            if self.device.type == "cuda":
                stack.enter_context(sdpa_kernel(_WITHOUT_CUDNN))
            if next(self.parameters()).dtype != self.precision:
                stack.enter_context(torch.autocast(self.device.type, self.precision))
            yield

    def logits(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each window's row and its logits, [1 + length, 2], in any order.

        A batch's results are yielded only after the next batch has been launched, so a GPU works while the caller
        decodes.
        """
        self.eval()
        previous: list[tuple[int, np.ndarray]] = []
        for rows, batch_logits in self._launch_batches(windows):
            yield from previous
            on_host = batch_logits.cpu().numpy()  # this waits for the device
            previous = [(row, logits[: 1 + windows.length[row]]) for row, logits in zip(rows.tolist(), on_host)]
        yield from previous

    def _launch_batches(self, windows: Windows) -> Iterator[tuple[Ints, Tensor]]:
        """Yield each batch's rows and logits without waiting for the device. A batch that does not fit is halved."""
        pending = windows.inference_batches(self.layout, _INFERENCE_BATCH_TOKENS[self.device.type])
        while pending:
            rows = pending.pop()
            try:
                with torch.inference_mode(), self.mixed_precision():
                    logits = self(windows.batch(rows))
            except torch.OutOfMemoryError:
                if len(rows) == 1:
                    raise
                pending += np.array_split(rows, 2)
            else:
                yield rows, logits


def length_mask(lengths: Tensor, width: int) -> Tensor:
    """Return a mask, [B, width], that is true on real tokens and false on padding."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]
