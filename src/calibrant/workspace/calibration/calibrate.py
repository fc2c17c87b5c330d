"""Calibrating a metric, or recorded scores, against people; and applying what was fitted."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from calibrant.core.case import Case
from calibrant.core.errors import RunStoppedError, UsageError, did_you_mean
from calibrant.core.judge_spec import EscalationSpec, JudgeSpec
from calibrant.core.lock import Evidence, group_marks
from calibrant.core.metric import AnyMetric, Metric
from calibrant.core.notices import notices
from calibrant.core.result import Result
from calibrant.files.definitions import validate
from calibrant.files.lock import read_lock
from calibrant.files.reports.calibration import CalibrationReport, JudgeReport
from calibrant.files.text import shown
from calibrant.runs.job import RECORDED, Assignment, Job, written_in_full
from calibrant.stats.escalation import EscalationFit, fit_escalation
from calibrant.workspace import editing
from calibrant.workspace.authoring import score_cases
from calibrant.workspace.calibration.comparison import Exam, calibration_report, explanation_of, judge_report
from calibrant.workspace.calibration.evidence import judge_has_moved
from calibrant.workspace.calibration.exams import ExamOptions, exam_cases, recorded_scores, set_exam
from calibrant.workspace.jobs import RunOptions, prepare_metrics
from calibrant.workspace.running import execute, idle_bench, start
from calibrant.workspace.workspace import BUILT_INS, Workspace

LABELLED_ROWS = "the labelled rows"
"""The source of every run that a calibration makes."""
_EXPLANATIONS = "calibrate"
DEFAULT_BUDGET = 0.3
"""The share of rows that an escalation may send to its strong judge."""


def calibrate_scores(workspace: Workspace, options: ExamOptions, judges: Sequence[str] = ()) -> CalibrationReport:
    """Calibrate the scores that another tool recorded. It needs no metric, and stores nothing."""
    if options.scores is None:
        raise UsageError("Name a metric to calibrate, or pass recorded scores with `--scores FILE`.")
    exam = set_exam(workspace, "", None, options)
    recorded = _recorded(exam, options)
    reports = []
    for name in [judge.removeprefix(RECORDED) for judge in judges] or recorded:
        if name not in recorded:
            raise UsageError(f"{shown(options.scores)} has no judge '{name}'. {did_you_mean(name, recorded)}")
        results = {
            row_id: Result(id=row_id, metric="", status="error" if score is None else "pass", score=score)
            for row_id, score in recorded[name].items()
        }
        reports.append(judge_report(name, exam, [results.get(row.case.id) for row in exam.rows], None))
    return calibration_report("", exam, reports)


def _recorded(exam: Exam, options: ExamOptions) -> dict[str, dict[str, float | None]]:
    return recorded_scores(options.scores, options.dimension, options.score_range or (exam.scale.low, exam.scale.high))


@dataclass(frozen=True)
class Sat:
    """One judge's pass over an exam."""

    assignment: Assignment
    judge: str
    """Its name in the contract."""
    results: Sequence[Result]
    report: JudgeReport


