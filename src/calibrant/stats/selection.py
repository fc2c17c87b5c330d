"""Choosing among ways to align a judge, and measuring the choice on rows that did not make it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrant.core.figures import Figure
from calibrant.stats.agreement import kappa_of_means, kappa_terms, plain_kappa
from calibrant.stats.cuts import MIN_GAIN
from calibrant.stats.learners import Learner, folds_within
from calibrant.stats.rates import t_score
from calibrant.stats.resampling import MIN_GROUPS, Floats, Groups, Ints, Mask, group_numbers

RISK = 0.05
"""The chance of keeping any change where none helps. The steps share it, and so do the candidates of a step."""

_REPEATS = 2
_CURVE_SHARES = (0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True, eq=False)
class Candidate:
    steps: tuple[str, ...]
    """The first is the step that proposed it."""
    learner: Learner
    rows: Mask
    """The rows that can measure it: it has a score for them, and was not drawn from them."""
    lengthens_prompt: bool = False


@dataclass(frozen=True)
class Gain:
    value: float
    error: float
    groups: int

    def reach(self, risk: float) -> float:
        return t_score(risk, self.groups) * self.error

    def exceeds(self, noise: float) -> bool:
        return self.value > max(MIN_GAIN, noise)

    @property
    def figure(self) -> Figure:
        return Figure(self.value, (self.value - self.reach(0.025), self.value + self.reach(0.025)))


def kappa_gain(after: Floats, before: Floats, groups: Groups) -> Gain:
    """The difference of two kappas on the same rows, from their `kappa_terms`, with its jackknife error by group."""
    numbers = group_numbers(groups)
    sizes = np.bincount(numbers)

    def kappas(terms: Floats) -> Floats:
        """On all rows, then without each group."""
        sums = np.column_stack([np.bincount(numbers, column) for column in terms.T])
        left = np.vstack([sums.sum(axis=0), sums.sum(axis=0) - sums])
        return kappa_of_means(left / np.maximum(1, len(numbers) - np.append(0, sizes))[:, None])

    value, *others = kappas(after) - kappas(before)
    return Gain(float(value), math.sqrt((len(sizes) - 1) * np.var(others)), max(2, len(sizes)))


@dataclass(frozen=True)
class Selection:
    """All of its work is within `development`: the labels of other rows are never read."""

    candidates: Sequence[Candidate]
    """From the cheapest up."""
    baseline: Ints
    human: Ints
    groups: Ints
    development: Mask
    steps: int
    """How many steps share the risk."""

    @cached_property
    def gains(self) -> dict[Candidate, Gain]:
        """Over the baseline, cross-validated. These figures make the choice, so the best of them flatters."""
        return {each: self._gain(each, None, self._terms, self.development) for each in self._terms if each}

    @cached_property
    def best(self) -> Candidate | None:
        return self._choose(self._terms, self.development)

    @cached_property
    def nested(self) -> tuple[Ints, Mask, Mask]:
        """Each row's label once the whole choice is made without its fold; where that chose a change; and the rows
        that can measure all that was chosen."""
        labels, changed = self.baseline.copy(), np.zeros_like(self.development)
        measuring = self.development & self.best.rows if self.best else self.development
        for fold in folds_within(self.development, self.groups):
            others = self.development & ~fold
            if chosen := self._choose(self._cross_validated(others), others):
                labels[fold] = chosen.learner.labels(others & chosen.rows)[fold]
                changed, measuring = changed | fold, measuring & chosen.rows
        return labels, changed, measuring

    @cached_property
    def kept(self) -> Candidate | None:
        """The best, unless choosing in that way gains nothing on the rows that had no say."""
        if self.best is None:
            return None
        labels, _, rows = self.nested
        human = self.human[rows]
        return self.best if plain_kappa(human, labels[rows]) > plain_kappa(human, self.baseline[rows]) else None

    def out_of_fold(self, candidate: Candidate, rows: Mask, seed: int = 0, share: float = 1.0) -> Ints:
        """Labels for `rows`, each from a fit on that share of the other folds' groups."""
        labels = self.baseline.copy()
        turn = np.random.default_rng(seed).permutation(self.groups.max() + 1)[self.groups]
        for fold in folds_within(rows, self.groups, seed):
            others = rows & ~fold
            labels[fold] = candidate.learner.labels(others & (turn <= np.quantile(turn[others], share)))[fold]
        return labels

    def curve(self, candidate: Candidate) -> list[tuple[int, float]]:
        """The cross-validated kappa against the number of labels that each fit had."""
        rows = self.development & candidate.rows
        most = rows.sum() * (1 - 1 / len(folds_within(rows, self.groups)))

        def kappa(share: float) -> float:
            attempts = (self.out_of_fold(candidate, rows, seed, share)[rows] for seed in range(2 * _REPEATS))
            return float(np.mean([plain_kappa(self.human[rows], each) for each in attempts]))

        return [(round(share * most), kappa(share)) for share in _CURVE_SHARES]

    def risk_of(self, candidate: Candidate) -> float:
        return RISK / self.steps / sum(each.steps[0] == candidate.steps[0] for each in self.candidates)

    @cached_property
    def _terms(self) -> dict[Candidate | None, Floats]:
        return self._cross_validated(self.development)

    def _cross_validated(self, rows: Mask) -> dict[Candidate | None, Floats]:
        """The `kappa_terms` of each candidate that enough groups can measure, and under None, the baseline's."""
        terms: dict[Candidate | None, Floats] = {None: kappa_terms(self.human, self.baseline)}
        for each in self.candidates:
            if len(np.unique(self.groups[own := rows & each.rows])) >= MIN_GROUPS:
                attempts = (self.out_of_fold(each, own, seed) for seed in range(_REPEATS))
                terms[each] = np.mean([kappa_terms(self.human, labels) for labels in attempts], axis=0)
        return terms

    def _choose(self, terms: dict[Candidate | None, Floats], rows: Mask) -> Candidate | None:
        """A candidate must beat the baseline beyond noise. To displace a cheaper one takes a standard error more,
        or as much again if it makes every request longer."""
        best = None
        for each in filter(None, terms):
            risk, first, over = (
                self.risk_of(each),
                self._gain(each, None, terms, rows),
                self._gain(each, best, terms, rows),
            )
            if first.exceeds(first.reach(risk)) and over.exceeds(
                over.reach(risk) if each.lengthens_prompt else over.error
            ):
                best = each
        return best

    def _gain(self, one: Candidate, rival: Candidate | None, terms: dict[Candidate | None, Floats], rows: Mask) -> Gain:
        shared = rows & one.rows & (rival or one).rows
        return kappa_gain(terms[one][shared], terms[rival][shared], self.groups[shared])
