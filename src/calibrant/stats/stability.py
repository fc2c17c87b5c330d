"""Does a rubric survive a change of judge, and changes that should not matter?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.core.figures import Figure, exceeds
from calibrant.stats.bands import LINES
from calibrant.stats.rates import wilson_interval
from calibrant.stats.resampling import resampled_means, with_interval

MAX_SPREAD = 0.15


@dataclass(frozen=True)
class SwappedJudge:
    name: str
    family: str | None
    """None where the served model's name does not tell."""
    kappa: float | None
    """None where too many of its replies were unusable."""
    kappa_fitted: float | None


@dataclass(frozen=True)
class Travel:
    travels: bool | None
    """None: it was not tested."""
    travels_refitted: bool | None
    """Whether it would travel if each judge had its own cuts, where those help."""
    spread: float | None
    """The best judge's kappa less the worst's."""
    spread_refitted: float | None
    why: str


@dataclass(frozen=True)
class ProbeEffect:
    n: int
    shift: Figure
    """The mean of the probed score less the original: a bias."""
    movement: Figure
    """The mean size of the change in either direction: noise."""
    flipped: Figure
    """The share of rows that crossed the threshold."""
    is_biased: bool
    """Whether the shift's interval leaves out zero."""


def rubric_travels(judges: Sequence[SwappedJudge]) -> Travel:
    """A rubric travels when judges of two or more families all exceed 0.6 and lie within 0.15."""
    if unknown := [judge.name for judge in judges if judge.kappa is None]:
        return Travel(None, None, None, None, f"Not tested: there is no usable kappa for {', '.join(unknown)}.")
    if len({judge.family for judge in judges} - {None}) < 2:
        served = ", ".join(f"{judge.name} is {judge.family or 'of no known family'}" for judge in judges)
        why = f"Not tested: the swap test needs judges of two or more model families, and {served}."
        return Travel(None, None, None, None, why)
    kappas = {judge.name: judge.kappa for judge in judges if judge.kappa is not None}
    worst, best = min(kappas, key=kappas.__getitem__), max(kappas, key=kappas.__getitem__)
    as_is = list(kappas.values())
    # A judge keeps its unfitted cuts where fitting does not help.
    refitted = [
        kappa if judge.kappa_fitted is None else max(kappa, judge.kappa_fitted)
        for judge, kappa in zip(judges, as_is, strict=True)
    ]
    travels, travels_refitted = _all_agree(as_is), _all_agree(refitted)
    spread, spread_refitted = max(as_is) - min(as_is), max(refitted) - min(refitted)
    why = (
        f"The rubric {'travels' if travels else 'does not travel'}: kappa runs from {kappas[worst]:.2f} "
        f"({worst}) to {kappas[best]:.2f} ({best}), and all must be above {LINES['ci']} and within "
        f"{MAX_SPREAD} of each other."
    )
    if not travels:
        worst_refitted = refitted[as_is.index(kappas[worst])]
        if exceeds(spread, MAX_SPREAD) and worst_refitted - kappas[worst] > spread / 2:
            why += f" Refitting the cuts closes most of that gap: it lifts {worst} to {worst_refitted:.2f}."
        if travels_refitted:
            why += " With each judge's own cuts it would travel."
    return Travel(travels, travels_refitted, spread, spread_refitted, why)


def probe_effect(
    original: Sequence[float], probed: Sequence[float], groups: Sequence[str] | None = None, threshold: float = 0.5
) -> ProbeEffect:
    """How the same rows' scores change under a probe, with intervals. Leave out rows that lack a score."""
    count = len(original)
    if count == 0:
        unknown = Figure.undefined("No row was scored both with and without the probe.")
        return ProbeEffect(0, unknown, unknown, unknown, False)
    before, after = np.array([original, probed], dtype=float)
    changes = np.column_stack([after - before, np.abs(after - before)])
    means = resampled_means(changes, groups or np.arange(count))
    shift, movement = (
        with_interval(float(changes[:, column].mean()), None if means is None else means[:, column])
        for column in (0, 1)
    )
    flips = int(np.sum((before >= threshold) != (after >= threshold)))
    is_biased = shift.interval is not None and (exceeds(shift.interval[0], 0) or exceeds(0, shift.interval[1]))
    return ProbeEffect(count, shift, movement, Figure(flips / count, wilson_interval(flips, count)), is_biased)


def _all_agree(kappas: Sequence[float]) -> bool:
    return exceeds(min(kappas), LINES["ci"]) and not exceeds(max(kappas) - min(kappas), MAX_SPREAD)
