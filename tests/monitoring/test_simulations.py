"""Short runs of the benchmark's simulations, with limits loosened for their few trials."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

triggers = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/triggers.py")))


@pytest.mark.parametrize("pass_rate", [0.5, 0.9])
def test_steady_quarters_are_quiet_and_a_fall_in_kappa_is_caught(pass_rate):
    assert triggers.false_alarms(pass_rate, pass_rate, 8)["any"] <= 1 / 8
    assert triggers.caught("agreement", pass_rate, pass_rate, 8) >= 6 / 8


@pytest.mark.parametrize("cause", ["served_model", "sentinels", "traffic"])
def test_each_other_change_fires_its_own_trigger(cause):
    assert triggers.caught(cause, 0.9, 0.9, 3) >= 2 / 3
