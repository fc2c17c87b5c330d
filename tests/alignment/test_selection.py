import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import RidgeCV

from calibrant.stats.agreement import kappa_terms, plain_kappa
from calibrant.stats.corpus import LabelledColumns, LabelledRow
from calibrant.stats.learners import CutsLearner, LinearLearner, Unfitted
from calibrant.stats.linear import ridge
from calibrant.stats.scale import Scale
from calibrant.stats.selection import Candidate, Selection, kappa_gain

SCALE = Scale.of(0, 1)


@pytest.mark.parametrize("shape", [(40, 200), (200, 4)])
def test_the_ridge_is_scikit_learns(shape):
    dice = np.random.default_rng(0)
    features = dice.normal(size=shape)
    target = features[:, :3].sum(axis=1) + dice.normal(size=shape[0])
    features, target = features - features.mean(axis=0), target - target.mean()
    theirs = RidgeCV(shape[1] * np.logspace(-2, 3, 11), store_cv_results=True).fit(features, target)
    weights, left_out = ridge(features, target)
    assert weights == pytest.approx(theirs.coef_, abs=1e-8)
    assert ((target - left_out) ** 2).mean() == pytest.approx(-theirs.best_score_)


@given(st.integers(0, 1000))
def test_a_gain_is_the_difference_of_two_kappas_and_copies_in_a_group_add_no_certainty(seed):
    human, after, before = np.random.default_rng(seed).integers(1, 6, (3, 30))
    terms = [kappa_terms(human, each) for each in (after, before)]
    once, twice = (
        kappa_gain(*terms, np.arange(30)),
        kappa_gain(*(np.tile(e, (2, 1)) for e in terms), np.arange(60) % 30),
    )
    assert once.value == pytest.approx(plain_kappa(human, after) - plain_kappa(human, before))
    assert (twice.value, twice.error) == pytest.approx((once.value, once.error))


def selection(seed, flip_held_out=False, helps=False):
    """Every candidate is as good as the baseline, with luck of its own."""
    dice, size = np.random.default_rng(seed), 150
    human, held_out = dice.integers(2, size=size), np.arange(size) % 5 == 0

    def columns(noise=0.74):
        scores = 1 / (1 + np.exp(-(human - 0.5 + dice.normal(0, noise, size))))
        labels = np.where(held_out & flip_held_out, 1 - human, human)
        return LabelledColumns.of(
            [LabelledRow(s, {"a": h}, str(n)) for n, (s, h) in enumerate(zip(scores, labels, strict=True))], SCALE
        )

    base, rows = columns(), np.ones(size, dtype=bool)
    features = np.column_stack([columns(0.2).scores if helps else base.scores, dice.random((size, 3))])
    candidates = [
        Candidate(("cuts",), CutsLearner(base, SCALE), rows),
        Candidate(("weights",), LinearLearner(base, SCALE, features, rows), rows),
    ]
    candidates += [
        Candidate(("examples",), Unfitted(columns().judge_labels([0.5], SCALE)), rows, True) for _ in range(3)
    ]
    return Selection(candidates, base.judge_labels([0.5], SCALE), base.human, base.groups, ~held_out, 3)


def test_luck_is_seldom_kept():
    assert sum(selection(seed).kept is not None for seed in range(100)) <= 5


def test_a_real_gain_is_kept_and_held_out_labels_change_nothing():
    one, other = selection(0, helps=True), selection(0, helps=True, flip_held_out=True)
    assert one.kept.steps == other.kept.steps == ("weights",)
    assert (one.nested[0] == other.nested[0]).all()
    assert one.curve(one.kept) == other.curve(other.kept)
