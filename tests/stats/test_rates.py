import subprocess
import sys

import pytest
from scipy.stats import binomtest

from calibrant.stats.rates import paired_change_p_value, wilson_interval


@pytest.mark.parametrize(("successes", "total"), [(0, 1), (1, 1), (0, 20), (7, 20), (20, 20), (4990, 5000)])
@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_wilson_interval_equals_scipy(successes, total, confidence):
    expected = binomtest(successes, total).proportion_ci(confidence, method="wilson")
    assert wilson_interval(successes, total, confidence) == pytest.approx(tuple(expected))


def test_no_rows_leave_every_rate_possible():
    assert wilson_interval(0, 0) == (0, 1)


@pytest.mark.parametrize(("better", "worse"), [(0, 1), (0, 6), (3, 3), (9, 2), (49_700, 50_300), (0, 10**5)])
def test_paired_change_equals_the_exact_binomial_test(better, worse):
    assert paired_change_p_value(better, worse) == pytest.approx(binomtest(better, better + worse).pvalue)


def test_no_flips_are_no_evidence_of_change():
    assert paired_change_p_value(0, 0) == 1


def test_impossible_counts_are_refused():
    with pytest.raises(ValueError, match="3 successes"):
        wilson_interval(3, 2)
    with pytest.raises(ValueError, match="negative"):
        paired_change_p_value(-1, 2)


@pytest.mark.parametrize("module", ["rates", "correction", "scale", "sampling", "bands"])
def test_what_every_run_imports_does_not_load_numpy(module):
    program = f"import sys, calibrant.stats.{module}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
