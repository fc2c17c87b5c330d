"""Graders made of other graders, and one that replays scores recorded elsewhere."""

import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from calibrant.core.errors import RowError
from calibrant.core.result import CriterionResult, Features
from calibrant.metrics.arithmetic import changes
from calibrant.metrics.grade import Grade, Grader, PlannedRequest, ScoringContext, gather_all, rounded, standard_error
from calibrant.metrics.tcva import WEIGHTS


@dataclass(frozen=True)
class Panel:
    """The mean of several judges. A criterion gets their lower median verdict."""

    members: Sequence[Grader]

    @property
    def judge_name(self) -> str:
        return f"panel({', '.join(member.judge_name for member in self.members)})"

    async def grade(self, context: ScoringContext) -> Grade:
        grades: list[Grade] = await gather_all(lambda member: member.grade(context), self.members)
        scores = {
            member.judge_name: grade.score
            for member, grade in zip(self.members, grades, strict=True)
            if grade.score is not None
        }
        parts = [grade.features.criteria for grade in grades]
        criteria = {text: statistics.fmean(each[text] for each in parts if text in each) for text in chain(*parts)}
        return replace(panel_grade(grades), features=Features(criteria, scores))

    def requests(self, context: ScoringContext) -> list[PlannedRequest]:
        return [request for member in self.members for request in member.requests(context)]


def panel_grade(grades: Sequence[Grade]) -> Grade:
    scored = [(grade.score, grade) for grade in grades if grade.score is not None]
    if not scored:
        return grades[0]
    scores = [score for score, _ in scored]
    mean = statistics.fmean(scores)
    under_floor = 2 * sum(grade.under_floor for _, grade in scored) >= len(scored)
    agreeing = [entry for entry in scored if entry[1].under_floor == under_floor]
    _, typical = min(agreeing, key=lambda entry: abs(entry[0] - mean))
    verdicts: dict[str, list[CriterionResult]] = {}
    for grade in grades:
        for criterion in grade.criteria:
            verdicts.setdefault(criterion.text, []).append(criterion)
    if any(each.is_claim for each in typical.criteria):
        # The row has to agree with its claims' verdicts, which the majority gives.
        claims = tuple(map(_lower_median, _by_claim(grades)))
        mean, failed = statistics.fmean(each.met for each in claims), {each.text for each in claims if not each.met}
        agreeing = [entry for entry in scored if {each.text for each in entry[1].criteria if not each.met} == failed]
        reason = agreeing[0][1].reason if agreeing else f"{len(failed)} claims fail by the panel's majority."
        return Grade(mean, reason, "the share of claims that a majority holds", claims)
    return replace(
        typical,
        score=mean,
        arithmetic=f"mean of {', '.join(f'{score:.4f}' for score in scores)}",
        criteria=tuple(map(_lower_median, verdicts.values())),
        skipped=tuple(each for each in typical.skipped if each.text not in verdicts),
        standard_error=standard_error(scores),
        decided_by="judge",
    )


def _by_claim(grades: Sequence[Grade]) -> Iterable[list[CriterionResult]]:
    """A sentence that a response repeats is a claim each time."""
    verdicts: dict[tuple[str, int], list[CriterionResult]] = {}
    for grade in grades:
        seen: Counter[str] = Counter()
        for claim in grade.criteria:
            seen[claim.text] += 1
            verdicts.setdefault((claim.text, seen[claim.text]), []).append(claim)
    return verdicts.values()


def _lower_median(results: list[CriterionResult]) -> CriterionResult:
    return sorted(results, key=lambda result: WEIGHTS[result.verdict])[(len(results) - 1) // 2]


@dataclass(frozen=True)
class Escalation:
    """The cheap judge decides where it is sure. The strong one gets the rest, and the rows it could not judge."""

    cheap: Grader
    strong: Grader
    low: float
    high: float

    @property
    def judge_name(self) -> str:
        return f"escalation({self.cheap.judge_name}, {self.strong.judge_name}, {self.low:g}..{self.high:g})"

    async def grade(self, context: ScoringContext) -> Grade:
        try:
            first = await self.cheap.grade(replace(context, is_discarded=self._escalates))
        except RowError:
            first = Grade(None)
        if not self._escalates(first):
            return replace(first, decided_by="judge:cheap")
        return replace(await self.strong.grade(context), decided_by="judge:strong")

    def _escalates(self, first: Grade) -> bool:
        return first.score is None or self.low <= rounded(first.score) <= self.high

    def requests(self, context: ScoringContext) -> list[PlannedRequest]:
        escalated = [replace(request, certain=False) for request in self.strong.requests(context)]
        return [*self.cheap.requests(context), *escalated]


@dataclass(frozen=True)
class Recorded:
    """Scores from 0 to 1 that another tool gave, by row id."""

    judge_name: str
    scores: Mapping[str, float | None]

    async def grade(self, context: ScoringContext) -> Grade:
        if (score := self.scores.get(context.case.id)) is None:
            raise RowError("missing_value", f"{self.judge_name} has no score for this row.")
        return Grade(score, f"Recorded by {self.judge_name}.")

    def requests(self, context: ScoringContext) -> list[PlannedRequest]:
        return []


def panel_arithmetic() -> dict[str, str]:
    grade = panel_grade([Grade(0.1, under_floor=True), Grade(0.3, under_floor=True), Grade(0.4), Grade(1.0)])
    return changes("panel", "0be11f", [grade.score or 0, grade.under_floor])
