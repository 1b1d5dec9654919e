"""`check` and `score`, which need no model."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from spanflow.cli import output
from spanflow.cli.options import Columns, Json
from spanflow.cli.output import Result

_SHOWN = 10


def check(
    sources: Annotated[list[str], Argument(metavar="SRC...", help="Names, paths, folders, globs or URLs.")],
    changes: Columns = None,
    as_json: Json = False,
) -> None:
    """Show what a source holds, and what is wrong with it."""
    from spanflow.qa_model.data.check import check
    from spanflow.qa_model.presets import columns
    from spanflow.tasks.sources import readable

    with readable(sources) as files:
        checked = check(files, columns(changes))
    notes = {"rejections": checked.rejected, "repairs": checked.repaired}

    def show(_: Result) -> None:
        output.table(list(checked.counts()), [list(checked.counts().values())])
        for title, listed in notes.items():
            if listed:
                output.say(title.title() + f" (the first {_SHOWN}; --json has all)" * (len(listed) > _SHOWN), "bold")
                output.table(listed[0]._fields, listed[:_SHOWN])

    details = {title: [note._asdict() for note in listed] for title, listed in notes.items()}
    output.emit(checked.counts() | details, as_json, show)


def score(
    gold: Annotated[str, Argument(help="The labelled questions.")],
    predictions: Annotated[Path, Argument(help="JSON from question id to answer text.")],
    changes: Columns = None,
    as_json: Json = False,
) -> None:
    """Score a file of predictions as the official SQuAD 1.1 and 2.0 scripts do."""
    from spanflow.qa_model.data.formats import read_predictions
    from spanflow.qa_model.evaluation.score import score
    from spanflow.qa_model.presets import columns
    from spanflow.tasks.sources import readable

    def show(result: Result) -> None:
        output.scores(result)
        if result["missing"] or result["unknown"]:
            output.say(f"{result['missing']:,} have no prediction and score 0; {result['unknown']:,} ids are unknown.")

    with readable([gold], test=True) as files:
        output.emit(score(files, read_predictions(predictions), columns(changes)), as_json, show)
