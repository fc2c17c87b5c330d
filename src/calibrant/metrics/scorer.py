"""The one scoring path: checks first, then the judge."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

from calibrant.core.case import BASELINE, LATENCY, REQUIRED_FIELDS, STANDARD_FIELDS, Case
from calibrant.core.errors import RowError
from calibrant.core.hashing import digest
from calibrant.core.result import Contract, Result, SkippedCriterion, Status
from calibrant.core.secrets import Redactor
from calibrant.metrics.checks.definitions import BaseCheck, MeasuringCheck, NonEmpty, PythonCheck
from calibrant.metrics.checks.probes import check_arithmetic
from calibrant.metrics.checks.running import CheckOutcome, run_check, run_python_check
from calibrant.metrics.composite import panel_arithmetic
from calibrant.metrics.grade import Explain, Grade, Grader, PlannedRequest, ScoringContext, rounded
from calibrant.metrics.metric import Metric

_BORDERLINE_MARGIN = 0.05


class Scorer:
    """A metric with its grader, which is None for `base: checks`."""

    def __init__(
        self,
        metric: Metric,
        grader: Grader | None,
        *,
        explain: Explain = "failing",
        mandatory: frozenset[str] = frozenset(),
    ) -> None:
        self.metric = metric
        self.grader = grader
        self._explain = explain
        self._mandatory = mandatory
        read = (*metric.seen_fields, *metric.named_fields, "actual_output")
        self._required = [name for name in REQUIRED_FIELDS if name in read]
        self._required_without_input = self._required if metric.needs_input else ["actual_output"]
        self._checks = [
            (stage, check, () if isinstance(check, NonEmpty) else check.needs)
            for stage, check in zip(check_stages(metric), metric.checks, strict=True)
        ]

    async def score(self, case: Case) -> Result:
        """Never raises for one row's trouble: that is a result with status `error`."""
        context = ScoringContext(case, self._explain, self._mandatory)
        try:
            grade, skipped = await self._check(context)
            if grade and self.metric.compares and await self._baseline_fails_too(context):
                grade = replace(grade, score=0.5, reason=f"{grade.reason} The baseline fails a check too, so they tie.")
            if grade is None:
                assert self.grader is not None
                grade = await self.grader.grade(context)
                if not grade.decided_by.startswith("judge"):  # Only a check's grade may skip the threshold.
                    grade = replace(grade, decided_by="judge")
            if grade.score is not None and not 0 <= rounded(grade.score) <= 1:
                raise RowError("bad_score", f"The metric gave {grade.score}, which is not a score from 0 to 1.")
        except RowError as error:
            return replace(self.unjudged(case, error), calls=tuple(context.log))
        status: Status = "skipped"
        score, reason, borderline = None, "No criteria could be evaluated", False
        if grade.score is not None:
            status = "pass" if grade.passes(self.metric.threshold) else "fail"
            score, reason, borderline = rounded(grade.score), grade.reason, self._is_borderline(grade)
        return Result(
            id=case.id,
            metric=self.metric.name,
            status=status,
            group=case.group,
            score=score,
            reason=reason,
            decided_by=None if score is None else grade.decided_by,
            criteria=grade.criteria,
            skipped_criteria=(*skipped, *grade.skipped),
            borderline=borderline,
            arithmetic=grade.arithmetic,
            calls=tuple(context.log),
            features=grade.features,
            tags=() if score is None else (*grade.tags, *self.metric.tags(case, score)),
            latency=case.amount(LATENCY),
        )

    def checks_text_of(self, names: Collection[str]) -> bool:
        return any(isinstance(check, PythonCheck) or {*needs} & {*names} for _, check, needs in self._checks)

    def unjudged(self, case: Case, error: RowError) -> Result:
        failure: dict[str, Any] = {"status": "error", "reason": str(error), "error": error.code}
        return Result(id=case.id, group=case.group, metric=self.metric.name, latency=case.amount(LATENCY), **failure)

    async def reaches_judge(self, case: Case) -> bool:
        """Whether the checks leave this case to the judge."""
        try:
            return self.grader is not None and (await self._check(ScoringContext(case)))[0] is None
        except RowError:
            return False

    def requests(self, case: Case) -> list[PlannedRequest]:
        """What scoring this case would send if no check decided it."""
        try:
            planned = self.grader.requests(ScoringContext(case, self._explain)) if self.grader else []
            # Building the body refuses media that the judge cannot be shown.
            return [each for each in planned if not getattr(each.query, "media", ()) or each.body]
        except RowError:
            return []

    def probe_requests(self) -> list[PlannedRequest]:
        """The requests for a fixed row that has every field."""
        fields = {name: f"({name})" for name in (*STANDARD_FIELDS, *self.metric.judged_fields)}
        return self.requests(Case("probe", fields))

    def contract(self) -> Contract:
        """The contract as of now. It is final once the judge has accepted its first request."""
        metric = self.metric
        # Explanations change no score, so their wording stays outside the contract.
        planned = [each for each in self.probe_requests() if each.query.wants != "explanations"]
        judge, scoring = self.grader.judge_name if self.grader else "", metric.fingerprint(planned)
        changed = metric.arithmetic() | check_arithmetic(check.kind for check in metric.checks)
        if changed := changed | (panel_arithmetic() if "panel(" in judge else {}):
            scoring["arithmetic"] = changed
        return Contract(
            judge=judge,
            rubric=metric.rubric_version,
            checks=digest([check.behaviour() for check in metric.checks], 12),
            prompt=digest([each.body for each in planned if each.query.draw == 0], 12),
            scoring=scoring,
        )

    async def _check(self, context: ScoringContext) -> tuple[Grade | None, list[SkippedCriterion]]:
        """The checks' grade, or None if the row goes on to the judge; and the checks that were skipped."""
        context.require(self._required if "input" in context.case.fields else self._required_without_input)
        skipped: list[SkippedCriterion] = []
        findings: list[tuple[BaseCheck, CheckOutcome]] = []
        for stage, check, needs in self._checks:
            if lack := context.lacking(stage, needs, essential=check.decides == "fail"):
                skipped.append(replace(lack, cause="optional_check"))
                continue
            if isinstance(check, PythonCheck):
                finding = await run_python_check(check, context.case, self._redact)
            else:
                finding = run_check(check, context.case)
            if self._holds(check, finding) == (check.decides == "pass"):
                return self._decided(stage, check, finding), skipped
            findings.append((check, finding))
        return (None if self.grader else self._undecided(findings)), skipped

    async def _baseline_fails_too(self, context: ScoringContext) -> bool:
        context.require([BASELINE])
        case = context.case
        swapped = Case(case.id, {**case.fields, "actual_output": case.value(BASELINE)})
        return (await self._check(replace(context, case=swapped)))[0] is not None

    @cached_property
    def _redact(self) -> Redactor:
        return Redactor()

    def _holds(self, check: BaseCheck, finding: CheckOutcome) -> bool:
        if isinstance(finding.value, bool):
            return finding.value
        assert isinstance(check, MeasuringCheck)
        return rounded(finding.value) >= (self.metric.threshold if check.at_least is None else check.at_least)

    def _decided(self, stage: str, check: BaseCheck, finding: CheckOutcome) -> Grade:
        passed = check.decides == "pass"
        measured = self.grader is None and not isinstance(finding.value, bool)
        score = float(finding.value if measured else passed)
        return Grade(score, finding.reason, under_floor=not passed, decided_by=stage)

    @staticmethod
    def _undecided(findings: list[tuple[BaseCheck, CheckOutcome]]) -> Grade:
        """With no judge, a row that no check decided passes, unless it needed a check to pass it."""
        if not findings:
            return Grade(None)
        reason = " ".join(finding.reason for _, finding in findings)
        guards = [finding.value for check, finding in findings if check.decides == "fail"]
        score = min(guards) if guards else max(finding.value for _, finding in findings)
        return Grade(float(score), reason, under_floor=not guards, decided_by="checks")

    def _is_borderline(self, grade: Grade) -> bool:
        if grade.score is None or grade.under_floor or not grade.decided_by.startswith("judge"):
            return False
        if any(each.is_claim for each in grade.criteria):
            return False  # A count of claims has no noise of its own to be near the threshold by.
        return abs(grade.score - self.metric.threshold) < max(_BORDERLINE_MARGIN, 2 * grade.standard_error)


def check_stages(metric: Metric) -> list[str]:
    """What `decided_by` calls each check: `check:regex`, then `check:regex#2`."""
    seen: Counter[str] = Counter()
    stages = []
    for check in metric.checks:
        name = check.name or check.kind
        seen[name] += 1
        stages.append(f"check:{name}" + (f"#{seen[name]}" if seen[name] > 1 else ""))
    return stages
