"""`check` and `score`, which need no model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spanflow.cli import output
from spanflow.cli.options import Changes, ColumnChanges, Eval, Json
from spanflow.cli.output import Result


def check(
    sources: Annotated[list[str], Argument(metavar="SRC...", help="Names, paths, folders, globs or URLs.")],
    eval: Eval = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Write every remark to a .csv, .xlsx or the like.")] = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Show what a source holds, and what is wrong with it."""
    from spanflow.qa_model.overrides import ingest_settings
    from spanflow.tasks.commands.check import check_sources

    def show(result: Result) -> None:
        output.table(["", "count"], ((name.replace("_", " "), n) for name, n in result.items() if isinstance(n, int)))
        if len(result["files"]) > 1:
            output.table(list(result["files"][0]), (list(each.values()) for each in result["files"]))
        for title in ("rejections", "contradictions", "overlaps", "duplicates", "repairs"):
            output.notes(title.title(), result[title], "--out and --json have all")
        if result["stops"]:
            output.say(f"A run would stop: {result['stops']}", "yellow")
        else:
            sides = "A run would have {train:,} questions to train on, {validation:,} to validate and {test:,} to test."
            output.say(sides.format(**result["split"]))

    output.emit(check_sources(sources, eval or [], ingest_settings(changes), out), as_json, show)


def score(
    gold: Annotated[str, Argument(help="The labelled questions.")],
    predictions: Annotated[Path, Argument(help="JSON from question id to answer text.")],
    changes: ColumnChanges = None,
    as_json: Json = False,
) -> None:
    """Score a file of predictions as the official SQuAD 1.1 and 2.0 scripts do."""
    from spanflow.data.sources import readable
    from spanflow.qa_model.data.formats import read_predictions
    from spanflow.qa_model.evaluation.score import score
    from spanflow.qa_model.overrides import columns

    def show(result: Result) -> None:
        output.scores(result)
        if result["missing"] or result["unknown"]:
            output.say(f"{result['missing']:,} have no prediction and score 0; {result['unknown']:,} ids are unknown.")

    with readable([gold], test=True) as files:
        output.emit(score(files, read_predictions(predictions), columns(changes)), as_json, show)
