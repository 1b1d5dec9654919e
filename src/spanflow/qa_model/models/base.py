"""The interface that every architecture keeps.

Shapes, here and in each model: B questions, P distinct passages, L passage tokens, Q question tokens, H hidden units.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from spanflow.qa_model.data.tokens import Tokenizer
from spanflow.qa_model.data.windows import Batch, Layout, Windows
from spanflow.qa_model.devices import quick_kernels

_BATCH_TOKENS = {"cpu": 2048, "mps": 8192, "cuda": 32768}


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

    def describe(self) -> tuple[str, int]:
        return self.device.type, sum(parameter.numel() for parameter in self.parameters())

    def logits(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        self.eval()
        waiting = windows.plan(self.layout, _BATCH_TOKENS[self.device.type])
        while waiting:
            rows = waiting.pop()
            try:
                with torch.inference_mode(), quick_kernels(self.device):
                    logits = self(windows.batch(rows)).cpu().numpy()
            except torch.OutOfMemoryError:
                if len(rows) == 1:
                    raise
                waiting += np.array_split(rows, 2)
                continue
            for row, each in zip(rows, logits):
                yield row, each[: 1 + windows.length[row]]


def within(lengths: Tensor, width: int) -> Tensor:
    """[B, width]: true on real tokens and false on padding."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]
