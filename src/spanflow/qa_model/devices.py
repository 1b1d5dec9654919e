"""Where a model runs, and in what precision."""

import torch

from spanflow.qa_model.errors import SpanflowError


def pick_device(wanted: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        wanted = next(name for name, found in present.items() if found)
    if not present.get(wanted):
        raise SpanflowError(f"The device {wanted!r} was asked for, but torch finds none on this machine.")
    return torch.device(wanted)


def mixed_precision(device: torch.device) -> torch.autocast:
    """bf16 on a CUDA card that has it, and fp32 everywhere else."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return torch.autocast("cpu", enabled=False)
