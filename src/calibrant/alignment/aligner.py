"""Aligning a metric from start to end: the estimate, the search, the report, and writing the change."""

from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.alignment import outcome
from calibrant.alignment.options import AlignOptions
from calibrant.alignment.proposal import Proposal, with_judge
from calibrant.alignment.search import Search
from calibrant.alignment.subject import Subject
from calibrant.alignment.teacher import MOST_ROWS, Distillation, taught_set
from calibrant.calibration.calibrate import Calibrator
from calibrant.calibration.columns import Judged, unflattered
from calibrant.calibration.comparison import CalibrationSet, calibration_report
from calibrant.calibration.labelled_rows import LabelSource, calibration_set
from calibrant.core.case import Case
from calibrant.core.corpus import Corpus
from calibrant.core.errors import RunStoppedError, UsageError, remedy
from calibrant.core.judge_spec import JudgeSpec, PanelSpec
from calibrant.core.labels import CorpusRow, turned
from calibrant.core.result import Result
from calibrant.datasets.dataset import read_dataset
from calibrant.metrics.metric import Metric
from calibrant.project import editing
from calibrant.project.workspace import BUILT_INS, Workspace
from calibrant.reports.alignment import AlignmentReport
from calibrant.runs.config import RunConfig
from calibrant.runs.estimate import Estimate
from calibrant.runs.passes import Passes, Stages, live_models
from calibrant.runs.preparing import prepare_metrics
from calibrant.runs.spec import RECORDED, models_of
from calibrant.stats.bands import MAX_ERROR_SHARE
from calibrant.stats.sampling import assign_holdout
from calibrant.stats.scale import Scale


