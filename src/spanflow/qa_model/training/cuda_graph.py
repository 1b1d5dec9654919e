"""Capturing a `FixedStep` in a CUDA graph, and checking that the graph gives the same results as the step.

Launching a small encoder's kernels one by one takes longer than running them. A graph launches them all at once.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.devices import seed_generators
from spanflow.qa_model.training.fixed_step import FixedStep
from spanflow.qa_model.training.loss import Targets
from spanflow.qa_model.training.optimizer import Optimizer

LabelledBatch = tuple[Batch, Targets[np.ndarray]]
_WARM_UP_STEPS = 3
_CHECK_LEARNING_RATE = 1e-4
_GRADIENT_STRIDE = 61  # only a sample of the gradients is compared, as a second copy of them all would take gigabytes
_TOLERANCE = 0.05  # two runs in bf16 differ a little, as attention adds up its gradients in no fixed order


def capture(step: FixedStep, record_on: LabelledBatch, check_on: LabelledBatch) -> None:
    """Set `step.replay`, or raise RuntimeError. Either way the weights and the optimizer are left as they were.

    The check uses another batch and learning rate than the recording, so that a value frozen into the graph shows.
    """
    snapshot = _Snapshot(step.optimizer)

    def measure(run: Callable[[], Tensor]) -> dict[str, Tensor]:
        """Take one step from the snapshot, and return what the graph and the eager step must agree on."""
        snapshot.restore()
        step.load(*check_on)
        step.optimizer.set_learning_rate(_CHECK_LEARNING_RATE)
        seed_generators(0, step.optimizer.device)
        losses = run()[:2]
        gradients = torch.cat([gradient.flatten()[::_GRADIENT_STRIDE] for gradient in step.gradients])
        return {"loss": losses, "gradient": gradients, "update": snapshot.distances()}

    with _side_stream(step.optimizer.device):
        try:
            for _ in range(_WARM_UP_STEPS):  # libraries compile and allocate on first use, which a capture forbids
                expected = measure(step.run)
            step.load(*record_on)
            step.optimizer.set_learning_rate(0.0)
            replay = record_graph(step.run)
            actual = measure(replay)
        finally:
            snapshot.restore()
    for name in expected:
        error = (actual[name] - expected[name]).norm()
        if not error <= _TOLERANCE * expected[name].norm():  # written this way so that NaN fails too
            raise RuntimeError(f"its {name} differs from that of the uncaptured step")
    step.replay = replay


@contextmanager
def _side_stream(device: torch.device) -> Iterator[None]:
    """Run the block on a new CUDA stream, as the default stream cannot be captured.

    The warm-up must be inside too, because a backward pass keeps to the stream that it first ran on.
    """
    if device.type != "cuda":
        yield
        return
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(stream):
            yield
    finally:
        torch.cuda.current_stream().wait_stream(stream)


def record_graph(run: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record `run`, and return a function that replays its GPU work on the same tensors and returns the result."""
    graph = torch.cuda.CUDAGraph()
    gc.collect()  # or an earlier graph might be freed during the capture, which would end it
    try:
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            result = run()
    except RuntimeError:
        # A failed capture leaves the generator marked as capturing, and dropout would then fail. A copy is unmarked.
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        generator.graphsafe_set_state(generator.clone_state())
        raise

    def replay() -> Tensor:
        graph.replay()
        return result.clone()

    return replay


class _Snapshot:
    """A copy of the weights and the optimizer's state. It is restored in place, as a graph knows tensors by address."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.weights = [parameter.detach().clone() for parameter in optimizer.parameters]
        self.optimizer_state = [tensor.to("cpu", copy=True) for tensor in optimizer.state_tensors()]  # empty at step 0

    @torch.no_grad()
    def restore(self) -> None:
        for parameter, saved in zip(self.optimizer.parameters, self.weights):
            parameter.copy_(saved)
        for tensor in self.optimizer.state_tensors():  # AdamW may have made its state since the snapshot
            tensor.zero_()
        for tensor, saved in zip(self.optimizer.state_tensors(), self.optimizer_state):
            tensor.copy_(saved)

    @torch.no_grad()
    def distances(self) -> Tensor:
        """Return how far each parameter has moved since the snapshot."""
        return torch.stack([now.dist(saved) for now, saved in zip(self.optimizer.parameters, self.weights)])
