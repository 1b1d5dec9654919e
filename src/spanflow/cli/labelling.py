"""The command `suggest`, which chooses what to label next."""

from typing import Annotated

from typer import Option

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.options import SOURCE_HELP, Abstain, ColumnOverrides, Json, ModelArgument, Name
from spanflow.cli.output import Result

_HOW_TO_REVIEW_A_SHEET = """\
Fill in one cell of each row:
  accept     an x, if the suggestion is right
  answer     the right answer, copied from the context
  no_answer  an x, if the context does not have one
Rows that you leave alone are not used. Then give the file to `spanflow train --data`, beside your earlier labels."""
_HOW_TO_REVIEW_TASKS = """\
Import it into a Label Studio project that has this code as its labeling interface:

{config}
Tasks that you skip or leave are not used. Export as JSON, and give that to `spanflow train --data`, beside your
earlier labels."""


def suggest(
    model: ModelArgument,
    data: Annotated[
        list[str], Option(metavar="SRC", help=f"Unlabelled questions, or a server's log. {SOURCE_HELP} Repeatable.")
    ],
    out: Annotated[
        str,
        Option(
            metavar="FILE",
            help="A new file to write: .xlsx, .csv, .tsv, .jsonl, .parquet, or .json for Label Studio. "
            "{date} in its name becomes today's date.",
        ),
    ],
    count: Annotated[int, Option(min=1, help="How many questions to choose.")] = 200,
    labelled: Annotated[
        list[str] | None,
        Option(metavar="SRC", help="Also leave out the questions of these labels or files for review. Repeatable."),
    ] = None,
    abstain: Abstain = False,
    name: Name = DEFAULT_NAME,
    overrides: ColumnOverrides = None,
    as_json: Json = False,
) -> None:
    """Choose the questions to label next.

    They are written with the model's answers, for a person to review.

    Most are ones that the model is less sure of. A share is drawn at random, and only that share is ever tested on.
    Questions that the model was trained or tested on are left out, as are those with a label or feedback in --data.
    """
    from spanflow.qa_model.overrides import column_overrides
    from spanflow.tasks.commands.suggest import suggest
    from spanflow.tasks.registry.model_ref import ModelRef

    result = suggest(
        model=ModelRef.resolve(model, name),
        sources=data,
        count=count,
        out=out,
        labelled=labelled or [],
        abstain=abstain,
        columns=column_overrides(overrides),
    )
    output.emit(result, as_json, _show_suggestions)


def _show_suggestions(result: Result) -> None:
    output.print_issues("Rows that could not be read", result["errors"], where_to_find_more="--json lists more")
    output.print_line(
        f"Wrote {result['suggested']:,} of {result['total']:,} different questions to {result['out']}.", style="bold"
    )
    unsure = result["suggested"] - result["for_testing"]
    output.print_line(
        f"{unsure:,} are to train on, from those that {result['model']} is less sure of, "
        f"and {result['for_testing']:,} are drawn at random to test on."
    )
    for reason, count in result["left_out"].items():
        output.print_line(f"Left out: {count:,} {reason}.")
    output.print_line("")
    config = result["label_studio_config"]
    output.print_line(_HOW_TO_REVIEW_TASKS.format(config=config) if config else _HOW_TO_REVIEW_A_SHEET)
