import math
from itertools import combinations_with_replacement

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from calibrant.core.errors import UsageError
from calibrant.stats.agreement import plain_kappa
from calibrant.stats.corpus import LabelledColumns, LabelledRow, apply_cuts
from calibrant.stats.cuts import cross_validated_labels, fit_cuts
from calibrant.stats.scale import Scale

BINARY, FOUR = Scale.of(0, 1), Scale.of(1, 4)


def corpus_of(rows, scale):
    labelled = [
        LabelledRow(score, {"a": label}, str(number), decided_by_judge=judged)
        for number, (score, label, judged) in enumerate(rows)
    ]
    return LabelledColumns.of(labelled, scale)


@pytest.mark.parametrize(("low", "high", "pass_label"), [(0, 1, 1), (1, 4, 3), (1, 5, 4), (0, 10, 6)])
def test_by_default_halves_round_up_and_the_upper_labels_pass(low, high, pass_label):
    scale = Scale.of(low, high)
    points = [quarter / 4 for quarter in range(4 * low, 4 * high + 1)]
    scores = [(point - low) / (high - low) for point in points]
    nearest = [math.floor(point + 0.5) for point in points]
    assert list(map(scale.label, scores)) == apply_cuts(scores, scale.default_cuts, scale).tolist() == nearest
    assert scale.label(scale.threshold()) == scale.pass_label == pass_label


@pytest.mark.parametrize("arguments", [(5, 1), (1, 1), (1, 5, 1), (1, 5, 6)])
def test_an_impossible_scale_is_refused(arguments):
    with pytest.raises(UsageError):
        Scale.of(*arguments)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from([0, 0.3, 0.6, 0.9]), st.integers(1, 4), st.booleans()), min_size=4))
def test_fitted_cuts_equal_the_best_of_an_exhaustive_search(rows):
    corpus = corpus_of(rows, FOUR)
    best = max(
        plain_kappa(corpus.human, corpus.judge_labels(cuts, FOUR))
        for cuts in combinations_with_replacement([0, 0.2, 0.5, 0.8, 1], 3)
    )
    assume(best > 0)
    cuts = fit_cuts(corpus, FOUR)
    FOUR.check_cuts(cuts)
    assert plain_kappa(corpus.human, corpus.judge_labels(cuts, FOUR)) == pytest.approx(best)


def test_rows_that_a_check_decided_keep_their_label():
    corpus = corpus_of([(0.7, 0, True), (0.9, 1, True), (0.75, 1, False)], BINARY)
    assert fit_cuts(corpus, BINARY) == (0.8,)
    assert corpus.judge_labels((0.8,), BINARY).tolist() == [0, 1, 1]


def test_a_perfect_score_passes_but_need_not_earn_the_top_label():
    cuts = fit_cuts(corpus_of([(0, 1, True), (1, 2, True)] * 3, FOUR), FOUR)
    assert FOUR.label(1, cuts) == FOUR.pass_label


def test_a_cut_between_close_scores_still_parts_them():
    (cut,) = fit_cuts(corpus_of([(0.999991, 0, True), (0.999993, 1, True)], BINARY), BINARY)
    assert 0.999991 < cut <= 0.999993


def test_cross_validation_does_not_let_a_group_see_its_own_labels():
    rows = [LabelledRow(score, {"a": int(score > 0.5)}, f"{score}{n}") for score in (0, 1) for n in range(10)]
    corpus = LabelledColumns.of(rows + [LabelledRow(0.1, {"a": 1}, "odd")] * 5, BINARY)
    assert corpus.judge_labels(fit_cuts(corpus, BINARY), BINARY)[-5:].all()
    assert not cross_validated_labels(corpus, BINARY)[-5:].any()
