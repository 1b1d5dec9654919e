"""What a training run reports. This module imports no torch, so that any stage can read a result cheaply."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingResult:
    """The summary of a finished training run. The model itself is in the run's bundle."""

    steps: int
    best_step: int  # the step whose weights were kept
    best_validation_f1: float
    training_seconds: float
    setup_seconds: float  # spent capturing and compiling the step, and not part of `training_seconds`
    batch_tokens: int
    epochs: float
    peak_learning_rate: float
    step_kind: str  # "uncaptured", "captured" (in a CUDA graph) or "captured and compiled"
    parameters: int
    rungs: list[float]  # in a sweep, the best validation F1 at each point where the trial could be pruned
    pruned: bool  # whether the sweep stopped this trial early
    device: str
    ranks: int
    torch: str  # its version
    trained_share: float = 1.0  # of the weights that were kept; the rest are the start's
    int8_validation_f1: float | None = None  # None if the bundle has no int8 model
    int8_cutoff: float | None = None  # the int8 model's token-pruning cutoff; at 0 it reads every token


def describe_epochs(epochs: float) -> str:
    """Say how much of the training data this many epochs are."""
    if epochs >= 1:
        return f"{epochs:.1f} passes over the data"
    percent = min(100 * epochs, 99)
    return f"{percent:.2g}% of the data"
