"""The commands that run a model on questions: `ask`, `predict`, `extract` and `evaluate`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from spanflow import DEFAULT_NAME, EXTRACT_MIN_SCORE
from spanflow.cli import output
from spanflow.cli.options import (
    DOCS_HELP,
    SOURCE_HELP,
    Abstain,
    ColumnOverrides,
    Docs,
    Json,
    ModelArgument,
    Name,
    ReadAll,
)
from spanflow.cli.output import Result
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import MAX_ANSWERS, as_record, validate_inputs

if TYPE_CHECKING:
    from spanflow.tasks.registry.model_ref import ModelRef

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
    docs: Docs = None,
    top_k: TopK = 1,
    min_score: MinScore = 0.0,
    abstain: Abstain = False,
    read_all: ReadAll = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Answer one question from passages or from documents.

    An answer is a span of a passage. Its score, from 0 to 1, estimates its F1 against the right answer.
    """
    from spanflow.tasks.registry.model_ref import ModelRef

    if sum(map(bool, (context, file, docs))) != 1:
        raise SpanflowError("Say where to look for the answer with one of --context, --file and --docs.")
    if docs:
        _refuse_read_all(read_all)
        validate_inputs([question], [question], top_k)  # before any document is read
        result = _ask_documents(ModelRef.resolve(model, name), question, docs, top_k, min_score, abstain)
        output.emit(result, as_json, partial(_show_answers, passage_titles=[], min_score=min_score))
        return

    if context:
        passages = context
        titles = [f"passage {number}" for number in range(1, len(passages) + 1)]
    else:
        passages = [_read_passage(path) for path in file or ()]
        titles = [str(path) for path in file or ()]
    validate_inputs([question], [passages], top_k)  # before the model is loaded, which takes seconds

    characters = sum(len(passage) for passage in passages)
    reader = ModelRef.resolve(model, name, read_all=read_all).reader(abstain, characters=characters)
    answers = reader.top(question, passages, top_k, min_score=min_score)
    output.emit(as_record(answers, top_k), as_json, partial(_show_answers, passage_titles=titles, min_score=min_score))


def _ask_documents(
    model: "ModelRef", question: str, docs: list[str], top_k: int, min_score: float, abstain: bool
) -> Result:
    from spanflow.qa_model.documents.answers import CHUNKS_TO_READ, document_record
    from spanflow.qa_model.documents.chunks import CHUNK_BYTES
    from spanflow.tasks.documents.collection import Documents

    documents = Documents(docs)
    reader = model.reader(abstain, characters=max(CHUNKS_TO_READ, top_k) * CHUNK_BYTES)
    answers = documents.top(reader, question, top_k, min_score=min_score)
    return document_record(answers, top_k) | documents.summary()


def _refuse_read_all(read_all: bool) -> None:
    if read_all:
        raise SpanflowError("With --docs, a search picks what is read, so --read-all cannot apply. `extract` takes it.")


def _read_passage(path: Path) -> str:
    if path.is_dir() or path.suffix.lower() in (".pdf", ".docx"):
        raise SpanflowError(f"{path} is not a text file. Give it with --docs.")
    try:
        return path.read_bytes().decode("utf-8-sig")  # read_text would change line endings, and so the offsets
    except UnicodeDecodeError:
        raise SpanflowError(f"{path} is not UTF-8 text.") from None


