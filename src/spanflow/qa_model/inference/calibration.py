"""Platt scaling, which makes an answer's score the chance that it is exactly right."""

import numpy as np

_PRIOR = 1.0  # pulls towards leaving scores as they are, which matters only with few questions


def _log_odds(probability: np.ndarray | float) -> np.ndarray:
    clipped = np.minimum(np.maximum(probability, 1e-9), 1 - 1e-9)  # np.clip is slow on one number
    return np.log(clipped) - np.log1p(-clipped)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)


def calibrated(probability: float, slope: float, intercept: float) -> float:
    return float(_sigmoid(slope * _log_odds(float(probability)) + intercept))


def uncalibrated(score: float, slope: float, intercept: float) -> float:
    return calibrated(score, 1 / slope, -intercept / slope)


def fit_calibration(probabilities: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """Slope and intercept by logistic regression. Steps use a fixed bound on the curvature, so they cannot diverge."""
    x = np.stack([_log_odds(probabilities), np.ones(len(right))], axis=1)
    unchanged = np.array([1.0, 0.0])
    weights, bound = unchanged.copy(), x.T @ x / 4 + _PRIOR * np.eye(2)
    for _ in range(500):
        weights -= np.linalg.solve(bound, x.T @ (_sigmoid(x @ weights) - right) + _PRIOR * (weights - unchanged))
    return max(float(weights[0]), 0.01), float(weights[1])  # a positive slope keeps the order of answers


def calibration_error(scores: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between score and accuracy over ten equal bins, in percent."""
    bins = np.minimum(scores * 10, 9).astype(int)
    return float(100 * np.abs(np.bincount(bins, weights=scores - right)).sum() / len(scores))
