"""Running the trials of a sweep, each as an MLflow run nested under the sweep's own."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from spanflow.qa_model.errors import SpanflowError, UnavailableError
from spanflow.qa_model.files import value_digest
from spanflow.qa_model.training.sweep import Sweep, Trial
from spanflow.tasks.cache.outputs import TrainMetadata, TrainOutput
from spanflow.tasks.registry import tracking
from spanflow.tasks.stage import stage
from spanflow.tasks.worker.dispatch import PendingTraining, submit_training
from spanflow.tasks.worker.spec import TrainSpec

log = logging.getLogger(__name__)
_RESULT_TAG = "spanflow.trial"  # holds a trial's result in MLflow, where it outlasts a pruned cache


@contextmanager
def sweep_run(name: str, sweep: Sweep, identity: Any) -> Iterator[str]:
    """Yield the id of the sweep's MLflow run. A sweep with the same `identity` and space resumes the same run."""
    space = {f"search.{setting}": str(distribution) for setting, distribution in sweep.space.items()}
    key = value_digest([identity, space])
    with tracking.connect() as client:
        run_id = tracking.get_or_create_run(client, name, key=key, params={"preset": "sweep", **space})
        client.update_run(run_id, "RUNNING")
    status = "FAILED"
    try:
        yield run_id
        winner = sweep.winner()
        status = "FINISHED"
        with tracking.connect() as client:
            client.log_dict(run_id, {"trials": [asdict(trial) for trial in sweep.trials]}, "trials.json")
            client.log_metric(run_id, "best_validation_f1", winner.validation_f1 or 0)
    finally:
        with tracking.connect() as client:
            client.set_terminated(run_id, status)


def run_trials(trials: Sequence[Trial], make_spec: Callable[[Trial], TrainSpec], sweep_run_id: str) -> None:
    """Fill in each trial's result. All are submitted before any is waited for, so they spread over the gpu pool."""
    submitted = []
    for trial in trials:
        with _recording_failure(trial):
            spec = make_spec(trial)
            with tracking.connect() as client:
                run_id = tracking.get_or_create_run(client, spec.name, key=spec.key.digest, params=spec.params())
                client.set_tag(run_id, "mlflow.parentRunId", sweep_run_id)
                stored_result = client.get_run(run_id).data.tags.get(_RESULT_TAG)
            if stored_result:
                _record_result(trial, TrainMetadata(**json.loads(stored_result)), cached=True)
            else:
                submitted.append((trial, run_id, submit_training(spec)))

    for trial, run_id, training in submitted:
        with _recording_failure(trial):
            output = _finish_trial(trial, training)
            _record_result(trial, output.metadata, cached=output.cached)
        with tracking.connect() as client:
            if trial.error:
                client.set_terminated(run_id, "FAILED")
                continue
            client.set_terminated(run_id, "FINISHED")
            client.log_metric(run_id, "best_validation_f1", output.metadata.best_validation_f1)
            client.set_tag(run_id, _RESULT_TAG, json.dumps(output.metadata_dict()))


@stage("trial", run_name="trial {trial.number}")
def _finish_trial(trial: Trial, training: PendingTraining) -> TrainOutput:
    """Train one trial of a sweep."""
    return training.result()


@contextmanager
def _recording_failure(trial: Trial) -> Iterator[None]:
    """Settings that cannot work fail only their trial. A missing worker or server stops the sweep, which can resume."""
    try:
        yield
    except UnavailableError:
        raise
    except SpanflowError as error:
        trial.error = str(error)
        log.warning("Trial %d failed. %s", trial.number, error)


def _record_result(trial: Trial, result: TrainMetadata, cached: bool) -> None:
    trial.state = "stopped" if result.pruned else "finished"
    trial.validation_f1 = result.best_validation_f1
    trial.rungs = result.rungs
    trial.seconds = result.training_seconds
    trial.cached = cached
    log.info("Trial %d %s at validation F1 %.1f: %s", trial.number, trial.state, trial.validation_f1, trial.settings)
