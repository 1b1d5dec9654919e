import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow.qa_model.evaluation.metrics import squad_scores
from spanflow.qa_model.inference.calibration import calibrated, calibration_error, fit_calibration


@pytest.mark.parametrize(
    ("golds", "prediction", "exact", "f1"),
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
def test_marks(golds, prediction, exact, f1):
    marks = squad_scores(["Which?"], [golds], [prediction])
    assert (marks.exact_match[0], marks.f1[0]) == pytest.approx((exact, f1))


def test_chinese_is_marked_by_characters_and_labelled_so():
    marks = squad_scores(["他在哪里读书"], [["北京大学"]], ["北京"])
    assert marks.f1 == [pytest.approx(200 / 3)] and "not the official" in marks.metric


@given(st.text("ab c.", max_size=12), st.text("ab c.", max_size=12))
def test_f1_is_symmetric_and_bounded(one, other):
    (forth,), (back,) = squad_scores(["?"], [[one]], [other]).f1, squad_scores(["?"], [[other]], [one]).f1
    assert 0 <= forth == back <= 100


def test_calibration_mends_overconfidence_on_fresh_questions():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.05, 0.95, 6000)
    right, raw = rng.random(6000) < truth, truth**3 / (truth**3 + (1 - truth) ** 3)
    fitted = fit_calibration(raw[:3000], right[:3000])
    mended = np.array([calibrated(score, *fitted) for score in raw[3000:]])
    assert calibration_error(mended, right[3000:]) < 3 < 10 < calibration_error(raw[3000:], right[3000:])
