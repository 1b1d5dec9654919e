"""Where a model runs, and in what precision."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from spanflow.qa_model.errors import SpanflowError

_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def pick_device(wanted: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        wanted = next(name for name, found in present.items() if found)
    if not present.get(wanted):
        raise SpanflowError(f"The device {wanted!r} was asked for, but torch finds none on this machine.")
    return torch.device(wanted)


@contextmanager
def quick_kernels(device: torch.device) -> Iterator[None]:
    """On CUDA, bf16 if the card has it, and no attention by cuDNN, which would plan afresh for each shape of batch."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(sdpa_kernel(_WITHOUT_CUDNN))
            if torch.cuda.is_bf16_supported(including_emulation=False):
                stack.enter_context(torch.autocast("cuda", torch.bfloat16))
        yield
