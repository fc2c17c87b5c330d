"""A judge's results on labelled rows, as the columns that learners take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibrant.calibration.comparison import CalibrationSet
from calibrant.core.result import NO_FEATURES, Features, Result
from calibrant.metrics.alignable import Alignable
from calibrant.metrics.metric import Metric
from calibrant.metrics.weights import inputs
from calibrant.stats.agreement import plain_kappa
from calibrant.stats.corpus import LabelledColumns, LabelledRow
from calibrant.stats.cuts import can_fit
from calibrant.stats.learners import LinearLearner, folds_within
from calibrant.stats.resampling import Ints, Mask


@dataclass(frozen=True)
class Judged:
    """Each column has an entry for every row of the dataset. Those that are not `scored` mean nothing."""

    dataset: CalibrationSet
    metric: Metric | None
    results: Sequence[Result | None]

    @cached_property
    def rows(self) -> list[LabelledRow]:
        return self.dataset.labelled(self.results, self.metric)

    @cached_property
    def scored(self) -> Mask:
        return np.array([row.is_comparable for row in self.rows])

    @cached_property
    def corpus(self) -> LabelledColumns:
        return LabelledColumns.of([replace(row, score=row.score or 0.0) for row in self.rows], self.dataset.scale)

    @cached_property
    def labels(self) -> Ints:
        """As the metric runs."""
        scale, cuts = self.dataset.scale, self.metric and self.metric.cuts
        if self.metric and scale.is_binary:
            return scale.low + np.array([bool(row.passed) for row in self.rows], dtype=np.int64)
        return self.corpus.judge_labels(cuts or scale.default_cuts, scale)

    @cached_property
    def weighable(self) -> tuple[list[str], list[str]]:
        """The criteria, and the members of a panel."""
        judges = dict.fromkeys(name for each in self._features for name in each.judges)
        return list(self.metric.floors if self.metric else ()), list(judges)

    @cached_property
    def _features(self) -> list[Features]:
        return [NO_FEATURES if each is None else each.features for each in self.results]

    def weights_learner(self) -> LinearLearner:
        def values(features: Features, score: float) -> list[float]:
            return inputs(features, score if features.unweighted is None else features.unweighted, *self.weighable)

        judged = self.scored & np.array([row.decided_by_judge for row in self.rows])
        features = np.array([*map(values, self._features, self.corpus.scores)])
        # Meeting a criterion must never count against a row. Recorded dimensions may run either way.
        return LinearLearner(self.corpus, self.dataset.scale, features, judged, non_negative=self.metric is not None)

    def head_learner(self) -> LinearLearner:
        states = [each.state for each in self._features]
        blank = [0.0] * max(map(len, states))
        has_state = self.scored & np.array([len(each) > 0 for each in states])
        return LinearLearner(self.corpus, self.dataset.scale, np.array([each or blank for each in states]), has_state)


def unflattered(dataset: CalibrationSet, metric: Metric, results: Sequence[Result]) -> list[Result]:
    """Weights would flatter themselves on the rows that they were fitted on, so cross-validation stands in there.

    Weights that do worse than it, being stale or edited, borrow nothing from it.
    """
    judged = Judged(dataset, metric, results)
    corpus, learner = judged.corpus, judged.weights_learner()
    development = learner.has_features & ~corpus.held_out
    if not (isinstance(metric, Alignable) and metric.weights and can_fit(corpus[development])):
        return list(results)
    scores = corpus.scores.copy()
    for fold in folds_within(development, corpus.groups):
        scores[fold] = learner.scores(development & ~fold)[fold]
    refitted = [
        replace(each, score=float(score), status="pass" if score >= metric.threshold and not floor else "fail")
        if is_refitted
        else each
        for each, score, floor, is_refitted in zip(results, scores, corpus.under_floor, development, strict=True)
    ]
    human = corpus.human[development]
    return min(
        refitted, list(results), key=lambda each: plain_kappa(human, Judged(dataset, metric, each).labels[development])
    )
