"""Finding the moment at which a pass rate fell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_LOG_ODDS = 15
"""How much better two rates must explain the rows than one. It is high, since the rows are tested many times."""
_SMALLEST_FALL = 0.05
_FEWEST_BEFORE = 30
_FEWEST_AFTER = 10


@dataclass(frozen=True)
class Fall:
    at: int
    """The first row at the lower rate."""
    before: float
    after: float


def find_fall(passed: Sequence[bool]) -> Fall | None:
    from scipy.special import xlogy

    def fit(passes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.asarray(xlogy(passes, passes / rows) + xlogy(rows - passes, 1 - passes / rows))

    total, size = np.array(sum(passed)), np.array(len(passed))
    if not len(splits := np.arange(_FEWEST_BEFORE, size - _FEWEST_AFTER + 1)):
        return None
    early = np.cumsum(passed)[splits - 1]
    before, after = early / splits, (total - early) / (size - splits)
    odds = (fit(early, splits) + fit(total - early, size - splits) - fit(total, size)) * (
        before - after >= _SMALLEST_FALL
    )
    best = odds.argmax()
    return Fall(int(splits[best]), float(before[best]), float(after[best])) if odds[best] > _LOG_ODDS else None
