"""The flows that look for a better model than one training gives: `sweep` and `ensemble`."""

import logging
from dataclasses import asdict
from typing import Any

from prefect import flow

from spanflow.flows.config import NAMES_A_START, Config, RunConfig, Sources, merge_config
from spanflow.flows.context import announce_failure, flow_context
from spanflow.flows.summary import run_summary, stage_states
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.overrides import Overrides, flatten
from spanflow.qa_model.training.sweep import Sweep, Trial
from spanflow.tasks.download import Downloads, download
from spanflow.tasks.ensemble import build_ensemble
from spanflow.tasks.evaluate import evaluate
from spanflow.tasks.prepare import filter_lengths, ingest, require_slice_columns, tokenize
from spanflow.tasks.promote import promote
from spanflow.tasks.register import register
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.stage import publish_artifact
from spanflow.tasks.sweep import run_trials, sweep_run
from spanflow.tasks.train import TrainedModel, train
from spanflow.tasks.worker.spec import TrainSpec

log = logging.getLogger(__name__)


@flow(persist_result=False, on_failure=[announce_failure], on_crashed=[announce_failure])
def sweep(
    search: Overrides | None = None,
    trials: int = 12,
    at_once: int = 4,
    data: Sources | None = None,
    eval: Sources | None = None,
    model: str | None = None,
    name: str | None = None,
    settings: Overrides | None = None,
    start_from: str | int | None = None,
    mix: Sources | None = None,
    config: Config | None = None,
) -> dict[str, Any]:
    """Search for the settings that do best on validation data. Only the winner is tested, registered and gated.

    Args:
        search: Such as "train.learning_rate=1e-5..1e-3" or "filter.passage=128,256". By default, rate and batch size.
        trials: The most settings to try.
        at_once: Trials in a round, which the gpu pool's workers share. Later rounds learn from earlier ones.
        data: As for retrain, and so are the rest.
    """
    if min(trials, at_once) < 1:
        raise SpanflowError("A sweep needs at least one trial, and at least one at once.")
    config = merge_config(
        config, settings, data=data, eval=eval, model=model, name=name, start_from=start_from, mix=mix
    )
    with flow_context():
        base = RunConfig.resolve(config)
        config |= base.pinned()
        files = download(base.data, base.eval, base.mix)
        corpus = ingest(files, base.settings.ingest, base.name, base.parents)
        require_slice_columns(corpus, base.settings.gate)
        if not flatten(search).keys() & {"model", *NAMES_A_START}:
            base = base.with_start_for(corpus)
        study = Sweep(
            search,
            lambda overrides: RunConfig.resolve(config | overrides).settings,
            warm_start=bool(base.init_from),
            large=base.preset == "accurate",
        )
        specs: dict[int, TrainSpec] = {}

        def make_spec(trial: Trial) -> TrainSpec:
            run = RunConfig.resolve(config | trial.settings).with_start_for(corpus)
            tokens = tokenize(corpus, run.settings.model, run.init_from)
            windows = filter_lengths(tokens, run.settings.filter)
            specs[trial.number] = run.train_spec(corpus, tokens, windows, trial.prune_thresholds)
            return specs[trial.number]

        parent_digests = [parent.digest if parent else None for parent in base.parents]
        identity = [corpus.digest(), base.settings.model_dump(), parent_digests, at_once]
        with sweep_run(base.name, study, identity) as run_id:
            for round_of_trials in study.rounds(trials, at_once):
                run_trials(round_of_trials, make_spec, run_id)

        winner = study.winner()
        log.info("Trial %d won, with %s.", winner.number, winner.settings)
        rows = [asdict(trial) for trial in study.trials]
        table = [row | {"settings": str(row["settings"])} for row in rows]
        publish_artifact("trials", f"Trial {winner.number} won", table)
        summary = _evaluate_and_promote(train(specs[winner.number]), files)
    return {**summary, "best": winner.settings, "best_trial": winner.number, "trials": rows, "sweep_run_id": run_id}


@flow(persist_result=False, on_failure=[announce_failure], on_crashed=[announce_failure])
def ensemble(
    members: list[str | int],
    data: Sources | None = None,
    eval: Sources | None = None,
    name: str | None = None,
    settings: Overrides | None = None,
    config: Config | None = None,
) -> dict[str, Any]:
    """Combine several models into one, and promote it if it beats the champion.

    Args:
        members: Versions, aliases or hf:NAME. Answers are cut on the tokens of the first.
        data: What they were trained on. Its validation split calibrates the ensemble, and its test split scores it.
    """
    config = merge_config(config, settings, data=data, eval=eval, name=name)
    if "data" not in config:
        raise SpanflowError("An ensemble is calibrated and tested on the data that made its members: give --data.")
    with flow_context():
        run = RunConfig.parse(config)
        _warn_of_training_settings(config)
        models = [ModelRef.resolve(member, run.name) for member in members]
        files = download(run.data, run.eval, run.mix)
        corpus = ingest(files, run.settings.ingest, run.name)
        require_slice_columns(corpus, run.settings.gate)
        combined = build_ensemble(models, corpus, run.name, run.settings)
        return _evaluate_and_promote(combined, files)


def _warn_of_training_settings(config: Config) -> None:
    ignored = {name for name in config if name.startswith(("filter.", "model", "train.", "from"))}
    ignored.discard("train.validation_questions")
    if ignored:
        log.warning("An ensemble trains nothing, so it takes no notice of %s.", ", ".join(sorted(ignored)))


def _evaluate_and_promote(trained: TrainedModel, files: Downloads) -> dict[str, Any]:
    """The last three stages of `retrain`, and the summary."""
    corpus = trained.spec.corpus
    evaluation = evaluate(trained)
    registration = register(trained, evaluation)
    decision = promote(registration.version, corpus, trained.spec.settings.gate)
    return run_summary(trained, evaluation, registration, decision, stage_states(download=files, ingest=corpus))
