"""Several variants' scores on the same rows, each compared with the first. A group's rows count as one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from calibrant.core.figures import Figure
from calibrant.stats.paired import FEWEST_GROUPS, SIGNIFICANCE, holm, mean_change, sign_flip_p_value
from calibrant.stats.rates import t_score, wilson_interval, z_score
from calibrant.stats.resampling import Floats, Ints

_POWER = 0.8
SMALLEST_DIFFERENCE = 0.02
"""More rows are never advised for a smaller one."""


@dataclass(frozen=True)
class Standing:
    score: Figure
    difference: Figure | None = None
    """From the first variant's."""
    p_value: float = 1.0
    direction: int = 0
    """1 if it is better than the first, -1 if it is worse, and 0 if the data cannot tell."""
    more_rows: int | None = None
    """About how many would tell, if a difference this large is real."""
    is_best: bool = False


def standings(tables: Sequence[tuple[Floats, Ints]]) -> list[list[Standing]]:
    """Each table has a row of scores for each variant, and each column's group. All are corrected together.

    A score of NaN is unknown. It is shown as 0, and in a test it takes the value that counts against the claim.
    """
    tests = [[_test(scores[at], scores[0], groups) for at in range(1, len(scores))] for scores, groups in tables]
    flat = [p_value for table in tests for _, p_value in table]
    stands, risk = iter(holm(flat)), SIGNIFICANCE / max(1, len(flat))
    found = []
    for (scores, groups), own in zip(tables, tests, strict=True):
        directions = [sign * next(stands) for sign, _ in own]
        known, best = np.nan_to_num(scores), _best(scores, groups, directions)
        table = [Standing(mean_score(known[0], groups), is_best=best == 0)]
        for at, direction in enumerate(directions, 1):
            difference = mean_change(_totals(known[at] - known[0], groups))
            more = None if direction else _more_rows(difference, groups, risk)
            difference = difference if direction else _allowing_for_the_unseen(difference, groups)
            table.append(
                Standing(mean_score(known[at], groups), difference, own[at - 1][1], direction, more, best == at)
            )
        found.append(table)
    return found


def mean_score(scores: Floats, groups: Ints) -> Figure:
    """With Wilson's interval on as many coin flips as would vary alike, which holds near 0 and 1 too."""
    if not len(scores):
        return Figure.undefined("No row was scored.")
    mean, count = min(1.0, float(scores.mean())), len(np.unique(groups))
    worth = float(count)
    if count > 1 and (error := _error(scores, groups)) > 1e-9:
        worth = mean * (1 - mean) / (error * t_score(SIGNIFICANCE / 2, count) / z_score(1 - SIGNIFICANCE)) ** 2
    (low, high), unseen = wilson_interval(mean * worth, worth), _unseen_share(groups)
    return Figure(mean, (min(low, mean * (1 - unseen)), max(high, mean + (1 - mean) * unseen)))


def _unseen_share(groups: Ints) -> float:
    """The rule of three: a kind of row that is rarer than this may well be missing from the sample."""
    return min(1.0, 3 / len(np.unique(groups)))


def _allowing_for_the_unseen(difference: Figure, groups: Ints) -> Figure:
    if difference.value is None or not difference.interval:
        return difference
    mean, (low, high), unseen = difference.value, difference.interval, _unseen_share(groups)
    return Figure(mean, (max(-1.0, min(low, mean - unseen)), min(1.0, max(high, mean + unseen))))


def _error(values: Floats, groups: Ints) -> float:
    count = len(np.unique(groups))
    return math.sqrt((np.bincount(groups, values - values.mean()) ** 2).sum() * count / (count - 1)) / len(values)


def _totals(values: Floats, groups: Ints) -> list[tuple[float, int]]:
    return [
        each for each in zip(np.bincount(groups, values).tolist(), np.bincount(groups).tolist(), strict=True) if each[1]
    ]


def _test(scores: Floats, others: Floats, groups: Ints) -> tuple[int, float]:
    """Which way the scores differ from the others, even at their least favourable, and the p-value of that."""
    for sign, higher, lower in ((1, scores, others), (-1, others, scores)):
        lead = np.nan_to_num(higher, nan=0) - np.nan_to_num(lower, nan=1)
        if lead.sum() > 1e-9:
            return sign, sign_flip_p_value(np.bincount(groups, lead).tolist())
    return 0, 1.0


def _best(scores: Floats, groups: Ints, directions: Sequence[int]) -> int | None:
    """The variant that is shown to be better than each of the others."""
    if not directions or not any(directions):
        return None
    if all(each < 0 for each in directions):
        return 0
    top = int(np.nan_to_num(scores).sum(axis=1).argmax())
    rivals = [_test(scores[top], scores[at], groups) for at in range(1, len(scores)) if at != top]
    beats_all = all(sign > 0 and p_value < SIGNIFICANCE / len(directions) for sign, p_value in rivals)
    return top if top and directions[top - 1] > 0 and beats_all else None


def _more_rows(difference: Figure, groups: Ints, risk: float) -> int | None:
    if not difference.interval or difference.interval == (0, 0):
        return None
    count, (low, high) = len(np.unique(groups)), difference.interval
    error = (high - low) / 2 / t_score(SIGNIFICANCE / 2, count)
    reach = z_score(1 - risk) + NormalDist().inv_cdf(_POWER)
    size = max(abs(difference.value or 0), SMALLEST_DIFFERENCE)
    factor = max((reach * error / size) ** 2, 2 * FEWEST_GROUPS / count)
    return math.ceil(float(f"{len(groups) * (factor - 1):.2g}")) if factor > 1 else None
