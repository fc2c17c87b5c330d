from dataclasses import replace

import numpy as np
import pytest

from calibrant.core.errors import UsageError
from calibrant.stats.corpus import LabelledRow
from calibrant.stats.escalation import fit_escalation
from calibrant.stats.scale import Scale

BINARY = Scale.of(0, 1)
# The cheap judge is right except from 0.3 to 0.5, where it guesses. The strong one is always right.
CHEAP = np.linspace(0, 1, 400).tolist()
HUMAN = [number % 2 if 0.3 < score < 0.5 else int(score > 0.5) for number, score in enumerate(CHEAP)]
ROWS = [LabelledRow(CHEAP[n], {"a": HUMAN[n]}, f"g{n}", held_out=n % 5 == 0) for n in range(400)]


def test_the_bounds_enclose_the_cheap_judges_doubt_and_spend_no_more():
    fit = fit_escalation(ROWS, HUMAN, BINARY, budget=0.5)
    assert fit.chosen.bounds == pytest.approx((0.3, 0.5), abs=0.025)
    assert fit.chosen.strong_share == pytest.approx(0.2, abs=0.03)
    assert fit.kappa_cheap.value < 0.85 < 0.98 < fit.chosen.kappa.value <= fit.kappa_strong.value


def test_the_curve_starts_at_the_cheap_judge_and_respects_each_budget():
    fit = fit_escalation(ROWS, HUMAN, BINARY, budget=0.1)
    assert (fit.curve[0].bounds, fit.curve[0].kappa) == (None, fit.kappa_cheap)
    assert fit.curve[0].kappa.value < fit.chosen.kappa.value < fit.curve[-1].kappa.value
    assert all(point.strong_share <= point.budget + 0.02 for point in fit.curve)


def test_rows_that_a_check_decided_cost_nothing():
    checked = [LabelledRow(0.4, {"a": 0}, f"c{n}", decided_by_judge=False) for n in range(400)]
    fit = fit_escalation(ROWS + checked, HUMAN + [None] * 400, BINARY, budget=0.15)
    assert fit.n == 800
    assert fit.chosen.strong_share == pytest.approx(0.1, abs=0.02)


def test_a_strong_judge_that_adds_nothing_is_never_called():
    assert fit_escalation(ROWS, CHEAP, BINARY, budget=1).chosen.bounds is None


def test_held_out_labels_do_not_reach_the_bounds():
    scrambled = [replace(row, adjudicated=1 - row.human) if row.held_out else row for row in ROWS]
    strong = [row.human for row in scrambled]
    assert fit_escalation(scrambled, strong, BINARY, 1).chosen.bounds == pytest.approx((0.3, 0.5), abs=0.025)


def test_bad_input_is_refused():
    with pytest.raises(UsageError, match="from 0 to 1"):
        fit_escalation(ROWS, HUMAN, BINARY, budget=30)
    with pytest.raises(UsageError, match="both judges"):
        fit_escalation(ROWS, [None] * 400, BINARY, budget=0.3)
