"""Measuring a metric against people."""

import os
from pathlib import Path
from typing import Any

from calibrant.api.evaluating import workspace_for_a_run
from calibrant.api.runtime import JudgeLike, MetricLike, judge_spec, named_metric, runtime
from calibrant.calibration.calibrate import Calibrator, calibrate_scores
from calibrant.calibration.labelled_rows import LabelSource
from calibrant.reports.calibration import CalibrationReport
from calibrant.runs.config import RunConfig


def calibrate(
    metric: MetricLike | None = None,
    data: Any = None,
    labels: Any = None,
    *,
    judge: JudgeLike = None,
    dimension: str | None = None,
    scale: tuple[int, int] | None = None,
    scores: str | os.PathLike[str] | None = None,
    score_range: tuple[float, float] | None = None,
) -> CalibrationReport:
    """Measure a metric, or with `scores` another tool's recorded scores, against people's labels.

    `data` and `labels` are each a file, a DataFrame or an iterable of dicts. Without `labels`, the
    metric's corpus in the workspace's store is used.
    """
    recorded = Path(scores) if scores else None
    options = LabelSource(labels=labels, dimension=dimension, scale=scale, scores=recorded, score_range=score_range)
    with workspace_for_a_run() as workspace:
        if metric is None:
            return calibrate_scores(workspace, options, RunConfig(data), [judge] if isinstance(judge, str) else [])
        spec = judge_spec(workspace, judge)
        calibrator = Calibrator(workspace, *named_metric(workspace, metric), options, RunConfig(data))
        return runtime().wait(calibrator.calibrate([spec] if spec else []))
