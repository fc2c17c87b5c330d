"""The rules that grant a metric its band, and the words that explain a refusal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from calibrant.core.figures import Figure, exceeds
from calibrant.core.lock import ONE_ANNOTATOR, Band
from calibrant.stats.sampling import HOLDOUT_SHARE

LINES: dict[Band, float] = {"ci": 0.6, "unattended": 0.8}
MIN_ALPHA = 0.6
MIN_ROWS = 50
MIN_ROWS_TO_ALIGN = 30
MAX_ERROR_SHARE = 0.05
MIN_CASES = 10
"""The fewest rows that show anything: of those that people passed, that they failed, and that the judge decided."""
_ONE_SIDED = "People passed every row or failed every row, so the metric's pass or fail is untested."


@dataclass(frozen=True)
class BandInputs:
    """Everything that a band rests on."""

    kappa: Figure
    kappa_holdout: Figure
    kappa_pass_fail: Figure | None
    """None for recorded scores, which have no verdict of their own."""
    alpha: Figure
    rows: int
    rows_labelled_twice: int
    unjudged: int
    """Labelled rows that got no score, whether in error or skipped."""
    rarer_side: int
    """The rows that people passed or those that they failed, whichever are fewer."""
    objections: Sequence[str] = ()
    """What else stands against any band."""


@dataclass(frozen=True)
class BandDecision:
    band: Band
    why: str
    """Why this band and not the next, and what to do about it."""
    more_labels: int | None = None
    """About how many more rows to label for the next band, where evidence is all that it lacks."""


@dataclass(frozen=True)
class _Obstacle:
    reason: str
    more_rows: float | None = None
    """None where more labels would not remove it."""


def decide_band(evidence: BandInputs) -> BandDecision:
    """The highest band whose every condition holds."""
    band: Band = "none"
    earned: list[str] = []
    lines = LINES
    if evidence.rows_labelled_twice < MIN_ROWS:
        lines = {ONE_ANNOTATOR: LINES["ci"]} | LINES
    for candidate, line in lines.items():
        if obstacles := _corpus_obstacles(evidence, candidate) + _judge_obstacles(evidence, line):
            reasons = list(dict.fromkeys(obstacle.reason for obstacle in obstacles))
            if more := _rows_to_settle(obstacles):
                by = "" if candidate == ONE_ANNOTATOR else ", each labelled by two people,"
                reasons.append(f"About {more:,} more rows{by} would settle it.")
            if earned:
                earned.append(f"It falls short of {candidate}.")
            return BandDecision(band, " ".join(earned + reasons), more)
        band = candidate
        earned = [
            f"Kappa is {evidence.kappa.value:.2f}; its lower bound ({evidence.kappa.lower_bound:.2f}) and "
            f"the held-out kappa ({evidence.kappa_holdout.value:.2f}) are above {line}."
        ]
    return BandDecision(band, earned[0])


def _rows_to_settle(obstacles: list[_Obstacle]) -> int | None:
    needs = [obstacle.more_rows for obstacle in obstacles if obstacle.more_rows is not None]
    if len(needs) < len(obstacles):
        return None
    need = max(*needs, 1)
    step = 10 ** max(1, int(math.log10(need)) - 1)  # More digits would claim too much.
    return int(math.ceil(need / step) * step)


def _corpus_obstacles(evidence: BandInputs, band: Band) -> list[_Obstacle]:
    obstacles = [_Obstacle(reason) for reason in evidence.objections]
    alpha, twice = evidence.alpha.value, evidence.rows_labelled_twice
    if alpha is not None and exceeds(MIN_ALPHA, alpha):
        obstacles.append(
            _Obstacle(
                f"The annotators' alpha is {_shown(alpha, MIN_ALPHA)}, under {MIN_ALPHA}: the rubric is "
                "ambiguous. Rewrite it and label again before you touch the judge."
            )
        )
    if band == ONE_ANNOTATOR:
        if evidence.rows < MIN_ROWS:
            reason = f"A band needs {MIN_ROWS} scored rows; this corpus has {evidence.rows}."
            obstacles.append(_Obstacle(reason, MIN_ROWS - evidence.rows))
    elif twice < MIN_ROWS:
        reason = f"That needs {MIN_ROWS} scored rows with two or more annotators; this corpus has {twice}."
        obstacles.append(_Obstacle(reason, MIN_ROWS - twice))
    elif alpha is None:
        obstacles.append(_Obstacle(str(evidence.alpha.note)))
    if 0 < evidence.rarer_side < MIN_CASES:
        reason = f"A band needs {MIN_CASES} rows that people passed and {MIN_CASES} that they failed"
        reason += f"; one side has {evidence.rarer_side}."
        obstacles.append(_Obstacle(reason, evidence.rows * (MIN_CASES / evidence.rarer_side - 1)))
    elif evidence.rows and not evidence.rarer_side:
        obstacles.append(_Obstacle(_ONE_SIDED))
    attempted = evidence.rows + evidence.unjudged
    if evidence.unjudged and evidence.unjudged / attempted >= MAX_ERROR_SHARE:
        obstacles.append(
            _Obstacle(
                f"{evidence.unjudged} of {attempted} rows could not be judged or were skipped; a band needs under "
                f"{MAX_ERROR_SHARE:.0%}. Fix that, or label only rows that the metric applies to."
            )
        )
    return obstacles


def _judge_obstacles(evidence: BandInputs, line: float) -> list[_Obstacle]:
    kappa, bound = evidence.kappa.value, evidence.kappa.lower_bound
    if kappa is None:
        return [_Obstacle(str(evidence.kappa.note))]
    if not exceeds(kappa, line):
        note = f" {evidence.kappa.note}" if evidence.kappa.note else ""
        return [_Obstacle(f"The judge's kappa is {kappa:.2f}, not above {line}.{note}")]
    if bound is None:
        return [_Obstacle(str(evidence.kappa.note))]

    obstacles = []
    # The distance from a kappa to its bound shrinks with the square root of the rows.
    rows_to_clear = evidence.rows * ((kappa - bound) / (kappa - line)) ** 2
    if not exceeds(bound, line):
        reason = f"Kappa is {_shown(kappa, line)}, but its lower bound ({bound:.2f}) is not above {line}."
        obstacles.append(_Obstacle(reason, rows_to_clear - evidence.rows))
    if not exceeds(evidence.kappa_holdout.value, line):
        more_rows = max(rows_to_clear / HOLDOUT_SHARE - evidence.rows, MIN_ROWS)
        obstacles.append(_holdout_obstacle(evidence.kappa_holdout, kappa, line, more_rows))
    if (verdicts := evidence.kappa_pass_fail) and not exceeds(verdicts.value, line):
        reason = (
            _ONE_SIDED
            if verdicts.value is None
            else f"The kappa of the metric's real pass or fail is {verdicts.value:.2f}, not above {line}. "
            "Check that its threshold and `at_least` floors match `pass_label`."
        )
        obstacles.append(_Obstacle(reason))
    return obstacles


def _holdout_obstacle(holdout: Figure, kappa: float, line: float, more_rows: float) -> _Obstacle:
    if holdout.value is None:
        return _Obstacle("The held-out rows are too few or too alike to give a kappa.", MIN_ROWS)
    reason = f"The held-out kappa is {holdout.value:.2f}, not above {line}."
    if holdout.interval is None or holdout.interval[1] >= kappa:
        return _Obstacle(reason, more_rows)
    return _Obstacle(f"{reason} The judge does clearly worse there: the rubric may be tuned to the other rows.")


def _shown(value: float, line: float) -> str:
    """Two decimals, or more where two would make the value look equal to the line that it misses."""
    return f"{value:.2f}" if round(value, 2) != line else f"{value:.4f}"
