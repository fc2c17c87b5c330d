"""Custom Eval: a verdict per criterion joined by TCVA, or one direct score with optional consensus."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from calibrant.core.judging import NOT_APPLICABLE, Answer, Inquiry, Judge, Option, Question
from calibrant.core.metric import Criterion, CustomEval
from calibrant.core.result import CriterionResult, SkippedCriterion
from calibrant.scoring.grade import Grade, PlannedRequest, Sitting, gather_all, standard_error
from calibrant.scoring.tcva import WEIGHTS, tcva

_DIRECT_OPTIONS = tuple(Option(str(point)) for point in range(11))
_CONSENSUS_TEMPERATURE = 1.0
_AGGREGATIONS: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
}


def direct_score(points: Sequence[str], aggregation: str) -> tuple[float, list[float]]:
    """The score of the runs together, and of each."""
    values = [int(point) / 10 for point in points]
    return _AGGREGATIONS[aggregation](values), values


class _CriteriaGrader:
    def __init__(self, metric: CustomEval, judge: Judge) -> None:
        self._metric = metric
        self._judge = judge
        self._floors = metric.floors
        self._seen = metric.seen_fields

    @property
    def judge_name(self) -> str:
        return self._judge.name

    def _split(self, sitting: Sitting) -> tuple[list[Criterion], list[SkippedCriterion]]:
        """The criteria that this row has the values for, and the others."""
        kept, skipped = [], []
        for criterion in self._metric.evaluation_criteria:
            essential = self._floors[criterion.text] in ("mostly", "fully")
            if lack := sitting.lacking(criterion.text, criterion.needs, essential=essential):
                skipped.append(lack)
            else:
                kept.append(criterion)
        return kept, skipped

    def _evidence(self, sitting: Sitting, criteria: list[Criterion]) -> dict[str, str]:
        return sitting.evidence(self._seen, [name for criterion in criteria for name in criterion.needs])


class VerdictGrader(_CriteriaGrader):
    def __init__(self, metric: CustomEval, judge: Judge) -> None:
        super().__init__(metric, judge)
        self._questions = {each.text: self._question(each) for each in metric.evaluation_criteria}

    async def grade(self, sitting: Sitting) -> Grade:
        asked, skipped = self._split(sitting)
        if not asked:
            return Grade(None, skipped=tuple(skipped))
        inquiry = self._inquiry(sitting, asked)
        judged: list[tuple[Criterion, Answer]] = []
        for criterion, answer in zip(asked, await self._judge.ask(inquiry, sitting.log), strict=True):
            if answer.choice == NOT_APPLICABLE:
                skipped.append(
                    SkippedCriterion(criterion.text, f"It applies only when {criterion.when}.", "not_applicable")
                )
            else:
                judged.append((criterion, answer))
        if not judged:
            return Grade(None, skipped=tuple(skipped))
        score, arithmetic = tcva([answer.choice for _, answer in judged], self._metric.temperature)
        under_floor = [criterion for criterion, answer in judged if self._under_floor(criterion, answer)]
        results = tuple(
            CriterionResult(
                criterion.text,
                answer.choice,
                answer.explanation,
                met=WEIGHTS[answer.choice] >= WEIGHTS["partial"] and not self._under_floor(criterion, answer),
            )
            for criterion, answer in judged
        )
        grade = Grade(score, self._reason(results, under_floor), arithmetic, results, tuple(skipped), bool(under_floor))
        return await self._explained(sitting, inquiry, grade) if self._judge.slow_to_explain else grade

    def requests(self, sitting: Sitting) -> list[PlannedRequest]:
        asked, _ = self._split(sitting)
        return [PlannedRequest(self._judge, self._inquiry(sitting, asked))] if asked else []

    def _question(self, criterion: Criterion) -> Question:
        labels = (*self._metric.verdicts_for(criterion), *([NOT_APPLICABLE] if criterion.when else []))
        return Question(
            kind="criterion",
            instruction=criterion.text,
            options=tuple(Option(label, criterion.anchors.get(label, "")) for label in labels),
            when=criterion.when or "",
            pass_examples=criterion.examples.passing,
            fail_examples=criterion.examples.failing,
        )

    def _inquiry(self, sitting: Sitting, criteria: list[Criterion]) -> Inquiry:
        return Inquiry(tuple(self._questions[each.text] for each in criteria), self._evidence(sitting, criteria))

    def _under_floor(self, criterion: Criterion, answer: Answer) -> bool:
        return WEIGHTS[answer.choice] < WEIGHTS[self._floors[criterion.text]]

    def _reason(self, results: tuple[CriterionResult, ...], under_floor: list[Criterion]) -> str:
        floors = {each.text: f", needs at least {self._floors[each.text]}" for each in under_floor}
        unmet = [f"{each.text} ({each.verdict}{floors.get(each.text, '')})" for each in results if not each.met]
        tally = f"{len(results) - len(unmet)} of {len(results)} criteria met."
        return f"{tally} Not met: {'; '.join(unmet)}" if unmet else tally

    async def _explained(self, sitting: Sitting, inquiry: Inquiry, grade: Grade) -> Grade:
        if not sitting.wants_explanation(passed=grade.passes(self._metric.threshold)):
            return grade
        wanted = [each for each in grade.criteria if sitting.explain == "all" or each.verdict != "fully"]
        about = replace(inquiry, questions=tuple(self._questions[each.text] for each in wanted))
        texts = await sitting.explanations(self._judge, about, (each.verdict for each in wanted))
        explained = {each: replace(each, explanation=text) for each, text in zip(wanted, texts, strict=True)}
        return replace(grade, criteria=tuple(explained.get(each, each) for each in grade.criteria))


class DirectGrader(_CriteriaGrader):
    async def grade(self, sitting: Sitting) -> Grade:
        asked, skipped = self._split(sitting)
        if not asked:
            return Grade(None, skipped=tuple(skipped))
        runs = self._runs(sitting, asked)
        answers = [answer for [answer] in await gather_all(lambda run: self._judge.ask(run, sitting.log), runs)]
        score, values = direct_score([answer.choice for answer in answers], self._metric.aggregation)
        typical = min(answers, key=lambda answer: abs(int(answer.choice) / 10 - score))
        points = ", ".join(answer.choice for answer in answers)
        joined = f"{self._metric.aggregation} of {points}" if len(answers) > 1 else points
        grade = Grade(
            score,
            typical.explanation,
            f"{joined}, divided by 10",
            skipped=tuple(skipped),
            standard_error=standard_error(values),
        )
        passed = grade.passes(self._metric.threshold)
        if self._judge.slow_to_explain and sitting.wants_explanation(passed=passed):
            [explanation] = await sitting.explanations(self._judge, runs[0], [typical.choice])
            return replace(grade, reason=explanation)
        return grade

    def requests(self, sitting: Sitting) -> list[PlannedRequest]:
        asked, _ = self._split(sitting)
        return [PlannedRequest(self._judge, run) for run in self._runs(sitting, asked)] if asked else []

    def _runs(self, sitting: Sitting, criteria: list[Criterion]) -> list[Inquiry]:
        listed = "\n".join(f"- {criterion.text}" for criterion in criteria)
        question = Question(
            kind="rating",
            instruction=f"How well does the output meet these criteria, taken together?\n{listed}",
            options=_DIRECT_OPTIONS,
            pass_examples=tuple(text for each in criteria for text in each.examples.passing),
            fail_examples=tuple(text for each in criteria for text in each.examples.failing),
        )
        # Repeats at temperature 0 would agree with each other whatever the judge's doubt.
        temperature = _CONSENSUS_TEMPERATURE if self._metric.n_runs > 1 else 0.0
        evidence = self._evidence(sitting, criteria)
        return [Inquiry((question,), evidence, temperature=temperature, draw=run) for run in range(self._metric.n_runs)]
