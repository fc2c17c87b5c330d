"""Whether paired rows changed by more than noise. The rows of one group count as one."""

import math
from collections.abc import Collection, Sequence
from statistics import NormalDist

from calibrant.core.figures import Figure
from calibrant.stats.rates import paired_change_p_value, t_score

SIGNIFICANCE = 0.05
FEWEST_GROUPS = 6
"""With fewer, not even a fall in every one is significant."""
_MOST_COUNTED_EXACTLY = 300
_STEPS = 100


def sign_flip_p_value(changes: Collection[float]) -> float:
    """Two-sided: how often a total this large would come about if each change could as well have had the other sign."""
    moved = [change for change in changes if abs(change) > 1e-9]
    sizes = [abs(change) for change in moved]
    if not moved or max(sizes) - min(sizes) < 1e-9:
        rises = sum(change > 0 for change in moved)
        return paired_change_p_value(rises, len(moved) - rises)
    if len(moved) > _MOST_COUNTED_EXACTLY:
        return 2 * NormalDist().cdf(-abs(sum(moved)) / math.hypot(*moved))
    import numpy as np

    unit = max(sizes) / _STEPS
    steps = [math.ceil(size / unit - 1e-9) for size in sizes]
    chances = np.ones(1)
    for step in steps:
        chances = (np.pad(chances, (0, step)) + np.pad(chances, (step, 0))) / 2
    risen = sum(step for step, change in zip(steps, moved, strict=True) if change > 0)
    return min(1.0, 2 * float(chances[: min(risen, sum(steps) - risen) + 1].sum()))


def mean_change(groups: Collection[tuple[float, int]]) -> Figure:
    """The mean over rows, given each group's total change and its rows, with a 95% interval by group."""
    rows, count = sum(size for _, size in groups), len(groups)
    if not rows:
        return Figure.undefined("No row has a score in both.")
    mean = sum(total for total, _ in groups) / rows
    if count < 2:
        return Figure(mean, note="An interval needs two or more groups.")
    error = math.sqrt(sum((total - mean * size) ** 2 for total, size in groups) * count / (count - 1)) / rows
    reach = error and error * t_score(SIGNIFICANCE / 2, count)
    return Figure(mean, (max(-1.0, mean - reach), min(1.0, mean + reach)))


def significant(tests: Sequence[Collection[float]]) -> list[tuple[float, bool]]:
    """Each test's p-value, and whether it stands once all are corrected together by Holm's method.

    A test with too few changes to be significant cannot raise a false alarm, so it costs the others nothing.
    """
    p_values = [sign_flip_p_value(changes) for changes in tests]
    able = [index for index, changes in enumerate(tests) if sum(abs(each) > 1e-9 for each in changes) >= FEWEST_GROUPS]
    standing = dict(zip(able, holm([p_values[index] for index in able]), strict=True))
    return [(p_value, standing.get(index, False)) for index, p_value in enumerate(p_values)]


def holm(p_values: Sequence[float]) -> list[bool]:
    """Whether each is significant, with a risk of 5% that any is so by chance."""
    stands = [False] * len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] >= SIGNIFICANCE / (len(p_values) - rank):
            break
        stands[index] = True
    return stands
