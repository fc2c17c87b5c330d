"""Intervals and tests for pass rates. Every run imports this, so SciPy is loaded only for groups."""

import math
from collections.abc import Mapping
from statistics import NormalDist


def z_score(confidence: float) -> float:
    """How many standard errors a two-sided normal interval reaches on each side."""
    return NormalDist().inv_cdf((1 + confidence) / 2)


def wilson_interval(successes: float, total: float, confidence: float = 0.95) -> tuple[float, float]:
    """The Wilson score interval of a rate. With no rows, any rate is possible: (0, 1)."""
    if not 0 <= successes <= total:
        raise ValueError(f"{successes} successes cannot come from {total} rows")
    if total == 0:
        return 0.0, 1.0
    z = z_score(confidence)
    centre = (successes + z * z / 2) / (total + z * z)
    reach = z * math.sqrt(successes * (total - successes) / total + z * z / 4) / (total + z * z)
    # The ends are set outright, so that rounding cannot leave the observed rate outside.
    return (0.0 if successes == 0 else centre - reach, 1.0 if successes == total else centre + reach)


def t_score(tail: float, groups: int) -> float:
    """How many standard errors leave that share in one tail, when the error is estimated from so many groups."""
    from scipy.special import stdtrit

    return float(-stdtrit(groups - 1, tail))


def effective_rows(clusters: Mapping[tuple[int, int], int]) -> float:
    """How many independent rows would measure a rate as well. `clusters` counts groups by their passes and rows.

    It follows from the variance that resampling whole groups gives, which has a closed form for a rate.
    """
    groups = sum(clusters.values())
    passed, rows = (sum(pair[side] * times for pair, times in clusters.items()) for side in (0, 1))
    if groups in (rows, 1):
        return groups
    rate = passed / rows
    if rate in (0, 1):
        # Nothing shows how alike a group's rows are, so they count as wholly alike.
        return rows**2 / sum(size**2 * times for (_, size), times in clusters.items())
    variance = sum((passes - rate * size) ** 2 * times for (passes, size), times in clusters.items()) / rows**2
    variance *= groups / (groups - 1) * (t_score(0.025, groups) / z_score(0.95)) ** 2
    return min(rows, rate * (1 - rate) / variance) if variance else rows


def paired_change_p_value(better: int, worse: int) -> float:
    """The exact two-sided McNemar test: how often noise alone would split the flipped rows this unevenly."""
    if min(better, worse) < 0:
        raise ValueError("counts of flipped rows cannot be negative")
    flips, fewer = better + worse, min(better, worse)
    if flips - 2 * fewer <= 1:
        return 1.0
    # Sum the binomial tail relative to its largest term, which alone needs logarithms.
    tail = term = 1.0
    for count in range(fewer, 0, -1):
        term *= count / (flips - count + 1)
        tail += term
    log_ways = math.lgamma(flips + 1) - math.lgamma(fewer + 1) - math.lgamma(flips - fewer + 1)
    return min(1.0, 2 * tail * math.exp(log_ways - flips * math.log(2)))


def pass_k(tasks: Mapping[tuple[int, int], int], most: int = 10) -> list[float]:
    """From k = 1: the chance that k tries at a task all pass. `tasks` counts them by their passes and tries.

    Each k is over the tasks that have that many tries, and the list ends where those are under half of all.
    """
    chances = []
    for k in range(1, most + 1):
        able = {pair: times for pair, times in tasks.items() if pair[1] >= k}
        if not able or 2 * sum(able.values()) < sum(tasks.values()):
            break
        total = sum(times * math.comb(passes, k) / math.comb(tries, k) for (passes, tries), times in able.items())
        chances.append(total / sum(able.values()))
    return chances if len(chances) > 1 else []
