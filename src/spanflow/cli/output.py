"""Printing a command's result, as JSON or for people.

Results hold text from users' files, so nothing printed here is read as Rich markup or as terminal control codes.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

from rich import box
from rich.table import Table

from spanflow.console import PlainConsole
from spanflow.qa_model.evaluation.metrics import describe_abstention

Result = dict[str, Any]  # what a command prints with --json

_MAX_ISSUES_SHOWN = 5
_console = PlainConsole()


def emit(result: Result, as_json: bool, show: Callable[[Result], None]) -> None:
    """Print a result as JSON, or else pass it to `show`, which prints it for people."""
    if as_json:
        print(json.dumps(result), flush=True)
    else:
        show(result)


def print_line(line: str, style: str | None = None) -> None:
    _console.print(_format(line), style=style, soft_wrap=True)


def print_table(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print a table with its numbers aligned right, or nothing if it has no rows."""
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column, header in enumerate(headers):
        has_numbers = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(header, justify="right" if has_numbers else "left", overflow="fold")
    for row in rows:
        table.add_row(*(_format(value) for value in row))
    _console.print(table, "")


def print_counts(counts: dict[str, Any]) -> None:
    print_table(["", "count"], [[name.replace("_", " "), count] for name, count in counts.items()])


def print_issues(title: str, issues: Sequence[Result], where_to_find_more: str) -> None:
    """Print the first few issues with rows of a file, or nothing if there are none. Each is an `Issue` as a dict."""
    if not issues:
        return
    if len(issues) > _MAX_ISSUES_SHOWN:
        title += f" (the first {_MAX_ISSUES_SHOWN}; {where_to_find_more})"
    print_line(title, style="bold")
    for issue in issues[:_MAX_ISSUES_SHOWN]:
        location = f"{issue['file']}, {issue['place']}"
        if issue["id"] not in (None, issue["place"]):  # a row with no id of its own is given its place for one
            location += f" (id {issue['id']})"
        print_line(f"  {location}: {issue['reason']}")
    print_line("")


def print_scores(result: Result) -> None:
    """Print F1 and exact match, with whatever the result says about how far to trust them."""
    f1 = f"F1 {result['f1']:.2f}"
    if "f1_interval" in result:
        low, high = result["f1_interval"]
        f1 += f" (95% interval {low:.1f} to {high:.1f})"
    print_line(f"{f1}, exact match {result['exact_match']:.2f}", style="bold")
    print_line(f"on {result['total']:,} questions. Metric: {result['metric']}.")
    if abstention := describe_abstention(result):
        no_better_than_silence = result["f1"] <= result["never_answer_f1"] + 1e-9
        print_line(abstention, style="yellow" if no_better_than_silence else None)
    if result.get("calibration_error") is not None:
        print_line(
            f"Calibration error (the gap between confidence and accuracy): {result['calibration_error']:.1f} points, "
            f"and {result['calibration_error_before']:.1f} before calibration."
        )
    warn_of_seen_questions(result)
    for name in result.get("unknown_data", ()):
        print_line(f"The training data of {name} is not known, so it may include these questions.", style="yellow")


def warn_of_seen_questions(result: Result) -> None:
    """Warn if a model is scored on passages that it was trained or validated on."""
    seen = result.get("seen_questions")
    if seen:
        model = result.get("label", "The model")
        print_line(f"{model} has learnt from the passages of {seen:,} of these questions.", style="yellow")


def print_new_version(result: Result) -> None:
    """Print the scores of the version that a run made, and whether it became the champion."""
    print_scores(result)
    for note in result.get("notes", ()):
        print_line(note)
    version = f"{result['name']} version {result['version']}"
    reason = result["reason"]
    if result["promoted"]:
        print_line(f"Registered {version}, the new champion: {reason}.", style="green")
    elif result["stages"]["promote"] == "cached":
        print_line(f"Nothing has changed since {version}: {reason}.")
    else:
        print_line(f"{version} is the challenger, and was not promoted to champion: {reason}.", style="yellow")


def _format(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.1f}"
    return str(value)
