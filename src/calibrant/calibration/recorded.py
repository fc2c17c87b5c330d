"""Calibrating the scores that another tool recorded."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from calibrant.calibration.comparison import calibration_report, judge_report
from calibrant.calibration.labelled_rows import LabelSource, calibration_set
from calibrant.core.errors import UsageError, did_you_mean, remedy
from calibrant.core.result import Result
from calibrant.project.workspace import Workspace
from calibrant.reports.calibration import CalibrationReport
from calibrant.runs.config import RunConfig
from calibrant.runs.spec import RECORDED


def calibrate_scores(
    workspace: Workspace, options: LabelSource, config: RunConfig, judges: Sequence[str] = ()
) -> CalibrationReport:
    """Calibrate the scores that another tool recorded. It needs no metric, and stores nothing.

    Each row has a score of its own, so the figures cover them all. The band counts copies of a text once.
    """
    if options.scores is None:
        raise UsageError("Without a metric, a calibration needs recorded scores.", remedy("give_scores"))
    whole, distinct = (
        calibration_set(workspace, "", None, options, config, merge_copies=each) for each in (False, True)
    )
    recorded = options.recorded(whole.scale)
    reports = []
    for name in [judge.removeprefix(RECORDED) for judge in judges] or recorded:
        if name not in recorded:
            raise UsageError(f"The recorded scores have no judge '{name}'. {did_you_mean(name, recorded)}")
        results = {
            row_id: Result(id=row_id, metric="", status="error" if score is None else "pass", score=score)
            for row_id, score in recorded[name].items()
        }
        report, *once = (
            judge_report(name, each, [results.get(row.case.id) for row in each.rows], None)
            for each in (whole, distinct)[: 1 + bool(distinct.notes)]
        )
        for each in once:
            band = {name: getattr(each.figures, name) for name in ("band", "why", "more_labels")}
            report = replace(report, figures=replace(report.figures, **band))
        arguments = shlex.join([*options.arguments(config.data), "--judge", name])
        reports.append(replace(report, arguments=arguments))
    return calibration_report("", whole, reports, [f"{note[:-1]} for the band." for note in distinct.notes])
