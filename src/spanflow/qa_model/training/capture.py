"""Capturing a fixed step in a CUDA graph, and checking that the graph does what the step does.

Launching a small encoder's kernels one by one takes longer than running them. A graph launches them all at once.
"""

from collections.abc import Callable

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
        return {"loss": losses, "gradient": _norms(step.gradients), "update": snapshot.distances()}

    try:
        trial(step.run)  # any compiling happens here, and may draw random numbers of its own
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


def cuda_graph(run: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """A function that does on the card whatever `run` did, to the tensors that it did it to."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UP_STEPS):  # libraries make their workspaces on first use, which a capture forbids
            run()
    torch.cuda.current_stream().wait_stream(side)
    try:
        with torch.cuda.stream(side), torch.cuda.graph(graph):  # the outer one restores the stream after a failure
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


def _norms(tensors: list[Tensor]) -> Tensor:
    return torch.stack([tensor.norm() for tensor in tensors])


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
