"""A confidence interval and a significance test for per-question scores.

Both resample whole passages, since the questions on one passage tend to go right and wrong together. Both are seeded,
so the same answers always give the same decision.

They do not use scipy.stats, which refuses a test set of one passage, and whose permutation test is far slower on a
large one.
"""

from math import ceil, log2
from statistics import NormalDist

import numpy as np

_BOOTSTRAP_RESAMPLES = 2_000
_PERMUTATION_RESAMPLES = 10_000
_RESAMPLES_PER_BATCH = 500  # bounds the memory


def bootstrap_interval(values: np.ndarray, passage_ids: np.ndarray) -> tuple[float, float]:
    """Return a 95% percentile bootstrap interval for the mean of `values`."""
    sums, counts = _totals_by_passage(values, passage_ids)
    rng = np.random.default_rng(seed=0)
    means = []
    for _ in range(_BOOTSTRAP_RESAMPLES // _RESAMPLES_PER_BATCH):
        resampled = rng.integers(len(sums), size=(_RESAMPLES_PER_BATCH, len(sums)))
        means.append(sums[resampled].sum(axis=1) / counts[resampled].sum(axis=1))
    low, high = np.quantile(np.concatenate(means), [0.025, 0.975])
    return float(low), float(high)


def sign_flip_p_value(differences: np.ndarray, passage_ids: np.ndarray) -> float:
    """Return the one-sided p-value of a paired permutation test for the mean difference being above zero.

    It is how often swapping the two models on a random half of the passages gives a gain at least as large.
    """
    sums, _ = _totals_by_passage(differences, passage_ids)
    rng = np.random.default_rng(seed=0)
    at_least_as_large = 0
    for _ in range(_PERMUTATION_RESAMPLES // _RESAMPLES_PER_BATCH):
        swapped = rng.integers(2, size=(_RESAMPLES_PER_BATCH, len(sums)), dtype=bool)
        # A swap flips the sign of a passage's sum. So the gain does not fall if the swapped sums add up to 0 or less.
        swapped_gain = swapped @ sums
        at_least_as_large += int((swapped_gain <= 1e-9).sum())
    return (1 + at_least_as_large) / (1 + _PERMUTATION_RESAMPLES)


def passages_needed(differences: np.ndarray, passage_ids: np.ndarray, alpha: float) -> int:
    """Estimate on how many passages like these `sign_flip_p_value` would reach `alpha`. The mean must be positive."""
    sums, _ = _totals_by_passage(differences, passage_ids)
    z_score = sums.sum() / np.sqrt(np.square(sums).sum())
    by_size = (NormalDist().inv_cdf(1 - alpha) / z_score) ** 2
    by_count = -log2(alpha) / np.count_nonzero(sums)  # each passage that differs can at most halve the p-value
    return ceil(len(sums) * max(by_size, by_count))


def _totals_by_passage(values: np.ndarray, passage_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each passage's sum of values, and its number of questions."""
    _, groups = np.unique(passage_ids, return_inverse=True)
    return np.bincount(groups, weights=values), np.bincount(groups)
