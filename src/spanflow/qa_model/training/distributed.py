"""Helpers for data-parallel training under torchrun. In a single process they work too, as rank 0 of 1."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.models import SpanModel

T = TypeVar("T")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def broadcast_from_rank0(compute: Callable[[], T]) -> T:
    """Run `compute` on rank 0 only, and give every rank its result."""
    result: list[Any] = [None]
    if rank() == 0:
        result[0] = compute()
    if world_size() > 1:
        dist.broadcast_object_list(result)
    return result[0]


def all_reduce_sum(tensors: list[Tensor]) -> None:
    """Replace each tensor by its sum over the ranks, in one exchange."""
    if world_size() == 1:
        return
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    dist.all_reduce(flat)
    parts = flat.split([tensor.numel() for tensor in tensors])
    torch._foreach_copy_(tensors, [part.view(tensor.shape) for part, tensor in zip(parts, tensors)])


class DistributedScorer:
    """A `Scorer` that divides the windows among the ranks. They all call it alike, and each gets all the logits."""

    def __init__(self, model: SpanModel) -> None:
        self.model = model
        self.tokenizer = model.tokenizer
        self.describe = model.describe

    def logits(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        if world_size() == 1:
            return self.model.logits(windows)
        rows = np.arange(rank(), len(windows), world_size())
        own = [(int(rows[index]), logits) for index, logits in self.model.logits(windows.take(rows))]
        by_rank: list[Any] = [None] * world_size()
        dist.all_gather_object(by_rank, own)
        return chain.from_iterable(by_rank)
