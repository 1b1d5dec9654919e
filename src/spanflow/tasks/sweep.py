"""Carrying out one round of a sweep, with each trial as a run under the sweep's own in MLflow."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from spanflow.qa_model.errors import SpanflowError, UnavailableError
from spanflow.qa_model.files import value_digest
from spanflow.qa_model.training.sweep import Search, Trial
from spanflow.tasks.registry import tracking
from spanflow.tasks.stage import stage
from spanflow.tasks.train import begin
from spanflow.tasks.worker.spec import TrainSpec

log = logging.getLogger(__name__)
_FACTS = "spanflow.trial"  # a tag with its outcome, which outlasts a pruned cache


@contextmanager
def recorded(name: str, search: Search, identity: Any) -> Iterator[str]:
    """The sweep's run, which a resumed sweep carries on."""
    space = {f"search.{setting}": str(each) for setting, each in search.space.items()}
    with tracking.connected() as client:
        run_id = tracking.run_for(client, name, value_digest([identity, space]), {"preset": "sweep", **space})
        client.update_run(run_id, "RUNNING")
    status = "FAILED"
    try:
        yield run_id
        winner, status = search.winner(), "FINISHED"
        with tracking.connected() as client:
            client.log_dict(run_id, {"trials": list(map(asdict, search.trials))}, "trials.json")
            client.log_metric(run_id, "best_validation_f1", winner.validation_f1 or 0)
    finally:
        with tracking.connected() as client:
            client.set_terminated(run_id, status)


@contextmanager
def _failing_alone(trial: Trial) -> Iterator[None]:
    """Settings that cannot work cost their trial. A missing worker or server stops the sweep, which can resume."""
    try:
        yield
    except UnavailableError:
        raise
    except SpanflowError as error:
        trial.error = str(error)
        log.warning("Trial %d failed. %s", trial.number, error)


def run_round(trials: Sequence[Trial], order_for: Callable[[Trial], TrainSpec], sweep_run: str) -> None:
    """All are begun before any is waited for, so they spread over the `gpu` pool's workers."""
    begun = []
    for trial in trials:
        with _failing_alone(trial):
            order = order_for(trial)
            with tracking.connected() as client:
                run_id = tracking.run_for(client, order.name, order.key, order.params())
                client.set_tag(run_id, "mlflow.parentRunId", sweep_run)
                earlier = client.get_run(run_id).data.tags.get(_FACTS)
            if earlier:
                _note(trial, json.loads(earlier), cached=True)
            else:
                begun.append((trial, run_id, begin(order)))
    for trial, run_id, finish in begun:
        with _failing_alone(trial):
            output = stage(f"trial {trial.number}")(finish)()
            _note(trial, output.facts, output.cached)
        with tracking.connected() as client:
            client.set_terminated(run_id, "FAILED" if trial.error else "FINISHED")
            if not trial.error:
                client.log_metric(run_id, "best_validation_f1", output.facts["best_validation_f1"])
                client.set_tag(run_id, _FACTS, json.dumps(output.facts))


def _note(trial: Trial, facts: dict[str, Any], cached: bool) -> None:
    trial.state, trial.cached = "stopped" if facts["below_the_bar"] else "finished", cached
    trial.validation_f1, trial.rungs = facts["best_validation_f1"], facts["rungs"]
    trial.seconds = facts["training_seconds"]
    log.info("Trial %d %s at validation F1 %.1f: %s", trial.number, trial.state, trial.validation_f1, trial.settings)
