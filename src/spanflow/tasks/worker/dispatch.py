"""Choosing where a training runs: on the `gpu` pool for a deployment's run, and otherwise in this process."""

from dataclasses import dataclass
from uuid import UUID

from prefect.runtime import deployment

from spanflow.qa_model.errors import SpanflowError, UnavailableError
from spanflow.tasks.cache.outputs import TrainOutput
from spanflow.tasks.stage import failure_reason
from spanflow.tasks.worker.child_runs import start_child, wait_for_child
from spanflow.tasks.worker.spec import TrainSpec


@dataclass(frozen=True)
class PendingTraining:
    """A training that has been submitted. Like a future, it gives its output through `result`."""

    spec: TrainSpec
    cached_output: TrainOutput | None = None
    child_id: UUID | None = None  # of its run on the gpu pool

    def result(self) -> TrainOutput:
        """Wait for the pool, or train now if the training is to run here."""
        if self.cached_output:
            return self.cached_output
        if self.child_id:
            return _wait_for_pool(self.spec, self.child_id)
        from spanflow.tasks.worker.execute import train_here  # it imports torch

        return train_here(self.spec)


def submit_training(spec: TrainSpec) -> PendingTraining:
    cached_output = TrainOutput.find(spec.key)
    if cached_output or not deployment.id:
        return PendingTraining(spec, cached_output=cached_output)
    child_id = start_child("train/gpu", title=spec.preset, key=spec.key.digest, parameters={"order": spec.to_json()})
    return PendingTraining(spec, child_id=child_id)


def _wait_for_pool(spec: TrainSpec, child_id: UUID) -> TrainOutput:
    state = wait_for_child(child_id, work="Training", minutes=spec.settings.train.wait_minutes, wait_while_busy=True)
    output = TrainOutput.find(spec.key)
    if output:
        return output.made_by_this_run()
    if state.is_completed():
        raise SpanflowError(
            "The gpu worker's model cannot be found here. Workers must share SPANFLOW_HOME or SPANFLOW_STORE."
        )
    message = f"Training on the gpu pool ended as {state.name}: {failure_reason(state)}"
    if state.is_failed():
        raise SpanflowError(message)
    raise UnavailableError(message)  # it crashed or was cancelled, so the same run may work later
