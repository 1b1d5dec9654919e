"""The flows that look for a better model than one training gives: `sweep` and `ensemble`."""

import logging
from dataclasses import asdict
from typing import Any

from prefect import flow

from spanflow.flows.config import Config, RunConfig, Sources, merge_config
from spanflow.flows.context import announce_failure, flow_context
from spanflow.flows.summary import run_summary
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.overrides import Overrides
from spanflow.qa_model.training.sweep import Search, Trial
from spanflow.tasks.download import download
from spanflow.tasks.ensemble import build_ensemble
from spanflow.tasks.evaluate import evaluate
from spanflow.tasks.prepare import filter_lengths, ingest, tokenize
from spanflow.tasks.promote import promote
from spanflow.tasks.register import register
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.stage import publish_artifact
from spanflow.tasks.sweep import recorded, run_round
from spanflow.tasks.train import Trained, train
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
        searching = Search(
            search,
            lambda changes: RunConfig.resolve(config | changes).settings,
            warm_start=bool(base.start),
            large=base.preset == "accurate",
        )
        files = download(base.data, base.eval, base.mix)
        corpus = ingest(files, base.settings.ingest)
        orders: dict[int, TrainSpec] = {}

        def order_for(trial: Trial) -> TrainSpec:
            run = RunConfig.resolve(config | trial.settings)
            tokens = tokenize(corpus, run.settings.model, run.start)
            windows = filter_lengths(tokens, run.settings.filter)
            return orders.setdefault(trial.number, run.order(corpus, tokens, windows, trial.bar))

        parents = [each and each.digest for each in (base.start, base.teacher)]
        with recorded(base.name, searching, [corpus.digest(), base.settings.model_dump(), parents, at_once]) as run_id:
            for each in searching.rounds(trials, at_once):
                run_round(each, order_for, run_id)
        winner, rows = searching.winner(), list(map(asdict, searching.trials))
        log.info("Trial %d won, with %s.", winner.number, winner.settings)
        publish_artifact(
            "trials", f"Trial {winner.number} won", [row | {"settings": str(row["settings"])} for row in rows]
        )
        result = _put_to_the_gate(train(orders[winner.number]), download=files, ingest=corpus)
    return {**result, "best": winner.settings, "best_trial": winner.number, "trials": rows, "sweep_run_id": run_id}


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
        data: What they were trained on. Its validation side calibrates the ensemble, and its test side scores it.
    """
    config = merge_config(config, settings, data=data, eval=eval, name=name)
    if "data" not in config:
        raise SpanflowError("An ensemble is calibrated and tested on the data that made its members: give --data.")
    with flow_context():
        run = RunConfig.parse(config)
        changed = {name for name in config if name.startswith(("filter.", "model", "train.", "from"))}
        if idle := changed - {"train.validation_questions"}:
            log.warning("An ensemble trains nothing, so it takes no notice of %s.", ", ".join(sorted(idle)))
        models = [ModelRef.resolve(member, run.name) for member in members]
        files = download(run.data, run.eval, run.mix)
        corpus = ingest(files, run.settings.ingest)
        return _put_to_the_gate(build_ensemble(models, corpus, run.name, run.settings), download=files, ingest=corpus)


def _put_to_the_gate(trained: Trained, **earlier: Any) -> dict[str, Any]:
    scored = evaluate(trained, trained.plan.corpus)
    registered = register(trained, scored)
    decision = promote(registered.version, trained.plan.corpus, trained.plan.settings.gate)
    return run_summary(trained, scored, registered, decision, **earlier)
