"""Seeing and moving the champion by hand: the work of `spanflow versions`, `promote` and `rollback`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.evaluation.metrics import ABSTENTION_SCORES
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.descriptions import update_descriptions
from spanflow.tasks.registry.history import History, HistoryEntry
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.notify import call_webhook
from spanflow.tasks.registry.upgrade import pin_runs
from spanflow.tasks.registry.versions import BUNDLE_ARTIFACT, Version, get_aliases, get_version, list_versions

log = logging.getLogger(__name__)
_SCORES = ("f1", "exact_match", *ABSTENTION_SCORES)
_DETAILS = {"preset": str, "total": int, "train_questions": int}
_INTERNAL_FIELDS = {"id", "case", "during_hold", "test_set", "champion_scores"}


def overview(name: str) -> dict[str, Any]:
    """The model's versions, aliases and history, as `spanflow versions --json` prints them.

    A version's own scores are on its own test set. Only those under `on_latest_test` can be compared between versions.
    """
    versions = list_versions(name)
    aliases = get_aliases(name)
    entries = []
    hold = None
    if any("key" in version.tags for version in versions):  # a model that others registered has no history
        with tracking.connect() as client:
            history = History(client, name)
        try:
            with tracking.connect():
                keep_up(history)
        except SpanflowError as error:  # whoever may only read the registry still gets the list
            log.warning("%s could not be brought up to date. %s", name, error)
        entries = history.entries
        hold = history.hold
    comparable = _scores_on_latest_test(versions, entries)
    return {
        "name": name,
        "champion": aliases.get("champion"),
        "challenger": aliases.get("challenger"),
        "hold": hold.model_dump(mode="json", include={"at", "reason"}) if hold else None,
        "versions": [_describe(each, aliases) | {"on_latest_test": comparable.get(each.number)} for each in versions],
        "history": [entry.model_dump(mode="json", exclude=_INTERNAL_FIELDS) for entry in entries],
    }


def keep_up(history: History) -> None:
    """Make the model's history and versions safe from `mlflow gc`, and their descriptions true."""
    history.copy_entries()
    pin_runs(history.client, history.name)
    update_descriptions(history)


def promote(name: str, number_or_alias: str, reason: str | None = None) -> dict[str, Any]:
    """Make a version champion without the gate. This also lifts the hold that a rollback left."""
    version = get_version(name, number_or_alias)
    require_intact(version)

    def decide(history: History) -> HistoryEntry:
        return HistoryEntry(outcome="promoted", version=version.number, reason=reason or "chosen by hand")

    return _move_champion(name, decide)


def rollback(name: str, reason: str | None = None) -> dict[str, Any]:
    """Go back to the champion before this one, and hold automatic promotion until the next `promote`."""
    if not list_versions(name):
        get_version(name, "champion")  # raises, and says how to make one

    def decide(history: History) -> HistoryEntry:
        if not history.champion:
            raise SpanflowError(f"{name} has no champion yet, so there is nothing to roll back.")
        earlier = [number for number in history.remaining_champions() if number != history.champion]
        if not earlier:
            raise SpanflowError(f"{name} has no champion before version {history.champion} to go back to.")
        require_intact(get_version(name, earlier[-1]))
        default_reason = f"from version {history.champion}"
        return HistoryEntry(outcome="rolled back", version=earlier[-1], reason=reason or default_reason)

    return _move_champion(name, decide)


def require_intact(version: Version) -> None:
    """Raise SpanflowError unless the version's files are those that were registered."""
    if "bundle" not in version.tags:  # others registered it, so there is nothing to check against
        return
    model = ModelRef.from_version(version)
    if not version.has_artifact(BUNDLE_ARTIFACT):
        raise SpanflowError(f"The files of {version} are gone, so it cannot be the champion.")
    with model.bundle():
        pass


def shown_scores(scores: Mapping[str, Any]) -> dict[str, float]:
    """Those of a summary's scores, or of a version's tags, that `spanflow versions` shows."""
    return {name: float(scores[name]) for name in _SCORES if scores.get(name) is not None}


def _scores_on_latest_test(versions: Sequence[Version], entries: Sequence[HistoryEntry]) -> dict[int, dict[str, float]]:
    """The scores of each version that has answered the latest one's test set: as its own, or for the gate."""
    test_sets = [version.tags["test"] for version in versions if "test" in version.tags]
    if not test_sets:
        return {}
    scores = {}
    for entry in entries:
        if entry.against and entry.champion_scores and entry.test_set == test_sets[-1]:
            scores[entry.against] = entry.champion_scores
    for version in versions:
        if version.tags.get("test") == test_sets[-1]:
            scores[version.number] = shown_scores(version.tags)
    return scores


def _move_champion(name: str, decide: Callable[[History], HistoryEntry]) -> dict[str, Any]:
    """Append the entry that `decide` gives, asking it again whenever another writer gets in first."""
    with tracking.connect() as client:
        history = History(client, name)
        history.reconcile()
        entry = decide(history)
        while not history.append(entry):
            entry = decide(history)
    call_webhook(entry.outcome, name, entry.model_dump(mode="json", include={"version", "reason", "by"}))
    return overview(name)


def _describe(version: Version, aliases: dict[str, int]) -> dict[str, Any]:
    return {
        "version": version.number,
        "aliases": sorted(alias for alias, number in aliases.items() if number == version.number),
        "created": version.created.isoformat(),
        "run_id": version.run_id,
        "pruned": version.is_pruned,
        **{tag: convert(version.tags[tag]) for tag, convert in _DETAILS.items() if tag in version.tags},
        **shown_scores(version.tags),
    }
