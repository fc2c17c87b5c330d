"""A run's pass rate, corrected for its judge's known errors. Standard library only, like `rates`."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import pvariance

from calibrant.core.figures import Figure
from calibrant.stats.rates import wilson_interval

# Joining intervals treats the correction as linear, which at 0.95 under-covers a little on small corpora.
_PART_CONFIDENCE = 0.96


@dataclass(frozen=True)
class JudgeAccuracy:
    """All that correcting a rate needs from a corpus. Plain numbers: `asdict` out, `**` back in.

    Each share is weighted back to the traffic, and comes with the number of independent, unweighted rows
    that would measure it as well. Unlike sensitivity and specificity, these three shares have independent
    errors even when the corpus was stratified by the judge's verdict.
    """

    pass_rate: float
    """The share of the corpus that the judge passed."""
    pass_rate_rows: float
    passes_right: float
    """Of the rows that the judge passed, the share that people passed."""
    passes_rows: float
    failures_right: float
    """Of the rows that the judge failed, the share that people failed."""
    failures_rows: float

    @property
    def sensitivity(self) -> float:
        """Of the rows that people pass, the share that the judge passes."""
        return _judge_pass_rate(1, self.pass_rate, self.passes_right, self.failures_right)

    @property
    def specificity(self) -> float:
        """Of the rows that people fail, the share that the judge fails."""
        return 1 - _judge_pass_rate(0, self.pass_rate, self.passes_right, self.failures_right)


def judge_accuracy(
    human_passed: Sequence[bool],
    judge_passed: Sequence[bool],
    weights: Sequence[float] | None = None,
    groups: Sequence[object] | None = None,
) -> JudgeAccuracy | None:
    """Summarise a corpus. None unless people and the judge each passed some rows and failed others."""
    if len(set(human_passed)) < 2 or len(set(judge_passed)) < 2:
        return None
    count = len(human_passed)
    columns = human_passed, judge_passed, weights or [1.0] * count, groups or range(count)
    rows = [_Row(*values) for values in zip(*columns, strict=True)]
    shares = (
        _judge_pass_share(rows),
        _share_right([row for row in rows if row.judge]),
        _share_right([row for row in rows if not row.judge]),
    )
    return JudgeAccuracy(*(value for share, size in shares for value in (round(share, 6), round(size, 1))))


def corrected_pass_rate(accuracy: JudgeAccuracy, passed: float, failed: float, unjudged: float = 0) -> Figure:
    """The share of rows that people would pass, with a 95% interval for the noise of labels and run.

    This is the Rogan-Gladen estimate, which stays right when the application's true rate moves away from
    the corpus's. As in the plain pass rate, `unjudged` rows (errors and skips) count as not passed.
    """
    judged = passed + failed
    if judged == 0:
        return Figure.undefined("No row was judged.")
    separation = accuracy.sensitivity + accuracy.specificity - 1
    if separation <= 1e-5:
        return Figure.undefined("The judge does no better than chance, so its pass rate cannot be corrected.")
    seen = passed / judged
    unbounded = (seen + accuracy.specificity - 1) / separation
    rate = min(1.0, max(0.0, unbounded))

    shares = [accuracy.pass_rate, accuracy.passes_right, accuracy.failures_right]
    sizes = [accuracy.pass_rate_rows, accuracy.passes_rows, accuracy.failures_rows]
    variants = [
        [[*shares[:index], end, *shares[index + 1 :]] for end in wilson_interval(share * size, size, _PART_CONFIDENCE)]
        for index, (share, size) in enumerate(zip(shares, sizes, strict=True))
    ]
    run_noise = [seen - end for end in wilson_interval(passed, judged, _PART_CONFIDENCE)]

    def is_plausible(truth: float) -> bool:
        """Whether the four Wilson intervals, joined in quadrature, span the gap to what `truth` predicts."""
        predicted = _judge_pass_rate(truth, *shares)
        noises = [[_judge_pass_rate(truth, *end) - predicted for end in ends] for ends in variants]
        towards_seen = max if truth < rate else min
        reach = math.hypot(*(towards_seen(*noise, 0.0) for noise in [run_noise, *noises]))
        return abs(rate - truth) * separation <= reach

    low, high = _furthest(is_plausible, rate, 0.0), _furthest(is_plausible, rate, 1.0)
    note = None
    if abs(rate - unbounded) > 1e-5:
        note = "The run's pass rate is beyond what the judge's known errors allow, so the estimate is capped."
    share_judged = judged / (judged + unjudged)
    return Figure(rate * share_judged, (low * share_judged, high * share_judged), note=note)


@dataclass(frozen=True)
class _Row:
    human: bool
    judge: bool
    weight: float
    group: object


def _judge_pass_rate(truth: float, pass_rate: float, passes_right: float, failures_right: float) -> float:
    """The share that the judge would pass if people passed `truth`, by Bayes' rule on the corpus's shares."""
    right_passes, right_failures = pass_rate * passes_right, (1 - pass_rate) * failures_right
    wrong_passes, wrong_failures = pass_rate - right_passes, 1 - pass_rate - right_failures
    sensitivity = right_passes / max(right_passes + wrong_failures, 1e-12)
    false_pass_rate = wrong_passes / max(wrong_passes + right_failures, 1e-12)
    return truth * sensitivity + (1 - truth) * false_pass_rate


def _judge_pass_share(rows: Sequence[_Row]) -> tuple[float, float]:
    """Sampling adds noise only within strata, known by their weights; the traffic it drew on adds its own."""
    total = sum(row.weight for row in rows)
    share = sum(row.weight for row in rows if row.judge) / total
    spread = share * (1 - share)
    strata: dict[float, list[float]] = defaultdict(list)
    for row in rows:
        strata[row.weight].append(float(row.judge))
    variance = spread / max(total, len(rows))
    for weight, verdicts in strata.items():
        within = pvariance(verdicts) if len(verdicts) > 1 else spread
        variance += len(verdicts) * weight * max(weight - 1, 0) * within / total**2
    return share, spread / variance / _group_effect(rows, [row.judge - share for row in rows])


def _share_right(rows: Sequence[_Row]) -> tuple[float, float]:
    total = sum(row.weight for row in rows)
    share = sum(row.weight for row in rows if row.human == row.judge) / total
    effective = total**2 / sum(row.weight**2 for row in rows)  # Uneven weights make rows worth fewer.
    return share, effective / _group_effect(rows, [(row.human == row.judge) - share for row in rows])


def _group_effect(rows: Sequence[_Row], residuals: Sequence[float]) -> float:
    """How many times over the likeness of rows within groups raises a share's variance."""
    weighted = [row.weight * residual for row, residual in zip(rows, residuals, strict=True)]
    by_group: dict[object, float] = defaultdict(float)
    for row, residual in zip(rows, weighted, strict=True):
        by_group[row.group] += residual
    return max(1.0, (math.hypot(*by_group.values()) / max(math.hypot(*weighted), 1e-12)) ** 2)


def _furthest(is_plausible: Callable[[float], bool], start: float, end: float) -> float:
    if is_plausible(end):
        return end
    while abs(end - start) > 1e-5:
        middle = (start + end) / 2
        start, end = (middle, end) if is_plausible(middle) else (start, middle)
    return start
