"""The line that describes each version in MLflow: the last decision about it, its score and its start."""

import re
from collections.abc import Iterable

from spanflow.tasks.registry.history import History, HistoryEntry
from spanflow.tasks.registry.versions import Version

_OWN_LINE = re.compile(r"[A-Z][a-z ]+, F1 [\d.]+ on [\d,]+ test questions")
_MARKDOWN = re.compile(r"[\\`*\[\]<>]")
_MAX_REASON_LENGTH = 300


def update_descriptions(history: History) -> None:
    """Make the first line of each version's description true. What people have written there stays below it."""
    decisions = _last_decisions(history.entries)
    for stored in history.client.search_model_versions(f"name = '{history.name}'"):
        version = Version.from_mlflow(stored)
        if "f1" not in version.tags:
            continue
        notes = [line for line in (stored.description or "").split("\n") if not _OWN_LINE.match(line)]
        line = as_markdown(_describe(version, decisions.get(version.number)))
        description = "\n\n".join([line, "\n".join(notes).strip()]).strip()
        if description != stored.description:
            history.client.update_model_version(version.name, stored.version, description)


def as_markdown(text: str) -> str:
    """One line that Markdown shows as it is written, but for the marks around code."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.replace("`", "").split()))


def first_sentence(reason: str) -> str:
    """The gate's reason, without its advice."""
    return re.split(r"\. (?=[A-Z])", reason)[0][:_MAX_REASON_LENGTH].rstrip(".")


def _describe(version: Version, decision: tuple[str, str] | None) -> str:
    """The outcome and the score come first, since MLflow's table shows only a few words."""
    outcome, reason = decision or ("Registered", "the gate has not judged it")
    score = f"F1 {float(version.tag('f1')):.1f} on {int(version.tag('total')):,} test questions"
    start = f"from {version.tags['from']}" if "from" in version.tags else f"as {version.tag('preset')}"
    pruned = " Its model was pruned." if version.is_pruned else ""
    return f"{outcome}, {score}, trained {start}: {first_sentence(reason)}.{pruned}"


def _last_decisions(entries: Iterable[HistoryEntry]) -> dict[int, tuple[str, str]]:
    """Each version's last outcome, and the reason. A rollback is about the version that it replaced."""
    decisions = {}
    champion = None
    for entry in entries:
        if entry.outcome == "rolled back" and champion:
            decisions[champion] = ("Rolled back", entry.reason)
        else:
            outcome = "Promoted by hand" if entry.by == "hand" else entry.outcome.capitalize()
            decisions[entry.version] = (outcome, entry.reason)
        if entry.outcome != "held":
            champion = entry.version
    return decisions
