"""`spanflow suggest`, and the way from the file that it writes back to labels."""

import csv
import json
from datetime import UTC, datetime

import openpyxl
import pytest

from spanflow.qa_model.data.check import check
from tests.support.data import BUNDLES, article, write_lines

MODEL = BUNDLES / "int8"


def question(number, **columns):
    context = article(number + 1000)["paragraphs"][0]["context"]
    return {"id": f"q{number}", "question": "Which colour?", "context": context, **columns}


@pytest.fixture
def suggest(cli, tmp_path):
    """Run the command on these records, and give its result. The file is `tmp_path / out`."""

    def run(records, *options, out="review.jsonl", fails=False):
        data = write_lines(tmp_path / "questions.jsonl", records)
        return cli("suggest", MODEL, "--data", data, "--out", tmp_path / out, *options, "--json", fails=fails)

    return run


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def checked(path):
    return check([(path.name, path)])


@pytest.mark.parametrize("ending", ["xlsx", "csv", "tsv", "jsonl", "parquet", "json"])
def test_no_suggestion_is_a_label_until_it_is_reviewed(suggest, tmp_path, ending):
    result = suggest(map(question, range(60)), "--count", 20, out=f"review.{ending}")
    assert (result["total"], result["suggested"], result["for_testing"]) == (60, 20, 3)
    unreviewed = checked(tmp_path / f"review.{ending}")
    assert (len(unreviewed.kept), len(unreviewed.rejected), len(unreviewed.skipped)) == (0, 0, 20)


def test_a_half_reviewed_workbook_gives_the_rows_that_were_reviewed(suggest, tmp_path):
    suggest([question(number, team="Paint", title=f"Part {number}") for number in range(20)], out="review.xlsx")
    book = openpyxl.load_workbook(tmp_path / "review.xlsx")
    header, *cells = book.active.rows
    rows = [{name.value: cell for name, cell in zip(header, row)} for row in cells]
    assert all(row["answer"].value is None and row["suggestion"].value for row in rows)
    first_word = rows[1]["context"].value.split()[0]
    rows[0]["accept"].value = "x"
    rows[1]["answer"].value = first_word
    rows[2]["no_answer"].value = "x"
    rows[3]["accept"].value = "no"
    book.save(tmp_path / "review.xlsx")

    result = checked(tmp_path / "review.xlsx")
    result.require(most_rejected=0)
    assert result.kept.answers == [[rows[0]["suggestion"].value], [first_word], []]
    assert result.kept.questions[0].start == json.loads(rows[0]["suggested_spans"].value)[0][0]
    assert result.kept.questions[0].extras["team"] == "Paint"
    assert result.origins[0].document == rows[0]["question_id"].value.replace("q", "Part ")


def test_what_is_labelled_or_handed_out_is_left_out(suggest, tmp_path):
    requests = [question(number, served_by="v1", served_answer="red") for number in [*range(10), *range(10)]]
    requests.append(question(10, context=[question(10)["context"], question(11)["context"]]))
    feedback = [question(0, id="f0", question="which COLOUR", answers=[]), question(11, id="f1", answers=[])]
    labels = write_lines(tmp_path / "labels.jsonl", [question(1, answers=[]), question(2)])
    suggest([question(3)], out="earlier.csv")

    result = suggest([*requests, *feedback], "--labelled", labels, "--labelled", tmp_path / "earlier.csv")
    rows = lines(tmp_path / "review.jsonl")
    assert sorted(row["question_id"] for row in rows) == [f"q{number}" for number in (2, 4, 5, 6, 7, 8, 9)]
    assert result["left_out"] == {"labelled already": 5}
    assert not any(name.startswith("served_") for row in rows for name in row)


def test_a_question_on_several_passages_is_reviewed_on_the_one_that_the_answer_is_from(cli, suggest, tmp_path):
    passages = ["dern fist gomp.", question(1)["context"], "fist dern."]
    suggest([question(1, context=passages)])
    answer = cli("ask", MODEL, "--question", "Which colour?", *(f"--context={text}" for text in passages), "--json")
    (row,) = lines(tmp_path / "review.jsonl")
    assert (row["context"], row["suggestion"]) == (passages[answer["passage"]], answer["answer"])


def test_a_file_is_never_replaced(suggest, tmp_path):
    today = tmp_path / f"review-{datetime.now(UTC).date()}.csv"
    suggest([question(1)], out="review-{date}.csv")
    today.write_text("a day's work")
    assert "already exists" in suggest([question(1)], out=today.name, fails=True)
    assert today.read_text() == "a day's work"


def test_with_nothing_left_to_label_it_says_why_and_writes_nothing(suggest, tmp_path):
    assert "1 are labelled already" in suggest([question(1, answers=[])], fails=True)
    assert "None of the rows can be answered" in suggest([question(1, question=" ")], fails=True)
    assert not (tmp_path / "review.jsonl").exists()


def test_a_passage_that_a_cell_would_cut_short_is_not_put_in_a_sheet(suggest, tmp_path):
    result = suggest([question(1), question(2, context="dern fist. " * 3000), "{broken"], out="review.csv")
    assert (result["suggested"], result["failed"]) == (1, 1)
    assert ["too long" in reason for reason in result["left_out"]] == [True]


def test_users_columns_neither_label_a_row_nor_run_as_formulas(suggest, tmp_path):
    suggest([question(1, question="=1+1", Accept="yes", annotation_id=1)], out="a.csv")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert row["question"] == "'=1+1" and not {"Accept", "annotation_id"} & row.keys()
    assert len(checked(tmp_path / "a.csv").skipped) == 1
