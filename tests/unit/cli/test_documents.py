"""`--docs` in `ask`, `predict` and `evaluate`, and `spanflow extract`."""

import json
import shutil

import polars as pl
import pytest

import spanflow
from spanflow.qa_model.documents.fields import parse_fields, table_columns
from spanflow.tasks.registry.model_ref import ModelRef
from tests.support.data import BUNDLES
from tests.support.documents import PICTURE, CapitalsReader, pdf, word
from tests.support.runs import program

MODEL = BUNDLES / "int8"


@pytest.fixture
def docs(tmp_path):
    folder = tmp_path / "docs"
    folder.mkdir()
    (folder / "bridge.pdf").write_bytes(pdf("Cover", "It is long. The bridge is run by BOB."))
    (folder / "ferry.docx").write_bytes(word("=1+1 is the ferry of ADA."))
    (folder / "road.md").write_text("The *road* is run by nobody.")
    (folder / "scan.pdf").write_bytes(pdf(PICTURE))
    return folder


@pytest.fixture
def capitals(monkeypatch):
    """Any model answers with the words in capitals."""
    monkeypatch.setattr(ModelRef, "reader", lambda *args, **kwargs: CapitalsReader())


def test_ask_says_where_the_answer_is(cli, docs, capitals):
    command = "ask", MODEL, "--question", "Who has the bridge?", "--docs", docs
    assert cli(*command) == "BOB\nThe bridge is run by BOB.\nbridge.pdf, page 2, characters 39 to 42, score 1.00\n"
    result = cli(*command, "--json")
    assert spanflow.Documents(docs).text(result["file"])[result["start"] : result["end"]] == "BOB"
    assert (result["documents"], list(result["unreadable"])) == (3, ["scan.pdf"])
    assert "one of --context, --file and --docs" in cli(*command, "--context", "Ada.", fails=True)


def test_ask_starts_no_prefect_and_prints_no_escape_code_from_a_files_name(docs):
    (docs / "\x1b]0;title\x07tram.txt").write_text("ball tram blue fist.")
    (docs / "\x1b[2Jempty.txt").write_text("")
    arguments = "ask", MODEL, "--question", "Which tram?", "--docs", docs
    process = program("spanflow", *arguments, env={"PYTHONPROFILEIMPORTTIME": 1})
    assert "tram.txt, characters" in process.stdout
    assert "empty.txt: it is empty" in process.stderr
    assert not {"\x1b", "\x07"} & set(process.stdout + process.stderr)
    assert not {"prefect", "mlflow"} & {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


def test_predict_needs_only_questions(cli, docs, capitals, tmp_path):
    (tmp_path / "in.csv").write_text("question,page\nWho has the bridge?,x\n ,y\nZebra?,z\n")
    result = cli("predict", MODEL, "--data", tmp_path / "in.csv", "--docs", docs, "--out", tmp_path / "o.csv", "--json")
    assert (result["total"], result["empty"], result["failed"]) == (3, 1, 1)
    assert pl.read_csv(tmp_path / "o.csv").select("answer", "file", "page", "question_file", "input_page").rows() == [
        ("BOB", "bridge.pdf", "2", "in.csv", "x"),
        ("", "", "", "in.csv", "y"),
        ("", "", "", "in.csv", "z"),
    ]


def test_evaluate_divides_the_loss_between_retrieval_and_reading(cli, docs, capitals, tmp_path):
    rows = ["question,answer", "Bridge?,BOB", "Ferry?,ADA", "Road?,nobody", "Zebra?,ADA"]
    (tmp_path / "gold.csv").write_text("\n".join(rows))
    command = "evaluate", MODEL, "--data", tmp_path / "gold.csv", "--docs", docs
    result = cli(*command, "--json")
    assert [result[key] for key in ("f1", "recall", "lost_in_retrieval", "lost_in_reading")] == [50, 75, 25, 25]
    assert "25.0 points were lost in retrieval, and 25.0 in reading" in cli(*command)


def test_extract_has_a_row_for_every_document_and_is_blank_where_there_is_no_answer(cli, docs, capitals, tmp_path):
    (tmp_path / "fields.yaml").write_text("owner: Who runs it?")
    printed = cli("extract", MODEL, "--docs", docs, "--fields", tmp_path / "fields.yaml", "--out", docs / "table.csv")
    assert "read 3 of 4 documents" in printed
    table = pl.read_csv(docs / "table.csv", infer_schema=False).fill_null("")
    assert table.columns == ["file", "owner", "error", "owner_score", "owner_page", "owner_evidence"]
    assert table.rows() == [
        ("bridge.pdf", "BOB", "", "1.0", "2", "The bridge is run by BOB."),
        ("ferry.docx", "ADA", "", "1.0", "", "'=1+1 is the ferry of ADA."),
        ("road.md", "", "", "", "", ""),
        ("scan.pdf", "", "it is a scan, with no text (run OCR on it)", "", "", ""),
    ]


def test_extract_reads_only_what_is_new_unless_the_models_content_has_changed(docs, tmp_path):
    model = shutil.copytree(MODEL, tmp_path / "model")
    out = tmp_path / "table.jsonl"
    fields = {"colour": "Which colour?"}

    def run(model=model, min_score=0.0):
        result = spanflow.extract(model, docs, fields, out, min_score)
        return result["read"], [json.loads(line)["colour"] for line in out.read_text().splitlines()]

    read, first = run()
    assert read == 3
    assert all(first[:3])
    assert run() == run(MODEL) == (0, first)
    assert run(min_score=1) == (0, [None] * 4)

    (docs / "bridge.pdf").unlink()
    (docs / "tram.txt").write_text("blue")
    assert run() == (1, [*first[1:], "blue"])
    fields["other"] = "What is the colour?"
    assert run()[0] == 3
    (model / "spanflow.json").write_text((model / "spanflow.json").read_text() + "\n")
    assert run()[0] == 3


def test_fields_are_kept_as_they_are_written():
    content = "\ufeffno: Which\xa0number?\r\n007: >\r\n  Who is\r\n  it?\r\nPO: 'Which PO #?'  # a note\r\n".encode()
    assert parse_fields(content, "f.yaml") == {"no": "Which number?", "007": "Who is it?", "PO": "Which PO #?"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "does not map names to questions"),
        ("- Who?", "does not map names to questions"),
        ("a: Who?\nb: Note: who?", "is not YAML, at line 2"),
        ("a: Who?\na: When?", "line 2, the field 'a' is named a second time"),
        ("a: [Who, When]", "not one name with one question"),
        ("a: Which PO #?", "would end the question at the #"),
        ("a:", "needs a name and a question"),
        ("file: Who?", "column 'file' of its own"),
        ("a: Who?\na_score: What?", "column 'a_score' of its own"),
    ],
)
def test_a_bad_fields_file_is_refused_with_the_cause(text, message):
    with pytest.raises(spanflow.SpanflowError, match=message):
        table_columns(parse_fields(text.encode(), "f.yaml"))
