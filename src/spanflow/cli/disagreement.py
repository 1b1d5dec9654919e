"""Printing a comparison of two models on questions that have no labels."""

from spanflow.cli import output
from spanflow.cli.output import Result

_MAX_SHOWN = 10
_END_CHARACTERS = 45


def show_disagreement(result: Result) -> None:
    from spanflow.qa_model.evaluation.disagreement import KINDS

    a = result["a"]
    b = result["b"]
    slice_rows = [
        [row["by"].replace("_", " "), row["slice"], row["total"], row["disagreement"]] for row in result["slices"]
    ]
    output.print_table(["grouped by", "group", "questions", "% disagree"], slice_rows)

    most_asked = sorted(result["disagreements"], key=lambda each: -each["times_asked"])[:_MAX_SHOWN]
    example_rows = [
        [_cell(each["question"]), each["times_asked"], _cell(each["a"]["answer"]), _cell(each["b"]["answer"])]
        for each in most_asked
    ]
    output.print_table(["question", "asked", f"A: {a['label']}", f"B: {b['label']}"], example_rows)

    low, high = result["disagreement_interval"]
    output.print_line(
        f"{b['label']} and {a['label']} disagree on {len(result['disagreements']):,} of {result['total']:,} different "
        f"questions: {result['disagreement']:.1f}% (95% interval {low:.1f} to {high:.1f}).",
        style="bold",
    )
    if result["distinct"] > result["total"]:
        output.print_line(f"Those are drawn at random from {result['distinct']:,}.")
    if result["disagreements"]:
        output.print_line(" ".join(f"{KINDS[kind]}: {count:,}." for kind, count in result["kinds"].items() if count))
    output.print_line(f"A answers {a['answer_rate']:.1f}% of the questions, and B {b['answer_rate']:.1f}%.")
    if result["failed"]:
        output.print_line(f"{result['failed']:,} rows could not be read, and are left out.", style="yellow")
    if result["labelled"]:
        advice = f"To score them on the {result['labelled']:,} that have labels, give those alone, as in LOG/feedback."
    else:
        advice = "If the answers are in a column of another name, --set ingest.columns.answer=NAME."
    output.print_line(f"Without labels, this does not show which is right. {advice}", style="dim")
    output.print_line(f"Report: {result.get('out', result['report'])}")


def _cell(text: str) -> str:
    """The text, less its middle if it is long, since two answers mostly differ at their ends."""
    if len(text) > 2 * _END_CHARACTERS:
        return f"{text[:_END_CHARACTERS]}…{text[-_END_CHARACTERS:]}"
    return text or "(no answer)"
