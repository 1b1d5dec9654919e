"""The processes that torchrun started, or just this one. Rank 0 decides, so that all take the same steps."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def broadcast_from_rank0(compute: Callable[[], T]) -> T:
    """Run `compute` on rank 0 only, and give every rank its result."""
    box: list[Any] = [compute() if rank() == 0 else None]
    if world_size() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def all_reduce_sum(tensors: list[Tensor]) -> None:
    """Replace each tensor by its sum over the ranks, in one exchange."""
    if world_size() > 1:
        total = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(total)
        parts = total.split([tensor.numel() for tensor in tensors])
        torch._foreach_copy_(tensors, [part.view(tensor.shape) for part, tensor in zip(parts, tensors)])
