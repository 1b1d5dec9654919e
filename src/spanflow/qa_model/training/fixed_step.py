"""A transformer's training step in a form that a CUDA graph can hold.

A graph replays the same kernels on the same memory. So every batch is packed to one shape and copied into the same
tensors, the rate is a tensor too, and nothing in `run` reads a value on the host.

The arithmetic is done on a copy of the encoder in the device's precision, which is quicker than casting on the way.
The model's own fp32 weights are the master copy: they take the updates, and are what is validated and saved.
"""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.devices import cast_parameters, to_device
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.models.bert_family import layers_of
from spanflow.qa_model.models.packing import Packed, Shape, pack
from spanflow.qa_model.models.transformer import packed_logits
from spanflow.qa_model.training import distributed
from spanflow.qa_model.training.loss import Loss, Targets
from spanflow.qa_model.training.optimizer import Optimizer


class FixedStep:
    def __init__(self, model: Transformer, shape: Shape, loss: Loss, optimizer: Optimizer, compiled: bool) -> None:
        self.template, self.shape, self.loss, self.optimizer = model.template, shape, loss, optimizer
        self.network = deepcopy(model.network).train()
        cast_parameters(self.network, model.precision)
        if compiled:
            for layer in layers_of(self.network):
                layer.compile(dynamic=False)
        self.weights = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self.gradients = [torch.zeros_like(master) for master in optimizer.parameters]
        for master, gradient in zip(optimizer.parameters, self.gradients):
            master.grad = gradient
        self.inputs: list[Tensor] = []
        self.replay: Callable[[], Tensor] | None = None  # of a graph of `run`
        self.updates_in_run = (
            distributed.world_size() == 1
        )  # ranks exchange their gradients first, which no graph holds

    def step(self, batch: Batch, targets: Targets[np.ndarray]) -> Tensor:
        """The start loss, the end loss and the gradient's norm, [3]."""
        self.load(batch, targets)
        result = self.replay() if self.replay else self.run()
        return result if self.updates_in_run else self.optimizer.update(result)

    def load(self, batch: Batch, targets: Targets[np.ndarray]) -> None:
        """Put a batch where `run` reads it."""
        filler_rows = [(0, self.shape.sequences - len(targets.slots)), (0, 0), (0, 0)]
        slots, teacher_logits = np.pad(targets.slots, filler_rows), np.pad(targets.teacher_logits, filler_rows)
        arrays = [*pack(self.template.join(batch), self.shape), slots, teacher_logits, targets.weight]
        tensors = [to_device(array, self.optimizer.device) for array in arrays]
        if not self.inputs:
            self.inputs = [torch.empty_like(tensor) for tensor in tensors]
        for place, tensor in zip(self.inputs, tensors):
            place.copy_(tensor)

    def run(self) -> Tensor:
        """The copy is refreshed first, so the master weights can be changed between steps by anything else."""
        with torch.no_grad():
            torch._foreach_copy_(self.weights, self.optimizer.parameters)
        *packed, slots, teacher_logits, weight = self.inputs
        logits = packed_logits(self.network, Packed(*packed), self.shape)
        losses = self.loss(logits, Targets(slots, teacher_logits, weight))
        torch._foreach_copy_(self.gradients, torch.autograd.grad(losses.sum(), self.weights))
        return self.optimizer.update(losses.detach()) if self.updates_in_run else losses.detach()
