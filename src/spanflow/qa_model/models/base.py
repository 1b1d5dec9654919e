"""The interface that every architecture keeps.

Shapes, here and in each model: B questions, P distinct passages, L passage tokens, Q question tokens, H hidden units.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from spanflow.qa_model.data.tokens import Tokenizer
from spanflow.qa_model.data.windows import Batch, Layout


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


def within(lengths: Tensor, width: int) -> Tensor:
    """[B, width]: true on real tokens and false on padding."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]
