"""The promote stage. The new version always becomes the challenger, and becomes champion if it passes the gate.

The gate's rules are in `qa_model/evaluation/gate.py`. This stage gets them their evidence, and records the decision.
"""

import logging
from dataclasses import asdict, dataclass
from typing import Literal

from prefect.runtime import flow_run

from spanflow.qa_model.files import value_digest
from spanflow.qa_model.settings import GateSettings
from spanflow.tasks.cache.outputs import Corpus, EvalSet
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.history import History, HistoryEntry
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.notify import announce
from spanflow.tasks.registry.predictions import cached_evaluation, model_report
from spanflow.tasks.registry.versions import Version, get_aliases, get_version
from spanflow.tasks.stage import stage
from spanflow.tasks.worker import offload

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    """Who is champion after the gate, and why."""

    promoted: bool  # by this run
    champion: int | None
    reason: str
    cached: bool


@dataclass(frozen=True)
class _Verdict:
    """The gate's part of a `HistoryEntry`."""

    outcome: Literal["promoted", "held"]
    reason: str
    delta_f1: float | None = None
    interval: tuple[float, float] | None = None
    during_hold: bool = False


@stage("promote", retry=True)
def promote(version: Version, corpus: Corpus, settings: GateSettings) -> Decision:
    """Put the version to the gate, unless the gate has already judged it on these questions by these rules."""
    test_set = corpus.test_set
    case = value_digest([version.number, test_set.digest, settings.model_dump()])
    with tracking.connect() as client:
        history = History(client, version.name)
        history.reconcile()
        client.set_registered_model_alias(version.name, "challenger", str(version.number))

        # The append fails if another run has decided meanwhile, and the version is then judged again.
        # On a retry this run's entry may be there already, if MLflow failed just after writing it.
        entry = _entry_of_this_run(history, case)
        while not entry:
            champion = history.champion if "champion" in get_aliases(version.name) else None
            earlier_reason = _earlier_decision(history, version, champion, case)
            if earlier_reason:
                return Decision(promoted=False, champion=champion, reason=earlier_reason, cached=True)
            if history.hold:
                reason = "a rollback holds promotion until the next `spanflow promote`"
                verdict = _Verdict("held", reason, during_hold=True)
            else:
                champion_version = get_version(version.name, champion) if champion else None
                verdict = _judge(version, champion_version, test_set, settings)
            history.append(
                HistoryEntry(version=version.number, by="gate", case=case, flow_run=flow_run.id, **asdict(verdict))
            )
            entry = _entry_of_this_run(history, case)

    log.info("promote: %s is %s, as %s.", version, entry.outcome, entry.reason)
    details = entry.model_dump(mode="json", include={"version", "reason", "by", "delta_f1", "interval"})
    announce(entry.outcome, version.name, details)
    return Decision(promoted=entry.outcome == "promoted", champion=history.champion, reason=entry.reason, cached=False)


def _entry_of_this_run(history: History, case: str) -> HistoryEntry | None:
    for entry in history.entries:
        if entry.flow_run == flow_run.id and entry.case == case:
            return entry
    return None


def _earlier_decision(history: History, version: Version, champion: int | None, case: str) -> str | None:
    """Why there is nothing to decide, if so. A version that only met a hold is judged once the hold is lifted."""
    if version.number == champion:
        return "it is the champion already"
    for entry in reversed(history.entries):
        if entry.case == case and (history.hold or not entry.during_hold):
            return f"it was {entry.outcome} on {entry.at:%Y-%m-%d}, as {entry.reason}"
    return None


def _judge(challenger: Version, champion: Version | None, test_set: EvalSet, settings: GateSettings) -> _Verdict:
    """Apply the gate's rules, cheapest first."""
    from spanflow.qa_model.evaluation import gate

    evaluation = cached_evaluation(ModelRef.from_version(challenger), test_set)
    objection = gate.below_floor(evaluation.f1, settings)
    if objection:
        return _Verdict("held", objection)
    if not champion:
        return _Verdict("promoted", "there was no champion")

    # A warm start brings along its parent's data, so only models with the same start can be compared in size.
    if challenger.tags.get("start") in (None, champion.tags.get("start")):
        objection = gate.shrunk(int(champion.tag("train_questions")), int(challenger.tag("train_questions")), settings)
        if objection:
            return _Verdict("held", objection)
    return _judge_on_questions(challenger, champion, test_set, settings)


def _judge_on_questions(challenger: Version, champion: Version, test_set: EvalSet, settings: GateSettings) -> _Verdict:
    """Compare the two question by question: on the challenger's test set, and then on the champion's."""
    from spanflow.qa_model.evaluation import gate, report
    from spanflow.qa_model.evaluation.paired import PairedResults

    models = [ModelRef.from_version(champion), ModelRef.from_version(challenger)]
    offload.evaluate(models, test_set)
    reports = [model_report(model, test_set) for model in models]
    html = report.render(test_set.questions(), reports, report.comparison(*reports))
    with tracking.connect() as client:
        client.log_text(challenger.run_id, html, "gate.html")

    paired = PairedResults(reports[0].results, reports[1].results).unseen()
    objection = gate.on_own_test(paired, settings)
    if not objection and champion.tag("test") != test_set.digest:
        with champion.test_set() as champions_test_set:
            offload.evaluate(models, champions_test_set)
            results = [cached_evaluation(model, champions_test_set).results() for model in models]
        objection = gate.on_champions_test(PairedResults(*results), settings)

    difference = paired.difference() if paired.passages else {}
    delta_f1 = difference.get("delta_f1")
    interval = difference.get("interval")
    if objection:
        return _Verdict("held", objection, delta_f1, interval)
    verb = "beats" if settings.rule == "better" else "is not worse than"
    reason = f"it {verb} version {champion.number} ({paired.delta:+.1f} F1 on {paired.passages:,} passages)"
    return _Verdict("promoted", reason, delta_f1, interval)
