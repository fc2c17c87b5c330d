"""Custom Eval: a verdict per criterion joined by TCVA, or one direct score with optional consensus."""

import statistics
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from calibrant.core import placeholders
from calibrant.core.definition import AnyCase, OneOrMore, Shorthand, Text, Texts
from calibrant.core.judging import NOT_APPLICABLE, Answer, Judge, JudgeRequest, Option, Question
from calibrant.core.limits import MAX_CRITERIA, MAX_DRAWS
from calibrant.core.result import VERDICTS, CriterionResult, Features, SkippedCriterion, VerdictWord
from calibrant.metrics.alignable import Alignable
from calibrant.metrics.arithmetic import changes
from calibrant.metrics.examples import WORDING_ONLY, ExampleRow, Examples
from calibrant.metrics.forms import (
    ONE_PER_LINE,
    FormField,
    alignment_fields,
    anchor_field,
    choice,
    example_fields,
    example_rows_field,
)
from calibrant.metrics.grade import Grade, Grader, PlannedRequest, ScoringContext, gather_all, standard_error
from calibrant.metrics.metric import Anchors, Choice, Instruction, check_anchors
from calibrant.metrics.tcva import WEIGHTS, tcva
from calibrant.metrics.wording import Advice, graded_rule, of_text, stacked

_DIRECT_OPTIONS = tuple(Option(str(point)) for point in range(11))
_CONSENSUS_TEMPERATURE = 1.0
_AGGREGATIONS: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
}


def _direct_score(points: Sequence[str], aggregation: str) -> tuple[float, list[float]]:
    """The score of the runs together, and of each."""
    values = [int(point) / 10 for point in points]
    return _AGGREGATIONS[aggregation](values), values


AnyCaseVerdict = Annotated[VerdictWord, AnyCase]

VerdictScale = Annotated[Literal["graded", "binary"], AnyCase]


class Criterion(Shorthand):
    text: Text
    scale: VerdictScale | None = None
    """`binary` offers only `none` and `fully`. The default is the metric's."""
    at_least: AnyCaseVerdict | None = None
    """The row fails below this verdict, whatever its score. The default is the metric's."""
    when: Text | None = None
    """A condition. Only a criterion that has one may be answered `not_applicable`."""
    anchors: Anchors = {}
    """What each verdict means."""
    examples: Examples = Field(default_factory=Examples)

    @cached_property
    def needs(self) -> tuple[str, ...]:
        """The fields that this criterion's placeholders name."""
        return placeholders.names_in(self.model_dump(context=WORDING_ONLY))


