"""One optimizer step, shared among the ranks and taken in as many pieces as memory needs."""

from __future__ import annotations

import logging
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.devices import quick_kernels
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.models import SpanModel, Transformer
from spanflow.qa_model.models.thinning import thinned
from spanflow.qa_model.training import ranks
from spanflow.qa_model.training.budget import Pace
from spanflow.qa_model.training.cropping import Cropper
from spanflow.qa_model.training.lessons import Lessons
from spanflow.qa_model.training.loss import span_loss, teacher_loss

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings

log = logging.getLogger(__name__)


class Stepper:
    def __init__(
        self,
        model: SpanModel,
        windows: Windows,
        labels: Ints,
        settings: TrainSettings,
        window: int,
        lessons: Lessons | None = None,
    ) -> None:
        self.model, self.windows, self.labels = model, windows, labels
        self.padded_to = window if settings.mask == "after_loss" else None
        self.clip, self.distance = settings.clip or torch.inf, settings.distance
        self.lessons, self.teacher_weight = lessons, settings.teacher_weight
        self.pieces = 1
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        groups = [
            {"params": [each for each in self.parameters if each.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [each for each in self.parameters if each.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, fused=True)
        # Shortcuts save arithmetic, which is what a CPU is short of. A GPU would only have more kernels to launch.
        self.cpu_encoder = model if isinstance(model, Transformer) and model.device.type == "cpu" else None
        self.replica = None
        if ranks.world() > 1:
            self.replica = DistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=True)

    @cached_property
    def _crop(self) -> Cropper:
        """Made on first use, as most runs never crop."""
        assert self.cpu_encoder
        return Cropper(self.windows, self.cpu_encoder.tokenizer)

    def step(self, rows: Ints, pace: Pace) -> Tensor:
        """The start loss, the end loss and the gradient norm, [3]."""
        self.model.train()
        encoder = self.cpu_encoder
        with thinned(encoder.network) if encoder and encoder.layout == "packed" and pace.thinned else nullcontext():
            losses = self._gradients(rows, pace)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.clip, foreach=self.model.device.type != "mps")
        for group in self.optimizer.param_groups:
            group["lr"] = pace.learning_rate
        self.optimizer.step()
        return torch.cat([ranks.summed(losses), norm[None]])

    def _gradients(self, rows: Ints, pace: Pace) -> Tensor:
        share = np.array_split(rows, ranks.world())[ranks.rank()]
        # A rank with no share must still join the exchange of gradients, so it runs one window at no weight.
        share, weight = (share, 1 / len(rows)) if len(share) else (rows[:1], 0.0)
        while True:
            self.optimizer.zero_grad()
            pieces = np.array_split(share, min(self.pieces, len(share)))
            try:
                return torch.stack([self._backward(each, pace, weight, each is pieces[-1]) for each in pieces]).sum(0)
            except torch.OutOfMemoryError:
                if len(pieces) == len(share):
                    raise SpanflowError("One window alone does not fit in GPU memory: lower filter.passage.") from None
            self.pieces *= 2
            log.warning("A batch did not fit in memory. From now on each is taken in %d pieces.", self.pieces)

    def _backward(self, rows: Ints, pace: Pace, weight: float, last: bool) -> Tensor:
        device, batch, labels = self.model.device, self.windows.batch(rows), self.labels[rows, None]
        if self.lessons:
            slots, teachers = self.lessons.of(self.windows, rows)
            labels = np.concatenate([labels, slots], axis=1)
        if self.cpu_encoder and pace.cropped:
            seeds = rows.astype(np.int64) + torch.initial_seed() % 2**32  # the step's, so each epoch crops afresh
            batch, labels = self._crop(batch, labels, seeds)
        with self.replica.no_sync() if self.replica and not last else nullcontext():
            with quick_kernels(device):
                logits = (self.replica or self.model)(batch)
            targets = torch.from_numpy(labels).to(device, torch.long)
            losses = weight * span_loss(logits, targets[:, 0], self.padded_to, self.distance)
            if self.lessons:
                taught = weight * teacher_loss(logits, targets[:, 1:], torch.from_numpy(teachers).to(device))
                losses = losses.lerp(taught, self.teacher_weight)
            try:
                (losses.sum() * ranks.world()).backward()  # DDP divides by the number of ranks
            except torch.OutOfMemoryError:
                if self.replica and last:  # the ranks have begun to exchange gradients, and one cannot go back alone
                    raise SpanflowError("A batch does not fit in GPU memory: lower train.batch_tokens.") from None
                raise
        return losses.detach()
