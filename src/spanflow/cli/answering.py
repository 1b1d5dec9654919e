"""The commands that run a model on questions: `ask`, `predict` and `evaluate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.options import SOURCE_HELP, Abstain, ColumnOverrides, Json, ModelArgument, Name
from spanflow.cli.output import Result
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import MAX_ANSWERS, as_record, validate_inputs

TopK = Annotated[int, Option(min=1, max=MAX_ANSWERS, help="Give up to this many answers to a question, best first.")]
MinScore = Annotated[
    float,
    Option(min=0, max=1, help="Leave out any answer that scores less. A version's report shows what each value gives."),
]


def ask(
    model: ModelArgument,
    question: Annotated[str, Option(help="The question to answer.")],
    context: Annotated[list[str] | None, Option(help="A passage of text to find the answer in. Repeatable.")] = None,
    file: Annotated[list[Path] | None, Option(help="A UTF-8 text file to use as a passage. Repeatable.")] = None,
    top_k: TopK = 1,
    min_score: MinScore = 0.0,
    abstain: Abstain = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Answer one question from one or more passages.

    An answer is a span of a passage. Its score, from 0 to 1, estimates its F1 against the right answer.
    """
    from spanflow.tasks.registry.model_ref import ModelRef

    if context and not file:
        passages = context
        titles = [f"passage {number}" for number in range(1, len(passages) + 1)]
    elif file and not context:
        passages = [_read_passage(path) for path in file]
        titles = [str(path) for path in file]
    else:
        raise SpanflowError("Give the passages with either --context or --file.")
    validate_inputs([question], [passages], top_k)  # before the model is loaded, which takes seconds

    characters = sum(len(passage) for passage in passages)
    reader = ModelRef.resolve(model, name).reader(abstain, characters=characters)
    answers = reader.top(question, passages, top_k, min_score=min_score)
    output.emit(as_record(answers, top_k), as_json, partial(_show_answers, passage_titles=titles, min_score=min_score))


def _read_passage(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")  # read_text would change line endings, and so the offsets
    except UnicodeDecodeError:
        raise SpanflowError(f"{path} is not UTF-8 text.") from None


def _show_answers(result: Result, passage_titles: list[str], min_score: float) -> None:
    for answer in result.get("answers", [result]):
        details = []
        if answer["answer"]:
            if len(passage_titles) > 1:
                details.append(passage_titles[answer["passage"]])
            details.append(f"characters {answer['start']} to {answer['end']}")
        details.append(f"score {answer['score']:.2f}")
        if answer["score"] < min_score:
            details.append(f"below the minimum of {min_score:g}")
        output.print_line(answer["answer"] or "(no answer)", style="bold")
        output.print_line(", ".join(details), style="dim")


def predict(
    model: ModelArgument,
    data: Annotated[
        list[str], Option(metavar="SRC", help=f"The questions, with or without answers. {SOURCE_HELP} Repeatable.")
    ],
    out: Annotated[
        str,
        Option(
            metavar="FILE",
            help="The file to write: .jsonl, .csv, .tsv, .xlsx, .parquet, or .json for SQuAD's format, "
            "which maps each question id to its answer text.",
        ),
    ],
    top_k: TopK = 1,
    min_score: MinScore = 0.0,
    abstain: Abstain = False,
    name: Name = DEFAULT_NAME,
    overrides: ColumnOverrides = None,
    as_json: Json = False,
) -> None:
    """Answer a file of questions, and write the answers to a file.

    A row that cannot be answered is reported, and the others are still answered.
    """
    from spanflow.qa_model.overrides import column_overrides
    from spanflow.tasks.commands.predict import predict
    from spanflow.tasks.registry.model_ref import ModelRef

    result = predict(
        model=ModelRef.resolve(model, name),
        sources=data,
        out=out,
        top_k=top_k,
        min_score=min_score,
        abstain=abstain,
        columns=column_overrides(overrides),
    )
    output.emit(result, as_json, _show_predictions)


def _show_predictions(result: Result) -> None:
    output.print_issues("Rows that were not answered", result["errors"], where_to_find_more="--json lists more")
    line = f"{result['model']} answered {result['answered'] - result['empty']:,} of {result['total']:,} questions"
    if result["empty"]:
        line += f", and gave no answer to {result['empty']:,}"
    output.print_line(f"{line}. Wrote {result['out']}.")


def evaluate(
    model: ModelArgument,
    data: Annotated[
        list[str],
        Option(metavar="SRC", help=f"Labelled questions. {SOURCE_HELP} For SQuAD, the dev set is used. Repeatable."),
    ],
    name: Name = DEFAULT_NAME,
    overrides: ColumnOverrides = None,
    as_json: Json = False,
) -> None:
    """Measure a model's F1 and exact match on labelled questions.

    F1 is also shown by question type, answer length and passage length.
    """
    from spanflow.qa_model.overrides import column_overrides
    from spanflow.tasks.commands.evaluate import evaluate_model
    from spanflow.tasks.registry.model_ref import ModelRef

    result = evaluate_model(ModelRef.resolve(model, name), data, column_overrides(overrides))
    output.emit(result, as_json, _show_evaluation)


def _show_evaluation(result: Result) -> None:
    rows = [[row["by"].replace("_", " "), row["slice"], row["total"], row["f1"]] for row in result["slices"]]
    output.print_table(["grouped by", "group", "questions", "F1"], rows)
    output.print_scores(result)
