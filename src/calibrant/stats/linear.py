"""A ridge regression whose predictions are stretched to spread as people's labels do."""

import numpy as np

from calibrant.stats.corpus import apply_cuts
from calibrant.stats.resampling import Floats, Ints
from calibrant.stats.scale import Scale

_PENALTIES = np.logspace(-2, 3, 11)
"""For each feature."""
_SHIFTS = np.linspace(-1, 1, 201)


def fit_linear(features: Floats, labels: Ints, scale: Scale, *, non_negative: bool = False) -> Floats:
    """The weights, then the intercept, of a score that the scale's default cuts turn into labels.

    A regression hedges towards the mean, which costs kappa, so its leave-one-out predictions are given the labels'
    spread, and then their mean label. With `non_negative`, a feature that would count against a row is left out.
    """
    target = (labels - scale.low) / (scale.high - scale.low)
    used, weights = np.ptp(features, axis=0) > 0, np.zeros(features.shape[1])
    while used.any() and np.ptp(target) > 0:
        spread = features[:, used].std(axis=0)
        standard = (features[:, used] - features[:, used].mean(axis=0)) / spread
        fitted, left_out = ridge(standard, target - target.mean())
        if non_negative and fitted.min() < 0:
            used[np.flatnonzero(used)[fitted.argmin()]] = False
            continue
        stretch = target.std() / max(left_out.std(), 1e-9)
        weights[used] = stretch * fitted / spread
        shifted = np.clip(target.mean() + stretch * left_out + _SHIFTS[:, None], 0, 1)
        misses = abs(apply_cuts(shifted, scale.default_cuts, scale).mean(axis=1) - labels.mean())
        shift = np.median(_SHIFTS[misses <= misses.min() + 1e-12])
        return np.append(weights, target.mean() + shift - features.mean(axis=0) @ weights)
    return np.append(weights, target.mean())


def predict(model: Floats, features: Floats) -> Floats:
    scores: Floats = np.clip(features @ model[:-1] + model[-1], 0, 1)
    return scores


def ridge(features: Floats, target: Floats) -> tuple[Floats, Floats]:
    """For centred data: the weights under the penalty that leave-one-out favours, and those left-out predictions."""
    rows, width = features.shape
    # The smaller Gram matrix gives the left singular vectors many times faster than an SVD does.
    squares, vectors = np.linalg.eigh(features @ features.T if rows < width else features.T @ features)
    kept = squares > 1e-9 * squares[-1]
    squares = squares[kept]
    basis = vectors[:, kept] if rows < width else features @ vectors[:, kept] / np.sqrt(squares)
    projected, penalties = basis.T @ target, width * _PENALTIES
    shrinkage = squares[:, None] / (squares[:, None] + penalties)
    leverage = basis**2 @ shrinkage + 1 / rows
    errors = (target[:, None] - basis @ (shrinkage * projected[:, None])) / (1 - leverage)
    best = (errors**2).sum(axis=0).argmin()
    return features.T @ (basis @ (projected / (squares + penalties[best]))), target - errors[:, best]
