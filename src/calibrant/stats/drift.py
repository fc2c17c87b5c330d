"""Has the traffic moved, or has the judge? Each alarm needs a change that is both real and large.

The tests are strict because they run on every window, and a false alarm costs a recalibration.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc

from calibrant.stats.resampling import Floats

Feature = Sequence[str | float | None]

TRAFFIC_SIGNIFICANCE = 0.0005
MIN_TRAFFIC_DISTANCE = 0.1
SENTINEL_SIGNIFICANCE = 0.0005
MIN_SCORE_CHANGE = 0.03
_MAX_CATEGORIES = 20
_MIN_EXPECTED_ROWS = 5  # Under this, the chi-squared test overstates the evidence.
_PERMUTATIONS = 10_000


@dataclass(frozen=True)
class TrafficShift:
    feature: str
    distance: float
    """The share of rows that would have to change value to restore the reference (total variation)."""
    p_value: float
    detail: str
    """What moved, in words."""


@dataclass(frozen=True)
class SentinelDrift:
    drifted: bool
    rows: int
    mean_shift: float
    """The fresh scores less the pinned ones."""
    extra_movement: float
    """How much further a fresh score lies from the pinned draws than those lie from each other."""
    p_value: float


def traffic_shifts(reference: Mapping[str, Feature], window: Mapping[str, Feature]) -> list[TrafficShift]:
    """The features that differ between two samples of traffic, largest change first.

    Each maps a feature's name to its value in every row: numbers (a length), or categories (a language).
    """
    names = [name for name in reference if len(reference[name]) and len(window.get(name, ()))]
    changes = (_compare(name, reference[name], window[name]) for name in names)
    shifts = [
        change
        for change in changes
        if change.p_value < TRAFFIC_SIGNIFICANCE / len(names) and change.distance >= MIN_TRAFFIC_DISTANCE
    ]
    return sorted(shifts, key=lambda shift: -shift.distance)


def sentinel_drift(pinned: Mapping[str, Sequence[float]], fresh: Mapping[str, float]) -> SentinelDrift:
    """Whether a judge now scores fixed rows differently, beyond its own noise. Both are keyed by row id.

    Pin three draws for each of 20 or more rows. With one draw the judge's noise is unknown, and only
    a shift in one direction can be seen.
    """
    ids = sorted(row_id for row_id in fresh if pinned.get(row_id))
    if not ids:
        return SentinelDrift(False, 0, 0.0, 0.0, 1.0)
    changes = [_changes_by_draw(np.array([fresh[row_id], *pinned[row_id]])) for row_id in ids]
    observed = np.mean([change[0] for change in changes], axis=0)
    # With a steady judge, any of a row's draws could as well have been the fresh one.
    rng = np.random.default_rng(0)
    by_chance = np.zeros((_PERMUTATIONS, 2))
    for change in changes:
        by_chance += change.take(rng.integers(len(change), size=_PERMUTATIONS), axis=0) / len(ids)
    by_chance[:, 0] = np.abs(by_chance[:, 0])
    sizes = np.array([abs(observed[0]), observed[1]])
    p_values = 2 * (1 + np.sum(by_chance >= sizes - 1e-12, axis=0)) / (1 + _PERMUTATIONS)
    drifted = bool(np.any((p_values < SENTINEL_SIGNIFICANCE) & (sizes >= MIN_SCORE_CHANGE)))
    return SentinelDrift(drifted, len(ids), float(observed[0]), float(observed[1]), min(1.0, float(p_values.min())))


def _changes_by_draw(draws: Floats) -> Floats:
    """For each draw, were it the fresh one: its shift from the others, and its extra movement."""
    others = len(draws) - 1
    gaps = draws[:, None] - draws
    to_others = np.abs(gaps).sum(axis=1)
    among_others = (to_others.sum() - 2 * to_others) / max(1, others * (others - 1))
    return np.column_stack([gaps.sum(axis=1) / others, to_others / others - among_others])


def _compare(name: str, reference: Feature, window: Feature) -> TrafficShift:
    values = [*reference, *window]
    split, smaller = len(reference), min(len(reference), len(window))
    numbers = [value for value in values if isinstance(value, int | float) and math.isfinite(value)]
    if numbers and not any(isinstance(value, str | bool) for value in values):
        categories = _ranges(values, numbers, max(2, min(10, smaller // (2 * _MIN_EXPECTED_ROWS))))
    else:
        categories = ["missing" if value is None else f"'{value}'" for value in values]
    kept = [
        category
        for category, count in Counter(categories).most_common(_MAX_CATEGORIES)
        if count * smaller / len(values) >= _MIN_EXPECTED_ROWS
    ]
    counts = np.array([_counts(categories[:split], kept), _counts(categories[split:], kept)], dtype=float)
    shares = counts / counts.sum(axis=1, keepdims=True)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(values)
    # The floor stops a handful of rare values from passing for strong evidence.
    statistic = np.sum((counts - expected) ** 2 / np.maximum(expected, _MIN_EXPECTED_ROWS))
    freedom = np.count_nonzero(counts.sum(axis=0)) - 1
    moved = np.abs(shares[1] - shares[0])
    most = int(moved.argmax())
    category = [*kept, "rare values"][most]
    return TrafficShift(
        name,
        float(moved.sum() / 2),
        float(chdtrc(freedom, statistic)) if freedom else 1.0,
        f"{name}: {category} went from {shares[0, most]:.0%} to {shares[1, most]:.0%} of rows.",
    )


def _ranges(values: Feature, numbers: Sequence[float], parts: int) -> list[str]:
    """Name each value's range, the ranges holding about equal shares of the numbers."""
    edges = np.unique(np.quantile(numbers, np.arange(1, parts) / parts, method="lower")).tolist()
    # A common top value would swallow all below it unless the next one down is an edge too.
    if edges[-1] == max(numbers) and (lower := [number for number in numbers if number < edges[-1]]):
        edges = sorted({*edges, max(lower)})
    names = [f"up to {edges[0]:g}", *(f"over {a:g} up to {b:g}" for a, b in pairwise(edges)), f"over {edges[-1]:g}"]
    return [
        names[bisect_left(edges, value)] if isinstance(value, int | float) and math.isfinite(value) else "missing"
        for value in values
    ]


def _counts(categories: Sequence[str], kept: Sequence[str]) -> list[int]:
    tally = Counter(categories)
    counts = [tally[category] for category in kept]
    return [*counts, len(categories) - sum(counts)]
