"""How well a judge agrees with people."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from calibrant.core.figures import Figure
from calibrant.stats.rates import wilson_interval
from calibrant.stats.resampling import (
    BOUND_RISK,
    Floats,
    Groups,
    Ints,
    Mask,
    percentile_for,
    resampled_means,
    with_interval,
)
from calibrant.stats.scale import Scale

Labels = Sequence[int] | Ints | Mask
NO_ROWS = "No row has both a label and a score."


def kappa_terms(first: ArrayLike, second: ArrayLike) -> Floats:
    """Per pair of labels, the four terms whose means settle quadratic-weighted kappa.

    Working from means lets resampling, weighting and searching all be sums. It also measures the
    distance between labels on the scale itself, so a level that nobody used still counts.
    """
    x, y = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    return np.stack([x, y, x * y, x * x + y * y], axis=-1)


def kappa_of_means(means: Floats) -> Floats:
    """Kappa from means of `kappa_terms` along the last axis; 0 where both sides hold one same label."""
    x, y, product, squares = np.moveaxis(means, -1, 0)
    chance_disagreement = squares - 2 * x * y
    defined = chance_disagreement > 1e-12
    kappa = 2 * (product - x * y) / np.where(defined, chance_disagreement, 1)
    # Rounding removes float dust, which would show as -0.00 or as a kappa above 1.
    return np.where(defined, kappa, 0).round(12) + 0.0


def plain_kappa(first: Labels, second: Labels) -> float:
    """Quadratic-weighted kappa as a bare number, for comparing candidates. Needs at least one row."""
    return float(kappa_of_means(kappa_terms(first, second).mean(axis=0)))


def weighted_kappa(
    human: Labels,
    judged: Labels,
    groups: Groups | None = None,
    *,
    shares: Floats | None = None,
    risk: float = BOUND_RISK,
) -> Figure:
    """Quadratic-weighted Cohen's kappa, with an interval resampled by group when `groups` is given.

    `shares` lets several measurements of one row count as one. `risk` is that of the lower bound.
    A judge that gives every row the same label has a kappa of exactly 0, with a note that says so.
    """
    if len(human) == 0:
        return Figure.undefined(NO_ROWS)
    if _is_constant(human):
        return Figure.undefined(
            "People gave every row the same label, so agreement cannot be told from chance. "
            "Label both good and bad rows."
        )
    if _is_constant(judged):
        return Figure(0.0, (0.0, 0.0), 0.0, "The judge gave every row the same label.")
    shares = np.ones(len(human)) if shares is None else shares
    terms = kappa_terms(human, judged) * shares[:, None]
    value = float(kappa_of_means(terms.sum(axis=0) / shares.sum()))
    if groups is None:
        return Figure(value)
    if (means := resampled_means(np.column_stack([terms, shares]), groups)) is None:
        return with_interval(value, None)
    percentile = percentile_for(risk, len(np.unique(groups)))
    return with_interval(value, kappa_of_means(means[:, :-1] / means[:, -1:]), percentile)


def spearman(human: Labels, scores: Sequence[float] | Floats) -> Figure:
    """The rank correlation of unrounded scores with labels: how well any cuts could do."""
    if len(human) == 0:
        return Figure.undefined(NO_ROWS)
    if _is_constant(human):
        return Figure.undefined("People gave every row the same label, so there is no order to compare.")
    if _is_constant(scores):
        return Figure.undefined("The judge gave every row the same score, so there is no order to compare.")
    return Figure(float(np.corrcoef(mid_ranks(human), mid_ranks(scores))[0, 1]))


def confusion_matrix(human: Labels, judged: Labels, scale: Scale) -> tuple[tuple[int, ...], ...]:
    """Counts over the whole scale: a row per human label, a column per judge label, lowest first."""
    size = len(scale.labels)
    counts = np.bincount(confusion_cells(human, judged, scale), minlength=size * size)
    return tuple(map(tuple, counts.reshape(size, size).tolist()))


def confusion_cells(human: Labels, judged: Labels, scale: Scale) -> Ints:
    """Each row's place in the flattened confusion matrix."""
    row, column = (np.asarray(labels, dtype=np.int64) - scale.low for labels in (human, judged))
    return row * len(scale.labels) + column


def missed_failures(human_passed: Labels, judge_passed: Labels) -> Figure:
    """Of the rows that people failed, the share that the judge passed."""
    verdicts = np.asarray(judge_passed, dtype=bool)[~np.asarray(human_passed, dtype=bool)]
    if len(verdicts) == 0:
        return Figure.undefined("People failed no row, so there was no failure to miss.")
    return Figure(float(verdicts.mean()), wilson_interval(int(verdicts.sum()), len(verdicts)))


def mid_ranks(values: ArrayLike) -> Floats:
    """Ranks in which tied values share their mean rank."""
    _, position, counts = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - (counts - 1) / 2)[position]
    return ranks


def _is_constant(values: ArrayLike) -> bool:
    return len(np.unique(np.asarray(values))) == 1
