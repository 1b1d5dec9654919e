"""Platt scaling, which turns a model's raw score into an estimate of how right the answer is.

A calibration is a slope and an intercept, applied to the log odds. An outcome is how right an answer was, from 0 to 1.
"""

import numpy as np

from spanflow.qa_model.reader_config import UNCALIBRATED, Calibration

# How hard a fit is pulled towards the start's slope and intercept, which matters only with few questions.
_PENALTY = np.diag([3.0, 1.0])
_MIN_SLOPE = 0.25  # keeps the order of answers, and keeps their scores far enough apart to choose between
# Raw scores are too near 0 and 1: fine-tuned readers needed slopes of 0.25 to 0.75 on each of five kinds of data.
_USUAL: Calibration = (0.5, 0.0)
_FOLDS = 5
_MAX_FIT_STEPS = 500
_FIT_TOLERANCE = 1e-4
_BINS = 10


def calibrated(raw_score: float, slope: float, intercept: float) -> float:
    """Apply a calibration to a raw score."""
    return float(_calibrate(float(raw_score), (slope, intercept)))


def uncalibrated(score: float, slope: float, intercept: float) -> float:
    """Return the raw score behind a score: the inverse of `calibrated`."""
    return calibrated(score, 1 / slope, -intercept / slope)


def fit_calibration(raw_scores: np.ndarray, outcomes: np.ndarray, start: Calibration = UNCALIBRATED) -> Calibration:
    """Return a calibration that leans on `start`, or `start` itself unless the new one helps.

    To help, it must lower the calibration error, and also the squared error on questions that it was not fitted to.
    A reader that has no calibration yet falls back on the usual one, if that helps.
    """
    if len(outcomes) < _FOLDS:
        return start

    def helps(new: Calibration, held_out_scores: np.ndarray, old: Calibration) -> bool:
        old_scores = _calibrate(raw_scores, old)
        if np.square(held_out_scores - outcomes).sum() >= np.square(old_scores - outcomes).sum():
            return False
        return calibration_error(_calibrate(raw_scores, new), outcomes) < calibration_error(old_scores, outcomes)

    fold_of = np.arange(len(outcomes)) % _FOLDS
    held_out_scores = np.empty(len(outcomes))
    for fold in range(_FOLDS):
        held_out = fold_of == fold
        calibration = _logistic_regression(raw_scores[~held_out], outcomes[~held_out], start)
        held_out_scores[held_out] = _calibrate(raw_scores[held_out], calibration)
    fitted = _logistic_regression(raw_scores, outcomes, start)

    has_none = start == UNCALIBRATED
    fallback = _USUAL if has_none and helps(_USUAL, _calibrate(raw_scores, _USUAL), old=start) else start
    return fitted if helps(fitted, held_out_scores, old=fallback) else fallback


def calibration_error(scores: np.ndarray, outcomes: np.ndarray) -> float:
    """Return the expected calibration error in percent: the mean gap between score and outcome, in ten equal bins."""
    bins = np.minimum(scores * _BINS, _BINS - 1).astype(int)
    gaps = np.abs(np.bincount(bins, weights=scores - outcomes))
    return float(100 * gaps.sum() / len(scores))


def _logistic_regression(raw_scores: np.ndarray, outcomes: np.ndarray, start: Calibration) -> Calibration:
    """Fit by Newton's method, with a fixed upper bound in place of the Hessian so that its steps cannot diverge."""
    features = np.stack([_log_odds(raw_scores), np.ones(len(outcomes))], axis=1)
    inverse_hessian = np.linalg.inv(features.T @ features / 4 + _PENALTY)
    along_slope = inverse_hessian[0] / inverse_hessian[0, 0]  # moves the slope by 1, and the intercept to suit
    weights = np.array(start)
    for _ in range(_MAX_FIT_STEPS):
        residuals = _sigmoid(features @ weights) - outcomes
        gradient = features.T @ residuals + _PENALTY @ (weights - start)
        moved = weights - inverse_hessian @ gradient
        moved += max(_MIN_SLOPE - moved[0], 0) * along_slope
        if np.abs(moved - weights).max() < _FIT_TOLERANCE:
            break
        weights = moved
    slope, intercept = weights.tolist()
    return slope, intercept


def _calibrate(raw_scores: np.ndarray | float, calibration: Calibration) -> np.ndarray:
    slope, intercept = calibration
    return _sigmoid(slope * _log_odds(raw_scores) + intercept)


def _log_odds(probability: np.ndarray | float) -> np.ndarray:
    clipped = np.minimum(np.maximum(probability, 1e-9), 1 - 1e-9)  # np.clip is slow on one number
    return np.log(clipped) - np.log1p(-clipped)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)  # unlike 1 / (1 + exp(-x)), this cannot overflow
