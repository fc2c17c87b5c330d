"""Short runs of the benchmark's simulations, with limits loosened for their few trials."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from calibrant.stats.agreement import plain_kappa

simulations = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/simulations.py")))


@pytest.mark.parametrize(("kappa", "pass_rate"), [(0.5, 0.5), (0.8, 0.9), (0.4, 0.9)])
def test_a_simulated_judge_has_the_kappa_asked_for(kappa, pass_rate):
    accuracy = simulations.accuracy_for(kappa, pass_rate)
    human, judge, _ = simulations.random_sample(np.random.default_rng(0), 200_000, pass_rate, accuracy)
    assert plain_kappa(human, judge) == pytest.approx(kappa, abs=0.01)


def test_a_weak_judge_is_rarely_granted_a_band_and_a_good_one_usually():
    assert simulations.share_granted_a_band(kappa=0.5, rows=50, pass_rate=0.5, trials=40) <= 0.1
    assert simulations.share_granted_a_band(kappa=0.75, rows=200, pass_rate=0.5, trials=20) >= 0.7


def test_measuring_twenty_times_does_not_get_a_weak_judge_a_band():
    assert simulations.share_granted_a_band(kappa=0.5, rows=60, pass_rate=0.5, trials=10, measurements=20) <= 0.1


@pytest.mark.parametrize(("metrics", "per_group"), [(1, 1), (5, 4)])
def test_a_baseline_comparison_rarely_cries_wolf_and_sees_a_real_fall(metrics, per_group):
    assert simulations.share_of_regressions(80, metrics, per_group, trials=200) <= 0.07
    assert simulations.share_of_regressions(80, metrics, per_group, trials=20, fall=0.15) >= 0.9


@pytest.mark.parametrize("corpus", ["random", "stratified"])
@pytest.mark.parametrize("judged", [50, 5000])
def test_the_corrected_interval_covers_the_truth_and_is_not_padded(corpus, judged):
    coverage, width = simulations.coverage_and_width(corpus, 200, judged, pass_rate=0.7, trials=200)
    assert coverage >= 0.92
    assert width <= 1.3


@pytest.mark.parametrize("live_rate", [0.5, 0.9])
def test_a_fall_in_agreement_is_caught_and_a_steady_judge_is_left_alone(live_rate):
    assert simulations.agreement_alarms(0.5, live_rate, kappa=0.8, windows=13, trials=30).mean() <= 0.1
    assert simulations.agreement_alarms(0.5, live_rate, kappa=0.4, windows=3, trials=40).mean() >= 0.75


def test_steady_traffic_and_sentinels_raise_no_alarm():
    rng = np.random.default_rng(0)
    assert not any(simulations.traffic_alarms(rng, windows=26))
    assert not any(simulations.sentinel_alarms(rng, windows=26))
