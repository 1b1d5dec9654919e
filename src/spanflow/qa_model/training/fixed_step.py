"""A transformer's training step with fixed shapes and fixed memory, which is what a CUDA graph needs.

A graph replays the same kernels on the same addresses. So every batch is packed to one shape and copied into the same
tensors, the learning rate is a tensor too, and nothing in `run` reads a value on the host.

The arithmetic is done on a copy of the encoder in the device's precision, which is faster than autocast. The model's
own fp32 weights are the master copy: they take the updates, and are what is validated and saved.
"""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.devices import cast_parameters, to_device
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.models.bert_family import encoder_layers
from spanflow.qa_model.models.packing import PackedSequences, Shape, pack
from spanflow.qa_model.models.transformer import packed_logits
from spanflow.qa_model.training import distributed
from spanflow.qa_model.training.loss import Loss, Targets
from spanflow.qa_model.training.optimizer import Optimizer


class FixedStep:
    """A step in two halves: `load` copies a batch into fixed tensors, and `run` does what a graph can capture."""

    def __init__(self, model: Transformer, *, shape: Shape, loss: Loss, optimizer: Optimizer, compiled: bool) -> None:
        self.template = model.template
        self.shape = shape
        self.loss = loss
        self.optimizer = optimizer

        self.network = deepcopy(model.network).train()
        cast_parameters(self.network, model.precision)
        if compiled:
            for layer in encoder_layers(self.network):
                layer.compile(dynamic=False)
        self.weights = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self.gradients = [torch.zeros_like(master) for master in optimizer.parameters]
        for master, gradient in zip(optimizer.parameters, self.gradients):
            master.grad = gradient

        self.inputs: list[Tensor] = []
        self.replay: Callable[[], Tensor] | None = None  # replays a graph of `run`; `cuda_graph.capture` sets it
        # Several ranks must sum their gradients before the update, and that exchange is kept out of the graph.
        self.run_includes_update = distributed.world_size() == 1

    def step(self, batch: Batch, targets: Targets[np.ndarray]) -> Tensor:
        """Take one step, and return the start loss, the end loss and the gradient norm, [3]."""
        self.load(batch, targets)
        result = self.replay() if self.replay else self.run()
        if self.run_includes_update:
            return result
        return self.optimizer.update(result)

    def load(self, batch: Batch, targets: Targets[np.ndarray]) -> None:
        """Copy a batch into the tensors that `run` reads."""
        filler_rows = self.shape.sequences - len(targets.slots)
        padding = [(0, filler_rows), (0, 0), (0, 0)]
        slots = np.pad(targets.slots, padding)
        teacher_logits = np.pad(targets.teacher_logits, padding)
        questions = np.pad(targets.questions, padding[:1])
        packed = pack(self.template.join(batch), self.shape)

        arrays = [*packed, slots, teacher_logits, questions, targets.weight]
        tensors = [to_device(array, self.optimizer.device) for array in arrays]
        if not self.inputs:
            self.inputs = [torch.empty_like(tensor) for tensor in tensors]
        for fixed_input, tensor in zip(self.inputs, tensors):
            fixed_input.copy_(tensor)

    def run(self) -> Tensor:
        """Compute the gradients of the loaded batch, and on a single rank also update the weights.

        The low-precision copy is refreshed first, so other code may change the master weights between steps.
        """
        with torch.no_grad():
            torch._foreach_copy_(self.weights, self.optimizer.parameters)
        *packed, slots, teacher_logits, questions, weight = self.inputs
        logits = packed_logits(self.network, PackedSequences(*packed), self.shape)
        losses = self.loss(logits, Targets(slots, teacher_logits, questions, weight))
        # Not named, so that the low-precision gradients are freed before the update needs memory.
        torch._foreach_copy_(self.gradients, torch.autograd.grad(losses.sum(), self.weights))
        if self.run_includes_update:
            return self.optimizer.update(losses.detach())
        return losses.detach()