class CustomEval(Alignable):
    """A list of criteria, judged in one request per row."""

    title = "Custom Eval"
    rubric_keys = frozenset({"evaluation_criteria", "scale"})

    name: Text = "Custom Eval"
    base: Literal["custom_eval"] = "custom_eval"
    evaluation_criteria: Annotated[tuple[Criterion, ...], OneOrMore] = Field(min_length=1, max_length=MAX_CRITERIA)
    strategy: Annotated[Literal["verdict", "direct"], AnyCase] = "verdict"
    """`verdict`: one verdict per criterion, joined by TCVA. `direct`: one integer from 0 to 10."""
    scale: VerdictScale = "graded"
    at_least: AnyCaseVerdict = "minor"
    """The verdict that every criterion must reach. `none` lifts the floor."""
    no_floor: Texts = ()
    """The criteria that this floor is lifted for, because `align` has learned what they count for."""
    temperature: float = Field(default=0.5, ge=0.1, le=1)
    """TCVA's leniency: low follows the worst verdict, high the best. It is not sent to the judge."""
    n_runs: int = Field(default=1, ge=1, le=MAX_DRAWS)
    """Above 1, the direct strategy asks this many times."""
    aggregation: Annotated[Literal["mean", "median", "min"], AnyCase] = "median"

    @model_validator(mode="after")
    def _fits_the_strategy(self) -> Self:
        if self.strategy == "verdict":
            self._refuse("n_runs", "aggregation", because="applies only to `strategy: direct`")
        else:
            because = "applies only to `strategy: verdict`"
            self._refuse("temperature", "at_least", "scale", because=because)
            for criterion in self.evaluation_criteria:
                criterion._refuse("at_least", "scale", "anchors", "when", because=because)
            if self.n_runs == 1:
                self._refuse("aggregation", because="applies only when `n_runs` is above 1")
        if self.examples.meanings:
            raise ValueError("`pass` and `fail` examples belong to a criterion. Here, `examples` takes whole rows")
        texts: set[str] = set()
        for criterion in self.evaluation_criteria:
            check_anchors(criterion.anchors, self.verdicts_for(criterion))
            if criterion.text in texts:
                raise ValueError(f"the criterion '{criterion.text}' is listed twice")
            texts.add(criterion.text)
        return self

    @property
    def needs(self) -> dict[str, tuple[str, ...]]:
        return {criterion.text: criterion.needs for criterion in self.evaluation_criteria}

    def verdicts_for(self, criterion: Criterion) -> tuple[str, ...]:
        return ("none", "fully") if (criterion.scale or self.scale) == "binary" else VERDICTS

    @property
    def floors(self) -> dict[str, str]:
        criteria = self.evaluation_criteria if self.strategy == "verdict" else ()
        return {
            each.text: each.at_least or ("none" if each.text in self.no_floor else self.at_least) for each in criteria
        }

    @property
    def scoring(self) -> dict[str, Any]:
        return {key: value for key, value in super().scoring.items() if key != "no_floor" or value}

    @property
    def is_binary(self) -> bool:
        return all(len(self.verdicts_for(criterion)) == 2 for criterion in self.evaluation_criteria)

    def is_binary_for(self, criterion: str) -> bool:
        return len(self.verdicts_for(self._criterion(criterion))) == 2 if criterion else self.is_binary

    def label_choices(self, *, binary: bool, criterion: str = "") -> list[Choice]:
        anchors = self._criterion(criterion).anchors if criterion else {}
        pairs = zip(super().label_choices(binary=binary), VERDICTS[::4] if binary else VERDICTS, strict=True)
        return [replace(each, anchor=anchors.get(verdict, "")) for each, verdict in pairs]

    def _criterion(self, text: str) -> Criterion:
        return next(each for each in self.evaluation_criteria if each.text == text)

    def example_rows(self) -> Iterator[tuple[ExampleRow, str]]:
        yield from super().example_rows()
        yield from ((row, each.text) for each in self.evaluation_criteria for row in each.examples.rows)

    def without_default_floors(self, criteria: Collection[str]) -> dict[str, Any]:
        lifted = [each.text for each in self.evaluation_criteria if each.text in criteria and not each.at_least]
        is_news = lifted and lifted != [*self.no_floor] and "at_least" not in self.model_fields_set
        return {"no_floor": lifted} if is_news else {}

    @property
    def needs_verdicts(self) -> bool:
        return bool({*self.floors.values()} - {"none"}) or any(each.when for each in self.evaluation_criteria)

    def own_grader(self, judge: Judge) -> Grader:
        return _VerdictGrader(self, judge) if self.strategy == "verdict" else _DirectGrader(self, judge)

    def arithmetic(self) -> dict[str, str]:
        if self.strategy == "direct":
            return changes("direct", "ee37b2", [_direct_score(["1", "4", "9", "10"], how)[0] for how in _AGGREGATIONS])
        verdicts = (VERDICTS, VERDICTS[1:], VERDICTS[::4])
        return changes("verdict", "34bdd7", [tcva(each, heat)[0] for each in verdicts for heat in (0.2, 0.5, 0.9)])

    def lint(self) -> Iterator[Advice]:
        points = tuple(map(str, range(11))) if self.strategy == "direct" else ()
        for each in self.evaluation_criteria:
            yield from stacked(each.text)
            yield from of_text(each.text, points, anchored=bool(each.anchors), named=each.needs, seen=self.seen_fields)
            if not points and not each.anchors and self.verdicts_for(each) == VERDICTS:
                yield from graded_rule(each.text)

    def instructions(self) -> list[Instruction]:
        def meanings(criterion: Criterion) -> list[tuple[str, str]]:
            given = {"Only when": criterion.when, **criterion.anchors}
            return [
                *((title.capitalize(), text) for title, text in given.items() if text),
                *criterion.examples.meanings,
            ]

        return [Instruction(each.text, meanings(each)) for each in self.evaluation_criteria]

    def label_scores(self, low: int, high: int) -> dict[int, float]:
        if (low, high) != (1, 5) or self.is_binary or not self.floors:
            return super().label_scores(low, high)
        floor = min(map(VERDICTS.index, self.floors.values()))
        return {label: WEIGHTS[verdict] for label, verdict in enumerate(VERDICTS, 1) if label > floor}

    def reordered(self) -> Self | None:
        criteria = self.evaluation_criteria[::-1]
        return (
            self.model_copy(update={"evaluation_criteria": criteria}) if len(criteria) > 1 and not self.head else None
        )

    @classmethod
    def form_fields(cls) -> list[FormField]:
        verdict, direct, graded = {"strategy": ["verdict"]}, {"strategy": ["direct"]}, {"own_scale": ["", "graded"]}
        scales = {"graded": "Five verdicts", "binary": "Yes or no"}
        floors = {each: each.capitalize() for each in VERDICTS} | {"none": "No floor"}
        strategies = {"verdict": "Verdict for each criterion", "direct": "Direct: one score from 0 to 10"}
        consensus, joins = direct | {"consensus": ["on"]}, {each: each.capitalize() for each in _AGGREGATIONS}
        criterion = [
            FormField("text", "Criterion", "prose", placeholder="One thing that the response must do"),
            choice("own_scale", "Verdicts", "As the metric", scales, path=("scale",), when=verdict),
            choice("own_floor", "Must reach", "As the metric", floors, path=("at_least",), when=verdict),
            FormField("when", "Applies only when", "prose", placeholder="The user asks for a refund", when=verdict),
            *(
                anchor_field(each, verdict if each in VERDICTS[::4] else {**verdict, **graded})
                for each in VERDICTS[::-1]
            ),
            *example_fields(),
            example_rows_field("examples"),
        ]
        scoring = [
            FormField("strategy", "Strategy", "choice", options=strategies, initial="verdict"),
            FormField(
                "temperature", "Temperature", "number", "0.1 is strict, 1 lenient.", placeholder="0.5", when=verdict
            ),
            choice("scale", "Verdicts", "graded", scales, when=verdict),
            choice("at_least", "Each criterion must reach", "minor", floors, when=verdict),
            FormField("consensus", "Consensus: ask the judge several times", "toggle", path=(), when=direct),
            FormField("n_runs", "Number of runs", "number", initial="3", when=consensus),
            choice("aggregation", "Aggregation", "median", joins, when=consensus),
        ]
        return [
            FormField("evaluation_criteria", "Criteria", item=criterion),
            *(replace(each, section="scoring") for each in scoring),
            *alignment_fields(),
            FormField("no_floor", "Criteria with no floor", "lines", ONE_PER_LINE, section="alignment", when=verdict),
        ]

    def form_data(self) -> dict[str, Any]:
        return self.written() | {"consensus": "on" * ("n_runs" in self.model_fields_set)}


