"""The commands that read data and need no model: `check` and `score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from spanflow.cli import output
from spanflow.cli.options import SOURCE_HELP, ColumnOverrides, Eval, Json
from spanflow.cli.output import Result

# The lists in the result of `check`, in the order that they are shown.
_ISSUE_TITLES = {
    "rejections": "Rejected questions, which cannot be used",
    "skips": "Questions that are unreviewed, or that their annotators skipped or rejected",
    "contradictions": "Repeated questions whose answers disagree",
    "overlaps": "Questions whose passage is also in the test or validation set",
    "duplicates": "Repeated questions whose answers agree",
    "repairs": "Answers that were repaired to match the passage",
}


def check(
    sources: Annotated[list[str], Argument(metavar="SRC...", help=f"Labelled questions. {SOURCE_HELP}")],
    eval: Eval = None,
    out: Annotated[
        str | None,
        Option(metavar="FILE", help="Write every problem found to a .csv, .tsv, .xlsx, .jsonl or .parquet file."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="ingest.NAME=VALUE", help="Change a setting, as in ingest.test=0.2. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check labelled data for problems, without training.

    It counts the questions, lists the rows that are broken, repeated or also in the test set, and shows how a training
    run would split the data. Its exit status is 1 if a run would refuse the data.
    """
    from spanflow.qa_model.overrides import ingest_settings
    from spanflow.tasks.commands.check import check_sources

    result = check_sources(sources=sources, test=eval or [], settings=ingest_settings(overrides), out=out)
    output.emit(result, as_json, _show_check)
    if result["stops"]:
        raise Exit(1)


def _show_check(result: Result) -> None:
    output.print_counts({name: value for name, value in result.items() if isinstance(value, int)})
    files = result["files"]
    if len(files) > 1:
        output.print_table(headers=list(files[0]), rows=[list(file.values()) for file in files])
    for kind, title in _ISSUE_TITLES.items():
        output.print_issues(title, result[kind], where_to_find_more="--out and --json list all")

    if result["parts_or_alternatives"]:
        output.print_line(
            f"Questions with separate spans that are read as alternatives: {result['parts_or_alternatives']:,}. "
            "If they are the parts of one answer, add --set ingest.several_spans=parts."
        )
    if result["stops"]:
        output.print_line(f"A run would stop on this data: {result['stops']}", style="yellow")
    else:
        split = result["split"]
        output.print_line(
            f"A run would have {split['train']:,} questions to train on, {split['validation']:,} to validate on "
            f"and {split['test']:,} to test on."
        )


def score(
    gold: Annotated[str, Argument(help=f"The questions with their right answers. {SOURCE_HELP}")],
    predictions: Annotated[
        Path, Argument(help="A file from `predict`, or a JSON file that maps each question id to its answer's text.")
    ],
    overrides: ColumnOverrides = None,
    as_json: Json = False,
) -> None:
    """Score a file of predictions against the right answers.

    F1 and exact match are computed as in the official SQuAD 1.1 and 2.0 scripts. A missing prediction scores 0. An
    answer in several parts is scored as a set.
    """
    from spanflow.data.sources import local_copies
    from spanflow.qa_model.data.formats import read_predictions
    from spanflow.qa_model.evaluation.score import score
    from spanflow.qa_model.overrides import column_overrides

    with local_copies([gold], test=True) as files:
        result = score(files, read_predictions(predictions), column_overrides(overrides))
    output.emit(result, as_json, _show_score)


def _show_score(result: Result) -> None:
    output.print_scores(result)
    if result["missing"]:
        output.print_line(f"Questions with no prediction, which score 0: {result['missing']:,}.")
    if result["unknown"]:
        output.print_line(f"Predictions whose id matches no question: {result['unknown']:,}.")
