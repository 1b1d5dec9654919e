import csv
import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader
from spanflow.qa_model.data.formats.writers import WRITERS
from tests.support.data import BUNDLES, article, colours, write_lines

MODEL = BUNDLES / "int8"
ASKED = {"question": "Which colour?", "context": "ball dern blue fist gomp."}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_official_form_scores_what_evaluate_does(cli, tmp_path):
    data, out = colours(tmp_path / "gold.json", 150), tmp_path / "new/out.json"
    assert cli("predict", MODEL, "--data", data, "--out", out, "--json")["total"] == 300
    assert list(json.loads(out.read_text())) == [f"{n}-{at}" for n in range(150) for at in (0, 1)]
    assert cli("score", data, out, "--json")["f1"] == cli("evaluate", MODEL, "--data", data, "--json")["f1"] > 0


def test_ids_and_order_are_kept_and_a_bad_row_loses_nothing_else(cli, tmp_path):
    rows = [
        ASKED | {"id": 9},
        "{not json",
        ASKED | {"id": "007", "answer": "blue", "answer_start": "soon"},  # a label is not needed, nor a sound one
        ASKED | {"id": 9, "question": " "},
        ASKED | {"context": ["ball", 3]},
        ASKED | {"id": "\ud83d"},
        ASKED | {"id": 9, "context": article(1)["paragraphs"][0]["context"]},
        ASKED,
    ]
    out = tmp_path / "out.jsonl"
    result = cli("predict", MODEL, "--data", write_lines(tmp_path / "in.jsonl", rows), "--out", out, "--json")
    assert (result["total"], result["answered"]) == (8, 4)
    assert [each["place"] for each in result["errors"]] == ["line 2", "line 4", "line 5", "line 6"]
    assert [each["id"] for each in lines(out)] == [9, "line 2", "007", 9, "line 5", "?", 9, "line 8"]
    for row, written in zip(rows, lines(out)):
        if written["error"]:
            assert written["answer"] is None
        else:
            assert vars(Reader.load(MODEL).answer(row["question"], row["context"])).items() < written.items()


def test_an_mrqa_question_with_a_broken_label_is_answered(cli, tmp_path):
    qas = [{"qid": "a", "question": ASKED["question"], "detected_answers": [{"char_spans": 3}]}]
    data = write_lines(tmp_path / "in.jsonl", [{"context": ASKED["context"], "qas": qas}])
    cli("predict", MODEL, "--data", data, "--out", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == {"a": Reader.load(MODEL).answer(**ASKED).answer}


def test_two_files_that_count_from_one_are_both_kept_or_else_refused(cli, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.csv").write_text("ID;Question;Body\n1;Which colour?;ball red\n")
    write_lines(folder / "b.jsonl", [ASKED | {"id": 1}])
    command = "predict", MODEL, "--data", folder, "--set", "ingest.columns.context=Body", "--out"
    cli(*command, tmp_path / "out.parquet", "--top-k", 2)
    written = pl.read_parquet(tmp_path / "out.parquet").filter(rank=1)
    assert written.select("file", "id").rows() == [("a.csv", "1"), ("b.jsonl", "1")]
    assert "Different questions have the id '1'" in cli(*command, tmp_path / "out.json", fails=True)
    assert "is part of the source" in cli(*command, folder / "out.csv", fails=True)


@pytest.mark.parametrize(
    ("rows", "out", "options", "message"),
    [
        ([ASKED], "out.txt", [], "must end in one of .json, .jsonl"),
        ([ASKED], "in.jsonl", [], "is part of the source"),
        ([ASKED], "out.json", ["--top-k", 2], "one answer for each id"),
        ([ASKED | {"question": ""}], "out.csv", [], "None of the 1 rows can be answered"),
    ],
)
def test_a_job_that_cannot_work_leaves_what_was_there(cli, tmp_path, rows, out, options, message):
    (tmp_path / out).write_text("earlier")
    data = write_lines(tmp_path / "in.jsonl", rows)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in cli("predict", MODEL, "--data", data, "--out", tmp_path / out, *options, fails=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "{=A1}", "<r>x</r>", "-5", "007", "a;=1"]


def test_text_that_looks_like_a_formula_stays_text(cli, tmp_path):
    data = write_lines(tmp_path / "in.jsonl", [ASKED | {"question": text} for text in FORMULAS])
    for name in ("out.csv", "out.xlsx"):
        cli("predict", MODEL, "--data", data, "--out", tmp_path / name)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["question"] for row in csv.DictReader(file)] == [f"'{text}" for text in FORMULAS[:6]] + FORMULAS[6:]
    assert '"a;=1"' in (tmp_path / "out.csv").read_text()
    assert pl.read_excel(tmp_path / "out.xlsx", drop_empty_cols=False)["question"].to_list() == FORMULAS


@given(st.lists(st.text("=+-@a1\"',;\t\r\n "), min_size=1, max_size=4), st.sampled_from([".csv", ".tsv"]))
def test_no_cell_of_a_table_starts_with_an_equals_sign_and_none_is_lost(tmp_path_factory, texts, ending):
    path = tmp_path_factory.getbasetemp() / f"table{ending}"
    WRITERS[ending](path, {"text": str}, ({"text": text} for text in texts))
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file, delimiter="," if ending == ".csv" else "\t")][1:]
    assert all(cell in (text, f"'{text}") and cell.lstrip()[:1] != "=" for cell, text in zip(cells, texts, strict=True))
