"""The line that describes each version in MLflow: its score, its start, and the last decision about it."""

import re
from collections.abc import Iterable

from spanflow.tasks.registry.history import History, HistoryEntry
from spanflow.tasks.registry.versions import Version

_OWN_LINE = re.compile(r"F1 [\d.]+ on [\d,]+ test questions")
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


def _describe(version: Version, decision: str | None) -> str:
    score = f"F1 {float(version.tag('f1')):.1f} on {int(version.tag('total')):,} test questions"
    start = f"from {version.tags['from']}" if "from" in version.tags else f"as {version.tag('preset')}"
    sentences = [f"{score}, trained {start}", decision, "Its model was pruned" if version.is_pruned else None]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _last_decisions(entries: Iterable[HistoryEntry]) -> dict[int, str]:
    decisions = {}
    champion = None
    for entry in entries:
        reason = first_sentence(entry.reason)
        if entry.outcome == "rolled back" and champion:
            decisions[champion] = f"Rolled back to version {entry.version}: {reason}"
        elif entry.by == "hand":
            decisions[entry.version] = f"Promoted by hand: {reason}"
        else:
            decisions[entry.version] = f"{entry.outcome.capitalize()}: {reason}"
        if entry.outcome != "held":
            champion = entry.version
    return decisions
