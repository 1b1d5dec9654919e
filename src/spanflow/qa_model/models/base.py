"""The interface that every architecture keeps.

Shapes, here and in each model: B questions, P distinct passages, L passage tokens, Q question tokens, H hidden units.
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

_BATCH_TOKENS = {"cpu": 2048, "mps": 8192, "cuda": 32768}
# cuDNN's attention would plan afresh for each shape of batch.
_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class SpanModel(nn.Module, ABC):
    layout: Layout
    tokenizer: Tokenizer

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Start and end logits, [B, 1 + L, 2]. Slot 0 means "not in this window"; padding is -inf."""

    @abstractmethod
    def word_embeddings(self) -> nn.Module: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the weights and their configuration. The tokenizer's files are the caller's to copy."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self: ...

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def precision(self) -> torch.dtype:
        """What its device computes in."""
        return torch.bfloat16 if devices.has_bf16(self.device) else torch.float32

    def num_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def describe(self) -> tuple[str, int]:
        """Return the kind of device that it runs on, and its number of parameters."""
        return self.device.type, self.num_parameters()

    def for_answering(self, device: torch.device) -> Self:
        """On `device`, never to be trained or saved again."""
        return self.to(device)

    @contextmanager
    def mixed_precision(self) -> Iterator[None]:
        """Inside, a forward pass runs in `precision`, whatever the weights are kept in."""
        with ExitStack() as stack:
            if self.device.type == "cuda":
                stack.enter_context(sdpa_kernel(_WITHOUT_CUDNN))
            if next(self.parameters()).dtype != self.precision:
                stack.enter_context(torch.autocast(self.device.type, self.precision))
            yield

    def logits(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        """A batch is handed over only once the next is under way, so a GPU works while the caller decodes."""
        self.eval()
        finished: list[tuple[int, np.ndarray]] = []
        for rows, logits in self._started_batches(windows):
            yield from finished
            tables = logits.cpu().numpy()  # this waits for the device
            finished = [(row, table[: 1 + windows.length[row]]) for row, table in zip(rows.tolist(), tables)]
        yield from finished

    def _started_batches(self, windows: Windows) -> Iterator[tuple[Ints, Tensor]]:
        waiting = windows.make_batches(self.layout, _BATCH_TOKENS[self.device.type])
        while waiting:
            rows = waiting.pop()
            try:
                with torch.inference_mode(), self.mixed_precision():
                    logits = self(windows.batch(rows))
            except torch.OutOfMemoryError:
                if len(rows) == 1:
                    raise
                waiting += np.array_split(rows, 2)
            else:
                yield rows, logits


def length_mask(lengths: Tensor, width: int) -> Tensor:
    """[B, width]: true on real tokens and false on padding."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]
