"""Where a cheap judge should hand over to a strong one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from calibrant.core.errors import UsageError
from calibrant.core.figures import Figure
from calibrant.stats.agreement import kappa_of_means, kappa_terms, weighted_kappa
from calibrant.stats.corpus import LabelledColumns, LabelledRow
from calibrant.stats.cuts import can_fit, point_between
from calibrant.stats.resampling import MIN_GROUPS, Floats, Ints, Mask, group_folds
from calibrant.stats.scale import Scale

Bounds = tuple[float, float]

CURVE_BUDGETS = tuple(tenths / 10 for tenths in range(11))
_MAX_STEPS = 50  # A finer search fits the noise.


@dataclass(frozen=True)
class EscalationPoint:
    budget: float
    """The largest share of all rows that may go to the strong judge."""
    bounds: Bounds | None
    """Escalate where low <= cheap score <= high. Fitted on the development rows; None means never."""
    kappa: Figure
    """Cross-validated over all rows."""
    strong_share: float
    """The share escalated in that cross-validation. On unseen rows it can pass the budget a little."""


@dataclass(frozen=True)
class EscalationFit:
    n: int
    chosen: EscalationPoint
    curve: tuple[EscalationPoint, ...]
    kappa_cheap: Figure
    kappa_strong: Figure
    """Each judge taking every row that the checks left."""
    escalated: tuple[bool | None, ...] = field(default=(), repr=False)
    """For each row given, whether cross-validation at the chosen budget escalated it. None if left out."""


def fit_escalation(
    rows: Sequence[LabelledRow],
    strong_scores: Sequence[float | None],
    scale: Scale,
    budget: float,
    cuts: Sequence[float] | None = None,
) -> EscalationFit:
    """The bounds with the best kappa within a budget of strong calls, and that kappa at other budgets.

    `rows` carry the cheap judge's scores. A row that a check decided is never escalated and needs no
    strong score; any other row without both scores is left out. Labels come from scores alone:
    `at_least` floors are ignored, so calibrate the finished judge for its band.
    """
    if not 0 <= budget <= 1:
        raise UsageError(f"The budget of strong calls is a share of rows from 0 to 1, not {budget}.")
    cuts = cuts or scale.default_cuts
    scale.check_cuts(cuts)
    rows = [replace(row, under_floor=False) for row in rows]
    pairs = {
        index: (row, replace(row, score=score) if row.decided_by_judge else row)
        for index, (row, score) in enumerate(zip(rows, strong_scores, strict=True))
        if row.is_comparable and (score is not None or not row.decided_by_judge)
    }
    corpus = LabelledColumns.of([cheap for cheap, _ in pairs.values()], scale)
    if not can_fit(corpus[~corpus.held_out]):
        raise UsageError(
            f"Fitting an escalation needs rows that both judges scored in {MIN_GROUPS} or more groups, "
            "and two or more labels."
        )
    cheap = corpus.judge_labels(cuts, scale)
    strong = LabelledColumns.of([strong for _, strong in pairs.values()], scale).judge_labels(cuts, scale)

    def search(part: Mask) -> _Candidates:
        return _Candidates.of(corpus[part], cheap[part], strong[part])

    development = search(~corpus.held_out)
    folds = [(fold, search(~fold)) for fold in group_folds(corpus.groups, seed=0)]

    def cross_validated(budget: float) -> Mask:
        escalated = np.zeros(len(corpus), dtype=bool)
        for fold, candidates in folds:
            if bounds := candidates.best_within(budget):
                escalated |= fold & corpus.follows_cuts & (bounds[0] <= corpus.scores) & (corpus.scores <= bounds[1])
        return escalated

    def point(budget: float) -> EscalationPoint:
        escalated = cross_validated(budget)
        kappa = weighted_kappa(corpus.human, np.where(escalated, strong, cheap), corpus.groups)
        return EscalationPoint(budget, development.best_within(budget), kappa, float(escalated.mean()))

    routes = dict(zip(pairs, cross_validated(budget).tolist(), strict=True))
    return EscalationFit(
        n=len(corpus),
        chosen=point(budget),
        curve=tuple(map(point, CURVE_BUDGETS)),
        kappa_cheap=weighted_kappa(corpus.human, cheap, corpus.groups),
        kappa_strong=weighted_kappa(corpus.human, strong, corpus.groups),
        escalated=tuple(map(routes.get, range(len(rows)))),
    )


@dataclass(frozen=True)
class _Candidates:
    """Every pair of edges, with the kappa and the share of rows of escalating between them."""

    bounds: Floats
    kappas: Floats
    shares: Floats

    @classmethod
    def of(cls, corpus: LabelledColumns, cheap: Ints, strong: Ints) -> "_Candidates":
        open_rows = corpus.follows_cuts
        edges = _edges(corpus.scores[open_rows])
        steps = np.searchsorted(edges[1:-1], corpus.scores[open_rows], side="right")
        cheap_terms = kappa_terms(corpus.human, cheap)
        # The last column counts the rows, so one running sum gives both kappa and cost.
        changes = np.column_stack([kappa_terms(corpus.human, strong) - cheap_terms, np.ones(len(corpus))])
        below_edge = np.zeros((len(edges), changes.shape[1]))
        np.add.at(below_edge, steps + 1, changes[open_rows])
        below_edge = below_edge.cumsum(axis=0) / len(corpus)
        low, high = np.triu_indices(len(edges))
        between = below_edge[high] - below_edge[low]
        kappas = kappa_of_means(cheap_terms.mean(axis=0) + between[:, :-1])
        return cls(np.column_stack([edges[low], edges[high]]), kappas, between[:, -1])

    def best_within(self, budget: float) -> Bounds | None:
        kappas = np.where(self.shares <= budget + 1e-9, self.kappas, -np.inf)
        best = np.lexsort((self.shares, -kappas))[0]
        return (float(self.bounds[best, 0]), float(self.bounds[best, 1])) if self.shares[best] else None


def _edges(scores: Floats) -> Floats:
    """0, 1, and points between neighbouring scores that part the rows into about equal steps."""
    levels, counts = np.unique(scores, return_counts=True)
    step_of_level = (np.cumsum(counts) - counts) * _MAX_STEPS // len(scores)
    gaps = list(pairwise(levels.tolist()))
    return np.array([0.0, *(point_between(*gaps[gap]) for gap in np.flatnonzero(np.diff(step_of_level))), 1.0])
