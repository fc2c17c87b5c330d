import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from calibrant.core.errors import UsageError
from calibrant.stats.calibration import calibrate_judge
from calibrant.stats.corpus import LabelledRow
from calibrant.stats.scale import Scale

BINARY, FIVE = Scale.of(0, 1), Scale.of(1, 5)


def rows_of(scores, labels):
    return [
        LabelledRow(
            float(np.clip(score, 0, 1)), {"a": int(label), "b": int(label)}, f"g{number}", held_out=number % 5 == 0
        )
        for number, (score, label) in enumerate(zip(scores, labels, strict=True))
    ]


def binary_rows(count=200, wrong=lambda number: False):
    return rows_of([(n % 2) ^ wrong(n) for n in range(count)], [n % 2 for n in range(count)])


def lenient_rows(count=120, noise=0.03):
    rng = np.random.default_rng(3)
    labels = rng.integers(1, 6, count)
    return rows_of(0.45 + 0.08 * labels + rng.normal(0, noise, count), labels)


@pytest.mark.parametrize(("wrong_every", "band"), [(41, "unattended"), (7, "ci"), (3, "none")])
def test_the_band_follows_the_judges_quality(wrong_every, band):
    result = calibrate_judge(binary_rows(400, lambda n: n % wrong_every == 0), BINARY)
    assert (result.band, result.more_labels) == (band, None)
    assert result.kappa.value == pytest.approx(1 - 2 / wrong_every, abs=0.01)


@pytest.mark.parametrize(
    ("change", "errors", "reason"),
    [
        (lambda n, row: replace(row, labels={"a": n % 2, "b": n % 3 % 2}, adjudicated=n % 2), 0, "ambiguous"),
        (lambda n, row: row, 10, "10 of 200 rows could not be judged"),
        (lambda n, row: replace(row, score=1 - row.score) if n % 15 == 0 else row, 0, "held-out kappa is 0.3"),
        (lambda n, row: replace(row, held_out=False), 0, "held-out rows are too few"),
    ],
)
def test_any_one_unmet_condition_withholds_the_band(change, errors, reason):
    rows = binary_rows(190)
    unjudged = [replace(row, score=None, labels={"a": 1}) for row in rows]
    assert calibrate_judge(rows + unjudged[:9], BINARY).band == "unattended"
    result = calibrate_judge([change(n, row) for n, row in enumerate(rows)] + unjudged[:errors], BINARY)
    assert result.band == "none"
    assert reason in result.why


def test_too_few_rows_with_two_labels_earn_only_the_one_annotator_band():
    rows = [replace(row, labels={"a": n % 2}) if n >= 49 else row for n, row in enumerate(binary_rows(190))]
    assert calibrate_judge(rows, BINARY).band == "ci (one annotator)"


def test_a_held_out_kappa_on_the_line_is_not_above_it():
    result = calibrate_judge(binary_rows(wrong=lambda n: n % 25 == 0), BINARY)
    assert (result.kappa_holdout.value, result.band) == (0.6, "none")


def test_good_labels_with_a_misplaced_threshold_earn_no_band():
    labels = np.arange(200) // 7 % 5 + 1
    rows = rows_of((labels - 1) / 4, labels)
    lax = calibrate_judge([replace(row, passed=row.score >= 0.2) for row in rows], FIVE)
    assert (lax.kappa.value, lax.band) == (1, "none")
    assert "real pass or fail" in lax.why
    assert calibrate_judge([replace(row, passed=row.score >= 0.7) for row in rows], FIVE).band == "unattended"


def test_a_binary_label_is_the_metrics_real_verdict():
    rows = [replace(row, score=0.9, passed=row.human == 1) for row in binary_rows()]
    assert calibrate_judge(rows, BINARY).kappa.value == 1


def test_about_the_advised_number_of_labels_settles_the_band():
    def calibrated(count):
        return calibrate_judge(binary_rows(count, lambda n: n % 20 in (2, 7, 13)), BINARY)

    short = calibrated(60)
    assert short.band == "none"
    assert f"About {short.more_labels} more rows" in short.why
    assert 20 <= short.more_labels <= 60
    assert calibrated(60 + 2 * short.more_labels).band == "ci"


