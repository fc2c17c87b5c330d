"""From labels before and after, to the figures that an alignment reports."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from calibrant.calibration.columns import Judged
from calibrant.calibration.comparison import judge_report
from calibrant.core.errors import UsageError
from calibrant.core.formats import count
from calibrant.reports.alignment import STEPS, Agreement, ChangedRow, StepReport
from calibrant.stats.agreement import kappa_terms, weighted_kappa
from calibrant.stats.bands import LINES, MIN_ROWS_TO_ALIGN
from calibrant.stats.cuts import MIN_GAIN
from calibrant.stats.learners import Unfitted
from calibrant.stats.resampling import MIN_GROUPS, Ints, Mask
from calibrant.stats.selection import Selection, kappa_gain

FEWEST_GROUPS = 2 * MIN_GROUPS

_FEWEST_OFF_THE_MODE = 3
_STILL_RISING = 0.02
_EXCERPT = 300
_OTHERWISE = "Notes that say why each label was given, a narrower rubric or a stronger judge are likelier to."


def require_enough(judged: Judged, rows: Mask, what: str = "labelled rows") -> None:
    """Refuse labels that nothing can be learned from."""
    corpus = judged.corpus
    development = corpus[rows & ~corpus.held_out]
    if rows.sum() < MIN_ROWS_TO_ALIGN:
        raise UsageError(f"Aligning needs {MIN_ROWS_TO_ALIGN} {what}, and there are {rows.sum()}. Label more.")
    if (groups := len(np.unique(development.groups))) < FEWEST_GROUPS:
        raise UsageError(
            f"Aligning needs rows of {FEWEST_GROUPS} groups beside the held-out ones, and there are {groups}. "
            "Label rows of other groups."
        )
    if len(development) - np.unique(development.human, return_counts=True)[1].max() < _FEWEST_OFF_THE_MODE:
        raise UsageError(
            "All or nearly all rows have the same label, so there is nothing to learn. Label good and bad rows."
        )


def labels_as_calibrated(judged: Judged) -> Ints:
    """With cross-validation in the place of cuts that were fitted on these rows."""
    figures = judge_report("", judged.dataset, judged.results, judged.metric).figures
    return np.array([judged.dataset.scale.low if each is None else each for each in figures.judge_labels])


def compared(judged: Judged, before: Ints, after: Ints, rows: Mask) -> dict[str, Any]:
    """The report's figures, on those rows."""
    corpus = judged.corpus

    def agreement(labels: Ints) -> Agreement:
        parts = (rows, rows & corpus.held_out)
        return Agreement(*(weighted_kappa(corpus.human[each], labels[each], corpus.groups[each]) for each in parts))

    def changed(which: Mask) -> tuple[ChangedRow, ...]:
        places = np.flatnonzero(which & rows & ~corpus.held_out).tolist()
        cases = (judged.dataset.rows[at].case for at in places)
        return tuple(
            ChangedRow(
                case.id,
                case.text("actual_output")[:_EXCERPT],
                *(int(each[at]) for each in (corpus.human, before, after)),
            )
            for at, case in zip(places, cases, strict=True)
        )

    nearer = abs(before - corpus.human) - abs(after - corpus.human)
    terms = (kappa_terms(corpus.human[rows], each[rows]) for each in (after, before))
    return {
        "scale": judged.dataset.scale,
        "labelled": len(corpus),
        "model_labelled": judged.dataset.corpus.model_labelled,
        "n": int(rows.sum()),
        "before": agreement(before),
        "after": agreement(after),
        "gain": kappa_gain(next(terms), next(terms), corpus.groups[rows]).figure,
        "mended": changed(nearer > 0),
        "broken": changed(nearer < 0),
    }


def selected(judged: Judged, selection: Selection, rows: Mask, held_out: Ints | None, scored: Mask) -> dict[str, Any]:
    """The report's figures for what the selection kept. `held_out` has its labels, where it `scored` a row."""
    before = after = labels_as_calibrated(judged)
    if selection.kept and held_out is not None:
        nested, is_changed, measuring = selection.nested
        after = np.where(judged.corpus.held_out, held_out, np.where(is_changed, nested, before))
        rows = measuring | (rows & judged.corpus.held_out & scored)
    return compared(judged, before, after, rows) | _outlook(selection)


def step_reports(selection: Selection, not_tried: Mapping[str, str]) -> tuple[StepReport, ...]:
    def report(step: str) -> StepReport:
        own = {each: gain for each, gain in selection.gains.items() if each.steps[0] == step}
        kept = selection.kept is not None and step in selection.kept.steps
        if not own:
            return StepReport(step, kept, note=not_tried.get(step, "Too few groups could measure it."))
        best = selection.kept if selection.kept in own else max(own, key=lambda each: own[each].value)
        assert best is not None
        note = f"With {' and '.join(best.steps[1:])}." if best.steps[1:] else ""
        return StepReport(step, kept, own[best].figure, f"{note} {not_tried.get(step, '')}".strip())

    return tuple(map(report, STEPS))


def _outlook(selection: Selection) -> dict[str, Any]:
    gains, kept = selection.gains, selection.kept
    fitted = [each for each in gains if not isinstance(each.learner, Unfitted)]
    best = kept or max(gains, key=lambda each: gains[each].value, default=None)
    learning = best if best in fitted else max(fitted, key=lambda each: gains[each].value, default=None)
    curve = selection.curve(learning) if learning and (learning is best or not kept) else []
    labels = int(selection.development.sum() / 0.8)
    if not kept and best and (gain := gains[best]).value > 2 * MIN_GAIN:
        needed = labels * (gain.reach(selection.risk_of(best)) / gain.value) ** 2 * 1.25
        more = count(max(20, int(round(needed - labels, -1))), "more label")
        outlook = f"The step {best.steps[0]} may gain {gain.value:.2f}. If it does, about {more} would show it."
    elif curve and (rise := curve[-1][1] - curve[1][1]) > _STILL_RISING:
        outlook = f"More labels would probably help: the second half of these added {rise:.2f} to what was learned."
    elif curve:
        outlook = "More labels are unlikely to help: the second half of these added little."
        outlook += f" {_OTHERWISE}" * (curve[-1][1] < LINES["unattended"])
    else:
        outlook = "Nothing was fitted, so there is no learning curve. More labels give more mistakes to teach from."
    return {"curve": tuple(curve), "outlook": outlook}
