"""Where a model runs, and what that device can do."""

import numpy as np
import torch
from torch import Tensor, nn

from spanflow.qa_model.cpu import thread_count
from spanflow.qa_model.errors import SpanflowError


def pick_device(wanted: str = "auto") -> torch.device:
    """Also holds torch to the threads that this process may use, as torch takes no notice of a container's quota."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        wanted = next(name for name, found in present.items() if found)
    if not present.get(wanted):
        raise SpanflowError(f"The device {wanted!r} was asked for, but torch finds none on this machine.")
    if thread_count() < torch.get_num_threads():
        torch.set_num_threads(thread_count())
    return torch.device(wanted)


def has_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def has_flash_attention(device: torch.device) -> bool:
    """It needs a card that is new enough for bf16, and a build of torch that includes it."""
    return has_bf16(device) and torch.backends.cuda.is_flash_attention_available()


def cast_parameters(module: nn.Module, dtype: torch.dtype) -> None:
    """Unlike `module.to`, this leaves buffers as they are. The frequencies of rotary positions need their digits."""
    for parameter in module.parameters():
        parameter.data = parameter.data.to(dtype)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """The copy to a CUDA card is queued behind its other work, and the host does not wait for it."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def seed_generators(seed: int, device: torch.device) -> None:
    """Those of the CPU and of `device`. `torch.manual_seed` visits every kind of device, too slowly for each step."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
