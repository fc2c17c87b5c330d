"""Calibrating a metric against people, and applying what was fitted."""

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from calibrant.calibration.columns import unflattered
from calibrant.calibration.comparison import (
    calibration_report,
    explanation_of,
    served_models,
)
from calibrant.calibration.labelled_rows import (
    LabelSource,
    calibration_set,
    cases_of,
    without_tuned_rows,
)
from calibrant.calibration.pooling import Pool
from calibrant.core.case import Case
from calibrant.core.days import DAY
from calibrant.core.errors import RunStoppedError, UsageError, remedy
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import EscalationSpec, JudgeSpec
from calibrant.core.lock import Evidence, group_marks
from calibrant.core.notices import notices
from calibrant.core.result import Result
from calibrant.files.definitions import validate
from calibrant.files.text import shown
from calibrant.metrics.alignable import Alignable
from calibrant.metrics.metric import AnyMetric, Metric
from calibrant.models.budget import Budget
from calibrant.project import editing
from calibrant.project.alerts import date_of
from calibrant.project.evidence import label_file, replies_since
from calibrant.project.workspace import BUILT_INS, BoundMetric, Workspace
from calibrant.reports.calibration import CalibrationReport, JudgeReport
from calibrant.runs.config import RunConfig
from calibrant.runs.history import LABELLED_ROWS
from calibrant.runs.lifecycle import Progress, execute, resume, start
from calibrant.runs.preparing import prepare_metrics
from calibrant.runs.runner import Runner, score_cases
from calibrant.runs.spec import RECORDED, RunSpec, models_of
from calibrant.stats.escalation import EscalationFit, fit_escalation

_EXPLANATIONS = "calibrate"
DEFAULT_BUDGET = 0.3
"""The share of rows that an escalation may send to its strong judge."""


@dataclass(frozen=True)
class JudgeRun:
    """One judge's pass over a dataset."""

    bound: BoundMetric
    judge: str
    """Its name in the contract."""
    results: Sequence[Result]
    report: JudgeReport
    pool: Pool
    replies_since: float