def _show_answers(result: Result, passage_titles: list[str], min_score: float) -> None:
    for answer in result.get("answers", [result]):
        parts = answer.get("parts") or [answer | {"text": answer["answer"]}]
        details = []
        if answer["answer"]:
            if len(passage_titles) > 1:
                details.append(passage_titles[answer["passage"]])
            if answer.get("file"):
                details.append(answer["file"])
            if answer.get("page"):
                details.append(f"page {answer['page']}")
            details.append("characters " + " and ".join(f"{part['start']} to {part['end']}" for part in parts))
        details.append(f"score {answer['score']:.2f}")
        if answer["score"] < min_score:
            details.append(f"below the minimum of {min_score:g}")
        for part in parts:
            output.print_line(part["text"] or "(no answer)", style="bold")
        if answer.get("sentence"):
            output.print_line(answer["sentence"])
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
    docs: Docs = None,
    top_k: TopK = 1,
    min_score: MinScore = 0.0,
    abstain: Abstain = False,
    read_all: ReadAll = False,
    name: Name = DEFAULT_NAME,
    overrides: ColumnOverrides = None,
    as_json: Json = False,
) -> None:
    """Answer a file of questions, and write the answers to a file.

    A row that cannot be answered is reported, and the others are still answered. With --docs, the questions need no
    passages.
    """
    from spanflow.qa_model.overrides import column_overrides
    from spanflow.tasks.commands.predict import predict
    from spanflow.tasks.registry.model_ref import ModelRef

    if docs:
        _refuse_read_all(read_all)
    result = predict(
        model=ModelRef.resolve(model, name, read_all=read_all),
        docs=docs or (),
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


def extract(
    model: ModelArgument,
    docs: Annotated[list[str], Option(metavar="SRC", help=f"The documents. {DOCS_HELP}")],
    fields: Annotated[
        str, Option(metavar="FILE", help="A YAML file with a line for each column, such as: due: When is payment due?")
    ],
    out: Annotated[str, Option(metavar="TABLE", help="The file to write: .xlsx, .csv, .tsv, .parquet or .jsonl.")],
    min_score: MinScore = EXTRACT_MIN_SCORE,
    read_all: ReadAll = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Make a table with a row of answers for each document.

    A cell is blank if the document does not answer its question. Run again, it reads only what is new.
    """
    from spanflow.tasks.commands.extract import extract

    output.emit(extract(model, docs, fields, out, min_score, name, read_all), as_json, _show_extraction)


def _show_extraction(result: Result) -> None:
    rows = [[field, filled, result["documents"] - filled] for field, filled in result["filled"].items()]
    output.print_table(["field", "filled", "blank"], rows)
    if result["below_min_score"]:
        output.print_line(f"Left blank for a score below {result['min_score']:g}: {result['below_min_score']:,}.")
    if result["unreadable"]:
        line = f"Documents that could not be read whole: {len(result['unreadable']):,}. The error column says why."
        output.print_line(line, style="yellow")
    read = f"{result['model']} read {result['read']:,} of {result['documents']:,} documents"
    output.print_line(f"{read}, and {result['cached']:,} were cached. Wrote {result['out']}.")


def evaluate(
    model: ModelArgument,
    data: Annotated[
        list[str],
        Option(metavar="SRC", help=f"Labelled questions. {SOURCE_HELP} For SQuAD, the dev set is used. Repeatable."),
    ],
    docs: Docs = None,
    read_all: ReadAll = False,
    name: Name = DEFAULT_NAME,
    overrides: ColumnOverrides = None,
    as_json: Json = False,
) -> None:
    """Measure a model's F1 and exact match on labelled questions.

    F1 is also shown by question type, answer length and passage length. With --docs, the answers are looked for in
    those documents, and it says how much was lost in retrieval and how much in reading.
    """
    from spanflow.qa_model.overrides import column_overrides
    from spanflow.tasks.commands.evaluate import evaluate_model, evaluate_on_documents
    from spanflow.tasks.registry.model_ref import ModelRef

    model_ref = ModelRef.resolve(model, name, read_all=read_all)
    if docs:
        _refuse_read_all(read_all)
        result = evaluate_on_documents(model_ref, data, column_overrides(overrides), docs)
    else:
        result = evaluate_model(model_ref, data, column_overrides(overrides))
    output.emit(result, as_json, _show_evaluation)


def _show_evaluation(result: Result) -> None:
    rows = [[row["by"].replace("_", " "), row["slice"], row["total"], row["f1"]] for row in result["slices"]]
    output.print_table(["grouped by", "group", "questions", "F1"], rows)
    output.print_scores(result)
    if result.get("recall") is not None:
        output.print_line(
            f"The search found the answer to {result['recall']:.1f}% of the questions that have one. Of F1, "
            f"{result['lost_in_retrieval']:.1f} points were lost in retrieval, and {result['lost_in_reading']:.1f} in "
            "reading."
        )
