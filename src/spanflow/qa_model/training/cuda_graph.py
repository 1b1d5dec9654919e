"""Capturing a fixed step in a CUDA graph, and checking that the graph does what the step does.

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

Example = tuple[Batch, Targets[np.ndarray]]
_WARM_UP_STEPS = 3
_TRIAL_RATE = 1e-4
_SAMPLE_EVERY = 61  # of the gradients' values, as a second copy of them all would take gigabytes
_TOLERANCE = 0.05  # two runs in bf16 differ a little, as attention adds up its gradients in no fixed order


def capture(step: FixedStep, recorded_on: Example, checked_on: Example) -> None:
    """Give `step` its graph, or raise RuntimeError. Either way the weights and the optimizer are left as they were.

    The check has another batch and rate than the recording, so that a value frozen into the graph would show.
    """
    snapshot = _Snapshot(step.optimizer)

    def trial(run: Callable[[], Tensor]) -> dict[str, Tensor]:
        snapshot.restore()
        step.load(*checked_on)
        step.optimizer.set_rate(_TRIAL_RATE)
        seed_generators(0, step.optimizer.device)
        losses = run()[:2]
        gradients = torch.cat([gradient.flatten()[::_SAMPLE_EVERY] for gradient in step.gradients])
        return {"loss": losses, "gradient": gradients, "update": snapshot.distances()}

    with _side_stream(step.optimizer.device):
        try:
            for _ in range(_WARM_UP_STEPS):  # libraries compile and make workspaces on first use, but not in a capture
                expected = trial(step.run)
            step.load(*recorded_on)
            step.optimizer.set_rate(0.0)
            replay = cuda_graph(step.run)
            found = trial(replay)
        finally:
            snapshot.restore()
    for name in expected:
        if not (found[name] - expected[name]).norm() <= _TOLERANCE * expected[name].norm():
            raise RuntimeError(f"its {name} differs from that of the uncaptured step")
    step.replay = replay


@contextmanager
def _side_stream(device: torch.device) -> Iterator[None]:
    """The default stream cannot be captured, and a backward pass keeps to the stream that it first ran on."""
    if device.type != "cuda":
        yield
        return
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        torch.cuda.current_stream().wait_stream(side)


def cuda_graph(run: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """A function that does on the card whatever `run` did, to the tensors that it did it to."""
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
    """The weights and the optimizer's state, to be put back in place: a graph knows tensors by their address."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.weights = [parameter.detach().clone() for parameter in optimizer.parameters]
        self.moments = [tensor.to("cpu", copy=True) for tensor in optimizer.moments()]  # none unless resumed

    @torch.no_grad()
    def restore(self) -> None:
        for parameter, saved in zip(self.optimizer.parameters, self.weights):
            parameter.copy_(saved)
        for tensor in self.optimizer.moments():
            tensor.zero_()
        for tensor, saved in zip(self.optimizer.moments(), self.moments):
            tensor.copy_(saved)

    @torch.no_grad()
    def distances(self) -> Tensor:
        """How far each parameter has moved."""
        return torch.stack([now.dist(saved) for now, saved in zip(self.optimizer.parameters, self.weights)])
