"""Reading every input format, including untidy and broken files."""

import gzip
import json
import subprocess
import sys
from collections import namedtuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanflow.qa_model.data.formats import SUFFIXES, read_predictions, read_rows
from spanflow.qa_model.errors import SpanflowError
from tests.support.labels import csv_text, json_lines, parquet, workbook

# What the tests compare of a row. Its `answers` are () if it is unanswerable, and None if it is unlabelled.
Row = namedtuple("Row", "place id question context answers document problem", defaults=[None, "", "", None, None, None])
Label = namedtuple("Label", "text start", defaults=[None])

PASSAGE = "Ada lives in Paris."
PARIS = (Label("Paris", 13),)
UNLABELLED = {"question": "Where?", "context": PASSAGE}
RECORD = {"id": 7, "title": "Ada", **UNLABELLED, "answers": {"text": ["Paris"], "answer_start": [13]}}
HEADER = ["question", "context", "answer"]


def compared(row):
    counted = [annotation for annotation in row.annotations if annotation.votes]
    answers = tuple(Label(label.text, label.start) for annotation in counted for label in annotation.labels)
    return Row(row.place, row.id, row.question, row.context, answers if counted else None, row.document, row.problem)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """A function that writes a file and reads its rows. Its keyword arguments are the user's column names."""
    folder = tmp_path_factory.mktemp("formats")

    def read(name, content, **columns):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [compared(row) for row in read_rows(folder / name, name, columns)]

    return read


def test_squad_with_numeric_ids_and_missing_fields(read):
    qas = [
        {"id": 0, "question": "Where?", "answers": [{"text": "Paris", "answer_start": 13}]},
        {"id": 1, "question": "Why?", "answers": [], "is_impossible": True},
        {"id": 2, "question": "Who?"},
        {"id": 3},
    ]
    article = {"paragraphs": [{"context": PASSAGE, "document_id": 0, "qas": qas}, {"context": "Alone."}]}
    no_question = "it has no question column among {!r} (name yours with --set ingest.columns.question=NAME)"
    assert read("a.json", json.dumps({"data": [article]})) == [
        Row("data[0].paragraphs[0].qas[0]", "0", "Where?", PASSAGE, PARIS, "0"),
        Row("data[0].paragraphs[0].qas[1]", "1", "Why?", PASSAGE, (), "0"),
        Row("data[0].paragraphs[0].qas[2]", "2", "Who?", PASSAGE, None, "0"),
        Row("data[0].paragraphs[0].qas[3]", problem=no_question.format("id")),
        Row("data[0].paragraphs[1]", problem=no_question.format("context")),
    ]


TWO_RECORDS = [RECORD, RECORD | {"answers": {"text": [], "answer_start": []}}]
HUGGING_FACE = {
    "list.json": (json.dumps(TWO_RECORDS), "[0]"),
    "wrapped.JSON": (json.dumps({"data": TWO_RECORDS}), "data[0]"),
    "no-ending": (json.dumps(TWO_RECORDS), "[0]"),
    "lines.json": (json_lines(*TWO_RECORDS), "line 1"),
    "a.jsonl": ("\ufeff\n" + json_lines(RECORD, RECORD | {"answers": []}), "line 2"),
    "a.JSONL.GZ": (gzip.compress(json_lines(*TWO_RECORDS).encode()), "line 1"),
    "list.jsonl": (json.dumps(TWO_RECORDS, indent=1), "[0]"),
    "commas.jsonl": (json_lines(*TWO_RECORDS).replace("\n", ",\n"), "line 1"),
    "a.parquet": (parquet(TWO_RECORDS), "row 1"),
    "a.csv": (csv_text([RECORD, *(record.values() for record in TWO_RECORDS)]), "row 2"),
}


@pytest.mark.parametrize("name", HUGGING_FACE)
def test_hugging_face_records_in_every_file_format(read, name):
    content, place = HUGGING_FACE[name]
    first, second = read(name, content)
    assert first == Row(place, "7", "Where?", PASSAGE, PARIS, "Ada")
    assert second.answers == ()


def test_numpy_arrays_printed_into_a_cell(read):
    cell = "{'text': array(['Paris'], dtype=object), 'answer_start': array([13], dtype=int32)}"
    assert read("a.csv", csv_text([HEADER, ["Where?", PASSAGE, cell]]))[0].answers == PARIS


def test_mrqa_spans_are_inclusive_and_other_answers_are_kept(read):
    detected = [{"text": "paris", "char_spans": [[13, 17]]}]
    entry = {"qid": "q", "question": "Where?", "answers": ["Paris", "Lutetia"], "detected_answers": detected}
    rows = read("a.jsonl", json_lines({"header": {"dataset": "x"}}, {"context": PASSAGE, "qas": [entry]}))
    assert rows == [Row("line 2.qas[0]", "q", "Where?", PASSAGE, (*PARIS, Label("Lutetia")))]


