"""Agreement on live traffic, and whether it has fallen below the calibrated value.

Kappa moves with the share of failures even when the judge does not. So a sample is first weighted back
to its traffic, and then each human label is given the share that it had in the corpus.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.core.figures import Figure
from calibrant.stats.agreement import Labels, confusion_cells, kappa_of_means, kappa_terms
from calibrant.stats.resampling import RESAMPLES, Floats, Ints, with_interval
from calibrant.stats.scale import Scale

MIN_LABELS = 10
WINDOWS_IN_A_ROW = 2
SIGNIFICANCE = 0.05
"""Per window. An alarm takes two in a row, which keeps false ones to a few quarters in a hundred."""
LUCKY_ERRORS = 3
"""The errors that a corpus may have missed by luck. That luck is the same for every window, so two
windows in a row are no guard against it."""
MIN_FALL = 0.03


@dataclass(frozen=True)
class AgreementBaseline:
    """All that monitoring needs from a corpus. Plain numbers: `asdict` out, `**` back in."""

    kappa: float
    """The calibrated kappa; for a stratified corpus, weighted as a window is, so that like meets like."""
    floor: float
    """What `kappa` would be with a few more typical errors. A low window is significantly under this."""
    confusion: Sequence[Sequence[float]]
    """Weighted like `kappa`. Each row sums to the corpus's count of that human label."""


@dataclass(frozen=True)
class WindowAgreement:
    n: int
    kappa: Figure
    """At the corpus's mix of labels."""
    is_low: bool | None
    """Whether it is significantly under the baseline; None where the window cannot tell."""


def agreement_baseline(
    human: Labels, judged: Labels, weights: Sequence[float] | Floats, scale: Scale
) -> AgreementBaseline | None:
    """Summarise a corpus for `window_agreement`. None unless people used two or more labels."""
    counts = np.bincount(np.asarray(human, dtype=np.int64) - scale.low, minlength=len(scale.labels))
    if np.count_nonzero(counts) < 2:
        return None
    tables = _at_mix(_resampled_tables(human, judged, weights, scale), np.diag(counts).astype(float))
    kappas = _kappas(tables)
    kappa = float(kappas[0])
    # Errors arrive like Poisson counts, so variance over mean is the kappa that a typical one costs.
    typical_error = kappas[1:].var() / max(1 - kappa, 1e-9)
    smallest_error = 1 / (2 * len(human) * np.var(np.asarray(human, dtype=float)))
    floor = kappa - max(MIN_FALL, LUCKY_ERRORS * float(max(typical_error, smallest_error)))
    return AgreementBaseline(round(kappa, 4), round(floor, 4), tables[0].round(2).tolist())


def window_agreement(
    human: Labels, judged: Labels, weights: Sequence[float] | Floats, scale: Scale, baseline: AgreementBaseline
) -> WindowAgreement:
    """One window's agreement, from its labelled rows and their sampling weights."""
    count = len(human)
    if count < MIN_LABELS or len(np.unique(np.asarray(human))) < 2:
        note = f"A window needs {MIN_LABELS} or more labelled rows, and not all with the same label."
        return WindowAgreement(count, Figure.undefined(note), None)
    for label in np.unique(np.concatenate([human, judged])).tolist():
        scale.check_label(label)
    kappas = _kappas(_at_mix(_resampled_tables(human, judged, weights, scale), np.array(baseline.confusion)))
    chance_of_no_fall = np.mean(kappas[1:] >= baseline.floor)
    kappa = with_interval(float(kappas[0]), kappas[1:])
    return WindowAgreement(count, kappa, bool(chance_of_no_fall < SIGNIFICANCE))


def agreement_alarm(windows: Iterable[WindowAgreement]) -> int | None:
    """The index of the first window that was the second low one in a row, or None.

    Give the windows since the last calibration, oldest first. One that cannot tell is passed over.
    """
    streak = 0
    for index, window in enumerate(windows):
        if window.is_low is not None:
            streak = streak + 1 if window.is_low else 0
        if streak == WINDOWS_IN_A_ROW:
            return index
    return None


def _resampled_tables(human: Labels, judged: Labels, weights: Sequence[float] | Floats, scale: Scale) -> Floats:
    """The weighted confusion matrix, followed by its Bayesian-bootstrap resamples.

    Each stratum keeps its total weight, which the traffic fixes; letting it vary would hide real falls.
    """
    size = len(scale.labels)
    cells, row_weights = confusion_cells(human, judged, scale), np.asarray(weights, dtype=float)
    strata = _strata(row_weights)
    rng = np.random.default_rng(0)
    tables = np.zeros((1 + RESAMPLES, size * size))
    for stratum in np.unique(strata):
        rows = strata == stratum
        used, cell_of_row = np.unique(cells[rows], return_inverse=True)
        mass = np.bincount(cell_of_row, row_weights[rows])
        variance = np.bincount(cell_of_row, row_weights[rows] ** 2)
        draws = rng.gamma(mass**2 / variance, variance / mass, (RESAMPLES, len(used)))
        tables[:, used] += np.vstack([mass, mass.sum() * draws / draws.sum(axis=1, keepdims=True)])
    return tables.reshape(-1, size, size)


def _strata(weights: Floats) -> Ints:
    """Rows of one stratum share a weight. Lone rows are pooled, or nothing would be left to resample."""
    _, strata, sizes = np.unique(weights, return_inverse=True, return_counts=True)
    return np.where(sizes[strata] > 1, strata, -1)


def _at_mix(tables: Floats, corpus_table: Floats) -> Floats:
    """Rescale each human label's row to its size in the corpus, whose own row stands in for an empty one."""
    totals = tables.sum(axis=-1, keepdims=True)
    rescaled = tables / np.where(totals > 0, totals, 1) * corpus_table.sum(axis=-1, keepdims=True)
    return np.where(totals > 0, rescaled, corpus_table)


def _kappas(tables: Floats) -> Floats:
    terms = kappa_terms(*np.indices(tables.shape[1:])).reshape(tables[0].size, -1)
    cells = tables.reshape(len(tables), -1)
    return kappa_of_means(cells @ terms / cells.sum(axis=1, keepdims=True))
