"""Calibrating a metric, or recorded scores, against people; and applying what was fitted."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from calibrant.core.case import Case
from calibrant.core.errors import RunStoppedError, UsageError, did_you_mean
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import EscalationSpec, JudgeSpec
from calibrant.core.live import DAY
from calibrant.core.lock import Evidence, group_marks
from calibrant.core.metric import AnyMetric, Metric
from calibrant.core.notices import notices
from calibrant.core.result import Result
from calibrant.files.definitions import validate
from calibrant.files.reports.calibration import CalibrationReport, JudgeReport
from calibrant.files.text import shown
from calibrant.runs.budget import Budget
from calibrant.runs.job import RECORDED, Assignment, Job, models_of, written_in_full
from calibrant.stats.escalation import EscalationFit, fit_escalation
from calibrant.workspace import editing
from calibrant.workspace.authoring import score_cases
from calibrant.workspace.calibration.comparison import (
    Exam,
    calibration_report,
    explanation_of,
    judge_report,
    served_models,
)
from calibrant.workspace.calibration.dues import date_of
from calibrant.workspace.calibration.evidence import label_file, replies_since
from calibrant.workspace.calibration.exams import ExamOptions, exam_cases, recorded_scores, set_exam
from calibrant.workspace.calibration.pooling import Pool
from calibrant.workspace.contracts import idle_bench
from calibrant.workspace.jobs import RunOptions, prepare_metrics
from calibrant.workspace.running import execute, resume, start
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
    pool: Pool
    replies_since: float


class Calibrator:
    """One metric and its labelled rows, ready for any judge."""

    def __init__(self, workspace: Workspace, metric: Metric, preset: str | None, options: ExamOptions) -> None:
        self.workspace = workspace
        self.metric = metric
        self.preset = preset
        self.key = preset or metric.name
        self.options = options
        self._began = time.time()
        self._budget = None if options.max_cost is None else Budget(workspace.store.ledger, options.max_cost)
        self._label_file = (
            label_file(workspace, Path(options.labels)) if isinstance(options.labels, str | Path) else None
        )
        self.exam = set_exam(workspace, self.key, metric, options)
        self.cases = exam_cases(self.exam)
        # Explanations are fetched afterwards, for the few rows that the report shows.
        self.run_options = RunOptions(
            explain="none",
            fresh=options.fresh,
            recorded=_recorded(self.exam, options),
            concurrency=options.concurrency,
            max_cost=options.max_cost,
            as_locked=False,
        )
        self._asked_since = 0.0
        """Once a pass was asked afresh, those that follow use no reply from before it."""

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
        report = await self.conclude(sittings, notes)
        for sat in sittings:
            self.keep(sat, report.stored())
        return report

    async def sit(self, judge: JudgeSpec | None, budget: float = DEFAULT_BUDGET) -> Sat:
        assignment = self.workspace.assign(self.metric, self.preset, chosen=judge)
        contract = idle_bench(self.workspace, self._job(assignment)).scorers[0].contract()
        name = judge if isinstance(judge, str) else contract.judge or "checks"
        since = replies_since(self.workspace, self.key, contract.id)
        fit, objections = None, list[str]()
        if isinstance(assignment.judge, EscalationSpec):
            fit, results = await self._escalation(assignment, assignment.judge, name, budget, since, objections)
        else:
            results = await self._score(assignment, name, since, objections)
        pool = Pool(self.workspace, self.key, self.metric, self.exam, results, since)
        report = pool.report(name.removeprefix(RECORDED), objections)
        report = replace(report, escalation=fit and replace(fit, escalated=()))
        return Sat(assignment, contract.judge, results, report, pool, since)

    async def conclude(self, sittings: Sequence[Sat], notes: Sequence[str] = ()) -> CalibrationReport:
        reports = [await self._explained(sat) for sat in sittings]
        pooled = [
            f"The kappas of {each.name} pool up to {each.figures.measurements} measurements of each row."
            for each in reports
            if each.figures.measurements > 1
        ]
        return calibration_report(self.metric.name, self.exam, reports, [*notes, *pooled])

    def _job(self, assignment: Assignment) -> Job:
        return Job(name=self.key, assignments=(assignment,), recorded=self.run_options.recorded, explain="all")

    async def _score(self, assignment: Assignment, title: str, since: float, objections: list[str]) -> list[Result]:
        """Results that rest on one served model for each of the judge's. Failing that, an objection is added."""
        models, began = len(set(models_of(assignment.judge))), time.time()
        results = await self.run(assignment, self.cases, title, self.run_options, since)
        if len(served_models(results)) > models and not self.run_options.fresh:
            notices.info("Stored replies came from another served model, so the judge is asked again.")
            self._asked_since = began
            results = await self.run(assignment, self.cases, title, self.run_options, since)
        if len(served := served_models(results)) > models:
            objections.append(f"The replies came from several served models ({', '.join(served)}). Name one of them.")
        return results

    async def run(
        self, assignment: Assignment, cases: Sequence[Case], title: str, options: RunOptions, since: float = 0.0
    ) -> list[Result]:
        """Score the cases as a stored run, so that it can be looked into like any other."""
        options = replace(options, data=cases, judge=assignment.judge)
        prepared = prepare_metrics(self.workspace, [(assignment.metric, assignment.preset)], options)
        job = replace(prepared.job, name=f"{assignment.key} ({title})", source=LABELLED_ROWS)
        job = replace(job, replies_since=max(since, self._asked_since))
        prepared = replace(prepared, job=job)
        progress = self.options.watch(title, len(cases)) if self.options.watch else None
        # Stored replies let any other pass go on for free. A fresh one uses only its own run's.
        stopped = self.workspace.store.runs.latest_with(prepared.fingerprint) if job.fresh else None
        if stopped and stopped.state == "stopped" and stopped.created_at > max(since, self._began - DAY):
            started = resume(self.workspace, stopped, job)
        else:
            started = start(self.workspace, prepared)
        if job.fresh:
            self._asked_since = min(self._asked_since or started.created_at, started.created_at)
        finished = await execute(self.workspace, started, job, progress, self._budget)
        if finished.state != "done":
            raise RunStoppedError(finished.message)
        return list(self.workspace.store.runs.results(finished))

    async def _escalation(
        self,
        assignment: Assignment,
        judge: EscalationSpec,
        name: str,
        budget: float,
        since: float,
        objections: list[str],
    ) -> tuple[EscalationFit, list[Result]]:
        """The fit, and results in which no development row is routed by bounds that were fitted on it."""
        cheap, strong = [
            await self._score(replace(assignment, judge=self.workspace.resolve_judge(member)), title, since, objections)
            for member, title in ((judge.cheap, "cheap judge"), (judge.strong, "strong judge"))
        ]
        results = await self.run(assignment, self.cases, name, replace(self.run_options, fresh=False), since)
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
                calls=(*first.calls, *(second.calls if escalated or actual.decided_by == "judge:strong" else ())),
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
        self.keep(sat, {})  # This contract has been tried on the held-out rows, and counts.
        current = editing.snapshot(path)
        editing.save(self.workspace, AnyMetric, path, current.data | changes, current.revision)
        self.metric = validate(AnyMetric, written_in_full(self.metric) | changes, self.workspace.root)
        self.run_options = replace(self.run_options, fresh=False)
        return await self.sit(judge, budget)

    async def _explained(self, sat: Sat) -> JudgeReport:
        report, by_id = (sat.report, {row.case.id: case for row, case in zip(self.exam.rows, self.cases, strict=True)})
        cases = [by_id[each.id] for each in report.disagreements]
        job = replace(self._job(sat.assignment), replies_since=max(sat.replies_since, self._asked_since))
        try:
            again = await score_cases(self.workspace, job, cases, _EXPLANATIONS, self._budget) if cases else []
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

    def keep(self, sat: Sat, report: Any) -> None:
        """Store the sitting as the evidence for its contract."""
        store, figures, scale, now = self.workspace.store, sat.report.figures, self.exam.scale, time.time()
        evidence = Evidence(
            band=figures.band,
            date=date_of(sat.pool.oldest_reply or now),
            measured_at=now,
            label_file=self._label_file,
            corpus=self.exam.corpus.hash,
            n=figures.n,
            kappa=_tidy(figures.kappa.value),
            interval=figures.kappa.interval and tuple(map(_tidy, figures.kappa.interval)),
            kappa_holdout=_tidy(figures.kappa_holdout.value),
            alpha=_tidy(figures.annotators.alpha.value),
            scale=(scale.low, scale.high),
            pass_label=scale.pass_label,
            model_labelled=self.exam.corpus.model_labelled,
            holdout_tries=len(sat.pool.tries),
            tries=" ".join(sorted(sat.pool.tries)),
            held_out_groups=group_marks(group for group, held in self.exam.held_out.items() if held),
            development_groups=group_marks(group for group, held in self.exam.held_out.items() if not held),
            served=sat.report.served,
            accuracy=figures.accuracy and asdict(figures.accuracy),
            baseline=figures.baseline and asdict(figures.baseline),
        )
        # Reading the same replies again must not clear what a monitor has found, or reset its sentinel rows.
        last = store.calibrations.latest("calibration", self.key, sat.report.contract)
        measured = digest([sat.pool.replies, evidence.corpus, not sat.pool.oldest_reply and now])
        is_the_same = last and last.evidence.get("measured") == measured
        sat.pool.keep(sat.report)
        about = {
            "measured": measured,
            "first_measured_at": last.evidence["first_measured_at"] if last and is_the_same else now,
            "replies_since": sat.replies_since,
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
