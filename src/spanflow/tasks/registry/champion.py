"""The champion as people see and move it: `versions`, `promote` and `rollback`."""

from collections.abc import Callable
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry import versions as registry
from spanflow.tasks.registry.history import History, HistoryEntry
from spanflow.tasks.registry.notify import call_webhook


def overview(name: str) -> dict[str, Any]:
    versions, aliases = registry.versions(name), registry.aliases(name)
    entries, hold = [], None
    if any("key" in version.tags for version in versions):
        with tracking.connected() as client:
            history = History(client, name)
        entries, hold = history.entries, history.hold
    kinds = {"preset": str, "f1": float, "exact_match": float, "total": int, "train_questions": int}
    return {
        "name": name,
        "champion": aliases.get("champion"),
        "challenger": aliases.get("challenger"),
        "hold": hold and hold.model_dump(mode="json", include={"at", "reason"}),
        "versions": [
            {
                "version": version.number,
                "aliases": sorted(alias for alias, number in aliases.items() if number == version.number),
                "created": version.created.isoformat(),
                "run_id": version.run_id,
                **{tag: kind(version.tag(tag)) for tag, kind in kinds.items() if tag in version.tags},
            }
            for version in versions
        ],
        "history": [entry.model_dump(mode="json", exclude={"id", "case", "during_hold"}) for entry in entries],
    }


def _move(name: str, decide: Callable[[History], HistoryEntry]) -> dict[str, Any]:
    with tracking.connected() as client:
        history = History(client, name)
        history.reconcile()
        while not history.append(entry := decide(history)):
            pass
    call_webhook(entry.outcome, name, entry.model_dump(mode="json", include={"version", "reason", "by"}))
    return overview(name)


def promote(name: str, which: str, reason: str | None = None) -> dict[str, Any]:
    """It also lifts the hold of a rollback."""
    version = registry.get(name, which)
    return _move(
        name, lambda _: HistoryEntry(outcome="promoted", version=version.number, reason=reason or "chosen by hand")
    )


def rollback(name: str, reason: str | None = None) -> dict[str, Any]:
    """Back to the champion before this one, with automatic promotion held until the next `promote`."""
    registry.get(name, "champion")

    def decide(history: History) -> HistoryEntry:
        kept = {version.number for version in registry.versions(name)} - {history.champion}
        if not (earlier := [number for number in history.lineage[:-1] if number in kept]):
            raise SpanflowError(f"{name} has no champion before version {history.champion} to go back to.")
        return HistoryEntry(
            outcome="rolled back", version=earlier[-1], reason=reason or f"from version {history.champion}"
        )

    return _move(name, decide)
