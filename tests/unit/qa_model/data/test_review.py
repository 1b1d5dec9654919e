"""Reading a file of suggestions that a person has reviewed."""

from pathlib import Path

import pytest

from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.formats.review import chosen_as
from tests.support.labels import check_content, csv_text

PASSAGE = "Rye costs 3.50 in May. Oats and rye cost 4 in June, and there is no answer for July."
HEADER = ["Question", "Suggestion", "Accept", "Answer", "No answer", "Context", "Chosen as", "Suggested spans"]


def reviewed(tmp_path, suggestion="rye", spans="[[32, 35]]", accept="", answer="", no_answer=""):
    row = ["What?", suggestion, accept, answer, no_answer, PASSAGE, "unsure", spans]
    return check_content(tmp_path / "review.csv", csv_text([HEADER, row]))


@pytest.mark.parametrize(
    ("cells", "accepted", "start"),
    [
        *(({"accept": mark}, [["rye"]], 32) for mark in ("x", "X ", "Yes", "TRUE", "1", "ok", "✓")),
        ({"answer": "Oats"}, [["Oats"]], 23),
        ({"accept": "x", "answer": "Oats"}, [["Oats"]], 23),
        ({"accept": "no", "answer": "Oats"}, [["Oats"]], 23),
        ({"accept": "x", "suggestion": "Oats and rye"}, [["Oats and rye"]], 23),
        ({"accept": "x", "suggestion": "Oats; rye", "spans": "[[23, 27], [32, 35]]"}, [["Oats", "rye"]], 23),
        ({"accept": "x", "spans": ""}, [["rye"]], 32),
        ({"accept": "x", "suggestion": "3.5", "spans": "[[10, 14]]"}, [["3.50"]], 10),
        ({"accept": "x", "suggestion": "4", "spans": "[[10, 14]]"}, [["4"]], 41),
        ({"no_answer": "x"}, [], None),
        ({"accept": "x", "suggestion": "(no answer)", "spans": "[]"}, [], None),
    ],
    ids=str,
)
def test_a_review_gives_a_label(tmp_path, cells, accepted, start):
    (question,) = reviewed(tmp_path, **cells).kept.questions
    assert (question.accepted, question.start) == (accepted, start)


@pytest.mark.parametrize(
    "cells",
    [
        {},
        {"answer": " "},
        {"accept": "no"},
        {"no_answer": "FALSE", "accept": "FALSE"},
        {"suggestion": "(no answer)", "spans": "[]"},
        {"suggestion": "", "accept": "x"},
    ],
    ids=str,
)
def test_an_unreviewed_row_is_skipped_and_is_not_unanswerable(tmp_path, cells):
    result = reviewed(tmp_path, **cells)
    assert (len(result.kept), len(result.rejected), len(result.skipped)) == (0, 0, 1)


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"accept": "maybe"}, "under 'accept' is neither true nor false"),
        ({"answer": "barley"}, "not in the passage"),
        ({"accept": "x", "suggestion": "barley"}, "not in the passage"),
    ],
    ids=str,
)
def test_an_unclear_review_is_rejected_with_its_reason(tmp_path, cells, reason):
    (issue,) = reviewed(tmp_path, **cells).rejected
    assert reason in issue.reason


def test_a_review_keeps_how_it_was_chosen_when_its_unlabelled_question_is_read_first(tmp_path):
    rows = [["id", "question", "context", "answer", "chosen_as"], ["q1", "What?", PASSAGE, "", ""]]
    result = check_content(tmp_path / "both.csv", csv_text([*rows, ["q1", "What?", PASSAGE, "Oats", "unsure"]]))
    assert [chosen_as(question.extras) for question in result.kept.questions] == ["unsure"]


def test_label_studios_own_export_of_reviewed_suggestions():
    """Exported by Label Studio 1.23.2, after a review in a browser. The passages and the labels are model-written."""
    path = Path(__file__).with_name("inputs") / "ls-reviewed-suggestions.json"
    result = check([(path.name, path)])
    assert {question.id: question.accepted for question in result.kept.questions} == {
        "q4": [["USB-C"]],  # accepted, after two emoji and a line end
        "q5": [["ten seconds to clear all saved networks"]],
        "q10": [["thirty days"]],
        "q1": [["9:00"]],  # corrected
        "q2": [["the finance lead"]],
        "q8": [["rye", "barley"]],
        "q3": [],  # "No answer" was ticked, and the suggestion left as it was
        "q12": [],  # "No answer" was the suggestion
    }
    # Two were skipped, one was submitted with nothing marked, and one was never opened.
    assert {issue.id for issue in result.skipped} == {"q6", "q7", "q9", "q11"}
    assert not result.rejected and not result.repaired
    assert {question.id for question in result.kept.questions if chosen_as(question.extras) == "random"} == {"q4", "q5"}
