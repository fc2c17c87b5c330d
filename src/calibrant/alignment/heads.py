"""Training a head on the hidden states that a blank one collected."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from calibrant.core.case import Case
from calibrant.metrics.alignable import Alignable, request_digest
from calibrant.metrics.head import Head, marks_of
from calibrant.project.workspace import BoundMetric
from calibrant.runs.passes import Passes
from calibrant.stats.learners import LinearLearner, folds_within
from calibrant.stats.resampling import Mask


def train_head(passes: Passes, blank: BoundMetric, learner: LinearLearner, cases: Sequence[Case], rows: Mask) -> Head:
    """One model on all the `rows`, for new ones; and one without each fold, for the rows of that fold."""
    assert isinstance(blank.metric, Alignable)
    assert blank.metric.trained_head
    rows = rows & learner.has_features
    folds = folds_within(rows, learner.corpus.groups)
    models = [learner.fit(rows), *(learner.fit(rows & ~fold) for fold in folds)]
    return replace(
        blank.metric.trained_head,
        wording=blank.metric.judge_wording,
        request=request_digest(passes.runner(blank).scorers[0].probe_requests()[0]),
        models=np.array(models, dtype=np.float32),
        model_of={
            mark: number
            for number, fold in enumerate(folds, 1)
            for case in compress(cases, fold)
            for mark in marks_of(case)
        },
    )
