"""One judge against one corpus: every figure of a calibration, and its band."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from calibrant.core.figures import Figure, exceeds
from calibrant.core.lock import BANDS, Band
from calibrant.stats.agreement import confusion_matrix, missed_failures, plain_kappa, spearman, weighted_kappa
from calibrant.stats.annotators import AnnotatorAgreement, annotator_agreement
from calibrant.stats.bands import BandInputs, decide_band
from calibrant.stats.corpus import LabelledColumns, LabelledRow
from calibrant.stats.correction import JudgeAccuracy, judge_accuracy
from calibrant.stats.cuts import can_fit, cross_validated_labels, cuts_worth_keeping
from calibrant.stats.resampling import BOUND_RISK, MIN_GROUPS, Floats, Ints, Mask
from calibrant.stats.rolling import AgreementBaseline, agreement_baseline
from calibrant.stats.scale import Cuts, Scale

_Column = TypeVar("_Column", Ints, Mask)


@dataclass(frozen=True)
class Calibration:
    """What the metric is worth as it runs today. Only `kappa_fitted` and `better_cuts` look ahead."""

    n: int
    """The rows with both a score and a human label."""
    annotators: AnnotatorAgreement
    kappa: Figure
    """On all rows with the cuts as they stand, cross-validated if those were fitted."""
    kappa_fitted: Figure
    """On all rows with cuts fitted afresh, cross-validated."""
    kappa_holdout: Figure
    kappa_pass_fail: Figure | None
    """Of the metric's real verdicts; None for recorded scores."""
    kappa_judged: Figure
    """Without the rows that checks decided."""
    spearman: Figure
    missed_failures: Figure
    confusion: tuple[tuple[int, ...], ...]
    judge_labels: tuple[int | None, ...]
    """The label behind `kappa` for each row given, for slices and lists of disagreements."""
    better_cuts: Cuts | None
    """Cuts fitted on the development rows, if they are new and cross-validation there favours them."""
    band: Band
    why: str
    more_labels: int | None
    accuracy: JudgeAccuracy | None
    """Kept in the lock, to correct later runs' pass rates."""
    baseline: AgreementBaseline | None
    """Kept in the lock, to compare live agreement with."""
    measurements: int = 1
    """The most measurements of one row that the kappas pool."""


def calibrate_judge(
    rows: Sequence[LabelledRow],
    scale: Scale,
    *,
    cuts: Sequence[float] | None = None,
    cuts_were_fitted: bool = False,
    tries: int = 1,
    objections: Sequence[str] = (),
) -> Calibration:
    """Measure a judge against people. The lower bound's risk is divided among the `tries` on these labels.

    The kappas pool each row's `earlier` measurements. Those can cost a band but never earn one, and they are
    left out if the judge now does clearly worse.

    To apply `better_cuts`, set the threshold to `scale.threshold(better_cuts)`, work out each row's
    `passed` again, and call this with those cuts and `cuts_were_fitted`. Such cuts would flatter
    themselves on the rows they came from, so cross-validation stands in for them on every figure but
    the held-out one.
    """
    if cuts:
        scale.check_cuts(cuts)
    corpus = LabelledColumns.of(rows, scale)
    comparable = [row for row in rows if row.is_comparable]
    latest = _Labelling(comparable, scale, cuts, cuts_were_fitted)
    human, human_passed, labels, passed = corpus.human, latest.human_passed, latest.labels, latest.passed
    annotators = annotator_agreement(row.labels for row in rows)
    evidence_of = partial(
        BandInputs,
        alpha=annotators.alpha,
        rows=len(corpus),
        rows_labelled_twice=sum(len(row.labels) >= 2 for row in comparable),
        unjudged=sum(row.score is None and row.human is not None for row in rows),
        rarer_side=int(min(human_passed.sum(), (~human_passed).sum())),
        objections=objections,
    )
    evidence = evidence_of(*latest.kappas(BOUND_RISK / tries))
    decision, measurements = decide_band(evidence), 1
    if any(row.earlier for row in comparable):
        draws = [replace(row, **outcome) for row in comparable for outcome in ({}, *row.earlier)]
        shares = np.array([1 / (1 + len(row.earlier)) for row in draws])
        pool = _Labelling(draws, scale, cuts, cuts_were_fitted)
        is_earlier = np.array([turn > 0 for row in comparable for turn in range(1 + len(row.earlier))])
        before = weighted_kappa(pool.corpus.human[is_earlier], pool.labels[is_earlier], shares=shares[is_earlier])
        if not (evidence.kappa.interval and exceeds(before.value, evidence.kappa.interval[1])):
            evidence = evidence_of(*pool.kappas(BOUND_RISK / tries, shares))
            alone = decide_band(evidence_of(*latest.kappas(BOUND_RISK)))
            alone = replace(alone, why=f"In the latest measurement alone: {alone.why}")
            decision = min(decide_band(evidence), alone, key=lambda each: BANDS.index(each.band))
            measurements += max(len(row.earlier) for row in comparable)

    development = ~corpus.held_out
    better_cuts = cuts_worth_keeping(corpus[development], latest.unfitted[development], scale)
    judged = np.array([row.decided_by_judge for row in comparable], dtype=bool)
    label_of_next_row = iter(labels.tolist())
    return Calibration(
        n=len(corpus),
        annotators=annotators,
        kappa=evidence.kappa,
        kappa_fitted=_TOO_LITTLE_TO_FIT
        if latest.refitted is None
        else weighted_kappa(human, latest.refitted, corpus.groups),
        kappa_holdout=evidence.kappa_holdout
        if corpus.held_out.any()
        else Figure.undefined("No scored row is held out."),
        kappa_pass_fail=evidence.kappa_pass_fail,
        kappa_judged=weighted_kappa(human[judged], labels[judged], corpus.groups[judged]),
        spearman=spearman(human, corpus.scores),
        missed_failures=missed_failures(human_passed, passed),
        confusion=confusion_matrix(human, labels, scale),
        judge_labels=tuple(next(label_of_next_row) if row.is_comparable else None for row in rows),
        better_cuts=None if better_cuts == tuple(cuts or ()) else better_cuts,
        band=decision.band,
        why=decision.why,
        more_labels=decision.more_labels,
        accuracy=judge_accuracy(
            human_passed.tolist(), passed.tolist(), corpus.weights.tolist(), corpus.groups.tolist()
        ),
        baseline=agreement_baseline(human, labels, corpus.weights, scale),
        measurements=measurements,
    )


