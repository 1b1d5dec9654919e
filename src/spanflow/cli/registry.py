"""`versions`, `promote`, `rollback` and `compare`."""

from contextlib import nullcontext
from typing import Annotated

from typer import Argument, Option

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.options import ColumnChanges, Data, Json, Name
from spanflow.cli.output import Result
from spanflow.qa_model.errors import redact

Reason = Annotated[str | None, Option(help="Why, for the history.")]
Contender = Annotated[str, Argument(help="A model, or a JSON file of predictions.")]


def _when(moment: str) -> str:
    return moment[:16].replace("T", " ")


def _show_registry(result: Result) -> None:
    if not result["versions"]:
        return output.say(f"No model named {result['name']!r} is registered.")
    columns = {"preset": "preset", "F1": "f1", "EM": "exact_match", "tested on": "total"}
    output.table(
        ["version", "alias", *columns, "created (UTC)"],
        (
            [row["version"], ", ".join(row["aliases"]), *map(row.get, columns.values()), _when(row["created"])]
            for row in result["versions"]
        ),
    )
    history = (
        [_when(row["at"]), row["version"], row["outcome"], row["by"], row["reason"]] for row in result["history"][-10:]
    )
    output.table(["when (UTC)", "version", "outcome", "by", "why"], history)
    if hold := result["hold"]:
        output.say(
            f"Automatic promotion is on hold since the rollback of {_when(hold['at'])}. `spanflow promote` lifts it.",
            "yellow",
        )
    return None


def versions(name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """List the versions, their scores, and who was champion when."""
    from spanflow.tasks.registry import champion

    output.emit(champion.overview(name), as_json, _show_registry)


def promote(
    version: Annotated[str, Argument(help="A version or an alias.")],
    reason: Reason = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Make a version the champion, and lift any hold."""
    from spanflow.tasks.registry import champion

    output.emit(champion.promote(name, version, reason), as_json, _show_registry)


def rollback(reason: Reason = None, name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Go back to the previous champion, and hold automatic promotion until the next `promote`."""
    from spanflow.tasks.registry import champion

    output.emit(champion.rollback(name, reason), as_json, _show_registry)


def _show_comparison(result: Result) -> None:
    a, b = result["a"], result["b"]
    rows = [{"by": "all", "slice": "", **result}, *result["slices"]]
    output.table(
        ["by", "slice", "questions", "A", "B", "B - A", "95% interval"],
        (
            [
                row["by"].replace("_", " "),
                *(row[each] for each in ("slice", "total", "f1_a", "f1_b", "delta_f1")),
                _range(row),
            ]
            for row in rows
        ),
    )
    facts = {"exact match": "exact_match", "questions/s": "questions_per_second", "parameters, M": "million_parameters"}
    sides = [[title, a.get(key), b.get(key)] for title, key in facts.items() if key in a | b]
    output.table(["", f"A: {a['label']}", f"B: {b['label']}"], sides + [[k, *v] for k, v in result["differs"].items()])
    verb = {"better": "is better than", "worse": "is worse than", "tie": "ties with"}[result["verdict"]]
    output.say(f"{b['label']} {verb} {a['label']}: {result['delta_f1']:+.2f} F1 ({_range(result)}).", "bold")
    output.say(f"It fixes {len(result['fixed']):,} questions and breaks {len(result['broken']):,}.")
    output.overlap(a)
    output.overlap(b)
    output.say(f"Report: {result.get('out', result['report'])}")


def _range(row: Result) -> str:
    return "{:+.1f} to {:+.1f}".format(*row["interval"])


def compare(
    a: Contender,
    b: Contender,
    data: Data = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Also write the HTML report here.")] = None,
    changes: ColumnChanges = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Compare two models question by question, on B's test set unless given --data. MLflow keeps the report."""
    from spanflow.data.outputs import destination
    from spanflow.qa_model.overrides import columns
    from spanflow.tasks.commands.compare import compare

    with destination(out, [a, b, *(data or [])]) if out else nullcontext() as path:
        summary, page = compare(a, b, data or [], name, columns(changes))
        if path:
            path.write_text(page, encoding="utf-8")
    output.emit(summary | ({"out": redact(out)} if out else {}), as_json, _show_comparison)
