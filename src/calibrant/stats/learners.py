"""Ways to turn a judge's answers into labels, each fitted on some rows and applied to all."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from calibrant.stats.corpus import LabelledColumns
from calibrant.stats.cuts import fit_cuts
from calibrant.stats.linear import fit_linear, predict
from calibrant.stats.resampling import Floats, Ints, Mask, group_folds
from calibrant.stats.scale import Cuts, Scale


class Learner(Protocol):
    def labels(self, training: Mask) -> Ints:
        """Every row's label, after a fit on the `training` rows."""


@dataclass(frozen=True)
class Unfitted:
    given: Ints

    def labels(self, training: Mask) -> Ints:
        return self.given


@dataclass(frozen=True)
class CutsLearner:
    corpus: LabelledColumns
    scale: Scale

    def fit(self, training: Mask) -> Cuts:
        return fit_cuts(self.corpus[training], self.scale)

    def labels(self, training: Mask) -> Ints:
        return self.corpus.judge_labels(self.fit(training), self.scale)


@dataclass(frozen=True)
class LinearLearner:
    corpus: LabelledColumns
    scale: Scale
    features: Floats
    has_features: Mask
    """Any other row keeps its score."""
    non_negative: bool = False

    def fit(self, training: Mask) -> Floats:
        rows = training & self.has_features
        if not rows.any():
            return np.append(np.zeros(self.features.shape[1]), 0.5)
        return fit_linear(self.features[rows], self.corpus.human[rows], self.scale, non_negative=self.non_negative)

    def scores(self, training: Mask) -> Floats:
        return np.where(self.has_features, predict(self.fit(training), self.features), self.corpus.scores)

    def labels(self, training: Mask) -> Ints:
        return replace(self.corpus, scores=self.scores(training)).judge_labels(self.scale.default_cuts, self.scale)


def folds_within(rows: Mask, groups: Ints, seed: int = 0) -> list[Mask]:
    """The test rows of each fold, among `rows` alone."""
    places = np.flatnonzero(rows)
    return [np.isin(np.arange(len(rows)), places[fold]) for fold in group_folds(groups[rows], seed)]
