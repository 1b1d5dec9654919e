"""The promote stage: the new version is always the challenger, and is champion only if it passes the gate."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect.runtime import flow_run

from spanflow.qa_model.files import value_digest
from spanflow.qa_model.settings import GateSettings
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry import versions as registry
from spanflow.tasks.registry.history import History, HistoryEntry
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.notify import announce
from spanflow.tasks.registry.predictions import EvalSet, cached_results, model_report, results_of
from spanflow.tasks.registry.versions import Version
from spanflow.tasks.stage import stage
from spanflow.tasks.worker import offload

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    promoted: bool  # by this run
    champion: int | None
    reason: str
    cached: bool


@stage("promote", retry=True)
def promote(version: Version, corpus: StageOutput, settings: GateSettings) -> Decision:
    """Put the version to the gate, unless the gate has already judged it on these questions by these rules."""
    exam = EvalSet.at(corpus.path / "test")
    case = value_digest([version.number, exam.digest, settings.model_dump()])
    with tracking.connected() as client:
        history = History(client, version.name)
        history.reconcile()
        client.set_registered_model_alias(version.name, "challenger", str(version.number))
        # This run's entry can be there already, if MLflow failed just after it was written.
        while not (entry := next((e for e in history.entries if (e.flow_run, e.case) == (flow_run.id, case)), None)):
            champion = history.champion if "champion" in registry.aliases(version.name) else None
            if earlier := _already_decided(history, version, champion, case):
                return Decision(False, champion, earlier, cached=True)
            if history.hold:
                verdict = _held("a rollback holds promotion until the next `spanflow promote`", during_hold=True)
            else:
                verdict = _judge(version, registry.get(version.name, champion) if champion else None, exam, settings)
            history.append(HistoryEntry(version=version.number, by="gate", case=case, flow_run=flow_run.id, **verdict))
    log.info("promote: %s is %s, as %s.", version, entry.outcome, entry.reason)
    details = entry.model_dump(mode="json", include={"version", "reason", "by", "delta_f1", "interval"})
    announce(entry.outcome, version.name, details)
    return Decision(entry.outcome == "promoted", history.champion, entry.reason, cached=False)


def _already_decided(history: History, version: Version, champion: int | None, case: str) -> str | None:
    """A version that only met a hold is undecided again once the hold is lifted."""
    if version.number == champion:
        return "it is the champion already"
    for entry in reversed(history.entries):
        if entry.case == case and (history.hold or not entry.during_hold):
            return f"it was {entry.outcome} on {entry.at:%Y-%m-%d}, as {entry.reason}"
    return None


def _held(reason: str, **more: Any) -> dict[str, Any]:
    return {"outcome": "held", "reason": reason, **more}


def _judge(challenger: Version, champion: Version | None, exam: EvalSet, settings: GateSettings) -> dict[str, Any]:
    from spanflow.qa_model.evaluation import gate, report
    from spanflow.qa_model.evaluation.paired import PairedResults

    if objection := gate.below_floor(
        cached_results(ModelRef.of_version(challenger), exam).facts["scores"]["f1"], settings
    ):
        return _held(objection)
    if not champion:
        return {"outcome": "promoted", "reason": "there was no champion"}
    # A model that starts from another brings that one's data, so only two with the same start compare in size.
    alike = challenger.tags.get("start") in (None, champion.tags.get("start"))
    sizes = int(champion.tag("train_questions")), int(challenger.tag("train_questions"))
    if alike and (objection := gate.shrunk(*sizes, settings)):
        return _held(objection)

    models = ModelRef.of_version(champion), ModelRef.of_version(challenger)
    offload.evaluate(models, exam)
    a, b = (model_report(model, exam) for model in models)
    with tracking.connected() as client:
        client.log_text(
            challenger.run_id, report.render(exam.questions(), [a, b], report.comparison(a, b)), "gate.html"
        )
    pair = PairedResults(a.results, b.results).unseen()
    difference = {k: v for k, v in pair.difference().items() if k in ("delta_f1", "interval")} if pair.passages else {}
    objection = gate.on_own_test(pair, settings)
    if not objection and champion.tag("test") != exam.digest:
        with tempfile.TemporaryDirectory() as scratch:
            old_exam = EvalSet.at(champion.download("test", Path(scratch)))
            offload.evaluate(models, old_exam)
            old_pair = PairedResults(*(results_of(cached_results(model, old_exam)) for model in models))
        objection = gate.on_champions_test(old_pair, settings)
    if objection:
        return _held(objection, **difference)
    verb = "beats" if settings.rule == "better" else "is not worse than"
    reason = f"it {verb} version {champion.number} ({pair.delta:+.1f} F1 on {pair.passages:,} passages)"
    return {"outcome": "promoted", "reason": reason, **difference}
