"""Choosing the torch device, asking what it supports, and moving data to it."""

import os

import numpy as np
import torch
from torch import Tensor, nn

from spanflow.qa_model.cpu import thread_count
from spanflow.qa_model.errors import SpanflowError

_CACHED_CPU_KERNELS = 64


def pick_device(wanted: str = "auto") -> torch.device:
    """Return the `wanted` device, or for "auto" the first available of CUDA, MPS and the CPU.

    It also limits torch to the threads that this process may use, because torch ignores a container's CPU quota.
    """
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        wanted = next(name for name in available if available[name])
    if not available.get(wanted):
        raise SpanflowError(f"The device {wanted!r} was asked for, but torch finds none on this machine.")
    if thread_count() < torch.get_num_threads():
        torch.set_num_threads(thread_count())
    return torch.device(wanted)


def has_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def cpu_has_bf16() -> bool:
    """Whether this CPU multiplies bf16 matrices natively, which is several times quicker than fp32."""
    if not hasattr(torch.cpu, "get_capabilities"):  # an older torch cannot say
        return False
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def limit_cpu_kernel_caches() -> None:
    """Keep few of the bf16 kernels that oneDNN makes for each shape. Its default of 1,024 takes a gigabyte.

    The limits are read when the process makes its first kernel.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(_CACHED_CPU_KERNELS))


def has_flash_attention(device: torch.device) -> bool:
    """Whether the GPU is new enough for FlashAttention (as for bf16), and this build of torch includes it."""
    return has_bf16(device) and torch.backends.cuda.is_flash_attention_available()


def cast_parameters(module: nn.Module, dtype: torch.dtype) -> None:
    """Cast the parameters but, unlike `module.to`, not the buffers: rotary frequencies need full precision."""
    for parameter in module.parameters():
        parameter.data = parameter.data.to(dtype)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """The array as a tensor on `device`. A copy to CUDA is asynchronous: the host does not wait for it."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the random generators of the CPU and of `device`.

    `torch.manual_seed` visits every kind of device, which is too slow to do at each step.
    """
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