class Aligner:
    def __init__(
        self,
        workspace: Workspace,
        metric: Metric,
        path: Path | None,
        source: LabelSource,
        config: RunConfig,
        options: AlignOptions,
        stages: Stages | None = None,
        began: float | None = None,
    ) -> None:
        """It refuses all that it can before anything is spent. Given the time that it first `began`, it resumes."""
        if options.apply and (path is None or path.parent == BUILT_INS):
            raise UsageError(
                "Only a metric's own file can be changed.", remedy("copy_built_in", metric=path.stem) if path else ""
            )
        self._workspace, self._path, self._source, self._config, self._options = (
            workspace,
            path,
            source,
            config,
            options,
        )
        self._revision = editing.snapshot(path).revision if path else ""
        self._key = key = path.stem if path else metric.name
        if source.labels is None and (options.teacher or options.predict) and workspace.store.labels.labels(key):
            self._config = replace(config, data=None)  # The labels are the store's, and the data is only more rows.
        self._is_taught_only = bool(options.teacher) and source.labels is None and self._config.data is not None
        if self._is_taught_only:
            scale = Scale.of(
                *source.scale or ((0, 1) if metric.is_binary else (1, 5)), source.pass_label or metric.pass_label
            )
            dataset = CalibrationSet(Corpus((), ()), (), {}, {}, scale)
        else:
            dataset = calibration_set(workspace, key, metric, source, self._config)
        recorded = source.recorded(dataset.scale)
        self._passes = Passes(workspace, key, replace(config, recorded=recorded), stages, began)
        judge = (
            options.judge or metric.judge or (not options.teacher and _panel_of(recorded)) or workspace.settings.judge
        )
        judge = judge or ("local" if options.teacher else None)
        bound = workspace.bind(metric, path.stem if path else None, chosen=judge)
        if recorded and not options.teacher and len(live_models(bound.judge)) == len([*models_of(bound.judge)]):
            raise UsageError(
                "The metric's judge is a model, so the recorded scores would go unused.", remedy("choose_judge")
            )
        self._data: list[Case] = [row.case for row in dataset.corpus.rows]
        if config.data is not None and (options.teacher or options.predict):
            self._data = list(read_dataset(config.data, config.reading, wanted=metric.named_fields))
        if self._is_taught_only:
            rows = [*{case.mark: CorpusRow(case) for case in self._data}.values()][:MOST_ROWS]
            dataset = replace(dataset, rows=rows, held_out=assign_holdout([row.group for row in rows], [0] * len(rows)))
        self._subject = subject = Subject(self._passes, bound, judge, dataset)
        prepare_metrics(workspace, [(metric, None)], RunConfig(subject.cases, judge=bound.judge))
        if not self._is_taught_only:
            outcome.require_enough(Judged(dataset, metric, [None] * len(dataset.rows)), ~subject.tuned)

    async def estimate(self) -> list[Estimate]:
        """For each pass that may be made, with no call. Later ones are skipped where the judge has nothing to learn."""
        subject = self._subject
        first = replace(await self._passes.estimate(subject.bound, subject.cases), metric="as it is")
        estimates = [first, *await self._method(subject).estimate()]
        if self._options.predict:
            labelled = {case.mark for case in subject.cases}
            others = [case for case in self._data if case.mark not in labelled]
            estimates.append(replace(await self._passes.estimate(subject.bound, others), metric="predictions"))
        return estimates

    async def align(self) -> AlignmentReport:
        async with aclosing(self._passes):
            self._method(self._subject).check_ready()
            subject = await self._labelled_by_teacher() if self._is_taught_only else self._subject
            before, notes = await self._as_it_is(subject)
            proposal, figures = await self._method(subject := subject.after_a_pass(before)).run(before)
            if proposal and subject.judge and subject.bound.judge and "judge" not in proposal.changes:
                proposal |= with_judge(subject.judge)  # What was learned holds for this judge alone.
            after = subject.changed(proposal) if proposal else subject.bound
            results = await self._passes.score(after, self._data, "predictions") if self._options.predict else []
            self._passes.stages("the report", 1)
            report = AlignmentReport(
                metric=after.metric.name,
                judge=self._passes.runner(subject.bound).scorers[0].contract().judge,
                diff=proposal.diff(subject.bound.metric, self._key, self._path) if proposal else "",
                cost=self._passes.cost,
                notes=tuple(notes),
                predictions={each.id: _label(each, after.metric, subject.dataset.scale) for each in results},
                aligned=after.metric,
                **figures,
            )
            contract = self._passes.runner(after).scorers[0].contract().id
        try:
            if proposal and self._path and self._options.apply:
                proposal.write(self._workspace, self._path, self._revision)
                band, why = await self._calibrated(self._path)
                report = replace(report, applied=True, band=band, why=why)
        finally:
            if not self._is_taught_only:  # The held-out rows have been looked at, whatever comes of it.
                pending = {"proposal": proposal.stored(), "revision": self._revision} if proposal else {}
                self._workspace.store.calibrations.add(self._key, "alignment", contract, pending, report.stored())
        return report

    def _method(self, subject: Subject) -> Search | Distillation:
        options = self._options
        if options.teacher:
            return Distillation(subject, options.teacher, options.budget, self._data)
        return Search(subject, options.steps, options.writer)

    async def _labelled_by_teacher(self) -> Subject:
        subject, dataset = self._subject, self._subject.dataset
        assert self._options.teacher
        bound = subject.changed(subject.unlearned | with_judge(self._options.teacher))
        results = await self._passes.score(bound, subject.cases, "the teacher")
        taught = taught_set(dataset.rows, results, bound.metric, dataset.scale)
        note = "No person labelled these rows, so the figures show agreement with the teacher, and earn no band."
        return replace(subject, dataset=replace(taught, held_out=dataset.held_out, notes=[note]))

    async def _as_it_is(self, subject: Subject) -> tuple[Judged, list[str]]:
        metric = subject.bound.metric
        results = await self._passes.score(subject.bound, subject.cases, "as it is")
        before, notes = (
            Judged(subject.dataset, metric, unflattered(subject.dataset, metric, results)),
            [*subject.dataset.notes],
        )
        errors = [each for each in results if each.status == "error"]
        if len(errors) > MAX_ERROR_SHARE * len(results):
            raise RunStoppedError(
                f"{len(errors):,} of {len(results):,} labelled rows could not be judged, so nothing was aligned. "
                f"The first is '{errors[0].id}': {errors[0].reason}"
            )
        outcome.require_enough(before, before.scored & ~subject.tuned, "labelled rows that get a score")
        if unscored := int(np.sum(~before.scored)):
            notes.append(f"{unscored:,} labelled rows got no score, and are left out.")
        return before, notes

    async def _calibrated(self, path: Path) -> tuple[str, str]:
        """Store the evidence of what was written. Every reply that it needs is in the journal."""
        if self._is_taught_only:
            return "no band", "Only people's labels earn one."
        metric = self._workspace.load_metric(path)
        calibrator = Calibrator(self._workspace, metric, path.stem, self._source, self._config)
        judged = await calibrator.measure(None)
        report = calibration_report(metric.name, calibrator.dataset, [judged.report])
        calibrator.keep(judged, report.stored())
        return report.band_of(judged.report), judged.report.figures.why


def _panel_of(recorded: Any) -> JudgeSpec | None:
    names = tuple(f"{RECORDED}{name}" for name in recorded)
    return PanelSpec(panel=names) if len(names) > 1 else next(iter(names), None)


def _label(result: Result, metric: Metric, scale: Scale) -> int | None:
    if result.score is None:
        return None
    if scale.is_binary:
        return scale.low + result.passed
    cuts = None if (result.decided_by or "").startswith("check") and metric.needs_judge else metric.cuts
    return turned(scale.label(result.score, cuts), metric.is_reversed)


def latest_alignment(workspace: Workspace, key: str) -> AlignmentReport | None:
    stored = workspace.store.calibrations.latest_report("alignment", key)
    return AlignmentReport.from_stored(stored) if stored else None


def is_pending(workspace: Workspace, path: Path) -> bool:
    """Whether the latest alignment found a change for the file as it is now."""
    record = workspace.store.calibrations.latest("alignment", path.stem)
    return record is not None and record.evidence.get("revision") == editing.snapshot(path).revision


def apply_latest(workspace: Workspace, path: Path) -> None:
    """Write exactly what the latest alignment showed."""
    record = workspace.store.calibrations.latest("alignment", path.stem)
    if record is None or not is_pending(workspace, path):
        raise UsageError("No alignment has a change for the metric as it is now. Align it again.")
    Proposal.from_stored(record.evidence["proposal"]).write(workspace, path, record.evidence["revision"])
