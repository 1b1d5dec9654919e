"""One optimizer step, shared among the ranks: from a CUDA graph if there is one, else in as many pieces as fit."""

from __future__ import annotations

import logging
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from spanflow.qa_model import devices
from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Windows, fill_batches
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.models import SpanModel, Transformer
from spanflow.qa_model.models.packing import Shape
from spanflow.qa_model.models.sampled_backprop import sampled_backprop
from spanflow.qa_model.training import distributed
from spanflow.qa_model.training.cropping import Cropper
from spanflow.qa_model.training.cuda_graph import Example, capture
from spanflow.qa_model.training.distillation import SoftTargets
from spanflow.qa_model.training.fixed_step import FixedStep
from spanflow.qa_model.training.loss import Loss, Targets
from spanflow.qa_model.training.optimizer import Optimizer
from spanflow.qa_model.training.schedule import StepConfig

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings

log = logging.getLogger(__name__)
_TOKEN_MULTIPLE = 128  # of a captured step, to fill the tiles of a matrix product


class TrainStep:
    def __init__(
        self,
        model: SpanModel,
        windows: Windows,
        labels: Ints,
        settings: TrainSettings,
        window: int,
        lessons: SoftTargets | None = None,
    ) -> None:
        self.model, self.windows, self.labels, self.lessons = model, windows, labels, lessons
        self.loss = Loss(
            padded_to=window if settings.mask == "after_loss" else None,
            distance=settings.distance,
            teacher_weight=settings.teacher_weight if lessons else 0.0,
        )
        self.optimizer = Optimizer(model, settings)
        self.lengths = windows.tokens() + (model.template.special_tokens if isinstance(model, Transformer) else 0)
        # Shortcuts save arithmetic, which is what a CPU is short of. On a GPU they would change the step's shape.
        self.cpu_encoder = model if isinstance(model, Transformer) and model.device.type == "cpu" else None
        self.capturable = model.layout == "packed" and devices.has_flash_attention(model.device)
        self.captured: FixedStep | None = None
        self.kind = "uncaptured"
        self.pieces = 1

    def make_batches(self, batch_tokens: int, rng: np.random.Generator) -> list[Ints]:
        """An epoch's batches. A graph pays for its largest at every step, so there none may overshoot."""
        if self.capturable:
            return fill_batches(rng.permutation(len(self.windows)), self.lengths, batch_tokens)
        return self.windows.make_batches(self.model.layout, batch_tokens, rng)

    def capture(self, plan: list[Ints], compiled: bool) -> None:
        """From now on, replay a graph for any batch that is no larger than those of `plan`, if the device can."""
        model = self.model
        if not (self.capturable and isinstance(model, Transformer)):
            return
        shares = [self._share(rows) for rows in plan]
        shape = Shape.around([self.lengths[rows] for rows, _ in shares], int(self.lengths.max()), _TOKEN_MULTIPLE)
        for kind in ("captured and compiled", "captured") if compiled else ("captured",):
            try:
                self.captured = FixedStep(model, shape, self.loss, self.optimizer, compiled=kind != "captured")
                capture(self.captured, self._example(*shares[-1]), self._example(*shares[0]))
            except Exception as error:  # the compiler's errors share no base, and none is a reason not to train
                log.warning("train: the step cannot be %s, and will be slower: %s", kind, str(error).partition("\n")[0])
                self.release()
            else:
                self.kind = kind
                return

    def release(self) -> None:
        """Free the memory of the graph and the gradients."""
        self.captured = None
        self.model.zero_grad()

    def step(self, rows: Ints, pace: StepConfig) -> Tensor:
        """The start loss, the end loss and the gradient's norm, [3]."""
        self.optimizer.set_rate(pace.learning_rate)
        share, weight = self._share(rows)
        if self.captured and self.captured.shape.holds(self.lengths[share]):
            return self.captured.step(*self._example(share, weight))
        self.model.train()
        encoder = self.cpu_encoder if pace.hurried else None
        with sampled_backprop(encoder.network) if encoder and encoder.known_family else nullcontext():
            losses = self._gradients(share, weight, cropped=bool(encoder) and pace.cropped)
        return self.optimizer.update(losses)

    def _share(self, rows: Ints) -> tuple[Ints, float]:
        """This rank's windows, about as many tokens as any other's, and the weight of each in the loss."""
        ends = np.cumsum(self.lengths[rows])
        middles = ends - self.lengths[rows] / 2
        share = rows[middles * distributed.world_size() // ends[-1] == distributed.rank()]
        # A rank with no share must still have gradients to exchange, so it runs one window at no weight.
        return (share, 1 / len(rows)) if len(share) else (rows[:1], 0.0)

    def _gradients(self, rows: Ints, weight: float, cropped: bool) -> Tensor:
        while True:
            self.model.zero_grad(set_to_none=not self.captured)  # a graph writes to the gradients where they are
            pieces = np.array_split(rows, min(self.pieces, len(rows)))
            try:
                return torch.stack([self._backward(self._example(each, weight, cropped)) for each in pieces]).sum(0)
            except torch.OutOfMemoryError:
                if len(pieces) == len(rows):
                    raise SpanflowError("One window alone does not fit in GPU memory: lower filter.passage.") from None
            self.pieces *= 2
            log.warning("A batch did not fit in memory. From now on each is taken in %d pieces.", self.pieces)

    def _backward(self, example: Example) -> Tensor:
        batch, targets = example
        with self.model.mixed_precision():
            logits = self.model(batch)
        losses = self.loss(logits, Targets(*(devices.to_device(array, self.model.device) for array in targets)))
        self.optimizer.backward(losses)
        return losses.detach()

    def _example(self, rows: Ints, weight: float, cropped: bool = False) -> Example:
        batch, slots = self.windows.batch(rows), self.labels[rows, None]
        teacher_logits = np.zeros((len(rows), 0, 2), np.float32)
        if self.lessons:
            teacher_slots, teacher_logits = self.lessons.of(self.windows, rows)
            slots = np.concatenate([slots, teacher_slots], axis=1)
        if cropped:
            seeds = rows.astype(np.int64) + torch.initial_seed() % 2**32  # the step's, so each epoch crops afresh
            batch, slots = self._crop(batch, slots, seeds)
        return batch, Targets(slots.astype(np.int64), teacher_logits, np.array(weight, np.float32))

    @cached_property
    def _crop(self) -> Cropper:
        """Made on first use, as most runs never crop."""
        assert self.cpu_encoder
        return Cropper(self.windows, self.cpu_encoder.tokenizer)
