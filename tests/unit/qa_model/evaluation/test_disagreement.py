"""Comparing two models' answers with no labels."""

import pytest

from spanflow.qa_model.data.formats import Row
from spanflow.qa_model.data.traffic import Traffic
from spanflow.qa_model.evaluation.disagreement import AnswerPair, Disagreement
from spanflow.qa_model.inference.answer import Answer
from tests.support.data import write_lines

PASSAGES = ("The red barn is by the mill.", "A <b>blue</b> door.")


def answer(text, score=0.5):
    passage = next(index for index, each in enumerate(PASSAGES) if text in each)
    start = PASSAGES[passage].index(text)
    return Answer(text, start, start + len(text), score, passage)


def pair(question, a, b, times_asked=1, team="Sales"):
    row = Row("line 1", question=question, passages=PASSAGES, extras={"team": team})
    return AnswerPair(row, times_asked, answer(a), answer(b))


def test_each_difference_has_a_kind_and_the_most_asked_come_first():
    pairs = [
        pair("What is it?", "The red barn", "red barn"),
        pair("Who owns it?", "", ""),
        pair("What colour?", "red", "red barn"),
        pair("Where is it?", "barn", "mill", team="Stores"),
        pair("Which <i>one</i>?", "red", "<b>blue</b>", times_asked=3, team="Stores"),
        pair("Why?", "mill", ""),
        pair("When?", "", "mill"),
        pair("When was it?", "", "barn"),
    ]
    disagreement = Disagreement(("v1", "v2"), pairs)
    summary = disagreement.summary(["team"])
    assert summary["disagreement"] == 75
    assert summary["kinds"] == {"different": 2, "only_a": 1, "only_b": 2, "overlapping": 1}
    assert (summary["a"]["answer_rate"], summary["b"]["answer_rate"]) == (62.5, 75)
    assert [each["times_asked"] for each in summary["disagreements"][:2]] == [3, 1]
    assert {"by": "team", "slice": "Stores", "total": 2, "disagreement": 100} in summary["slices"]

    html = disagreement.render(summary | {"distinct": 8})
    assert 'The <mark class="a">red</mark> barn' in html
    assert 'A <mark class="b">&lt;b&gt;blue&lt;/b&gt;</mark> door' in html and "<i>" not in html


@pytest.mark.parametrize(
    ("labelled", "unlabelled", "unreviewed", "expected"),
    [(0, 1, 0, True), (1, 2, 0, True), (2, 2, 0, False), (1, 0, 5, False), (0, 0, 5, True)],
)
def test_labels_are_used_unless_most_questions_have_none(tmp_path, labelled, unlabelled, unreviewed, expected):
    kinds = [{"answer": "red"}] * labelled + [{}] * unlabelled + [{"chosen_as": "unsure"}] * unreviewed
    rows = [{"question": f"Which {number}?", "context": PASSAGES[0], **kind} for number, kind in enumerate(kinds)]
    write_lines(tmp_path / "rows.jsonl", rows)
    assert Traffic.read([("rows.jsonl", tmp_path / "rows.jsonl")]).is_mostly_unlabelled() == expected
