"""`spanflow predict`."""

import csv
import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader
from spanflow.qa_model.data.formats.writers import WRITERS
from spanflow.qa_model.inference.answer import as_record
from spanflow.qa_model.inference.batch import BatchPredictor
from tests.support.data import BUNDLES, article, colours, write_lines

MODEL = BUNDLES / "int8"
ROW = {"question": "Which colour?", "context": "ball dern blue fist gomp."}
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1"]  # a spreadsheet would run these, from a CSV file
NOT_FORMULAS = ["{=A1}", "<r>x</r>", "-5", "007", "a;=1"]


def test_scoring_the_official_format_agrees_with_evaluate(cli, tmp_path):
    data = colours(tmp_path / "gold.json", count=150)
    out = tmp_path / "new/out.json"
    assert cli("predict", MODEL, "--data", data, "--out", out, "--json")["total"] == 300
    assert list(json.loads(out.read_text())) == [f"{number}-{question}" for number in range(150) for question in (0, 1)]

    f1 = cli("score", data, out, "--json")["f1"]
    assert f1 == cli("evaluate", MODEL, "--data", data, "--json")["f1"]
    assert f1 > 0


def test_ids_and_order_are_kept_and_a_bad_row_does_not_affect_the_others(cli, tmp_path):
    rows = [
        ROW | {"id": 9},
        "{not json",
        ROW | {"id": "007", "answer": "blue", "answer_start": "soon"},  # a broken label does not matter
        ROW | {"id": 9, "question": " "},
        ROW | {"context": ["ball", 3]},
        ROW | {"id": "\ud83d"},
        ROW | {"id": 9, "context": article(1)["paragraphs"][0]["context"]},
        ROW,
    ]
    out = tmp_path / "out.jsonl"
    result = cli("predict", MODEL, "--data", write_lines(tmp_path / "in.jsonl", rows), "--out", out, "--json")
    assert (result["total"], result["answered"]) == (8, 4)
    assert [error["place"] for error in result["errors"]] == ["line 2", "line 4", "line 5", "line 6"]

    records = [json.loads(line) for line in out.read_text().splitlines()]
    assert [record["id"] for record in records] == [9, "line 2", "007", 9, "line 5", "?", 9, "line 8"]
    reader = Reader.load(MODEL)
    for row, record in zip(rows, records):
        if record["error"]:
            assert record["answer"] is None
        else:
            expected = reader.answer(row["question"], row["context"])
            assert as_record([expected], top_k=1).items() < record.items()


@pytest.mark.parametrize("rows_later", [0, 2, 50])
def test_an_input_that_changes_during_the_run_is_answered_as_it_was(cli, tmp_path, monkeypatch, rows_later):
    data = write_lines(tmp_path / "in.jsonl", [ROW] * 5)
    write = BatchPredictor.write

    def change_and_write(*arguments):
        write_lines(tmp_path / "in.jsonl", [ROW | {"question": "Another?"}] * rows_later)
        return write(*arguments)

    monkeypatch.setattr(BatchPredictor, "write", change_and_write)
    result = cli("predict", MODEL, "--data", data, "--out", tmp_path / "out.csv", "--json")
    assert (result["total"], result["answered"]) == (5, 5)
    assert pl.read_csv(tmp_path / "out.csv")["question"].to_list() == [ROW["question"]] * 5


def test_an_mrqa_question_with_a_broken_label_is_answered(cli, tmp_path):
    qas = [{"qid": "a", "question": ROW["question"], "detected_answers": [{"char_spans": 3}]}]
    data = write_lines(tmp_path / "in.jsonl", [{"context": ROW["context"], "qas": qas}])
    cli("predict", MODEL, "--data", data, "--out", tmp_path / "out.json")
    expected = Reader.load(MODEL).answer(**ROW).answer
    assert json.loads((tmp_path / "out.json").read_text()) == {"a": expected}


def test_an_id_that_two_files_share_is_kept_in_a_table_and_refused_in_json(cli, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "a.csv").write_text("ID;Question;Body\n1;Which colour?;ball red\n")
    write_lines(folder / "b.jsonl", [ROW | {"id": 1}])
    command = ["predict", MODEL, "--data", folder, "--set", "ingest.columns.context=Body"]

    cli(*command, "--out", tmp_path / "out.parquet", "--top-k", 2)
    best_answers = pl.read_parquet(tmp_path / "out.parquet").filter(rank=1)
    assert best_answers.select("file", "id").rows() == [("a.csv", "1"), ("b.jsonl", "1")]
    assert "Different questions have the id '1'" in cli(*command, "--out", tmp_path / "out.json", fails=True)
    assert "is part of the source" in cli(*command, "--out", folder / "out.csv", fails=True)


@pytest.mark.parametrize(
    ("rows", "out", "options", "message"),
    [
        ([ROW], "out.txt", [], "must end in one of .json, .jsonl"),
        ([ROW], "in.jsonl", [], "is part of the source"),
        ([ROW], "out.json", ["--top-k", 2], "one answer for each id"),
        ([ROW | {"question": ""}], "out.csv", [], "None of the 1 rows can be answered"),
    ],
)
def test_a_refused_job_changes_no_file(cli, tmp_path, rows, out, options, message):
    (tmp_path / out).write_text("earlier")
    data = write_lines(tmp_path / "in.jsonl", rows)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in cli("predict", MODEL, "--data", data, "--out", tmp_path / out, *options, fails=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_text_that_looks_like_a_formula_stays_text(cli, tmp_path):
    questions = FORMULAS + NOT_FORMULAS
    data = write_lines(tmp_path / "in.jsonl", [ROW | {"question": question} for question in questions])

    cli("predict", MODEL, "--data", data, "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        written = [row["question"] for row in csv.DictReader(file)]
    assert written == [f"'{formula}" for formula in FORMULAS] + NOT_FORMULAS
    assert '"a;=1"' in (tmp_path / "out.csv").read_text()  # quoted, for spreadsheets that split at semicolons

    cli("predict", MODEL, "--data", data, "--out", tmp_path / "out.xlsx")
    assert (
        pl.read_excel(tmp_path / "out.xlsx", engine="openpyxl", drop_empty_cols=False)["question"].to_list()
        == questions
    )


@given(st.lists(st.text("=+-@a1\"',;\t\r\n "), min_size=1, max_size=4), st.sampled_from([".csv", ".tsv"]))
def test_no_cell_of_a_table_starts_with_an_equals_sign_and_none_is_lost(tmp_path_factory, texts, extension):
    path = tmp_path_factory.getbasetemp() / f"table{extension}"
    WRITERS[extension](path, {"text": str}, ({"text": text} for text in texts))
    with path.open(encoding="utf-8-sig", newline="") as file:
        _header, *rows = csv.reader(file, delimiter="," if extension == ".csv" else "\t")
    for (cell,), text in zip(rows, texts, strict=True):
        assert cell in (text, f"'{text}")
        assert not cell.lstrip().startswith("=")
