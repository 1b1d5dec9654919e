"""From gradients to new weights: summing them over the ranks, clipping, and AdamW."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from spanflow.qa_model.models import SpanModel
from spanflow.qa_model.training import distributed

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings


class Optimizer:
    """Its rate and state are tensors that stay where they are, so an update can be captured in a CUDA graph."""

    def __init__(self, model: SpanModel, settings: TrainSettings) -> None:
        self.parameters: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.device, self.clip = model.device, settings.clip or torch.inf
        on_cuda = self.device.type == "cuda"
        groups = [
            {"params": [each for each in self.parameters if each.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [each for each in self.parameters if each.ndim <= 1], "weight_decay": 0.0},
        ]
        rate = torch.zeros((), device=self.device if on_cuda else "cpu")
        self.adamw = torch.optim.AdamW(groups, rate, fused=True, capturable=on_cuda)
        # Small gradients would vanish in fp16, so there the loss is scaled up and the gradients back down.
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=model.precision == torch.float16)

    def set_rate(self, rate: float) -> None:
        for group in self.adamw.param_groups:
            group["lr"].fill_(rate)

    def backward(self, losses: Tensor) -> None:
        self.scaler.scale(losses.sum()).backward()

    def update(self, losses: Tensor) -> Tensor:
        """Takes this rank's start and end loss. Gives those of all the ranks and the gradient's norm, [3]."""
        distributed.all_reduce_sum(
            [losses, *(parameter.grad for parameter in self.parameters if parameter.grad is not None)]
        )
        self.scaler.unscale_(self.adamw)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.clip, foreach=self.device.type != "mps")
        self.scaler.step(self.adamw)
        self.scaler.update()
        if self.scaler.is_enabled():  # it finds its scale by overflowing now and then, and skips those steps
            norm = norm.nan_to_num(nan=0.0, posinf=0.0)
        return torch.cat([losses, norm[None]])

    def moments(self) -> list[Tensor]:
        """All of AdamW's state, which it makes at its first step. Zeros are the same as none."""
        return [tensor for state in self.adamw.state.values() for tensor in state.values()]

    def state_dict(self) -> dict[str, Any]:
        return {"adamw": self.adamw.state_dict()["state"], "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adamw.load_state_dict(self.adamw.state_dict() | {"state": state["adamw"]})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