def test_label_studio_full_and_json_min_exports(read):
    data = {"question": "Where?", "text": PASSAGE}
    span = {"start": 13, "end": 18, "labels": ["Answer"]}
    marked = {"result": [{"value": span}]}
    chosen = [{"result": [{"value": {"choices": [choice]}}]} for choice in ("No answer", "Hard")]
    cases = [[marked], [marked | {"was_cancelled": True}], [], [{"result": []}], chosen[:1], chosen[1:]]
    tasks = [{"id": 4, "data": data, "annotations": annotations} for annotations in cases]
    full = read("a.json", json.dumps(tasks))
    assert [row.answers for row in full] == [PARIS, None, None, (), (), None]
    json_min = read("a.json", json.dumps([{"id": 4, **data, "label": [span | {"text": "Paris"}]}, data]))
    assert json_min[0] == full[0] == Row("[0]", "4", "Where?", PASSAGE, PARIS)
    assert json_min[1].answers is None


@pytest.mark.parametrize("answer", ["1984", "007", "3.50", "NA", "null", "true", "[1]"])
def test_answers_that_look_like_numbers_or_nulls_stay_text(read, answer):
    rows = [HEADER, ["What?", f"It is {answer}.", answer]]
    assert read("a.csv", csv_text(rows))[0].answers == (Label(answer),)
    assert read("a.xlsx", workbook(one=rows))[0].answers == (Label(answer),)


@pytest.mark.parametrize(
    "start", ["1200", " 1200.0", "1200,00", "1,200", "1.200", "1.200E+03", "-1", "NA", "soon", "1.5"]
)
def test_offsets_as_spreadsheets_spell_them(read, start):
    (row,) = read("a.csv", csv_text([[*HEADER, "start"], ["Where?", PASSAGE, "Paris", start]]))
    assert row.answers == (Label("Paris", None if start in ("-1", "NA", "soon", "1.5") else 1200),)


def test_json_numbers_keep_their_spelling(read):
    assert read("a.json", '{"question": "Cost?", "context": "3.50", "answer": 3.50}')[0].answers == (Label("3.50"),)


@pytest.mark.parametrize("separator", [*",;\t|", "sheet"])
def test_a_table_with_a_title_blank_rows_and_separators_inside_cells(read, separator):
    passage = PASSAGE + ' A "long", long;\r\ntail|' * (10 if separator == "sheet" else 10_000)
    rows = [[], ["Questions"], [" QUESTION ", "Passage", "Answer Text", "answerStart"], ["", ""]]
    rows.append(["Where?", passage, "Paris", 13.0])
    if separator == "sheet":
        found = read("a.xlsx", workbook(one=rows))
    else:
        found = read("a.csv", "\ufeff" + csv_text(rows, separator))
    assert found == [Row("row 5", None, "Where?", passage, PARIS)]


def test_spaces_after_separators(read):
    (row,) = read("a.csv", 'question, context, answer\nWho?, "Ada, then", Ada\n')
    assert (row.context, row.answers) == ("Ada, then", (Label("Ada"),))


def test_the_users_column_names_come_first_and_the_usual_ones_are_the_fallback(read):
    content = csv_text([["Ask", "body", "context"], ["Where?", PASSAGE, "travel"]])
    assert read("a.csv", content, question="Ask", context="Body") == [Row("row 2", None, "Where?", PASSAGE)]
    assert read("a.jsonl", json_lines(RECORD), context="Body")[0].context == PASSAGE


def test_a_blank_answer_is_unlabelled_unless_flagged(read):
    rows = [[*HEADER, "Is Impossible"], *(["Why?", PASSAGE, "", flag] for flag in ("", "no", "TRUE", "maybe"))]
    found = read("a.csv", csv_text(rows))
    assert [row.answers for row in found] == [None, None, (), None]
    assert found[3].problem == "the unanswerable flag is neither true nor false"


@pytest.mark.parametrize("bad", ['"Who?,b,c,0', "a,b,c,0,extra"])
def test_a_bad_csv_row_does_not_affect_the_others(read, bad):
    rows = read("a.csv", f'question,context,answer,start\n{bad}\nQ,b,c,0\nR,"b,c",c,2\n')
    assert [(row.place, bool(row.problem)) for row in rows] == [("row 2", True), ("row 3", False), ("row 4", False)]


@pytest.mark.parametrize("bad", ['{"question": "Wh', "3", '{"question": "Who?"}'])
def test_a_bad_json_line_does_not_affect_the_others(read, bad):
    rows = read("a.jsonl", f"{bad}\n{json_lines(RECORD)}{bad}\n")
    assert [(row.place, bool(row.problem)) for row in rows] == [("line 1", True), ("line 2", False), ("line 3", True)]


def test_tsv_without_quoting(read):
    assert read("a.tsv", 'question\tcontext\nWho?\t"Ada" did.\n')[0].context == '"Ada" did.'


