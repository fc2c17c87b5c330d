from collections import Counter

import pytest

from calibrant.core.errors import UsageError
from calibrant.stats.sampling import assign_holdout, stratified_sample

GROUPS = [f"g{number}" for number in range(200)]
LABELS = [int(number % 10 > 0) for number in range(200)]


def held_by_label(held_out):
    return Counter(label for group, label in zip(GROUPS, LABELS, strict=True) if held_out[group])


def test_a_fifth_of_each_label_is_held_out_whatever_the_order():
    held_out = assign_holdout(GROUPS, LABELS)
    assert held_by_label(held_out) == {0: 4, 1: 36}
    assert assign_holdout(GROUPS[::-1], LABELS[::-1]) == held_out


def test_the_share_counts_rows_and_not_groups():
    groups = [group for number, group in enumerate(GROUPS) for _ in range(1 + number % 7)]
    held_out = assign_holdout(groups, [0] * len(groups))
    assert sum(held_out[group] for group in groups) == pytest.approx(len(groups) / 5, abs=4)


def test_a_corpus_that_grows_row_by_row_keeps_its_sides_and_its_share():
    held_out = {}
    for size in range(1, 201):
        earlier, held_out = held_out, assign_holdout(GROUPS[:size], LABELS[:size], held_out)
        assert earlier.items() <= held_out.items()
    assert held_by_label(held_out) == pytest.approx({0: 4, 1: 36}, abs=1)


def test_relabelled_and_removed_groups_keep_their_side():
    earlier = assign_holdout(GROUPS, LABELS)
    assert assign_holdout(GROUPS[:50], [3] * 50, earlier) == earlier


STRATA = {f"r{n}": "rare" if n < 5 else "failed" if n < 100 else "passed" for n in range(1000)}


def test_rare_strata_are_over_represented_and_weighted_back():
    weights = stratified_sample(STRATA, 55)
    assert Counter(STRATA[row] for row in weights) == {"rare": 5, "failed": 25, "passed": 25}
    for stratum, size in Counter(STRATA.values()).items():
        assert sum(weight for row, weight in weights.items() if STRATA[row] == stratum) == pytest.approx(size)


def test_a_larger_sample_keeps_the_earlier_picks_and_a_new_seed_does_not():
    picks = stratified_sample(STRATA, 50).keys()
    assert picks < stratified_sample(dict(reversed(STRATA.items())), 120).keys()
    assert picks != stratified_sample(STRATA, 50, seed=1).keys()


def test_a_small_dataset_is_taken_whole():
    assert stratified_sample({"a": "x", "b": "y"}, 50) == {"a": 1, "b": 1}


def test_more_strata_than_rows_are_refused():
    with pytest.raises(UsageError, match="cannot cover 3 strata"):
        stratified_sample(STRATA, 2)
