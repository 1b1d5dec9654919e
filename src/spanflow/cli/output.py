"""Printing a command's result, as JSON or for people. What users wrote is never read as markup or control codes."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

Result = dict[str, Any]
_NOTES_SHOWN = 5
_console = Console(markup=False, highlight=False, emoji=False)


def _text(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.1f}"
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", "" if value is None else str(value))


def emit(result: Result, as_json: bool, show: Callable[[Result], None]) -> None:
    if as_json:
        print(json.dumps(result), flush=True)
    else:
        show(result)


def say(line: str, style: str | None = None) -> None:
    _console.print(_text(line), style=style, soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    rows = list(rows)
    if not rows:
        return
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for at, header in enumerate(headers):
        numeric = any(isinstance(row[at], int | float) for row in rows)
        grid.add_column(header, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(_text, row))
    _console.print(grid, "")


def notes(title: str, listed: Sequence[Result], rest: str) -> None:
    """Remarks on rows of a file. `rest` says where those are that are not shown."""
    if listed:
        say(title + f" (the first {_NOTES_SHOWN}; {rest})" * (len(listed) > _NOTES_SHOWN), "bold")
        for file, place, id, reason in map(dict.values, listed[:_NOTES_SHOWN]):
            say(f"  {file}, {place}{f' (id {id})' if id not in (None, place) else ''}: {reason}")
        say("")


def scores(result: Result) -> None:
    interval = " (95% interval {:.1f} to {:.1f})".format(*result["f1_interval"]) if "f1_interval" in result else ""
    say(f"F1 {result['f1']:.2f}{interval}, exact match {result['exact_match']:.2f}", "bold")
    say(f"on {result['total']:,} questions. Metric: {result['metric']}.")
    if result.get("calibration_error") is not None:
        say("Calibration error {calibration_error:.1f}, from {calibration_error_before:.1f} before.".format(**result))
    overlap(result)
    for name in result.get("unknown_data", ()):
        say(f"Nothing shows which passages {name} learnt from, so these may be among them.", "yellow")


def overlap(result: Result) -> None:
    if seen := result.get("seen_questions"):
        say(
            f"{result.get('label', 'The model')} has learnt from the passages of {seen:,} of these questions.", "yellow"
        )


def new_version(result: Result) -> None:
    scores(result)
    version = f"{result['name']} version {result['version']}"
    if result["promoted"]:
        say(f"Registered {version}, the new champion: {result['reason']}.", "green")
    elif result["stages"]["promote"] == "cached":
        say(f"Nothing has changed since {version}: {result['reason']}.")
    else:
        say(f"{version} is the challenger, and was not promoted: {result['reason']}.", "yellow")
