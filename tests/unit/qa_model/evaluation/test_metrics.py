"""Exact match and F1. unit/cli/test_commands.py also checks them against published scores."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow.qa_model.evaluation.metrics import squad_scores


@pytest.mark.parametrize(
    ("golds", "prediction", "exact_match", "f1"),
    [
        (["The Red Sea"], "red sea!", 100, 100),
        (["red sea", "sea"], "the dead sea", 0, 200 / 3),
        (["a b b"], "b b b b", 0, 200 / 3),
        (["."], "", 100, 0),
        ([], "", 100, 100),
        ([], "sea", 0, 0),
        ([], None, 0, 0),
    ],
)
def test_the_scores_of_one_prediction(golds, prediction, exact_match, f1):
    scores = squad_scores(["Which?"], [golds], [prediction])
    assert (scores.exact_match[0], scores.f1[0]) == pytest.approx((exact_match, f1))


def test_chinese_is_scored_by_characters_and_the_metric_says_so():
    scores = squad_scores(["他在哪里读书"], [["北京大学"]], ["北京"])
    assert scores.f1 == [pytest.approx(200 / 3)]
    assert "not the official" in scores.metric


@given(st.text("ab c.", max_size=12), st.text("ab c.", max_size=12))
def test_f1_is_symmetric_and_bounded(one, other):
    f1 = squad_scores(["?"], [[one]], [other]).mean_f1
    assert f1 == squad_scores(["?"], [[other]], [one]).mean_f1
    assert 0 <= f1 <= 100


@pytest.mark.parametrize(
    ("prediction", "exact_match", "f1"),
    [
        (["Barley", "the rye"], 100, 100),
        (["rye", "barley", "rye"], 100, 100),
        ("rye", 0, 200 / 3),
        (["rye", "barley", "oats"], 0, 80),
        (["dark rye", "barley"], 0, 250 / 3),
        ("rye and barley", 0, 50),
        (["oats", "spelt"], 0, 0),
        ([], 0, 0),
    ],
)
def test_an_answer_in_parts_is_scored_as_a_set(prediction, exact_match, f1):
    scores = squad_scores(["Which?"], [[["rye", "barley"]]], [prediction])
    assert (scores.exact_match, scores.f1) == ([exact_match], [pytest.approx(f1)])


def test_giving_every_alternative_as_a_part_is_not_right():
    assert squad_scores(["Which?"], [["rye", "barley"]], [["rye", "barley"]]).f1 == [pytest.approx(200 / 3)]
