"""The promote stage. The new version always becomes the challenger, and becomes champion if it passes the gate.

The gate's rules are in `qa_model/evaluation/gate.py`. This stage gets them their evidence, and records the decision.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from prefect.runtime import flow_run

from spanflow.qa_model.files import value_digest
from spanflow.qa_model.settings import GateSettings
from spanflow.tasks.cache.outputs import Corpus, EvalSet
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.champion import keep_up, require_intact, shown_scores
from spanflow.tasks.registry.history import History, HistoryEntry
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.notify import announce
from spanflow.tasks.registry.predictions import cached_evaluation, model_report
from spanflow.tasks.registry.versions import Version, get_aliases, get_version
from spanflow.tasks.stage import stage
from spanflow.tasks.worker import offload

if TYPE_CHECKING:
    from spanflow.qa_model.evaluation.gate import Labels
    from spanflow.qa_model.evaluation.report import ModelReport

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
    """The gate's decision, and the results of the champion and the challenger if it came to comparing them."""

    promoted: bool
    reason: str
    reports: list[ModelReport] = field(default_factory=list)
    compared: dict[str, Any] = field(default_factory=dict)  # empty if no question is new to both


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
            history.replace_deleted_champion()
            champion = history.champion if "champion" in get_aliases(version.name) else None
            earlier_reason = _earlier_decision(history, version, champion, case)
            if earlier_reason:
                keep_up(history)
                return Decision(promoted=False, champion=champion, reason=earlier_reason, cached=True)
            if history.hold:
                verdict = _Verdict(False, "a rollback holds promotion until the next `spanflow promote`")
            else:
                champion_version = get_version(version.name, champion) if champion else None
                verdict = _judge(version, champion_version, test_set, settings)
            if verdict.promoted and any(earlier.version == version.number for earlier in history.entries):
                require_intact(version)  # it was registered by an earlier run, and may have been judged from the cache
            version.add_page("gate.html", _report(version, verdict, test_set))
            history.append(
                HistoryEntry(
                    outcome="promoted" if verdict.promoted else "held",
                    version=version.number,
                    reason=verdict.reason,
                    by="gate",
                    case=case,
                    during_hold=bool(history.hold),
                    flow_run=flow_run.id,
                    **_measurements(verdict, champion, test_set),
                )
            )
            entry = _entry_of_this_run(history, case)
        keep_up(history)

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
    objection = gate.below_floor(evaluation.f1, settings) or gate.no_better_than_never_answering(evaluation.results())
    if objection:
        return _Verdict(False, objection)
    if not champion:
        return _Verdict(True, "there was no champion")

    # A start that the user names brings along its own data, so sizes can be compared only if it is the same start.
    labels = _count_labels(champion, challenger)
    if "start_chosen" in challenger.tags or challenger.tags.get("start") in (None, champion.tags.get("start")):
        objection = gate.shrunk(labels, settings)
        if objection:
            return _Verdict(False, objection)
    return _judge_on_questions(challenger, champion, labels, test_set, settings)


def _count_labels(champion: Version, challenger: Version) -> Labels:
    from spanflow.qa_model.evaluation.gate import Labels

    if "own_train_questions" in champion.tags and "own_train_questions" in challenger.tags:
        return Labels(int(champion.tag("own_train_questions")), int(challenger.tag("own_train_questions")))
    # Versions from 0.3.0 counted each annotator's row as a question, so they compare in size only by their passages.
    passages = [int(version.params()["data.train_passages"]) for version in (champion, challenger)]
    questions = int(challenger.tag("train_questions"))
    return Labels(round(questions * passages[0] / passages[1]), questions)


def _judge_on_questions(
    challenger: Version, champion: Version, labels: Labels, test_set: EvalSet, settings: GateSettings
) -> _Verdict:
    """Compare the two question by question: on the challenger's test set, and then on the champion's."""
    from spanflow.qa_model.evaluation import gate, report
    from spanflow.qa_model.evaluation.paired import PairedResults
    from spanflow.qa_model.evaluation.slices import own_slice_table

    models = [ModelRef.from_version(champion), ModelRef.from_version(challenger)]
    offload.evaluate(models, test_set)
    a, b = (model_report(model, test_set) for model in models)
    questions = test_set.questions()
    own_slices = own_slice_table(questions, settings.slices)
    paired = PairedResults(a.results, b.results, own_slices)
    objection = gate.on_own_test(paired, settings, labels)
    if not objection and champion.tag("test") != test_set.digest:
        with champion.test_set() as champions_test_set:
            offload.evaluate(models, champions_test_set)
            results = [cached_evaluation(model, champions_test_set).results() for model in models]
            is_current, share_in_own_test = gate.overlap_of_test_sets(champions_test_set.questions(), questions)
        on_current_labels = PairedResults(results[0], results[1]).filter(is_current)
        objection = gate.on_champions_test(on_current_labels, settings, share_in_own_test)
    reason = objection or gate.grounds(paired, settings, labels, champion=f"version {champion.number}")
    return _Verdict(not objection, reason, reports=[a, b], compared=report.comparison(a, b, own_slices))


def _measurements(verdict: _Verdict, champion: int | None, test_set: EvalSet) -> dict[str, Any]:
    """What the history keeps of the comparison, if there was one."""
    compared = verdict.compared
    if not compared:
        return {}
    measured = {"delta_f1": compared["delta_f1"], "interval": compared["interval"], "against": champion}
    if not compared["left_out"]:  # otherwise the two scores on the whole test set are no fair comparison
        measured |= {"test_set": test_set.digest, "champion_scores": shown_scores(compared["a"])}
    return measured


def _report(version: Version, verdict: _Verdict, test_set: EvalSet) -> str:
    """The page that gives the decision and its reason, above the evidence."""
    from spanflow.qa_model.evaluation import report

    questions = test_set.questions()
    decision = report.GateDecision(verdict.promoted, verdict.reason)
    if verdict.compared:
        return report.render(questions, verdict.reports, verdict.compared, decision=decision)
    evaluation = cached_evaluation(ModelRef.from_version(version), test_set)
    alone = report.ModelReport(label=str(version), results=evaluation.results(), cost=evaluation.metadata.cost)
    return report.render(questions, [alone], decision=decision)
