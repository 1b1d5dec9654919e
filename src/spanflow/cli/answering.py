"""`ask` and `evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.options import Columns, Json, ModelArgument, Name
from spanflow.cli.output import Result
from spanflow.qa_model.errors import SpanflowError


def ask(
    model: ModelArgument,
    question: Annotated[str, Option(help="What to ask.")],
    context: Annotated[str | None, Option(help="The passage.")] = None,
    file: Annotated[Path | None, Option(help="A UTF-8 text file that holds the passage.")] = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Answer one question from a passage."""
    from spanflow.tasks.models import load

    if (context is None) == (file is None):
        raise SpanflowError("Give the passage with either --context or --file.")
    try:
        passage = file.read_bytes().decode("utf-8-sig") if file else context or ""
    except UnicodeDecodeError:
        raise SpanflowError(f"{file} is not UTF-8 text.") from None
    if not passage.strip():
        raise SpanflowError("The passage is empty.")

    def show(result: Result) -> None:
        output.say(result["answer"] or "(no answer)", "bold")
        output.say(f"characters {result['start']} to {result['end']}, score {result['score']:.2f}", "dim")

    output.emit(asdict(load(model, name).answer(question, passage)), as_json, show)


def evaluate(
    model: ModelArgument,
    data: Annotated[list[str], Option(metavar="SRC", help="The labelled questions; squad means its dev set.")],
    name: Name = DEFAULT_NAME,
    changes: Columns = None,
    as_json: Json = False,
) -> None:
    """Score a model on every question of a source."""
    from spanflow.qa_model.presets import columns
    from spanflow.tasks.models import Model
    from spanflow.tasks.scoring import evaluate_model

    def show(result: Result) -> None:
        rows = ((row["by"].replace("_", " "), row["slice"], row["total"], row["f1"]) for row in result["slices"])
        output.table(["by", "slice", "questions", "F1"], rows)
        output.scores(result)

    output.emit(evaluate_model(Model.named(model, name), data, columns(changes)), as_json, show)
