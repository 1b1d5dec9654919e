"""The commands for registered versions: `versions`, `promote`, `rollback` and `compare`."""

from contextlib import nullcontext
from typing import Annotated

from typer import Argument, Option

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.options import MODEL_HELP, ColumnOverrides, Data, Json, Name
from spanflow.cli.output import Result
from spanflow.qa_model.errors import redact

Reason = Annotated[str | None, Option(help="A reason to record in the promotion history.")]

_HISTORY_ENTRIES_SHOWN = 10
_VERDICTS = {"better": "is better than", "worse": "is worse than", "tie": "ties with"}
# What a comparison shows of each model, by its key in the result. A file of predictions has only the first.
_MODEL_FIELDS = {
    "exact_match": "exact match",
    "questions_per_second": "questions per second",
    "million_parameters": "parameters (millions)",
}


def versions(name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """List the registered versions and the promotion history.

    The champion is the version in service. The challenger is the last one that was tested against it.
    """
    from spanflow.tasks.registry import champion

    output.emit(champion.overview(name), as_json, _show_registry)


def promote(
    version: Annotated[str, Argument(help="A version number, or an alias such as challenger.")],
    reason: Reason = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Make a version the champion, the one in service.

    It is not tested first. If a rollback put automatic promotion on hold, this resumes it.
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

    version_rows = [
        [
            version["version"],
            ", ".join(version["aliases"]),
            version.get("preset"),
            version.get("f1"),
            version.get("exact_match"),
            version.get("total"),
            _format_time(version["created"]),
        ]
        for version in result["versions"]
    ]
    output.print_table(["version", "alias", "preset", "F1", "EM", "test size", "created (UTC)"], version_rows)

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


def _format_time(iso_time: str) -> str:
    """Shorten an ISO 8601 time to the form 2026-01-31 09:30."""
    return iso_time[:16].replace("T", " ")


def compare(
    a: Annotated[str, Argument(help=f"The baseline. {MODEL_HELP} It can also be a JSON file of predictions.")],
    b: Annotated[str, Argument(help="What to compare with the baseline, given in the same ways.")],
    data: Data = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Also write the HTML report to this file.")] = None,
    overrides: ColumnOverrides = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Compare two models, question by question.

    The questions are those of --data, or else B's test set, or else A's. A paired significance test says whether B is
    better, worse or tied. An HTML report is logged to MLflow.
    """
    from spanflow.data.outputs import destination
    from spanflow.qa_model.overrides import column_overrides
    from spanflow.tasks.commands.compare import compare

    sources = data or []
    # Opened before the comparison, so that a bad --out is refused before any model has run.
    out_file = destination(out, [a, b, *sources]) if out else nullcontext()
    with out_file as path:
        result, html = compare(a, b, data=sources, name=name, columns=column_overrides(overrides))
        if path:
            path.write_text(html, encoding="utf-8")
    if out:
        result["out"] = redact(out)
    output.emit(result, as_json, _show_comparison)


def _show_comparison(result: Result) -> None:
    a = result["a"]
    b = result["b"]

    overall = {"by": "all", "slice": "", **result}
    slice_rows = [
        [
            row["by"].replace("_", " "),
            row["slice"],
            row["total"],
            row["f1_a"],
            row["f1_b"],
            row["delta_f1"],
            _format_interval(row["interval"]),
        ]
        for row in [overall, *result["slices"]]
    ]
    output.print_table(["grouped by", "group", "questions", "F1 A", "F1 B", "B - A", "95% interval"], slice_rows)

    model_rows = [[title, a.get(key), b.get(key)] for key, title in _MODEL_FIELDS.items() if key in a or key in b]
    setting_rows = [[setting, *values] for setting, values in result["differs"].items()]
    output.print_table(["", f"A: {a['label']}", f"B: {b['label']}"], model_rows + setting_rows)

    verdict = f"{b['label']} {_VERDICTS[result['verdict']]} {a['label']}"
    interval = _format_interval(result["interval"])
    output.print_line(f"{verdict}: {result['delta_f1']:+.2f} F1 (95% interval {interval}).", style="bold")
    output.print_line(
        f"By exact match, B fixes {len(result['fixed']):,} questions that A got wrong, "
        f"and breaks {len(result['broken']):,} that A got right."
    )
    output.warn_of_seen_questions(a)
    output.warn_of_seen_questions(b)
    output.print_line(f"Report: {result.get('out', result['report'])}")


def _format_interval(interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{low:+.1f} to {high:+.1f}"
