"""The commands for registered versions: `versions`, `promote` and `rollback`."""

import sys
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option, confirm

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.options import Json, Name
from spanflow.cli.output import Result
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.evaluation.metrics import describe_abstention

Reason = Annotated[str | None, Option(help="A reason to record in the promotion history.")]

_HISTORY_ENTRIES_SHOWN = 10


def versions(
    prune: Annotated[
        bool, Option("--prune", help="Show the old versions that were never champion, and ask to delete their models.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="With --prune, delete without asking.")] = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """List the registered versions and the promotion history.

    The champion is the version in service. The challenger is the last one that was tested against it.
    """
    from spanflow.tasks.registry import champion

    if prune:
        _prune(name, yes, as_json)
    elif yes:
        raise SpanflowError("--yes only answers the question that --prune asks. Give that too.")
    else:
        output.emit(champion.overview(name), as_json, _show_registry)


def _prune(name: str, yes: bool, as_json: bool) -> None:
    from spanflow.tasks.registry import champion, prune

    listed = champion.overview(name)["versions"]
    sizes = prune.plan(name)
    prunable = [version | {"bytes": sizes[version["version"]]} for version in listed if version["version"] in sizes]
    if sizes and not as_json:
        _show_prunable(prunable)
        yes = yes or (sys.stdin.isatty() and confirm("Delete these models?"))
    pruned = prune.prune(name, sizes) if sizes and yes else []
    result = {"name": name, "prunable": prunable, "pruned": pruned, "freed": sum(sizes[number] for number in pruned)}
    output.emit(result, as_json, _show_pruned)


def _show_prunable(versions: list[Result]) -> None:
    rows = [
        [each["version"], each["preset"], _format_time(each["created"]), decimal(each["bytes"])] for each in versions
    ]
    output.print_table(["version", "model", "created (UTC)", "size"], rows)
    output.print_line(
        f"These were never champion, and their models take {decimal(sum(each['bytes'] for each in versions))}. "
        "Their scores, reports, splits and history would stay."
    )


def _show_pruned(result: Result) -> None:
    if result["pruned"]:
        output.print_line(f"Freed {decimal(result['freed'])}.")
    elif result["prunable"]:
        output.print_line("Nothing was deleted. `spanflow versions --prune --yes` deletes them.")
    else:
        output.print_line(f"{result['name']} has no old version to prune.")


def promote(
    version: Annotated[str, Argument(help="A version number, or an alias such as challenger.")],
    reason: Reason = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Make a version the champion, the one in service.

    It is not tested first, but its files are checked. If a rollback put automatic promotion on hold, this resumes it.
    """
    from spanflow.tasks.registry import champion

    output.emit(champion.promote(name, version, reason), as_json, _show_registry)


def rollback(reason: Reason = None, name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Go back to the previous champion.

    Automatic promotion is then on hold: no training run replaces the champion until you run `spanflow promote`.
    """
    from spanflow.tasks.registry import champion

    output.emit(champion.rollback(name, reason), as_json, _show_registry)


def _show_registry(result: Result) -> None:
    if not result["versions"]:
        output.print_line(f"No model named {result['name']!r} is registered.")
        return

    _show_versions(result["versions"])

    history_rows = [
        [_format_time(entry["at"]), entry["version"], entry["outcome"], entry["by"], entry["reason"]]
        for entry in result["history"][-_HISTORY_ENTRIES_SHOWN:]
    ]
    output.print_table(["when (UTC)", "version", "outcome", "by", "reason"], history_rows)

    if result["hold"]:
        since = _format_time(result["hold"]["at"])
        output.print_line(
            f"Automatic promotion is on hold since the rollback of {since}. `spanflow promote` resumes it.",
            style="yellow",
        )


def _show_versions(versions: list[Result]) -> None:
    """List the versions with their scores on one test set, the latest, since those on different ones do not compare."""
    scores = [version["on_latest_test"] or {} for version in versions]
    rows = [
        [
            version["version"],
            "(pruned)" if version["pruned"] else ", ".join(version["aliases"]),
            version.get("preset"),
            version_scores.get("f1"),
            version_scores.get("exact_match"),
            _format_time(version["created"]),
        ]
        for version, version_scores in zip(versions, scores)
    ]
    output.print_table(["version", "alias", "model", "F1", "EM", "created (UTC)"], rows)
    if not any(scores):
        return

    latest = next(version for version in reversed(versions) if version["on_latest_test"])
    note = f"Scores are on the {latest['total']:,} test questions of version {latest['version']}."
    if not all(scores):
        note += f" For a version that has none here, run `spanflow compare VERSION {latest['version']}`."
    output.print_line(note)
    for version, version_scores in zip(versions, scores):
        if describe_abstention(version_scores):
            output.print_line(f"Version {version['version']}: {describe_abstention(version_scores)}")
    output.print_line("")


def _format_time(iso_time: str) -> str:
    """Shorten an ISO 8601 time to the form 2026-01-31 09:30."""
    return iso_time[:16].replace("T", " ")