def test_the_one_sheet_of_questions_is_found(read):
    (row,) = read("a.xlsx", workbook(notes=[["Read me"]], blank=[], qa=[HEADER, ["When?", "In 1984.", 1984]]))
    assert (row.place, row.answers) == ("sheet 'qa', row 2", (Label("1984"),))


BAD_FILES = {
    **{f"empty{suffix}": ("", "it is empty") for suffix in SUFFIXES},
    "header.csv": (csv_text([HEADER]), "holds no questions"),
    "cut.json": (json.dumps(TWO_RECORDS)[:-9], "cut off"),
    "cut.jsonl": (json_lines(*TWO_RECORDS)[:-9], "cut off in line 2"),
    "cut.csv": ('question,context\nWho?,"Ada li', "cut off"),
    "cut.csv.gz": (gzip.compress(csv_text([HEADER]).encode())[:-9], "cut off"),
    "cut.parquet": (parquet(TWO_RECORDS)[:-9], "cut off"),
    "cut.xlsx": (workbook(one=[HEADER])[:200], "cut off"),
    "latin.csv": ("question,context\nOù?,Là".encode("latin-1"), "Save it as UTF-8"),
    "notes.txt": ("Some notes.", ".csv, .tsv, .xlsx, .json"),
    "other.json": ('{"a": "b"}', "no question or context column"),
    "body.csv": ("Title\nquestion;body\na, b;c\n", "'question', 'body' .*ingest.columns.context=NAME"),
    "twice.csv": ("question,context,passage\na,b,c\n", "'context' and 'passage' could each be"),
    "sheets.xlsx": (workbook(one=[HEADER], two=[HEADER]), "'one' and 'two'"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_one_clear_error(read, name):
    content, message = BAD_FILES[name]
    with pytest.raises(SpanflowError, match=f"{name}.*{message}"):
        read(name, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SpanflowError, match="gone: No such file"):
        list(read_rows(tmp_path / "gone.xlsx", "gone"))


def test_predictions_must_map_ids_to_text(tmp_path):
    path = tmp_path / "predictions.json"
    path.write_text('{"1": "Paris"}')
    assert read_predictions(path) == {"1": "Paris"}
    path.write_text('{"1": 0.5}')
    with pytest.raises(SpanflowError, match="from question id to answer text"):
        read_predictions(path)


def test_reading_json_imports_no_heavy_library(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(TWO_RECORDS))
    script = (
        "import pathlib, sys; from spanflow.qa_model.data.formats import read_rows;"
        "list(read_rows(pathlib.Path('a.json'), 'a'));"
        "assert not {'polars', 'pyarrow', 'pandas', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


TEXT = st.text(st.sampled_from(" \t\r\n,;|\"'[]{}0aé\u2028😀"), max_size=12)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(TEXT, TEXT, TEXT.filter(str.strip)), min_size=1, max_size=4))
def test_any_text_survives_a_round_trip(read, parts):
    names = [*HEADER, "start"]
    rows = [[question, before + answer, answer, len(before)] for question, before, answer in parts]
    records = [dict(zip(names, row)) for row in rows]
    files = {
        "a.csv": csv_text([names, *rows]),
        "a.tsv": csv_text([names, *rows], "\t"),
        "a.jsonl": json_lines(*records),
    }
    for name, content in (files | {"a.json": json.dumps(records), "a.parquet": parquet(records)}).items():
        assert [[row.question, row.context, *row.answers[0]] for row in read(name, content)] == rows


def test_lists_printed_without_commas_as_datasets_writes_a_csv(read):
    cells = ["Where?", PASSAGE, "['Paris' \"in 'Paris' 2\"\n 'lives in']", "[13 10\n  4]"]
    (row,) = read("a.csv", csv_text([["question", "context", "answers.text", "answers.answer_start"], cells]))
    assert row.answers == (*PARIS, Label("in 'Paris' 2", 10), Label("lives in", 4))


def test_mrqa_in_the_hugging_face_layout(read):
    detected = {"text": ["a"], "char_spans": [{"start": [14], "end": [14]}]}
    record = {"qid": "q", **UNLABELLED, "answers": ["a"], "detected_answers": detected}
    good, bad = read("a.parquet", parquet([record, record | {"detected_answers": detected | {"char_spans": None}}]))
    assert good == Row("row 1", "q", "Where?", PASSAGE, (Label("a", 14),))
    assert "MRQA" in bad.problem


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_label_studio_span_over_a_line_end(read, end):
    span = {"start": 4, "end": 12, "text": "lives\\nin", "labels": ["Answer"]}
    (row,) = read("a.json", json.dumps([{"question": "What?", "text": f"Ada lives{end}in Paris.", "label": [span]}]))
    assert row.answers == (Label(f"lives{end}in", 4),)


def test_a_json_min_annotation_replaces_an_imported_answer(read):
    record = {**UNLABELLED, "answer": "Paris", "annotation_id": 1, "verdict": "Unanswerable"}
    assert read("a.json", json.dumps([record]))[0].answers == ()
