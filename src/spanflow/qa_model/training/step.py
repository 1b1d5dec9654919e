"""One optimizer step: this rank's share of a batch, forward, backward and the update.

There are two paths. On a GPU with flash attention, a transformer's step is replayed from a CUDA graph (see
`fixed_step.py` and `cuda_graph.py`). Everything else runs eagerly, in micro-batches if memory is short.
"""

from __future__ import annotations

import logging
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from spanflow.qa_model import devices
from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.models import SpanModel, Transformer
from spanflow.qa_model.models.packing import Shape
from spanflow.qa_model.models.sampled_backprop import sampled_backprop
from spanflow.qa_model.training import distributed
from spanflow.qa_model.training.cropping import Cropper
from spanflow.qa_model.training.cuda_graph import LabelledBatch, capture
from spanflow.qa_model.training.distillation import SoftTargets
from spanflow.qa_model.training.fixed_step import FixedStep
from spanflow.qa_model.training.loss import Loss, Targets
from spanflow.qa_model.training.optimizer import Optimizer
from spanflow.qa_model.training.schedule import StepConfig

if TYPE_CHECKING:
    from spanflow.qa_model.settings import TrainSettings

log = logging.getLogger(__name__)
UNCAPTURED = "uncaptured"
CAPTURED = "captured"
COMPILED = "captured and compiled"
_TOKEN_MULTIPLE = 128  # of a captured step, to fill the tiles of a matrix product