class Calibrator:
    """One metric and its labelled rows, ready for any judge."""

    def __init__(self, workspace: Workspace, metric: Metric, preset: str | None, options: ExamOptions) -> None:
        self.workspace = workspace
        self.metric = metric
        self.preset = preset
        self.key = preset or metric.name
        self.options = options
        self._began = time.time()
        self._origins = {_EXPLANATIONS}
        self.exam = set_exam(workspace, self.key, metric, options)
        self.cases = exam_cases(self.exam)
        fresh = options.fresh or judge_has_moved(workspace, self.key)
        # Explanations are fetched afterwards, for the few rows that the report shows.
        self.run_options = RunOptions(explain="none", fresh=fresh, recorded=_recorded(self.exam, options))

    async def calibrate(
        self, judges: Sequence[JudgeSpec] = (), *, budget: float = DEFAULT_BUDGET, apply_to: Path | None = None
    ) -> CalibrationReport:
        """Measure each judge and store the evidence. With `apply_to`, write what was fitted to that file."""
        chosen: list[JudgeSpec | None] = list(judges) or [None]
        if not judges and not self.metric.judge:
            chosen = [f"{RECORDED}{name}" for name in self.run_options.recorded] or chosen
        if apply_to and len(chosen) > 1:
            raise UsageError("Cuts are fitted for one judge. Choose it with `--judge`.")
        if apply_to and apply_to.parent == BUILT_INS:
            raise UsageError(f"A built-in cannot be edited. Run `calibrant metrics copy {self.key}` first.")
        notes = self._notes()
        sittings = [await self.sit(judge, budget) for judge in chosen]
        if apply_to:
            sittings[0] = await self._apply(sittings[0], chosen[0], budget, apply_to, notes)
        return await self.conclude(sittings, notes)

    async def sit(self, judge: JudgeSpec | None, budget: float = DEFAULT_BUDGET) -> Sat:
        assignment = self.workspace.assign(self.metric, self.preset, chosen=judge)
        contract_name = self._judge_name(assignment)
        name = judge if isinstance(judge, str) else contract_name or "checks"
        results = await self._score(assignment, name)
        fit, compared = None, results
        if isinstance(assignment.judge, EscalationSpec):
            fit, compared = await self._escalation(assignment, assignment.judge, results, budget)
        report = judge_report(name.removeprefix(RECORDED), self.exam, compared, self.metric)
        return Sat(assignment, contract_name, results, replace(report, escalation=fit and replace(fit, escalated=())))

    async def conclude(self, sittings: Sequence[Sat], notes: Sequence[str] = ()) -> CalibrationReport:
        reports = [await self._explained(sat) for sat in sittings]
        report = calibration_report(self.metric.name, self.exam, reports, notes)
        for sat in sittings:
            self._keep(sat, report.stored())
        return report

    def _judge_name(self, assignment: Assignment) -> str:
        return idle_bench(self.workspace, self._job(assignment)).scorers[0].contract().judge

    def _job(self, assignment: Assignment) -> Job:
        return Job(name=self.key, assignments=(assignment,), recorded=self.run_options.recorded, explain="all")

    async def _score(self, assignment: Assignment, title: str, *, reuse: bool = False) -> list[Result]:
        run = replace(self.run_options, fresh=False) if reuse else self.run_options
        return await self.run(assignment, self.cases, title, run)

    async def run(self, assignment: Assignment, cases: Sequence[Case], title: str, options: RunOptions) -> list[Result]:
        """Score the cases as a stored run, so that it can be resumed and looked into like any other."""
        options = replace(
            options, data=cases, judge=assignment.judge, concurrency=self.options.concurrency, max_cost=self._money_left
        )
        prepared = prepare_metrics(self.workspace, [(assignment.metric, assignment.preset)], options)
        job = replace(prepared.job, name=f"{assignment.key} ({title})", source=LABELLED_ROWS)
        progress = self.options.watch(title, len(cases)) if self.options.watch else None
        started = start(self.workspace, replace(prepared, job=job))
        self._origins.add(started.id)
        finished = await execute(self.workspace, started, job, progress)
        if finished.state != "done":
            raise RunStoppedError(finished.message)
        return list(self.workspace.store.runs.results(finished))

    @property
    def _money_left(self) -> float | None:
        """One cap holds over every pass that this calibrator makes."""
        if self.options.max_cost is None:
            return None
        spending = (self.workspace.store.replies.spending(origin, since=self._began) for origin in self._origins)
        return max(0.0, self.options.max_cost - sum(each.cost or 0 for spent in spending for each in spent.values()))

    async def _escalation(
        self, assignment: Assignment, judge: EscalationSpec, results: list[Result], budget: float
    ) -> tuple[EscalationFit, list[Result]]:
        """The fit, and results in which no development row is routed by bounds that were fitted on it."""
        cheap, strong = [
            await self._score(replace(assignment, judge=self.workspace.resolve_judge(member)), title, reuse=True)
            for member, title in ((judge.cheap, "cheap judge"), (judge.strong, "strong judge"))
        ]
        rows = self.exam.labelled(cheap, self.metric)
        strong_scores = [result.score for result in strong]
        fit = fit_escalation(rows, strong_scores, self.exam.scale, budget, self.metric.cuts)
        if fit.chosen.bounds != (judge.low, judge.high):
            return fit, results
        routed = [
            replace(
                second if escalated else first,
                contract=actual.contract,
                decided_by=f"judge:{'strong' if escalated else 'cheap'}",
            )
            if escalated is not None and row.decided_by_judge and not row.held_out
            else actual
            for actual, first, second, row, escalated in zip(results, cheap, strong, rows, fit.escalated, strict=True)
        ]
        return fit, routed

    async def _apply(self, sat: Sat, judge: JudgeSpec | None, budget: float, path: Path, notes: list[str]) -> Sat:
        """Write bounds, then cuts, measuring again after each: the evidence must be that of what will run."""
        before = self.metric
        written = judge or self.metric.judge or self.workspace.settings.judge
        if (fit := sat.report.escalation) and fit.chosen.bounds:
            settings = self.workspace.settings
            while isinstance(written, str):
                written = settings.judges[written]
            assert isinstance(written, EscalationSpec)
            low, high = fit.chosen.bounds
            written = EscalationSpec(cheap=written.cheap, strong=written.strong, low=low, high=high)
            sat = await self._amend(sat, path, written, budget, {})
        if cuts := sat.report.figures.better_cuts:
            scale = self.exam.scale
            fitted = {"cuts": list(cuts), "threshold": scale.threshold(cuts), "pass_label": scale.pass_label}
            sat = await self._amend(sat, path, written, budget, fitted)
        if self.metric == before:
            notes.append("Nothing was applied: cross-validation finds no better cuts.")
        else:
            notes.append(
                f"Wrote the fitted settings and their judge to {shown(path)}. These figures are the new contract's."
            )
        return sat

    async def _amend(
        self, sat: Sat, path: Path, judge: JudgeSpec | None, budget: float, changes: dict[str, Any]
    ) -> Sat:
        if judge is not None and self.metric.base != "checks":
            changes = changes | {"judge": judge if isinstance(judge, str) else judge.written()}
        self._keep(sat, {})  # This contract has been tried on the held-out rows, and counts.
        current = editing.snapshot(path)
        editing.save(self.workspace, AnyMetric, path, current.data | changes, current.revision)
        self.metric = validate(AnyMetric, written_in_full(self.metric) | changes, self.workspace.root)
        self.run_options = replace(self.run_options, fresh=False)
        return await self.sit(judge, budget)

    async def _explained(self, sat: Sat) -> JudgeReport:
        report, by_id = (sat.report, {row.case.id: case for row, case in zip(self.exam.rows, self.cases, strict=True)})
        cases = [by_id[each.id] for each in report.disagreements]
        job = replace(self._job(sat.assignment), max_cost=self._money_left)
        try:
            again = await score_cases(self.workspace, job, cases, _EXPLANATIONS) if cases else []
        except RunStoppedError as reason:
            notices.warning("Some disagreements have no explanation. %s", reason)
            return report
        explained = (
            replace(each, explanation=explanation_of(result))
            for each, result in zip(report.disagreements, again, strict=True)
        )
        return replace(report, disagreements=tuple(explained))

    def _notes(self) -> list[str]:
        version = self.metric.rubric_version
        older = sum(label.rubric_version not in ("", version) for label in self.exam.corpus.labels)
        advice = "If the rubric now means something else, label again and import with `--new-round`."
        return [f"{older:,} labels were made under an earlier wording of the rubric. {advice}"] if older else []

    def _keep(self, sat: Sat, report: Any) -> None:
        store, figures, scale = self.workspace.store, sat.report.figures, self.exam.scale
        tried = store.calibrations.contracts_tried(self.key) | {sat.report.contract}
        for entry in read_lock(self.workspace.root).contracts:
            if entry.metric == self.key and entry.evidence:
                tried.update((entry.evidence.contracts_tried or "").split())
        evidence = Evidence(
            band=figures.band,
            date=datetime.now(UTC).date(),
            corpus=self.exam.corpus.hash,
            n=figures.n,
            kappa=_tidy(figures.kappa.value),
            interval=figures.kappa.interval and tuple(map(_tidy, figures.kappa.interval)),
            kappa_holdout=_tidy(figures.kappa_holdout.value),
            alpha=_tidy(figures.annotators.alpha.value),
            scale=(scale.low, scale.high),
            pass_label=scale.pass_label,
            model_labelled=self.exam.corpus.model_labelled,
            holdout_tries=len(tried),
            contracts_tried=" ".join(sorted(tried)),
            held_out_groups=group_marks(group for group, held in self.exam.held_out.items() if held),
            development_groups=group_marks(group for group, held in self.exam.held_out.items() if not held),
            served=tuple(sorted({call.served_model for result in sat.results for call in result.calls} - {""})),
            accuracy=figures.accuracy and asdict(figures.accuracy),
            baseline=figures.baseline and asdict(figures.baseline),
        )
        about = {
            "judge": sat.judge,
            "judge_spec": sat.assignment.judge and sat.assignment.judge.written(),
            "rubric": self.metric.rubric_version,
            "evidence": evidence.model_dump(mode="json", exclude_none=True),
        }
        store.calibrations.add(self.key, "calibration", sat.report.contract, about, report)


def _tidy(value: float | None) -> float | None:
    return None if value is None else round(value, 4)


def latest_report(workspace: Workspace, key: str, *, swap: bool = False) -> CalibrationReport | None:
    stored = workspace.store.calibrations.latest_report("swap" if swap else "calibration", key)
    return CalibrationReport.from_stored(stored) if stored else None
