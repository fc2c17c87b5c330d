"""Fitting the cuts that turn scores into labels, and finding out whether that helps."""

import numpy as np

from calibrant.core.figures import exceeds
from calibrant.stats.agreement import plain_kappa
from calibrant.stats.corpus import LabelledColumns
from calibrant.stats.resampling import MIN_GROUPS, Floats, Ints, group_folds
from calibrant.stats.scale import Cuts, Scale

MIN_GAIN = 0.01
"""A smaller gain in cross-validated kappa is not worth a new contract."""
_SPLITS = 9
_BEYOND_ANY_SCORE = 1.1


def can_fit(corpus: LabelledColumns) -> bool:
    """Whether there is enough to fit cuts on and to cross-validate them."""
    judged_groups = np.unique(corpus.groups[corpus.follows_cuts])
    return len(judged_groups) >= MIN_GROUPS and len(np.unique(corpus.human)) > 1


def fit_cuts(corpus: LabelledColumns, scale: Scale) -> Cuts:
    """The cuts with the highest kappa on these rows. Rows that a check decided keep their label.

    A score of 1 always earns `pass_label` or more, so the cut there can serve as a threshold.
    A higher label that the judge should never give gets a cut above 1.
    """
    if not corpus.follows_cuts.any():
        return scale.default_cuts
    levels, level_of_row = np.unique(corpus.scores[corpus.follows_cuts], return_inverse=True)
    rows_above = _sums_from_each(np.bincount(level_of_row))
    human_above = _sums_from_each(np.bincount(level_of_row, corpus.human[corpus.follows_cuts]))
    midpoints = np.arange(scale.low, scale.high)[:, None] + 0.5

    # 1 - kappa is a ratio of two sums over rows. With kappa held at a guess, each cut's best place is
    # independent of the others; the kappa they reach is the next guess (Dinkelbach's method).
    best_cuts, best_kappa, guess = scale.default_cuts, -np.inf, 0.0
    while True:
        gain = human_above - rows_above * (guess * midpoints + (1 - guess) * corpus.human.mean())
        if levels[-1] >= 1:
            gain[: scale.pass_label - scale.low, -1] = -np.inf
        cuts = _cuts_before(np.sort(gain.argmax(axis=1)), levels)
        kappa = plain_kappa(corpus.human, corpus.judge_labels(cuts, scale))
        if kappa <= best_kappa:
            return best_cuts
        best_cuts, best_kappa, guess = cuts, kappa, max(kappa, 0.0)


def cross_validated_labels(corpus: LabelledColumns, scale: Scale) -> Ints:
    """Each row's label under cuts fitted without its group.

    One split into folds can be lucky, so several are tried and the one with the median kappa is kept.
    """
    attempts = []
    for seed in range(_SPLITS):
        labels = np.empty_like(corpus.human)
        for fold in group_folds(corpus.groups, seed):
            labels[fold] = corpus[fold].judge_labels(fit_cuts(corpus[~fold], scale), scale)
        attempts.append(labels)
    return sorted(attempts, key=lambda labels: plain_kappa(corpus.human, labels))[_SPLITS // 2]


def cuts_worth_keeping(development: LabelledColumns, unfitted: Ints, scale: Scale) -> Cuts | None:
    """Cuts fitted on these rows, or None unless cross-validation shows that they beat `unfitted` labels."""
    if not can_fit(development):
        return None
    fitted_kappa = plain_kappa(development.human, cross_validated_labels(development, scale))
    if not exceeds(fitted_kappa, plain_kappa(development.human, unfitted) + MIN_GAIN):
        return None
    return fit_cuts(development, scale)


def point_between(below: float, above: float, share: float = 0.5) -> float:
    """A point `share` of the way across a gap, with few digits where that leaves it inside the gap."""
    point = below + (above - below) * share
    return next((tidy for tidy in (round(point, 4), point) if below < tidy < above), above)


def _sums_from_each(values: Floats | Ints) -> Floats:
    return np.append(np.cumsum(values[::-1], dtype=float)[::-1], 0.0)


def _cuts_before(places: Ints, levels: Floats) -> Cuts:
    """Cuts just under the score levels at `places`. Those that share a gap divide it evenly."""
    edges = np.concatenate([[0.0], levels, [1.0 if levels[-1] < 1 else _BEYOND_ANY_SCORE]])
    cuts = [
        point_between(float(edges[place]), float(edges[place + 1]), (index + 1) / (int(count) + 1))
        for place, count in zip(*np.unique(places, return_counts=True), strict=True)
        for index in range(int(count))
    ]
    return tuple(sorted(cuts))