class Calibrator:
    """One metric and its labelled rows, ready for any judge."""

    def __init__(
        self,
        workspace: Workspace,
        metric: Metric,
        preset: str | None,
        options: LabelSource,
        config: RunConfig,
        progress: Callable[[str, int], Progress] | None = None,
        began: float | None = None,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        """`progress` is given each pass's name and size. Given the time that it first `began`, it resumes.

        `checkpoint` may raise to stop it before anything is stored.
        """
        self.workspace = workspace
        self.metric = metric
        self.preset = preset
        self.key = preset or metric.name
        self.dataset = without_tuned_rows(calibration_set(workspace, self.key, metric, options, config), metric)
        self._arguments = [self.key, *options.arguments(config.data)]
        self.cases = cases_of(self.dataset)
        # Explanations are fetched afterwards, for the few rows that the report shows.
        kept = {name: getattr(config, name) for name in ("fresh", "concurrency", "max_cost")}
        self.config = RunConfig(explain="none", recorded=options.recorded(self.dataset.scale), **kept)
        self._progress, self._began, self._checkpoint = progress, began or time.time(), checkpoint
        account = digest([self.key, self._began])
        self._budget = (
            None if config.max_cost is None else Budget(workspace.store.ledger, config.max_cost, lambda: account)
        )
        self._label_file = (
            label_file(workspace, Path(options.labels)) if isinstance(options.labels, str | Path) else None
        )
        self._asked_since = 0.0
        """Once a pass was asked afresh, those that follow use no reply from before it."""

    async def calibrate(
        self, judges: Sequence[JudgeSpec] = (), *, budget: float = DEFAULT_BUDGET, apply_to: Path | None = None
    ) -> CalibrationReport:
        """Measure each judge and store the evidence. With `apply_to`, write what was fitted to that file."""
        chosen: list[JudgeSpec | None] = list(judges) or [None]
        if not judges and not self.metric.judge:
            chosen = [f"{RECORDED}{name}" for name in self.config.recorded] or chosen
        if apply_to and len(chosen) > 1:
            raise UsageError("Cuts are fitted for one judge.", remedy("choose_judge"))
        if apply_to and apply_to.parent == BUILT_INS:
            raise UsageError("A built-in cannot be edited.", remedy("copy_built_in", metric=self.key))
        notes = self._notes()
        judge_runs = [await self.measure(judge, budget) for judge in chosen]
        if apply_to:
            judge_runs[0] = await self._apply(judge_runs[0], chosen[0], budget, apply_to, notes)
        report = await self.conclude(judge_runs, notes)
        for judged in judge_runs:
            self.keep(judged, report.stored())
        return report

    async def measure(self, judge: JudgeSpec | None, budget: float = DEFAULT_BUDGET) -> JudgeRun:
        bound = self.workspace.bind(self.metric, self.preset, chosen=judge)
        contract = Runner(self.workspace, self._spec(bound)).scorers[0].contract()
        name = judge if isinstance(judge, str) else contract.judge or "checks"
        since = replies_since(self.workspace, self.key, contract.id)
        fit, objections = None, list[str]()
        if isinstance(bound.judge, EscalationSpec):
            fit, results = await self._escalation(bound, bound.judge, name, budget, since, objections)
        else:
            results = await self._score(bound, name, since, objections)
        if isinstance(self.metric, Alignable) and self.metric.weights:
            results = await self._cross_fitted(bound, results, since)
        pool = Pool(self.workspace, self.key, self.metric, self.dataset, results, since)
        report = pool.report(name.removeprefix(RECORDED), objections)
        arguments = shlex.join([*self._arguments, *(["--judge", judge] if isinstance(judge, str) else [])])
        report = replace(report, escalation=fit and replace(fit, escalated=()), key=self.key, arguments=arguments)
        return JudgeRun(bound, contract.judge, results, report, pool, since)

    async def conclude(self, judge_runs: Sequence[JudgeRun], notes: Sequence[str] = ()) -> CalibrationReport:
        reports = [await self._explained(judged) for judged in judge_runs]
        pooled = [
            f"The kappas of {each.name} pool up to {each.figures.measurements} measurements of each row."
            for each in reports
            if each.figures.measurements > 1
        ]
        return calibration_report(self.metric.name, self.dataset, reports, [*notes, *pooled])

    def _spec(self, bound: BoundMetric) -> RunSpec:
        return RunSpec.of(bound, recorded=self.config.recorded, explain="all")

    async def _score(self, bound: BoundMetric, title: str, since: float, objections: list[str]) -> list[Result]:
        """Results that rest on one served model for each of the judge's. Failing that, an objection is added."""
        models, began = len(set(models_of(bound.judge))), time.time()
        results = await self.run(bound, self.cases, title, self.config, since)
        if len(served_models(results)) > models and not self.config.fresh:
            notices.info("Stored replies came from another served model, so the judge is asked again.")
            self._asked_since = began
            results = await self.run(bound, self.cases, title, self.config, since)
        if len(served := served_models(results)) > models:
            objections.append(f"The replies came from several served models ({', '.join(served)}). Name one of them.")
        return results

    async def run(
        self, bound: BoundMetric, cases: Sequence[Case], title: str, config: RunConfig, since: float = 0.0
    ) -> list[Result]:
        """Score the cases as a stored run, so that it can be looked into like any other."""
        workspace, runs = self.workspace, self.workspace.store.runs
        prepared = prepare_metrics(
            workspace, [(bound.metric, bound.preset)], replace(config, data=cases, judge=bound.judge)
        )
        spec = replace(prepared.spec, name=f"{bound.key} ({title})", metrics=(bound,), source=LABELLED_ROWS)
        prepared = replace(prepared, spec=replace(spec, replies_since=max(since, self._asked_since)))
        progress = self._progress(title, len(cases)) if self._progress else None
        # Stored replies let any other pass go on for free. A fresh one uses only its own run's.
        run = runs.latest_with(prepared.fingerprint)
        is_ours = run and run.created_at >= self._began
        was_stopped = run and config.fresh and run.state == "stopped" and run.created_at > max(since, self._began - DAY)
        if run and run.state != "done" and (is_ours or was_stopped):
            run = resume(workspace, run, prepared.spec)
        elif not (run and is_ours and config.fresh):
            run = start(workspace, prepared)
        if config.fresh:
            self._asked_since = min(self._asked_since or run.created_at, run.created_at)
        if run.state != "done":
            run = await execute(workspace, run, prepared.spec, progress, self._budget)
        if run.state != "done":
            raise RunStoppedError(run.message)
        return list(runs.results(run))

    async def _cross_fitted(self, bound: BoundMetric, results: list[Result], since: float) -> list[Result]:
        """A stored result lacks its features, so they are worked out again from the stored replies."""
        spec = replace(self._spec(bound).configured(explain="none"), replies_since=max(since, self._asked_since))
        async with aclosing(Runner.ready(self.workspace, spec, _EXPLANATIONS)) as runner:
            runner.context.stored_only = True
            again = [each for [each] in await runner.score_now(self.cases)]
        with_features = [replace(one, features=other.features) for one, other in zip(results, again, strict=True)]
        return unflattered(self.dataset, self.metric, with_features)

    async def _escalation(
        self,
        bound: BoundMetric,
        judge: EscalationSpec,
        name: str,
        budget: float,
        since: float,
        objections: list[str],
    ) -> tuple[EscalationFit, list[Result]]:
        """The fit, and results in which no development row is routed by bounds that were fitted on it."""
        cheap, strong = [
            await self._score(replace(bound, judge=self.workspace.resolve_judge(member)), title, since, objections)
            for member, title in ((judge.cheap, "cheap judge"), (judge.strong, "strong judge"))
        ]
        results = await self.run(bound, self.cases, name, replace(self.config, fresh=False), since)
        rows = self.dataset.labelled(cheap, self.metric)
        strong_scores = [result.score for result in strong]
        fit = fit_escalation(rows, strong_scores, self.dataset.scale, budget, self.metric.cuts)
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

    async def _apply(
        self, judged: JudgeRun, judge: JudgeSpec | None, budget: float, path: Path, notes: list[str]
    ) -> JudgeRun:
        """Write bounds, then cuts, measuring again after each: the evidence must be that of what will run."""
        before = self.metric
        written = judge or self.metric.judge or self.workspace.settings.judge
        if (fit := judged.report.escalation) and fit.chosen.bounds:
            settings = self.workspace.settings
            while isinstance(written, str):
                written = settings.judges[written]
            assert isinstance(written, EscalationSpec)
            low, high = fit.chosen.bounds
            written = EscalationSpec(cheap=written.cheap, strong=written.strong, low=low, high=high)
            judged = await self._amend(judged, path, written, budget, {})
        if cuts := judged.report.figures.better_cuts:
            scale = self.dataset.scale
            fitted = {"cuts": list(cuts), "threshold": scale.threshold(cuts), "pass_label": scale.pass_label}
            judged = await self._amend(judged, path, written, budget, fitted)
        if self.metric == before:
            notes.append("Nothing was applied: cross-validation finds no better cuts.")
        else:
            notes.append(
                f"Wrote the fitted settings and their judge to {shown(path)}. These figures are the new contract's."
            )
        return judged

    async def _amend(
        self, judged: JudgeRun, path: Path, judge: JudgeSpec | None, budget: float, changes: dict[str, Any]
    ) -> JudgeRun:
        if judge is not None and self.metric.needs_judge:
            changes = changes | {"judge": judge if isinstance(judge, str) else judge.written()}
        self.keep(judged, {})  # This contract has been tried on the held-out rows, and counts.
        current = editing.snapshot(path)
        editing.save(self.workspace, AnyMetric, path, current.data | changes, current.revision)
        self.metric = validate(AnyMetric, self.metric.written() | changes, self.workspace.root)
        self.config = replace(self.config, fresh=False)
        return await self.measure(judge, budget)

    async def _explained(self, judged: JudgeRun) -> JudgeReport:
        self._checkpoint()
        report = judged.report
        by_id = {row.case.id: case for row, case in zip(self.dataset.rows, self.cases, strict=True)}
        cases = [by_id[each.id] for each in report.worst]
        spec = replace(self._spec(judged.bound), replies_since=max(judged.replies_since, self._asked_since))
        try:
            again = await score_cases(self.workspace, spec, cases, _EXPLANATIONS, self._budget) if cases else []
        except RunStoppedError as reason:
            notices.warning("Some disagreements have no explanation. %s", reason)
            return report
        explained = (
            replace(each, explanation=explanation_of(result)) for each, result in zip(report.worst, again, strict=True)
        )
        return replace(report, disagreements=(*explained, *report.disagreements[len(cases) :]))

    def _notes(self) -> list[str]:
        older = self.dataset.corpus.outdated(self.metric.wording_version)
        advice = "If the rubric now means something else, label again in a new round."
        return [f"{older:,} labels were made under an earlier wording of the rubric. {advice}"] if older else []

    def keep(self, judged: JudgeRun, report: Any) -> None:
        """Store the measurement as the evidence for its contract."""
        self._checkpoint()
        store, figures, scale, now = self.workspace.store, judged.report.figures, self.dataset.scale, time.time()
        kappa = judged.report.kappa_blind or figures.kappa
        evidence = Evidence(
            band=figures.band,
            date=date_of(judged.pool.oldest_reply or now),
            measured_at=now,
            label_file=self._label_file,
            corpus=self.dataset.corpus.hash,
            n=figures.n,
            kappa=_tidy(kappa.value),
            interval=kappa.interval and tuple(map(_tidy, kappa.interval)),
            kappa_holdout=_tidy(figures.kappa_holdout.value),
            alpha=_tidy(figures.annotators.alpha.value),
            scale=(scale.low, scale.high),
            pass_label=scale.pass_label,
            model_labelled=self.dataset.corpus.model_labelled,
            holdout_tries=len(judged.pool.tries),
            tries=" ".join(sorted(judged.pool.tries)),
            held_out_groups=group_marks(group for group, held in self.dataset.held_out.items() if held),
            development_groups=group_marks(group for group, held in self.dataset.held_out.items() if not held),
            served=judged.report.served,
            accuracy=figures.accuracy and asdict(figures.accuracy),
            baseline=figures.baseline and asdict(figures.baseline),
        )
        # Reading the same replies again must not clear what a monitor has found, or reset its sentinel rows.
        last = store.calibrations.latest("calibration", self.key, judged.report.contract)
        measured = digest([judged.pool.replies, evidence.corpus, not judged.pool.oldest_reply and now])
        is_the_same = last and last.evidence.get("measured") == measured
        judged.pool.keep(judged.report)
        about = {
            "measured": measured,
            "first_measured_at": last.evidence["first_measured_at"] if last and is_the_same else now,
            "replies_since": judged.replies_since,
            "judge": judged.judge,
            "judge_spec": judged.bound.judge and judged.bound.judge.written(),
            "rubric": self.metric.rubric_version,
            "evidence": evidence.model_dump(mode="json", exclude_none=True),
        }
        store.calibrations.add(self.key, "calibration", judged.report.contract, about, report)


def _tidy(value: float | None) -> float | None:
    return None if value is None else round(value, 4)


def latest_report(workspace: Workspace, key: str, *, swap: bool = False) -> CalibrationReport | None:
    stored = workspace.store.calibrations.latest_report("swap" if swap else "calibration", key)
    return CalibrationReport.from_stored(stored) if stored else None
