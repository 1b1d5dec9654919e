"""Intervals and tests whose unit is the passage, since questions on one passage go right and wrong together.

Both are seeded, so the same answers always give the same decision.
"""

import numpy as np

_DRAWS, _DRAWS_AT_ONCE = 10_000, 500


def _by_passage(values: np.ndarray, passage: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    group = np.unique(passage, return_inverse=True)[1]
    return np.bincount(group, values), np.bincount(group)


def bootstrap_interval(values: np.ndarray, passage: np.ndarray) -> tuple[float, float]:
    """A 95% bootstrap interval for the mean."""
    sums, sizes = _by_passage(values, passage)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=(_DRAWS_AT_ONCE, len(sums))) for _ in range(4))
    means = np.concatenate([sums[picked].sum(axis=1) / sizes[picked].sum(axis=1) for picked in draws])
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def sign_flip_p_value(differences: np.ndarray, passage: np.ndarray) -> float:
    """The one-sided sign-flip test: how often would swapping the models on random passages give as large a gain?"""
    sums = _by_passage(differences, passage)[0]
    rng = np.random.default_rng(0)
    draws = (rng.integers(2, size=(_DRAWS_AT_ONCE, len(sums)), dtype=bool) for _ in range(_DRAWS // _DRAWS_AT_ONCE))
    # A swap leaves the gain as large exactly when the swapped passages held none of it.
    as_large = sum(int((swapped @ sums <= 1e-9).sum()) for swapped in draws)
    return (1 + as_large) / (1 + _DRAWS)
