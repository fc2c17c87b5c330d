"""Seeded resampling by group. Rows of one group are not independent, so they always move together."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from calibrant.core.figures import Figure
from calibrant.stats.rates import t_score

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Groups = Sequence[str] | Ints

RESAMPLES = 2000
FOLDS = 5
MIN_GROUPS = 5
BOUND_RISK = 0.1
"""The chance that a lower bound lies above the truth."""
_DRAWS_AT_ONCE = 1_000_000  # Bounds memory on a large corpus.


def group_numbers(groups: Groups) -> Ints:
    """Each row's group as a number from 0, whatever the order of the rows."""
    return np.unique(np.asarray(groups), return_inverse=True)[1].astype(np.int64)


def resampled_means(terms: Floats, groups: Groups) -> Floats | None:
    """The column means of `terms` in each bootstrap resample; None when the groups are too few."""
    numbers = group_numbers(groups)
    sizes = np.bincount(numbers)
    count = len(sizes)
    if count < MIN_GROUPS:
        return None
    sums = np.column_stack([np.bincount(numbers, column) for column in terms.T])
    rng = np.random.default_rng(0)
    step = max(1, _DRAWS_AT_ONCE // count)
    means = []
    for done in range(0, RESAMPLES, step):
        batch = min(step, RESAMPLES - done)
        picks = rng.integers(count, size=(batch, count)) + count * np.arange(batch)[:, None]
        times = np.bincount(picks.ravel(), minlength=batch * count).reshape(batch, count).astype(float)
        means.append(times @ sums / (times @ sizes)[:, None])
    return np.concatenate(means)


def with_interval(value: float, resampled: Floats | None, risk: float = BOUND_RISK) -> Figure:
    """A figure with the percentile interval and lower bound of its resampled values."""
    if resampled is None:
        return Figure(value, note=f"An interval needs rows from {MIN_GROUPS} or more groups.")
    low, bound, high = np.quantile(resampled, [0.025, risk, 0.975]).tolist()
    return Figure(value, (min(low, value), max(high, value)), min(bound, value))


def percentile_for(risk: float, groups: int) -> float:
    """The percentile that keeps a bound to that risk. Resampling few groups understates their spread."""
    return NormalDist().cdf(-t_score(risk, groups) * math.sqrt(groups / (groups - 1)))


def group_folds(groups: Groups, seed: int) -> list[Mask]:
    """The test rows of each cross-validation fold."""
    numbers = group_numbers(groups)
    fold_of_row = (np.random.default_rng(seed).permutation(numbers.max() + 1) % FOLDS)[numbers]
    return [fold_of_row == fold for fold in np.unique(fold_of_row)]
