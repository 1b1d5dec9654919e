"""`ask`, `predict` and `evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.options import Abstain, ColumnChanges, Json, ModelArgument, Name
from spanflow.cli.output import Result
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import MAX_ANSWERS

TopK = Annotated[int, Option(min=1, max=MAX_ANSWERS, help="The most answers for each question.")]


def _read(file: Path) -> str:
    try:
        return file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SpanflowError(f"{file} is not UTF-8 text.") from None


def ask(
    model: ModelArgument,
    question: Annotated[str, Option(help="What to ask.")],
    context: Annotated[list[str] | None, Option(help="A passage. Repeatable.")] = None,
    file: Annotated[list[Path] | None, Option(help="A UTF-8 text file that holds a passage. Repeatable.")] = None,
    top_k: TopK = 1,
    abstain: Abstain = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Answer one question from a passage, or from many."""
    from spanflow.qa_model.inference.answer import as_record
    from spanflow.tasks.registry.model_ref import ModelRef

    if bool(context) == bool(file):
        raise SpanflowError("Give the passages with either --context or --file.")
    passages = context or list(map(_read, file or ()))
    if not any(map(str.strip, passages)):
        raise SpanflowError("The passage is empty.")

    titles = list(map(str, file)) if file else [f"passage {number}" for number in range(1, len(passages) + 1)]

    def show(result: Result) -> None:
        for each in result.get("answers", [result]):
            where = f"{titles[each['passage']]}, " if len(passages) > 1 else ""
            place = f"{where}characters {each['start']} to {each['end']}, " if each["answer"] else ""
            output.say(each["answer"] or "(no answer)", "bold")
            output.say(f"{place}score {each['score']:.2f}", "dim")

    reader = ModelRef.resolve(model, name).reader(abstain, characters=sum(map(len, passages)))
    output.emit(as_record(reader.top(question, passages, top_k), top_k), as_json, show)


def predict(
    model: ModelArgument,
    data: Annotated[list[str], Option(metavar="SRC", help="The questions, labelled or not. Repeatable.")],
    out: Annotated[str, Option(metavar="FILE", help=".json for id to text; or .jsonl, .csv, .tsv, .xlsx, .parquet.")],
    top_k: TopK = 1,
    abstain: Abstain = False,
    name: Name = DEFAULT_NAME,
    changes: ColumnChanges = None,
    as_json: Json = False,
) -> None:
    """Answer every question of a source, into a file. A bad row is reported, and the rest are answered."""
    from spanflow.qa_model.overrides import columns
    from spanflow.tasks.commands.predict import predict
    from spanflow.tasks.registry.model_ref import ModelRef

    def show(result: Result) -> None:
        output.notes("Not answered", result["errors"], "--json has more")
        output.say("{model} answered {answered:,} of {total:,} questions, into {out}.".format(**result))

    output.emit(predict(ModelRef.resolve(model, name), data, out, top_k, abstain, columns(changes)), as_json, show)


def evaluate(
    model: ModelArgument,
    data: Annotated[list[str], Option(metavar="SRC", help="The labelled questions; squad means its dev set.")],
    name: Name = DEFAULT_NAME,
    changes: ColumnChanges = None,
    as_json: Json = False,
) -> None:
    """Score a model on every question of a source."""
    from spanflow.qa_model.overrides import columns
    from spanflow.tasks.commands.evaluate import evaluate_model
    from spanflow.tasks.registry.model_ref import ModelRef

    def show(result: Result) -> None:
        rows = ((row["by"].replace("_", " "), row["slice"], row["total"], row["f1"]) for row in result["slices"])
        output.table(["by", "slice", "questions", "F1"], rows)
        output.scores(result)

    output.emit(evaluate_model(ModelRef.resolve(model, name), data, columns(changes)), as_json, show)