class _CriteriaGrader:
    def __init__(self, metric: CustomEval, judge: Judge) -> None:
        self._metric = metric
        self._judge, self.judge_name = judge, judge.name
        self._floors = metric.floors
        self._seen = metric.seen_fields

    def _split(self, context: ScoringContext) -> tuple[list[Criterion], list[SkippedCriterion]]:
        """The criteria that this row has the values for, and the others."""
        kept, skipped = [], []
        for criterion in self._metric.evaluation_criteria:
            essential = self._floors.get(criterion.text) in ("mostly", "fully")
            if lack := context.lacking(criterion.text, criterion.needs, essential=essential):
                skipped.append(lack)
            else:
                kept.append(criterion)
        return kept, skipped

    def _evidence(self, context: ScoringContext, criteria: list[Criterion]) -> dict[str, str]:
        return context.evidence(self._seen, [name for criterion in criteria for name in criterion.needs])


class _VerdictGrader(_CriteriaGrader):
    def __init__(self, metric: CustomEval, judge: Judge) -> None:
        super().__init__(metric, judge)
        self._questions = {each.text: self._question(each) for each in metric.evaluation_criteria}

    async def grade(self, context: ScoringContext) -> Grade:
        asked, skipped = self._split(context)
        if not asked:
            return Grade(None, skipped=tuple(skipped))
        query = self._query(context, asked)
        judged: list[tuple[Criterion, Answer]] = []
        for criterion, answer in zip(asked, await self._judge.ask(query, context.log), strict=True):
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
        features = Features({criterion.text: _expected_weight(answer) for criterion, answer in judged})
        reason = self._reason(results, under_floor)
        grade = Grade(score, reason, arithmetic, results, tuple(skipped), bool(under_floor), features=features)
        return await self._explained(context, query, grade) if self._judge.slow_to_explain else grade

    def requests(self, context: ScoringContext) -> list[PlannedRequest]:
        asked, _ = self._split(context)
        return [PlannedRequest(self._judge, self._query(context, asked))] if asked else []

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

    def _query(self, context: ScoringContext, criteria: list[Criterion]) -> JudgeRequest:
        questions = tuple(self._questions[each.text] for each in criteria)
        return JudgeRequest(
            questions, self._evidence(context, criteria), guidance=self._metric.guidance_for(context.case)
        )

    def _under_floor(self, criterion: Criterion, answer: Answer) -> bool:
        return WEIGHTS[answer.choice] < WEIGHTS[self._floors[criterion.text]]

    def _reason(self, results: tuple[CriterionResult, ...], under_floor: list[Criterion]) -> str:
        floors = {each.text: f", needs at least {self._floors[each.text]}" for each in under_floor}
        unmet = [f"{each.text} ({each.verdict}{floors.get(each.text, '')})" for each in results if not each.met]
        tally = f"{len(results) - len(unmet)} of {len(results)} criteria met."
        return f"{tally} Not met: {'; '.join(unmet)}" if unmet else tally

    async def _explained(self, context: ScoringContext, query: JudgeRequest, grade: Grade) -> Grade:
        if not context.wants_explanation(grade, self._metric.threshold):
            return grade
        wanted = [each for each in grade.criteria if context.explain == "all" or each.verdict != "fully"]
        wanted = wanted or [*grade.criteria]  # A learned score can fail a row that meets them all.
        about = replace(query, questions=tuple(self._questions[each.text] for each in wanted))
        texts = await context.explanations(self._judge, about, (each.verdict for each in wanted))
        explained = {each: replace(each, explanation=text) for each, text in zip(wanted, texts, strict=True)}
        return replace(grade, criteria=tuple(explained.get(each, each) for each in grade.criteria))


