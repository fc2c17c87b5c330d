import json
from dataclasses import asdict

import pytest

from calibrant.stats.correction import JudgeAccuracy, corrected_pass_rate, judge_accuracy

HUMAN = [True] * 100 + [False] * 100
JUDGE = [True] * 90 + [False] * 10 + [True] * 30 + [False] * 70
ACCURACY = judge_accuracy(HUMAN, JUDGE)


def width(figure):
    return figure.interval[1] - figure.interval[0]


def test_a_stored_summary_undoes_the_judges_errors():
    stored = JudgeAccuracy(**json.loads(json.dumps(asdict(ACCURACY))))
    assert (stored.sensitivity, stored.specificity) == pytest.approx((0.9, 0.7))
    rate = corrected_pass_rate(stored, passed=420, failed=580)
    assert rate.value == pytest.approx(0.2)
    assert rate.interval[0] < 0.2 < rate.interval[1]


def test_the_interval_holds_the_noise_of_both_the_run_and_the_labels():
    small_run, large_run = (corrected_pass_rate(ACCURACY, 30, 20), corrected_pass_rate(ACCURACY, 30_000, 20_000))
    large_corpus = corrected_pass_rate(judge_accuracy(HUMAN * 20, JUDGE * 20), 30_000, 20_000)
    assert width(small_run) > 2 * width(large_run) > 4 * width(large_corpus)


def test_copies_within_a_group_add_no_evidence():
    copied = judge_accuracy(HUMAN * 5, JUDGE * 5, groups=list(range(200)) * 5)
    assert copied == ACCURACY


def test_sampling_weights_are_undone():
    accuracy = judge_accuracy(HUMAN, JUDGE, [3.0 if passed else 1.0 for passed in JUDGE])
    assert (accuracy.sensitivity, accuracy.specificity) == pytest.approx((270 / 280, 70 / 160), abs=1e-5)


def test_unjudged_rows_never_help():
    assert corrected_pass_rate(ACCURACY, 60, 40, unjudged=100).value == pytest.approx(0.25)


def test_a_rate_beyond_the_judges_errors_is_capped_but_not_certain():
    rate = corrected_pass_rate(ACCURACY, 5000, 0)
    assert rate.interval[0] < 0.97 < rate.value == 1
    assert "capped" in rate.note


def test_a_flawless_corpus_still_leaves_doubt():
    assert width(corrected_pass_rate(judge_accuracy(HUMAN, HUMAN), 50_000, 50_000)) > 0.03


def test_what_cannot_be_corrected_says_why():
    assert judge_accuracy([True, True], [True, False]) is None
    assert judge_accuracy([True, False], [True, True]) is None
    assert corrected_pass_rate(ACCURACY, 0, 0, unjudged=3).note == "No row was judged."
    assert "chance" in corrected_pass_rate(judge_accuracy(HUMAN, [True, False] * 100), 5, 5).note