class _Labelling:
    """The label and the verdict that the judge gives each comparable row."""

    def __init__(self, rows: Sequence[LabelledRow], scale: Scale, cuts: Sequence[float] | None, fitted: bool) -> None:
        self.corpus = corpus = LabelledColumns.of(rows, scale)
        self._scale = scale
        self.human_passed = corpus.human >= scale.pass_label
        self._has_verdicts = bool(rows) and all(row.passed is not None for row in rows)
        self._running = corpus.judge_labels(cuts or scale.default_cuts, scale)
        self.passed = _passes(self._running, corpus, scale)
        if self._has_verdicts:
            self.passed = np.array([row.passed for row in rows], dtype=bool)
        if scale.is_binary:
            self._running = scale.low + self.passed.astype(np.int64)
        self.labels = self.unfitted = self._running
        if cuts and fitted:
            self.unfitted = corpus.judge_labels(scale.default_cuts, scale)
            unflattered = self.unfitted if self.refitted is None else self.refitted
            self.labels = _less_flattering(corpus.human, unflattered, self._running)
            self.passed = _less_flattering(self.human_passed, _passes(unflattered, corpus, scale), self.passed)

    @cached_property
    def refitted(self) -> Ints | None:
        return cross_validated_labels(self.corpus, self._scale) if can_fit(self.corpus) else None

    def kappas(self, risk: float, shares: Floats | None = None) -> tuple[Figure, Figure, Figure | None]:
        """On all rows, on the held-out ones, and of the real verdicts."""
        corpus, held = self.corpus, self.corpus.held_out
        shares = np.ones(len(corpus)) if shares is None else shares
        return (
            weighted_kappa(corpus.human, self.labels, corpus.groups, shares=shares, risk=risk),
            weighted_kappa(corpus.human[held], self._running[held], corpus.groups[held], shares=shares[held]),
            weighted_kappa(self.human_passed, self.passed, shares=shares) if self._has_verdicts else None,
        )


_TOO_LITTLE_TO_FIT = Figure.undefined(
    f"Fitting cuts needs rows that the judge decided in {MIN_GROUPS} or more groups, and two or more labels."
)


def _passes(labels: Ints, corpus: LabelledColumns, scale: Scale) -> Mask:
    return (labels >= scale.pass_label) & ~corpus.under_floor


def _less_flattering(human: _Column, cross_validated: _Column, running: _Column) -> _Column:
    """Cross-validation vouches for fresh cuts. Stale or edited ones that do worse must not borrow from it."""
    if len(human) and plain_kappa(human, running) < plain_kappa(human, cross_validated):
        return running
    return cross_validated
