import json
from dataclasses import asdict

import numpy as np
import pytest

from calibrant.core.figures import Figure
from calibrant.stats.drift import sentinel_drift, traffic_shifts
from calibrant.stats.rolling import (
    AgreementBaseline,
    WindowAgreement,
    agreement_alarm,
    agreement_baseline,
    window_agreement,
)
from calibrant.stats.scale import Scale

BINARY = Scale.of(0, 1)


def sample(*cells):
    """Columns of human label, judge label and weight, from (rows, human, judge, weight)."""
    return tuple(zip(*(cell[1:] for cell in cells for _ in range(cell[0])), strict=True))


BASELINE = agreement_baseline(*sample((90, 1, 1, 1), (10, 1, 0, 1), (90, 0, 0, 1), (10, 0, 1, 1)), BINARY)


def test_a_steady_judge_keeps_its_kappa_when_failures_become_rare():
    stored = AgreementBaseline(**json.loads(json.dumps(asdict(BASELINE))))
    rare_failures = sample((81, 1, 1, 5), (1, 0, 1, 5), (45, 1, 0, 1), (45, 0, 0, 1))
    window = window_agreement(*rare_failures, BINARY, stored)
    assert window.kappa.value == stored.kappa == 0.8
    assert window.is_low is False


@pytest.mark.parametrize(("wrong", "is_low"), [(3, False), (8, True)])
def test_only_a_significant_fall_is_low(wrong, is_low):
    rows = sample((25 - wrong, 1, 1, 1), (wrong, 1, 0, 1), (25 - wrong, 0, 0, 1), (wrong, 0, 1, 1))
    window = window_agreement(*rows, BINARY, BASELINE)
    assert window.kappa.value < BASELINE.kappa
    assert window.is_low is is_low


def test_one_slip_after_a_flawless_corpus_is_no_fall():
    flawless = agreement_baseline(*sample((50, 1, 1, 1), (50, 0, 0, 1)), BINARY)
    one_slip = sample((24, 1, 1, 1), (1, 1, 0, 1), (25, 0, 0, 1))
    assert window_agreement(*one_slip, BINARY, flawless).is_low is False


def test_a_label_missing_from_a_window_does_not_lower_its_kappa():
    middle = (8, 2, 2, 1), (2, 2, 3, 1), (8, 3, 3, 1), (2, 3, 2, 1)
    baseline = agreement_baseline(*sample(*middle, (10, 1, 1, 1), (10, 5, 5, 1)), Scale.of(1, 5))
    window = window_agreement(*sample(*middle), Scale.of(1, 5), baseline)
    assert window.kappa.value == pytest.approx(baseline.kappa, abs=1e-4)


@pytest.mark.parametrize("rows", [([], [], []), sample((50, 1, 1, 1)), sample((2, 1, 0, 1), (2, 0, 1, 1))])
def test_a_thin_window_cannot_tell(rows):
    window = window_agreement(*rows, BINARY, BASELINE)
    assert (window.kappa.value, window.is_low) == (None, None)


@pytest.mark.parametrize(
    ("lows", "alarm"), [([True, False, True], None), ([False, True, True, True], 2), ([True, None, True], 2)]
)
def test_the_alarm_takes_two_low_windows_in_a_row(lows, alarm):
    assert agreement_alarm(WindowAgreement(50, Figure(0.5), low) for low in lows) == alarm


@pytest.mark.parametrize(("rows", "share", "fires"), [(20_000, 0.53, False), (20, 0.7, False), (500, 0.7, True)])
def test_a_traffic_shift_must_be_both_large_and_significant(rows, share, fires):
    def languages(share):
        return {"language": ["en" if n < share * rows else "de" for n in range(rows)]}

    assert bool(traffic_shifts(languages(0.5), languages(share))) is fires


@pytest.mark.parametrize(
    ("reference", "window"),
    [
        (list(range(300)), list(range(200, 500))),
        (["en"] * 300, ["en"] * 200 + ["de"] * 100),
        ([5] * 300, [5] * 275 + [1] * 25 + [None] * 100),
        ([5] * 3000, [5] * 250 + [1] * 50),
        ([1.5] * 300, [float("nan")] * 300),
    ],
)
def test_the_feature_that_moved_is_named(reference, window):
    (shift,) = traffic_shifts({"moved": reference, "same": [1, 2] * 99}, {"moved": window, "same": [1, 2] * 99})
    assert shift.feature == "moved"
    assert shift.detail.startswith("moved: ")


def test_unique_values_and_empty_windows_are_no_shift():
    reference = {"user": [f"a{n}" for n in range(500)]}
    assert traffic_shifts(reference, {"user": [f"b{n}" for n in range(500)]}) == []
    assert traffic_shifts(reference, {"user": []}) == traffic_shifts(reference, {}) == []


@pytest.mark.parametrize(
    ("change", "noise", "drifted"),
    [(0, 0, False), (0, 0.1, False), (0.01, 0, False), (-0.15, 0.1, True), ([0.3, -0.3] * 15, 0.05, True)],
)
def test_sentinels_drift_only_beyond_the_judges_own_noise(change, noise, drifted):
    draws = np.linspace(0.3, 0.7, 30)[:, None] + np.random.default_rng(0).normal(0, noise, (30, 4))
    pinned = {str(row): scores for row, scores in enumerate(draws[:, 1:].tolist())}
    fresh = {str(row): score for row, score in enumerate(draws[:, 0] + change)}
    assert sentinel_drift(pinned, fresh).drifted is drifted


def test_one_pinned_draw_shows_a_shift_and_none_shows_nothing():
    fresh = {str(row): 0.75 for row in range(20)}
    assert sentinel_drift({row: [0.5] for row in fresh}, fresh).drifted
    assert not sentinel_drift({}, fresh).drifted
