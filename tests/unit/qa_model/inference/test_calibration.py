"""Platt scaling."""

import numpy as np

from spanflow.qa_model.inference.calibration import calibrated, calibration_error, fit_calibration


def test_calibration_corrects_overconfidence_on_held_out_questions():
    rng = np.random.default_rng(0)
    true_probability = rng.uniform(0.05, 0.95, 6000)
    is_right = rng.random(6000) < true_probability
    overconfident = true_probability**3 / (true_probability**3 + (1 - true_probability) ** 3)

    slope, intercept = fit_calibration(overconfident[:3000], is_right[:3000])
    corrected = np.array([calibrated(score, slope, intercept) for score in overconfident[3000:]])
    assert calibration_error(overconfident[3000:], is_right[3000:]) > 10
    assert calibration_error(corrected, is_right[3000:]) < 3


def test_a_few_questions_are_enough_to_correct_the_usual_overconfidence():
    raw_scores = np.linspace(0.02, 0.98, 20)
    outcomes = np.array([calibrated(score, 0.5, 0.0) for score in raw_scores])
    assert fit_calibration(raw_scores, outcomes) == (0.5, 0.0)
    assert fit_calibration(raw_scores, raw_scores) == (1.0, 0.0)
