"""Platt scaling, which turns a span's softmax probability into the probability that it is an exact match.

A calibration is a slope and an intercept, applied to the log odds.
"""

import numpy as np

_L2_PENALTY = 1.0  # pulls a fit towards leaving scores unchanged, which matters only with few questions
_FIT_STEPS = 500
_MIN_SLOPE = 0.01  # a positive slope keeps the order of answers
_BINS = 10


def calibrated(probability: float, slope: float, intercept: float) -> float:
    """Apply a calibration to a raw probability."""
    return float(_sigmoid(slope * _log_odds(float(probability)) + intercept))


def uncalibrated(score: float, slope: float, intercept: float) -> float:
    """Return the raw probability behind a score: the inverse of `calibrated`."""
    return calibrated(score, 1 / slope, -intercept / slope)


def fit_calibration(probabilities: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """Fit the slope and intercept by logistic regression. `right` is 1 for an exact match, and otherwise 0.

    This is Newton's method with a fixed upper bound in place of the Hessian, so that its steps cannot diverge.
    """
    features = np.stack([_log_odds(probabilities), np.ones(len(right))], axis=1)
    hessian_bound = features.T @ features / 4 + _L2_PENALTY * np.eye(2)
    identity = np.array([1.0, 0.0])  # the calibration that changes nothing
    weights = identity.copy()
    for _ in range(_FIT_STEPS):
        residuals = _sigmoid(features @ weights) - right
        gradient = features.T @ residuals + _L2_PENALTY * (weights - identity)
        weights -= np.linalg.solve(hessian_bound, gradient)
    slope, intercept = weights.tolist()
    return max(slope, _MIN_SLOPE), intercept


def calibration_error(scores: np.ndarray, right: np.ndarray) -> float:
    """Return the expected calibration error in percent: the mean gap between score and accuracy, in ten equal bins."""
    bins = np.minimum(scores * _BINS, _BINS - 1).astype(int)
    gaps = np.abs(np.bincount(bins, weights=scores - right))
    return float(100 * gaps.sum() / len(scores))


def _log_odds(probability: np.ndarray | float) -> np.ndarray:
    clipped = np.minimum(np.maximum(probability, 1e-9), 1 - 1e-9)  # np.clip is slow on one number
    return np.log(clipped) - np.log1p(-clipped)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)  # unlike 1 / (1 + exp(-x)), this cannot overflow