class TrainStep:
    """Takes optimizer steps on batches of training windows. A batch is given as `rows`: indices into `windows`."""

    def __init__(
        self,
        model: SpanModel,
        *,
        windows: Windows,
        labels: Ints,
        settings: TrainSettings,
        window_size: int,
        other_answers: Ints | None = None,
        soft_targets: SoftTargets | None = None,
    ) -> None:
        self.model = model
        self.windows = windows
        self.answers = labels[:, None]  # [windows, accepted answers, 2]
        if other_answers is not None:
            self.answers = np.concatenate([self.answers, other_answers], axis=1)
        self.soft_targets = soft_targets
        self.loss = Loss(
            padded_to=window_size if settings.mask == "after_loss" else None,
            distance_weight=settings.distance,
            teacher_weight=settings.teacher_weight if soft_targets else 0.0,
            answers=self.answers.shape[1],
        )
        self.optimizer = Optimizer(model, settings)
        self.micro_batches = 1

        special_tokens = model.template.special_tokens if isinstance(model, Transformer) else 0
        self.lengths = windows.tokens() + special_tokens
        # Shortcuts save arithmetic, which is what a CPU is short of. On a GPU they would change the step's shape.
        self.cpu_transformer = model if isinstance(model, Transformer) and model.device.type == "cpu" else None

        self.capturable = model.layout == "packed" and devices.has_flash_attention(model.device)
        self.captured: FixedStep | None = None
        self.kind = UNCAPTURED

    def make_batches(self, batch_tokens: int, rng: np.random.Generator) -> list[Ints]:
        """Return an epoch's batches, shuffled.

        A CUDA graph pays for its largest batch at every step, so there `batch_tokens` is a hard limit.
        """
        if self.capturable:
            return self.windows.full_batches(self.lengths, batch_tokens, rng)
        return self.windows.training_batches(self.model.layout, batch_tokens, rng)

    def step(self, rows: Ints, config: StepConfig) -> Tensor:
        """Take one step, and return the start loss, the end loss and the gradient norm, [3]."""
        self.optimizer.set_learning_rate(config.learning_rate)
        shard, weight = self._shard(rows)
        if self.captured and self.captured.shape.holds(self.lengths[shard]):
            batch, targets = self._labelled_batch(shard, weight)
            return self.captured.step(batch, targets)

        self.model.train()
        crop = config.crop and self.cpu_transformer is not None
        with self._backprop_mode(config):
            losses = self._accumulate_gradients(shard, weight, crop)
        return self.optimizer.update(losses)

    def capture(self, batches: list[Ints], compiled: bool) -> None:
        """Capture a CUDA graph that fits all of `batches`, if the model and the device allow it.

        From then on `step` replays it for any batch that fits. If compiling fails, the step is captured without it.
        If that fails too, steps stay eager.
        """
        model = self.model
        if not (self.capturable and isinstance(model, Transformer)):
            return
        shards = [self._shard(rows) for rows in batches]
        shard_lengths = [self.lengths[rows] for rows, _ in shards]
        shape = Shape.fitting(shard_lengths, longest=int(self.lengths.max()), multiple=_TOKEN_MULTIPLE)
        kinds_to_try = [COMPILED, CAPTURED] if compiled else [CAPTURED]
        for kind in kinds_to_try:
            try:
                self.captured = FixedStep(
                    model, shape=shape, loss=self.loss, optimizer=self.optimizer, compiled=kind == COMPILED
                )
                capture(
                    self.captured,
                    record_on=self._labelled_batch(*shards[-1]),
                    check_on=self._labelled_batch(*shards[0]),
                )
            except Exception as error:  # the compiler's errors share no base class, and none should stop training
                first_line = str(error).partition("\n")[0]
                log.warning("train: the step cannot be %s, and will be slower: %s", kind, first_line)
                self.release()
            else:
                self.kind = kind
                return

    def release(self) -> None:
        """Free the memory of the graph and the gradients."""
        self.captured = None
        self.model.zero_grad()

    def _shard(self, rows: Ints) -> tuple[Ints, float]:
        """Return this rank's rows, and each question's weight in the loss. Every rank gets about as many tokens."""
        by_question = self.windows.take(rows).by_question()
        lengths = np.add.reduceat(self.lengths[rows], by_question.bounds[:-1])
        ends = np.cumsum(lengths)
        midpoints = ends - lengths / 2
        owners = midpoints * distributed.world_size() // ends[-1]
        shard = rows[np.repeat(owners, by_question.lengths) == distributed.rank()]
        if len(shard) == 0:  # this rank must still have gradients to exchange, so it runs one window at no weight
            return rows[:1], 0.0
        return shard, 1 / len(by_question)

    def _backprop_mode(self, config: StepConfig) -> AbstractContextManager[None]:
        if config.sample_backprop and self.cpu_transformer and self.cpu_transformer.known_family:
            return sampled_backprop(self.cpu_transformer.network)
        return nullcontext()

    def _accumulate_gradients(self, rows: Ints, weight: float, crop: bool) -> Tensor:
        """Compute the gradients, and return the start and end loss. Out of memory, retry in smaller micro-batches."""
        by_question = self.windows.take(rows).by_question()
        questions = np.arange(len(by_question))
        while True:
            self.model.zero_grad(set_to_none=not self.captured)  # a graph needs the gradients to stay where they are
            parts = np.array_split(questions, min(self.micro_batches, len(questions)))
            micro_batches = [rows[by_question.joined(part)] for part in parts]
            try:
                losses = [self._forward_backward(part, weight, crop) for part in micro_batches]
                return torch.stack(losses).sum(dim=0)
            except torch.OutOfMemoryError:
                if len(micro_batches) == len(questions):
                    raise SpanflowError("One question does not fit in GPU memory: lower filter.passage.") from None
            self.micro_batches *= 2
            log.warning("A batch did not fit in memory. From now on each is split into %d parts.", self.micro_batches)

    def _forward_backward(self, rows: Ints, weight: float, crop: bool) -> Tensor:
        batch, targets = self._labelled_batch(rows, weight, crop)
        with self.model.mixed_precision():
            logits = self.model(batch)
        targets_on_device = Targets(*(devices.to_device(array, self.model.device) for array in targets))
        losses = self.loss(logits, targets_on_device)
        self.optimizer.backward(losses)
        return losses.detach()

    def _labelled_batch(self, rows: Ints, weight: float, crop: bool = False) -> LabelledBatch:
        batch = self.windows.batch(rows)
        slots = self.answers[rows]
        teacher_logits = np.zeros((len(rows), 0, 2), np.float32)
        if self.soft_targets:
            teacher_slots, teacher_logits = self.soft_targets.for_windows(self.windows, rows)
            slots = np.concatenate([slots, teacher_slots], axis=1)
        if crop:
            step_seed = torch.initial_seed() % 2**32  # differs at each step, so each epoch crops a window differently
            batch, slots = self._cropper(batch, slots, seeds=rows.astype(np.int64) + step_seed)
        questions = self.windows.question[rows].astype(np.int64) + 1
        return batch, Targets(slots.astype(np.int64), teacher_logits, questions, np.array(weight, np.float32))

    @cached_property
    def _cropper(self) -> Cropper:
        """Made on first use, as most runs never crop."""
        assert self.cpu_transformer
        return Cropper(self.windows, self.cpu_transformer.tokenizer)
