"""Measuring a metric against people, and improving it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from calibrant.alignment.aligner import Aligner
from calibrant.alignment.options import TEACHER_SHARE, AlignOptions
from calibrant.alignment.recorded import align_scores
from calibrant.api.evaluating import workspace_for_a_run
from calibrant.api.runtime import JudgeLike, MetricLike, judge_spec, named_metric, runtime
from calibrant.authoring import discovery
from calibrant.calibration.calibrate import Calibrator
from calibrant.calibration.disagreements import Disagreements, Kind
from calibrant.calibration.labelled_rows import LabelSource
from calibrant.calibration.recorded import calibrate_scores
from calibrant.calibration.stability import PROBE_ROWS, swap_test
from calibrant.labels.review import open_source
from calibrant.metrics.metric import Metric
from calibrant.reports.alignment import STEPS, AlignmentReport
from calibrant.reports.calibration import CalibrationReport
from calibrant.reports.discovery import Discovery
from calibrant.runs.config import RunConfig


def calibrate(
    metric: MetricLike | None = None,
    data: Any = None,
    labels: Any = None,
    *,
    judge: JudgeLike = None,
    dimension: str | None = None,
    scale: tuple[int, int] | None = None,
    scores: Any = None,
    score_range: tuple[float, float] | None = None,
) -> CalibrationReport:
    """Measure a metric, or with `scores` another tool's recorded scores, against people's labels.

    `data`, `labels` and `scores` are each a file, a DataFrame or an iterable of dicts. Without `labels`, the
    metric's corpus in the workspace's store is used.
    """
    recorded = _rereadable(scores)
    options = LabelSource(labels=labels, dimension=dimension, scale=scale, scores=recorded, score_range=score_range)
    with workspace_for_a_run() as workspace:
        if metric is None:
            return calibrate_scores(workspace, options, RunConfig(data), [judge] if isinstance(judge, str) else [])
        spec = judge_spec(workspace, judge)
        calibrator = Calibrator(workspace, *named_metric(workspace, metric), options, RunConfig(data))
        return runtime().wait(calibrator.calibrate([spec] if spec else []))


def stability(
    metric: MetricLike,
    data: Any = None,
    labels: Any = None,
    *,
    judges: Sequence[JudgeLike] = (),
    probe_rows: int = PROBE_ROWS,
    max_cost: float | None = None,
    dimension: str | None = None,
    scale: tuple[int, int] | None = None,
) -> CalibrationReport:
    """Swap the judge on the same labelled rows, and probe each for bias. Every call is fresh."""
    source = LabelSource(labels=labels, dimension=dimension, scale=scale)
    with workspace_for_a_run() as workspace:
        specs = [spec for each in judges if (spec := judge_spec(workspace, each))]
        calibrator = Calibrator(workspace, *named_metric(workspace, metric), source, RunConfig(data, max_cost=max_cost))
        return runtime().wait(swap_test(calibrator, specs, probe_rows))


def _rereadable(rows: Any) -> Any:
    return list(rows) if isinstance(rows, Iterator) else Path(rows) if isinstance(rows, str | os.PathLike) else rows


def align(
    metric: MetricLike | None = None,
    data: Any = None,
    labels: Any = None,
    *,
    judge: JudgeLike = None,
    writer: JudgeLike = None,
    teacher: JudgeLike = None,
    budget: float = TEACHER_SHARE,
    steps: Sequence[str] = STEPS,
    apply: bool = False,
    predict: bool = False,
    max_cost: float | None = None,
    dimension: str | None = None,
    scale: tuple[int, int] | None = None,
    scores: Any = None,
    score_range: tuple[float, float] | None = None,
) -> AlignmentReport:
    """Make a metric agree better with its labels. The report's `aligned` is the outcome; `apply` also writes it.

    With `predict`, the report's `predictions` label every row of `data`.
    """
    recorded = _rereadable(scores)
    source = LabelSource(labels=labels, dimension=dimension, scale=scale, scores=recorded, score_range=score_range)
    config = RunConfig(list(data) if isinstance(data, Iterator) else data, max_cost=max_cost)
    source = replace(
        source, labels=config.data if labels is data else list(labels) if isinstance(labels, Iterator) else labels
    )
    with workspace_for_a_run() as workspace:
        options = AlignOptions(
            judge=judge_spec(workspace, judge),
            writer=judge_spec(workspace, writer) if writer else None,
            teacher=judge_spec(workspace, teacher) if teacher else None,
            budget=budget,
            steps=steps,
            apply=apply,
            predict=predict,
        )
        if metric is None:
            return align_scores(
                workspace, source, config, replace(options, judge=judge if isinstance(judge, str) else None)
            )
        path = None if isinstance(metric, Metric) else workspace.find_metric(os.fspath(metric))
        aligner = Aligner(workspace, named_metric(workspace, metric)[0], path, source, config, options)
        return runtime().wait(aligner.align())


def disagreements(metric: MetricLike, *, kind: Kind | None = None, containing: str = "") -> Disagreements:
    """Every row on which the workspace's latest calibration of the metric found the judge and people apart."""
    workspace = runtime().workspace()
    loaded, stem = named_metric(workspace, metric)
    return Disagreements(workspace, stem or loaded.name, kind, containing)


def discover(
    data: Any = None,
    *,
    run: str | None = None,
    monitor: str | None = None,
    writer: JudgeLike = None,
    max_cost: float | None = None,
) -> Discovery:
    """Group the notes on bad rows into failure modes, and draft a metric for each in metrics/.

    A row's `note` and `verdict` (`good` or `bad`) count beside the reviews that the workspace holds.
    """
    with workspace_for_a_run() as workspace:
        source = open_source(workspace, data=data, run=run, monitor=monitor)
        return runtime().wait(
            discovery.discover(workspace, source, judge_spec(workspace, writer), RunConfig(max_cost=max_cost))
        )
