"""The weight update: summing gradients over the ranks, clipping them, and AdamW."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from spanflow.qa_model.models import SpanModel
from spanflow.qa_model.training import distributed

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings


class Optimizer:
    """AdamW with gradient clipping and fp16 loss scaling.

    The learning rate and the state are tensors that are changed in place, so a CUDA graph can capture an update.
    """

    def __init__(self, model: SpanModel, settings: TrainSettings) -> None:
        self.parameters: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.device = model.device
        self.max_gradient_norm = settings.clip or torch.inf
        on_cuda = self.device.type == "cuda"
        matrices = [parameter for parameter in self.parameters if parameter.ndim > 1]
        biases_and_norms = [parameter for parameter in self.parameters if parameter.ndim <= 1]
        groups = [
            {"params": matrices, "weight_decay": settings.weight_decay},
            {"params": biases_and_norms, "weight_decay": 0.0},
        ]
        learning_rate = torch.zeros((), device=self.device if on_cuda else "cpu")
        self.adamw = torch.optim.AdamW(groups, lr=learning_rate, fused=True, capturable=on_cuda)
        # Small gradients would vanish in fp16, so there the loss is scaled up and the gradients back down.
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=model.precision == torch.float16)

    def set_learning_rate(self, learning_rate: float) -> None:
        for group in self.adamw.param_groups:
            group["lr"].fill_(learning_rate)

    def backward(self, losses: Tensor) -> None:
        self.scaler.scale(losses.sum()).backward()

    def update(self, losses: Tensor) -> Tensor:
        """Update the weights from their gradients, and return the start loss, the end loss and the gradient norm.

        `losses` is this rank's start and end loss, [2]. What is returned is summed over all the ranks, [3].
        """
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        distributed.all_reduce_sum([losses, *gradients])
        self.scaler.unscale_(self.adamw)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.max_gradient_norm, foreach=self.device.type != "mps")
        self.scaler.step(self.adamw)
        self.scaler.update()
        if self.scaler.is_enabled():  # it finds its scale by overflowing now and then, and skips those steps
            norm = norm.nan_to_num(nan=0.0, posinf=0.0)
        return torch.cat([losses, norm[None]])

    def state_tensors(self) -> list[Tensor]:
        """Return all of AdamW's state, which it makes at its first step. Zeroing these tensors resets it."""
        return [tensor for state in self.adamw.state.values() for tensor in state.values()]

    def state_dict(self) -> dict[str, Any]:
        return {"adamw": self.adamw.state_dict()["state"], "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        adamw_state = self.adamw.state_dict()  # its parameter groups are kept, with the learning rate on this device
        adamw_state["state"] = state["adamw"]
        self.adamw.load_state_dict(adamw_state)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
