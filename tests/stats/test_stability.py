import numpy as np
import pytest

from calibrant.stats.stability import SwappedJudge, probe_effect, rubric_travels


@pytest.mark.parametrize(
    ("family", "kappa", "travels"),
    [
        ("claude", 0.85, True),
        ("claude", 0.86, False),
        ("claude", 0.6, False),
        ("claude", None, None),
        ("gpt", 0.7, None),
        (None, 0.7, None),
    ],
)
def test_a_rubric_travels_across_families_above_the_line_and_close_together(family, kappa, travels):
    judges = [SwappedJudge("a", "gpt", 0.7, None), SwappedJudge("b", family, kappa, None)]
    assert rubric_travels(judges).travels is travels


@pytest.mark.parametrize(("refitted", "helps"), [(0.62, True), (0.45, False)])
def test_the_verdict_says_when_refitting_closes_the_gap(refitted, helps):
    travel = rubric_travels([SwappedJudge("a", "gpt", 0.7, 0.5), SwappedJudge("b", "claude", 0.4, refitted)])
    assert not travel.travels
    assert travel.travels_refitted is helps
    assert ("closes most of that gap" in travel.why) is helps


def test_a_probe_tells_bias_from_noise():
    original = np.linspace(0.205, 0.795, 60)
    noise = np.tile([0.1, -0.1], 30)
    noisy, biased = probe_effect(original, original + noise), probe_effect(original, original + noise + 0.05)
    assert (noisy.is_biased, biased.is_biased) == (False, True)
    assert (noisy.movement.value, biased.shift.value) == pytest.approx((0.1, 0.05))
    assert noisy.flipped.value == pytest.approx(10 / 60)


def test_a_probe_without_effect_or_rows_finds_no_bias():
    assert not probe_effect([0.5] * 20, [0.5] * 20).is_biased
    assert probe_effect([], []).shift.value is None
