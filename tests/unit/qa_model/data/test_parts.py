"""Which spans are the parts of one answer, and which are alternatives."""

from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow.qa_model.data.audit import audit
from spanflow.qa_model.data.formats import Label, read_predictions
from spanflow.qa_model.data.parts import as_parts
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation.score import score
from spanflow.qa_model.overrides import column_overrides
from spanflow.qa_model.settings import IngestSettings
from tests.support.labels import check_content, csv_text, json_lines, label_studio_task, write

INPUTS = Path(__file__).parent / "inputs"
MILL = "The mill grinds rye and barley. Its rye is dark."
ASKED = {"question": "Which grains?", "context": MILL}
RYE, BARLEY, RYE_AGAIN, GRINDS_RYE = ((start, end, "Answer") for start, end in [(16, 19), (24, 30), (36, 39), (9, 19)])
BOTH = [["rye", "barley"]]
AS_PARTS = {"several_spans": "parts"}

MARKED = {
    "label-studio.json": [label_studio_task("Which grains?", MILL, [BARLEY, RYE])],
    "doccano.jsonl": json_lines(ASKED | {"label": [RYE, BARLEY]}),
    "prodigy.jsonl": json_lines(
        ASKED | {"answer": "accept", "spans": [{"start": a, "end": b, "label": tag} for a, b, tag in (RYE, BARLEY)]}
    ),
}
LISTED = {
    "list.json": [ASKED | {"answers": ["rye", "barley"]}],
    "rows.csv": csv_text([[*ASKED, "answer"], [*ASKED.values(), "rye"], [*ASKED.values(), "barley"]]),
}


def files(name):
    return [(name, INPUTS / name)]


def summary(checked):
    counts, _ = audit(checked, None, IngestSettings())
    return counts["in_several_parts"], counts["parts_or_alternatives"]


@pytest.mark.parametrize("name", MARKED)
def test_the_spans_that_one_annotator_marked_are_one_answer(tmp_path, name):
    checked = check_content(tmp_path / name, MARKED[name])
    assert (checked.kept.accepted, summary(checked)) == ([BOTH], (1, 0))


@pytest.mark.parametrize("name", LISTED)
def test_where_the_format_cannot_tell_they_are_counted_and_the_setting_decides(tmp_path, name):
    checked = check_content(tmp_path / name, LISTED[name])
    assert (checked.kept.accepted, summary(checked)) == ([[["rye"], ["barley"]]], (0, 1))
    checked = check_content(tmp_path / name, LISTED[name], **AS_PARTS)
    assert (checked.kept.accepted, summary(checked)) == ([BOTH], (1, 0))


@pytest.mark.parametrize(
    ("annotations", "accepted"),
    [
        ([[RYE], [BARLEY]], [["rye"], ["barley"]]),
        ([[RYE, RYE_AGAIN]], [["rye"], ["rye"]]),
        ([[RYE, GRINDS_RYE]], [["rye"], ["grinds rye"]]),
        ([[RYE, BARLEY, GRINDS_RYE]], [*BOTH, ["grinds rye", "barley"]]),
        ([[RYE], [RYE, BARLEY], [BARLEY, RYE]], [*BOTH, *BOTH, ["rye"]]),
        ([[RYE, BARLEY], [], []], []),
        ([[RYE, (*BARLEY[:2], "Evidence")]], [["rye"]]),
    ],
)
@pytest.mark.parametrize("columns", [{}, AS_PARTS])
def test_each_annotator_casts_one_vote_whatever_the_setting(tmp_path, annotations, accepted, columns):
    task = label_studio_task("Which grains?", MILL, *annotations)
    assert check_content(tmp_path / "a.json", [task], **columns).kept.accepted == [accepted]


def test_an_answer_with_a_part_that_is_not_in_the_passage_is_rejected(tmp_path):
    checked = check_content(tmp_path / "a.json", [ASKED | {"answers": ["rye", "oats"]}], **AS_PARTS)
    assert [issue.reason for issue in checked.rejected] == ["the answer is not in the passage"]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 3)), min_size=1, max_size=5))
def test_no_span_is_lost_and_the_parts_of_an_answer_never_overlap(spans):
    passage = "abcdefghijkl"
    labels = [Label(passage[start : start + length], start) for start, length in spans]
    answers = [[Label(part.text, part.start) for part in answer.parts] for answer in as_parts(labels, passage)]
    assert {part for parts in answers for part in parts} == set(labels)
    assert all(a.start + len(a.text) <= b.start for parts in answers for a, b in pairwise(parts))


def test_parts_are_stored_and_each_is_a_label_to_train_on(tmp_path):
    tasks = [
        label_studio_task("Which grains?", MILL, [RYE, BARLEY], [GRINDS_RYE]),
        label_studio_task("Which is dark?", MILL, [RYE_AGAIN], [RYE, BARLEY], [GRINDS_RYE]),
    ]
    kept = check_content(tmp_path / "a.json", tasks).kept
    kept.write(tmp_path)
    assert QuestionSet.read(tmp_path) == kept
    assert [(each.text, each.answers, each.start) for each in kept.one_for_each_part().questions] == [
        ("Which grains?", ["rye"], 16),
        ("Which is dark?", ["rye", "grinds rye"], 36),
        ("Which grains?", ["barley"], 24),
    ]


def test_one_part_of_two_does_not_score_full_marks():
    as_parts_setting = column_overrides("ingest.several_spans=parts")
    assert score(files("several-parts.json"), {"m1": "rye"}, {})["f1"] == 100
    assert score(files("several-parts.json"), {"m1": "rye"}, as_parts_setting)["f1"] == pytest.approx(200 / 3)
    assert score(files("ls-several-parts.json"), {"1": "rye"}, {})["f1"] == pytest.approx(200 / 3)
    assert score(files("ls-several-parts.json"), {"1": ["barley", "rye"]}, {})["exact_match"] == 100


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", {"1": ["rye", "barley"]}),
        ("a.jsonl", json_lines({"id": 1, "answer": ["rye", "barley"]})),
        ("a.jsonl", json_lines({"id": 1, "answer": "barley", "parts": [{"text": "rye"}, {"text": "barley"}]})),
        ("a.csv", csv_text([["id", "answer", "parts"], [1, "barley", '["rye", "barley"]']])),
    ],
)
def test_predictions_in_parts_are_read(tmp_path, name, content):
    assert read_predictions(write(tmp_path / name, content)) == {"1": ["rye", "barley"]}


def test_a_column_of_the_users_that_is_called_parts_is_not_the_prediction(tmp_path):
    content = csv_text([["id", "answer", "parts"], [1, "rye", '["bolt", "nut"]']])
    assert read_predictions(write(tmp_path / "a.csv", content)) == {"1": "rye"}