def _expected_weight(answer: Answer) -> float:
    """A judge's doubt, where it gives any, tells more than its verdict."""
    chances = {verdict: chance for verdict, chance in (answer.probabilities or {}).items() if verdict in WEIGHTS}
    total = sum(chances.values())
    return sum(WEIGHTS[each] * chance for each, chance in chances.items()) / total if total else WEIGHTS[answer.choice]


class _DirectGrader(_CriteriaGrader):
    async def grade(self, context: ScoringContext) -> Grade:
        asked, skipped = self._split(context)
        if not asked:
            return Grade(None, skipped=tuple(skipped))
        runs = self._runs(context, asked)
        answers = [answer for [answer] in await gather_all(lambda run: self._judge.ask(run, context.log), runs)]
        score, values = _direct_score([answer.choice for answer in answers], self._metric.aggregation)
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
        if self._judge.slow_to_explain and context.wants_explanation(grade, self._metric.threshold):
            [explanation] = await context.explanations(self._judge, runs[0], [typical.choice])
            return replace(grade, reason=explanation)
        return grade

    def requests(self, context: ScoringContext) -> list[PlannedRequest]:
        asked, _ = self._split(context)
        return [PlannedRequest(self._judge, run) for run in self._runs(context, asked)] if asked else []

    def _runs(self, context: ScoringContext, criteria: list[Criterion]) -> list[JudgeRequest]:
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
        evidence = self._evidence(context, criteria)
        return [
            JudgeRequest(
                (question,),
                evidence,
                temperature=temperature,
                draw=run,
                guidance=self._metric.guidance_for(context.case),
            )
            for run in range(self._metric.n_runs)
        ]
