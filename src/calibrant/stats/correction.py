"""A run's pass rate, corrected for its judge's known errors. Standard library only, like `rates`."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from calibrant.stats.figures import Figure
from calibrant.stats.rates import wilson_interval


@dataclass(frozen=True)
class JudgeAccuracy:
    """All that correcting a rate needs from a corpus. Plain numbers: `asdict` out, `**` back in."""

    sensitivity: float
    """Of the rows that people pass, the share that the judge passes."""
    specificity: float
    """Of the rows that people fail, the share that the judge fails."""
    effective_passes: float
    """How many independent, unweighted rows would measure the sensitivity as well as the corpus did."""
    effective_failures: float
    """The same for the specificity."""


def judge_accuracy(
    human_passed: Sequence[bool],
    judge_passed: Sequence[bool],
    weights: Sequence[float] | None = None,
    groups: Sequence[object] | None = None,
) -> JudgeAccuracy | None:
    """Summarise a corpus, weighted back to its traffic. None unless people both passed and failed rows."""
    if len(set(human_passed)) < 2:
        return None
    count = len(human_passed)
    columns = human_passed, judge_passed, weights or [1.0] * count, groups or range(count)
    rows = [_Row(*values) for values in zip(*columns, strict=True)]
    (sensitivity, passes), (specificity, failures) = _share_right(rows, True), _share_right(rows, False)
    return JudgeAccuracy(round(sensitivity, 4), round(specificity, 4), round(passes, 1), round(failures, 1))


def corrected_pass_rate(accuracy: JudgeAccuracy, passed: int, failed: int, unjudged: int = 0) -> Figure:
    """The share of rows that people would pass, with a 95% interval for the noise of labels and run.

    This is the Rogan-Gladen estimate, which stays right when the application's true rate moves away from
    the corpus's. As in the plain pass rate, `unjudged` rows (errors and skips) count as not passed.
    """
    judged = passed + failed
    if judged == 0:
        return Figure.undefined("No row was judged.")
    separation = accuracy.sensitivity + accuracy.specificity - 1
    if separation <= 1e-9:
        return Figure.undefined("The judge does no better than chance, so its pass rate cannot be corrected.")
    unbounded = (passed / judged + accuracy.specificity - 1) / separation
    rate = min(1.0, max(0.0, unbounded))

    run_down, run_up = _reach(passed / judged, judged)
    sensitivity_down, sensitivity_up = _reach(accuracy.sensitivity, accuracy.effective_passes)
    specificity_down, specificity_up = _reach(accuracy.specificity, accuracy.effective_failures)

    # A true rate is plausible while the three Wilson intervals, joined in quadrature, can explain the
    # gap between the pass rate that it predicts and the one that was seen.
    def could_be_as_low(truth: float) -> bool:
        noise = math.hypot(run_down, truth * sensitivity_up, (1 - truth) * specificity_down)
        return (rate - truth) * separation <= noise

    def could_be_as_high(truth: float) -> bool:
        noise = math.hypot(run_up, truth * sensitivity_down, (1 - truth) * specificity_up)
        return (truth - rate) * separation <= noise

    low, high = _furthest(could_be_as_low, rate, 0.0), _furthest(could_be_as_high, rate, 1.0)
    note = None
    if abs(rate - unbounded) > 1e-9:
        note = "The run's pass rate is beyond what the judge's known errors allow, so the estimate is capped."
    share_judged = judged / (judged + unjudged)
    return Figure(rate * share_judged, (low * share_judged, high * share_judged), note=note)


@dataclass(frozen=True)
class _Row:
    human: bool
    judge: bool
    weight: float
    group: object


def _share_right(rows: Sequence[_Row], verdict: bool) -> tuple[float, float]:
    """The judge's weighted accuracy where people gave `verdict`, and the effective number of those rows."""
    own = [row for row in rows if row.human == verdict]
    total = sum(row.weight for row in own)
    right = sum(row.weight for row in own if row.judge == verdict) / total

    def typical_weight(judge: bool) -> float:
        # An outcome that was never seen would weigh as much as other rows with that judge's verdict.
        like = (
            [row for row in own if row.judge == judge] or [row for row in rows if row.judge == judge] or own
        )
        return sum(row.weight**2 for row in like) / sum(row.weight for row in like)

    effective = total / ((1 - right) * typical_weight(verdict) + right * typical_weight(not verdict))
    residuals: dict[object, float] = defaultdict(float)
    for row in own:
        residuals[row.group] += row.weight * ((row.judge == verdict) - right) / total
    if (grouped_variance := sum(residual**2 for residual in residuals.values())) > 1e-12:
        effective = min(effective, right * (1 - right) / grouped_variance)
    return right, effective


def _reach(rate: float, rows: float) -> tuple[float, float]:
    low, high = wilson_interval(rate * rows, rows)
    return rate - low, high - rate


def _furthest(plausible: Callable[[float], bool], start: float, end: float) -> float:
    if plausible(end):
        return end
    while abs(end - start) > 1e-6:
        middle = (start + end) / 2
        start, end = (middle, end) if plausible(middle) else (start, middle)
    return start
