"""The `compare` command."""

from contextlib import nullcontext
from typing import Annotated

from typer import Argument, Option

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.disagreement import show_disagreement
from spanflow.cli.options import MODEL_HELP, SOURCE_HELP, ColumnOverrides, Json, Name
from spanflow.cli.output import Result
from spanflow.qa_model.errors import redact
from spanflow.qa_model.evaluation.metrics import describe_abstention

_VERDICTS = {"better": "is better than", "worse": "is worse than", "tie": "ties with"}
# What a comparison shows of each model, by its key in the result. A file of predictions has only the first.
_MODEL_FIELDS = {
    "exact_match": "exact match",
    "questions_per_second": "questions per second",
    "million_parameters": "parameters (millions)",
}


def compare(
    a: Annotated[str, Argument(help=f"The baseline. {MODEL_HELP} It can also be a JSON file of predictions.")],
    b: Annotated[str, Argument(help="What to compare with the baseline, given in the same ways.")],
    data: Annotated[
        list[str] | None, Option(metavar="SRC", help=f"Questions, with or without labels. {SOURCE_HELP} Repeatable.")
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Also write the HTML report to this file.")] = None,
    slices: Annotated[
        list[str] | None, Option("--slice", metavar="COLUMN", help="Also group the questions by this column of yours.")
    ] = None,
    overrides: ColumnOverrides = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Compare two models, question by question.

    The questions are those of --data, or else B's test set, or else A's. Those on passages that either model has learnt
    are left out. A paired significance test says whether B is better, worse or tied. An HTML report is logged to
    MLflow.

    If --data is a server's log, or has no labels, it shows where the two models disagree.
    """
    from spanflow.data.outputs import destination
    from spanflow.qa_model.overrides import column_overrides
    from spanflow.tasks.commands.compare import compare

    sources = data or []
    # Opened before the comparison, so that a bad --out is refused before any model has run.
    out_file = destination(out, [a, b, *sources]) if out else nullcontext()
    with out_file as path:
        result, html = compare(a, b, data=sources, name=name, columns=column_overrides(overrides), slices=slices or [])
        if path:
            path.write_text(html, encoding="utf-8")
    if out:
        result["out"] = redact(out)
    output.emit(result, as_json, show_disagreement if "disagreements" in result else _show_comparison)


def _show_comparison(result: Result) -> None:
    from spanflow.qa_model.settings import GateSettings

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
    if result["verdict"] == "tie" and result["p_better"] <= GateSettings().alpha:
        output.print_line(
            f"That is by a two-sided test (p = {result['p']:.3f}). The gate asks only whether B is ahead, "
            f"and by default its one-sided test (p = {result['p_better']:.3f}) counts this as a gain."
        )
    output.print_line(
        f"By exact match, B fixes {len(result['fixed']):,} questions that A got wrong, "
        f"and breaks {len(result['broken']):,} that A got right."
    )
    if result["improved"] or result["worsened"]:
        output.print_line(
            f"On the questions that neither gets exactly right, B's F1 is higher on {len(result['improved']):,} "
            f"and lower on {len(result['worsened']):,}. The report and --json list them."
        )
    for side in (a, b):
        if describe_abstention(side):
            output.print_line(f"{side['label']}: {describe_abstention(side)}")
    for side in (a, b):
        if side["seen_questions"]:
            learnt = f"{side['label']} has learnt from the passages of {side['seen_questions']:,} questions."
            output.print_line(learnt, style="yellow")
    if result["left_out"]:
        output.print_line(f"So {result['left_out']:,} questions are left out of all these figures.", style="yellow")
    output.print_line(f"Report: {result.get('out', result['report'])}")


def _format_interval(interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{low:+.1f} to {high:+.1f}"