def test_applied_cuts_are_credited_with_their_cross_validated_kappa():
    rows = lenient_rows()
    before = calibrate_judge(rows, FIVE)
    after = calibrate_judge(rows, FIVE, cuts=before.better_cuts, cuts_were_fitted=True)
    on_their_own_rows = calibrate_judge(rows, FIVE, cuts=before.better_cuts)
    assert (before.band, after.band, after.better_cuts) == ("none", "unattended", None)
    assert after.kappa == before.kappa_fitted
    assert after.kappa.value < on_their_own_rows.kappa.value
    assert after.kappa_holdout == on_their_own_rows.kappa_holdout


def test_bad_cuts_cannot_borrow_the_kappa_of_good_ones():
    result = calibrate_judge(lenient_rows(), FIVE, cuts=(0.1, 0.2, 0.3, 0.7), cuts_were_fitted=True)
    assert result.kappa.value < 0.4 < result.kappa_fitted.value
    assert result.better_cuts is not None


def test_held_out_labels_do_not_reach_the_fitted_cuts():
    rows = lenient_rows()
    scrambled = [replace(row, adjudicated=6 - row.human) if row.held_out else row for row in rows]
    assert calibrate_judge(scrambled, FIVE).better_cuts == calibrate_judge(rows, FIVE).better_cuts is not None


def test_cuts_that_only_fit_noise_are_not_offered():
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 6, 100)
    assert calibrate_judge(rows_of((labels - 1) / 4 + rng.normal(0, 0.1, 100), labels), FIVE).better_cuts is None


def test_the_judged_rows_have_their_own_kappa():
    checked = [replace(row, decided_by_judge=False) for row in binary_rows(100)]
    result = calibrate_judge(checked + binary_rows(100, lambda n: n < 50), BINARY)
    assert (result.kappa.value, result.kappa_judged.value) == (0.5, 0)


def test_rows_without_a_score_or_a_label_stay_out():
    rows = [LabelledRow(None, {"a": 0, "b": 1}, "x"), LabelledRow(1, {}, "y"), *binary_rows(2)]
    result = calibrate_judge(rows, BINARY)
    assert (result.n, result.annotators.rows, result.judge_labels) == (2, 3, (None, None, 0, 1))


def test_the_order_of_rows_changes_no_figure():
    forward, backward = (calibrate_judge(lenient_rows()[::step], FIVE) for step in (1, -1))
    assert (forward.kappa, forward.kappa_fitted) == (backward.kappa, backward.kappa_fitted)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([], "No row has both"),
        (rows_of([0.4], [1]), "People gave every row the same"),
        (rows_of(np.linspace(0, 1, 60), [1] * 60), "People gave every row the same"),
        (rows_of([1] * 60, [0, 1] * 30), "judge gave every row the same"),
        ([replace(row, group="all") for row in binary_rows()], "5 or more groups"),
    ],
)
def test_a_degenerate_corpus_gets_a_plain_reason_and_no_nan(rows, reason, fitted):
    result = calibrate_judge(rows, BINARY, cuts=(0.5,), cuts_were_fitted=fitted)
    json.dumps(asdict(result), allow_nan=False)
    assert result.band == "none"
    assert reason in result.why


@pytest.mark.parametrize(
    ("row", "cuts", "message"),
    [
        (LabelledRow(0.5, {"a": 6}, "g"), None, "label 6 is not on the scale"),
        (LabelledRow(float("nan"), {"a": 1}, "g"), None, "score must be a number"),
        (LabelledRow(0.5, {"a": 1}, "g", weight=0), None, "weight must be above 0"),
        (LabelledRow(0.5, {"a": 1}, "g"), (0.5,), "need 4 cut"),
        (LabelledRow(0.5, {"a": 1}, "g"), (0.4, 0.3, 0.5, 0.6), "rising order"),
    ],
)
def test_bad_input_is_refused(row, cuts, message):
    with pytest.raises(UsageError, match=message):
        calibrate_judge([row], FIVE, cuts=cuts)
