"""One judge against one corpus: every figure of a calibration, and its band."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from calibrant.stats.agreement import confusion_matrix, missed_failures, plain_kappa, spearman, weighted_kappa
from calibrant.stats.annotators import AnnotatorAgreement, annotator_agreement
from calibrant.stats.bands import Band, Evidence, decide_band
from calibrant.stats.corpus import Corpus, LabelledRow
from calibrant.stats.correction import JudgeAccuracy, judge_accuracy
from calibrant.stats.cuts import can_fit, cross_validated_labels, cuts_worth_keeping
from calibrant.stats.figures import Figure
from calibrant.stats.resampling import MIN_GROUPS, Ints, Mask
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


def calibrate_judge(
    rows: Sequence[LabelledRow],
    scale: Scale,
    *,
    cuts: Sequence[float] | None = None,
    cuts_were_fitted: bool = False,
    errors: int = 0,
) -> Calibration:
    """Measure a judge against people. `errors` counts the labelled rows that could not be judged.

    To apply `better_cuts`, set the threshold to `scale.threshold(better_cuts)`, work out each row's
    `passed` again, and call this with those cuts and `cuts_were_fitted`. Such cuts would flatter
    themselves on the rows they came from, so cross-validation stands in for them on every figure but
    the held-out one.
    """
    if cuts:
        scale.check_cuts(cuts)
    corpus = Corpus.of(rows, scale)
    comparable = [row for row in rows if row.is_comparable]
    human, human_passed = corpus.human, corpus.human >= scale.pass_label
    has_verdicts = bool(comparable) and all(row.passed is not None for row in comparable)

    running = corpus.judge_labels(cuts or scale.default_cuts, scale)
    passed = _passes(running, corpus, scale)
    if has_verdicts:
        passed = np.array([row.passed for row in comparable], dtype=bool)
    if scale.is_binary:
        running = scale.low + passed.astype(np.int64)

    refitted = cross_validated_labels(corpus, scale) if can_fit(corpus) else None
    labels, unfitted = running, running
    if cuts and cuts_were_fitted:
        unfitted = corpus.judge_labels(scale.default_cuts, scale)
        unflattered = unfitted if refitted is None else refitted
        labels = _less_flattering(human, unflattered, running)
        passed = _less_flattering(human_passed, _passes(unflattered, corpus, scale), passed)

    held, development = corpus.held_out, ~corpus.held_out
    better_cuts = cuts_worth_keeping(corpus[development], unfitted[development], scale)
    annotators = annotator_agreement(row.labels for row in rows)
    evidence = Evidence(
        alpha=annotators.alpha,
        kappa=weighted_kappa(human, labels, corpus.groups),
        kappa_holdout=weighted_kappa(human[held], running[held], corpus.groups[held]),
        kappa_pass_fail=weighted_kappa(human_passed, passed) if has_verdicts else None,
        rows=len(corpus),
        rows_labelled_twice=sum(len(row.labels) >= 2 for row in comparable),
        errors=errors,
    )
    decision = decide_band(evidence)
    judged = np.array([row.decided_by_judge for row in comparable], dtype=bool)
    label_of_next_row = iter(labels.tolist())
    return Calibration(
        n=len(corpus),
        annotators=annotators,
        kappa=evidence.kappa,
        kappa_fitted=_TOO_LITTLE_TO_FIT if refitted is None else weighted_kappa(human, refitted, corpus.groups),
        kappa_holdout=evidence.kappa_holdout if held.any() else Figure.undefined("No scored row is held out."),
        kappa_pass_fail=evidence.kappa_pass_fail,
        kappa_judged=weighted_kappa(human[judged], labels[judged], corpus.groups[judged]),
        spearman=spearman(human, np.array([row.score for row in comparable], dtype=float)),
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
    )


_TOO_LITTLE_TO_FIT = Figure.undefined(
    f"Fitting cuts needs rows that the judge decided in {MIN_GROUPS} or more groups, and two or more labels."
)


def _passes(labels: Ints, corpus: Corpus, scale: Scale) -> Mask:
    return (labels >= scale.pass_label) & ~corpus.under_floor


def _less_flattering(human: _Column, cross_validated: _Column, running: _Column) -> _Column:
    """Cross-validation vouches for fresh cuts. Stale or edited ones that do worse must not borrow from it."""
    if len(human) and plain_kappa(human, running) < plain_kappa(human, cross_validated):
        return running
    return cross_validated
