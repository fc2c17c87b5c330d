import krippendorff
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn import metrics

from calibrant.stats.agreement import confusion_matrix, missed_failures, spearman, weighted_kappa
from calibrant.stats.annotators import annotator_agreement
from calibrant.stats.corpus import human_label
from calibrant.stats.scale import Scale

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
FIVE = Scale.of(1, 5)
label = st.integers(1, 5)
label_pairs = st.lists(st.tuples(label, label), min_size=2, max_size=30)


@quick
@given(label_pairs)
def test_kappa_and_confusion_equal_scikit_learn(pairs):
    human, judged = zip(*pairs, strict=True)
    assume(len(set(human)) > 1)
    whole_scale = list(FIVE.labels)
    expected = metrics.cohen_kappa_score(human, judged, labels=whole_scale, weights="quadratic")
    assert weighted_kappa(human, judged).value == pytest.approx(expected, abs=1e-9)
    expected_table = metrics.confusion_matrix(human, judged, labels=whole_scale)
    assert np.array_equal(confusion_matrix(human, judged, FIVE), expected_table)


@quick
@given(label_pairs)
def test_spearman_equals_scipy(pairs):
    human, scores = zip(*pairs, strict=True)
    assume(len(set(human)) > 1 and len(set(scores)) > 1)
    assert spearman(human, scores).value == pytest.approx(spearmanr(human, scores).statistic, abs=1e-9)


@quick
@given(st.lists(st.dictionaries(st.sampled_from("abcd"), label), min_size=2, max_size=15))
def test_alpha_equals_krippendorff_with_missing_labels(rows):
    assume(len({value for row in rows if len(row) > 1 for value in row.values()}) > 1)
    table = [[row.get(name, np.nan) for row in rows] for name in "abcd"]
    expected = krippendorff.alpha(table, level_of_measurement="ordinal", value_domain=list(FIVE.labels))
    assert annotator_agreement(rows).alpha.value == pytest.approx(expected, abs=1e-9)


def test_the_first_two_annotators_are_taken_in_number_order():
    agreement = annotator_agreement([{"a10": 5, "a2": 1, "a3": 1}, {"a10": 1, "a2": 5, "a3": 5}, {"a1": 3}])
    assert (agreement.kappa.value, agreement.rows) == (1, 2)


@pytest.mark.parametrize(
    ("figure", "reason"),
    [
        (weighted_kappa([], []), "No row"),
        (weighted_kappa([1, 1], [0, 1]), "People gave every row the same"),
        (spearman([], []), "No row"),
        (spearman([1, 1], [0.2, 0.5]), "People gave every row the same"),
        (spearman([0, 1], [0.5, 0.5]), "judge gave every row the same"),
        (missed_failures([True], [True]), "People failed no row"),
        (annotator_agreement([{"a": 1}, {}]).alpha, "two annotators"),
        (annotator_agreement([{"a": 1, "b": 1}] * 3).alpha, "same label"),
        (annotator_agreement([{"a": 1, "b": 1, "c": 2}]).kappa, "same label"),
    ],
)
def test_an_undefined_figure_says_why(figure, reason):
    assert figure.value is None
    assert reason in figure.note


def test_a_constant_judge_agrees_by_chance_alone():
    kappa = weighted_kappa([1, 2, 3], [2, 2, 2])
    assert kappa.value == 0
    assert "judge gave every row the same" in kappa.note


def test_copies_within_a_group_do_not_narrow_the_interval():
    human, judged = np.arange(40) % 2, (np.arange(40) % 2) ^ (np.arange(40) < 6)
    once = weighted_kappa(human, judged, np.arange(40))
    copied = weighted_kappa(np.tile(human, 5), np.tile(judged, 5), np.tile(np.arange(40), 5))
    independent = weighted_kappa(np.tile(human, 5), np.tile(judged, 5), np.arange(200))
    assert copied == once
    assert once.interval[0] < once.lower_bound < independent.lower_bound < once.value < once.interval[1]


def test_too_few_groups_give_no_interval():
    kappa = weighted_kappa([0, 1] * 20, [0, 1] * 20, ["a", "b"] * 20)
    assert (kappa.value, kappa.interval) == (1, None)


def test_missed_failures_are_a_share_of_human_failures():
    assert missed_failures([False] * 4 + [True], [True, False, False, False, False]).value == 0.25


def test_the_human_label_is_adjudicated_or_the_lower_median():
    assert [human_label([5, 2, 4, 1]), human_label([1, 1], adjudicated=0), human_label([])] == [2, 0, None]
