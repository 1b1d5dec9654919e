"""Seeing and moving the champion by hand: the work of `spanflow versions`, `promote` and `rollback`."""

from collections.abc import Callable
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.history import History, HistoryEntry
from spanflow.tasks.registry.notify import call_webhook
from spanflow.tasks.registry.versions import Version, get_aliases, get_version, list_versions

_SHOWN_TAGS = {"preset": str, "f1": float, "exact_match": float, "total": int, "train_questions": int}


def overview(name: str) -> dict[str, Any]:
    """The model's versions, aliases and history, as `spanflow versions --json` prints them."""
    versions = list_versions(name)
    aliases = get_aliases(name)
    entries = []
    hold = None
    if any("key" in version.tags for version in versions):  # a model that others registered has no history
        with tracking.connect() as client:
            history = History(client, name)
        entries = history.entries
        hold = history.hold
    return {
        "name": name,
        "champion": aliases.get("champion"),
        "challenger": aliases.get("challenger"),
        "hold": hold.model_dump(mode="json", include={"at", "reason"}) if hold else None,
        "versions": [_describe(version, aliases) for version in versions],
        "history": [entry.model_dump(mode="json", exclude={"id", "case", "during_hold"}) for entry in entries],
    }


def promote(name: str, number_or_alias: str, reason: str | None = None) -> dict[str, Any]:
    """Make a version champion without the gate. This also lifts the hold that a rollback left."""
    version = get_version(name, number_or_alias)

    def decide(history: History) -> HistoryEntry:
        return HistoryEntry(outcome="promoted", version=version.number, reason=reason or "chosen by hand")

    return _move_champion(name, decide)


def rollback(name: str, reason: str | None = None) -> dict[str, Any]:
    """Go back to the champion before this one, and hold automatic promotion until the next `promote`."""
    get_version(name, "champion")  # raises if there is none

    def decide(history: History) -> HistoryEntry:
        existing = {version.number for version in list_versions(name)}
        earlier = [number for number in history.lineage if number in existing and number != history.champion]
        if not earlier:
            raise SpanflowError(f"{name} has no champion before version {history.champion} to go back to.")
        default_reason = f"from version {history.champion}"
        return HistoryEntry(outcome="rolled back", version=earlier[-1], reason=reason or default_reason)

    return _move_champion(name, decide)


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
    row = {
        "version": version.number,
        "aliases": sorted(alias for alias, number in aliases.items() if number == version.number),
        "created": version.created.isoformat(),
        "run_id": version.run_id,
    }
    for tag, convert in _SHOWN_TAGS.items():
        if tag in version.tags:
            row[tag] = convert(version.tags[tag])
    return row
