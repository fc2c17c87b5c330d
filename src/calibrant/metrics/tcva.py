"""TCVA: joining verdicts into one score."""

import math
from collections.abc import Sequence

WEIGHTS = {"none": 0.0, "minor": 0.3, "partial": 0.7, "mostly": 0.9, "fully": 1.0}


def tcva(verdicts: Sequence[str], temperature: float) -> tuple[float, str]:
    """The power mean of the verdicts' weights, less a penalty for `none`; and the arithmetic in words."""
    weights = [WEIGHTS[verdict] for verdict in verdicts]
    exponent = round(-8 + 22.5 * (temperature - 0.1), 6)
    mean = _power_mean(weights, exponent)
    share_none = weights.count(0.0) / len(weights)
    penalty = (1 - share_none) ** ((1.5 - temperature) * min(1, (len(weights) - 1) / 4))
    arithmetic = f"power mean of {weights} with exponent {exponent:.3g} is {mean:.4f}; penalty {penalty:.4f}"
    return mean * penalty, arithmetic


def _power_mean(weights: Sequence[float], exponent: float) -> float:
    if exponent <= 0 and 0.0 in weights:
        return 0.0
    if exponent == 0:
        return math.exp(sum(map(math.log, weights)) / len(weights))
    return math.pow(sum(weight**exponent for weight in weights) / len(weights), 1 / exponent)
