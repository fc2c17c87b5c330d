"""G-Eval: the expected point on the scale, from token probabilities or from draws."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from calibrant.core import placeholders
from calibrant.core.definition import AnyCase, Text, Texts
from calibrant.core.errors import RunStoppedError
from calibrant.core.judging import Judge, JudgeRequest, NoProbabilitiesError, Option, Question
from calibrant.core.limits import MAX_CRITERIA, MAX_DRAWS
from calibrant.metrics.alignable import Alignable
from calibrant.metrics.arithmetic import changes
from calibrant.metrics.forms import YES_NO, FormField, alignment_fields, anchor_field, choice, example_fields
from calibrant.metrics.grade import Grade, Grader, PlannedRequest, ScoringContext, gather_all, standard_error
from calibrant.metrics.metric import Anchors, Choice, Instruction, check_anchors
from calibrant.metrics.wording import Advice, graded_rule, of_text

_SAMPLING = ("n_samples", "sampling_temperature", "early_stop")
_FEWEST_DRAWS = 5
_SETTLED_ERROR = 0.03
_CLEAR_OF_THRESHOLD = 0.15
_SHOWN_FIRST = ("input", "actual_output", "expected_output", "retrieval_context")


_BINARY_POINTS = {"fail": "0", "no": "0", "false": "0", "pass": "1", "yes": "1", "true": "1"}


class GEval(Alignable):
    """A rubric in a paragraph or in steps. The score is the judge's expected point, mapped to 0..1."""

    title = "G-Eval"
    rubric_keys = frozenset({"criteria", "evaluation_steps", "scale", "anchors", "examples", "higher_is"})

    name: Text = "G-Eval"
    base: Literal["g_eval"] = "g_eval"
    criteria: Text | None = None
    evaluation_steps: Texts = Field(default=(), max_length=MAX_CRITERIA)
    """They override `criteria`."""
    findings: bool = True
    """A hosted judge writes a short finding for each step before it gives the score."""
    scale: Annotated[Literal["1-5", "binary"], AnyCase] = "1-5"
    higher_is: Annotated[Literal["better", "worse"], AnyCase] = "better"
    """With `worse`, the judge and people give 5 to the worst rows. A high score is still good."""
    anchors: Anchors = {}
    """What each point means: 1 to 5, or `fail` and `pass`."""
    method: Annotated[Literal["auto", "logprobs", "sample"], AnyCase] = "auto"
    """`auto` reads token probabilities where the judge has them, and samples otherwise."""
    n_samples: int = Field(default=20, ge=1, le=MAX_DRAWS)
    sampling_temperature: float = Field(default=2.0, ge=0, le=2)
    early_stop: bool = True
    """Stop drawing once the draws agree and lie clear of the threshold."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.criteria and not self.evaluation_steps:
            raise ValueError("a G-Eval metric needs `criteria` or `evaluation_steps`")
        if self.method == "logprobs":
            self._refuse(*_SAMPLING, because="does not apply with `method: logprobs`")
        if self.is_reversed and self.is_binary:
            raise ValueError(
                "`higher_is: worse` needs the scale 1-5. For pass or fail, say what a passing response does"
            )
        check_anchors(self.point_anchors, self.points)
        return self

    @property
    def points(self) -> tuple[str, ...]:
        return ("0", "1") if self.scale == "binary" else ("1", "2", "3", "4", "5")

    @property
    def instruction(self) -> str:
        steps = "\n".join(f"{number}. {step}" for number, step in enumerate(self.evaluation_steps, 1))
        return steps or self.criteria or ""

    @property
    def needs(self) -> dict[str, tuple[str, ...]]:
        return {self.instruction: placeholders.names_in(self.rubric)}

    @property
    def point_anchors(self) -> dict[str, str]:
        spellings = _BINARY_POINTS if self.scale == "binary" else {}
        return {spellings.get(point, point): text for point, text in self.anchors.items()}

    @property
    def rubric(self) -> dict[str, Any]:
        rubric = {key: value for key, value in super().rubric.items() if key != "higher_is" or self.is_reversed}
        return {**rubric, **({"criteria": None} if self.evaluation_steps else {})}

    @property
    def is_reversed(self) -> bool:
        return self.higher_is == "worse"

    @property
    def scoring(self) -> dict[str, Any]:
        """`findings` is in the contract by way of the prompt, where it has any effect."""
        return {key: value for key, value in super().scoring.items() if key != "findings"}

    @property
    def is_binary(self) -> bool:
        return self.scale == "binary"

    def own_grader(self, judge: Judge) -> Grader:
        return _Grader(self, judge)

    def fingerprint(self, planned: Sequence[PlannedRequest]) -> dict[str, Any]:
        if not planned:
            return self.scoring
        if any(each.query.wants == "choices" for each in planned):
            return self.scoring | {"method": "sample"}
        return {key: value for key, value in self.scoring.items() if key not in _SAMPLING} | {"method": "logprobs"}

    def arithmetic(self) -> dict[str, str]:
        return _arithmetic()

    def lint(self) -> Iterator[Advice]:
        text = " ".join(self.evaluation_steps) or self.criteria or ""
        yield from of_text(
            text, self.points, anchored=bool(self.anchors), named=self.judged_fields, seen=self.seen_fields
        )
        if self.is_binary:
            return
        if len(text.split()) <= 15 and (advice := graded_rule(text)):
            yield from advice
        elif bare := [point for point in self.points if point not in self.point_anchors]:
            example = ", ".join(f"{point}: what a {point} looks like" for point in bare[:2])
            yield "unanchored", f"No anchor says what earns {', '.join(bare)}.", f"Add `anchors: {{{example}}}`."

    def instructions(self) -> list[Instruction]:
        *steps, last = self.evaluation_steps or [self.instruction]
        return [*map(Instruction, steps), Instruction(last, self.examples.meanings)]

    def label_choices(self, *, binary: bool, criterion: str = "") -> list[Choice]:
        anchors = self.point_anchors if binary == self.is_binary else {}
        if binary:
            return [Choice("fail", "Fail", anchors.get("0", "")), Choice("pass", "Pass", anchors.get("1", ""))]
        ends = {"1": "Not at all", "5": "Extremely"} if self.is_reversed else {}
        return [Choice(point, "", anchors.get(point) or ends.get(point, "")) for point in "12345"]

    def form_data(self) -> dict[str, Any]:
        if not self.is_binary:
            return self.written()
        return self.written() | {
            "anchors": {("fail", "pass")[int(point)]: text for point, text in self.point_anchors.items()}
        }

    @classmethod
    def form_fields(cls) -> list[FormField]:
        sampled = {"method": ["", "auto", "sample"]}
        scoring = [
            choice("points", "Scale", "1-5", {"1-5": "1 to 5", "binary": "Pass or fail"}, path=("scale",)),
            choice(
                "higher_is",
                "A higher point is",
                "better",
                {"better": "Better", "worse": "Worse"},
                when={"points": ["", "1-5"]},
            ),
            choice("method", "Method", "auto", {"auto": "Automatic", "logprobs": "Probabilities", "sample": "Sample"}),
            FormField("n_samples", "Samples", "number", "The most draws for a row.", placeholder="20", when=sampled),
            FormField(
                "sampling_temperature", "Sampling temperature", "number", "0 to 2.", placeholder="2", when=sampled
            ),
            choice("early_stop", "Stop when draws agree", "true", YES_NO, when=sampled),
        ]
        scoring.append(choice("findings", "A finding for each step", "true", YES_NO))
        return [
            FormField("criteria", "Criteria", "prose", "Say what a good response does, in a paragraph."),
            FormField("evaluation_steps", "Evaluation steps", "lines", "One on each line. They override the criteria."),
            *(replace(each, section="scoring") for each in scoring),
            *(anchor_field(point, {"points": ["", "1-5"]}) for point in "54321"),
            *(anchor_field(point, {"points": ["binary"]}) for point in ("pass", "fail")),
            *example_fields(),
            *alignment_fields(),
        ]


class _Grader:
    def __init__(self, metric: GEval, judge: Judge) -> None:
        self._metric = metric
        self._judge, self.judge_name = judge, judge.name
        self._needs = metric.needs[metric.instruction]
        self._seen = metric.seen_fields
        self._values = point_values(metric.points[::-1] if metric.is_reversed else metric.points)
        self._question = Question(
            kind="rating",
            instruction=metric.instruction,
            options=tuple(Option(point, metric.point_anchors.get(point, "")) for point in metric.points),
            pass_examples=metric.examples.passing,
            fail_examples=metric.examples.failing,
            steps=len(metric.evaluation_steps) * metric.findings,
            is_degree=metric.is_reversed,
        )

    async def grade(self, context: ScoringContext) -> Grade:
        if skipped := context.lacking(self._question.instruction, self._needs, essential=False):
            return Grade(None, skipped=(skipped,))
        query = self._query(context)
        grade = await self._weigh(context, query) or await self._sample(context, query)
        if not grade.reason and context.wants_explanation(grade, self._metric.threshold):
            [explanation] = await context.explanations(self._judge, query, [self._nearest_point(grade)])
            return replace(grade, reason=explanation)
        return grade

    def requests(self, context: ScoringContext) -> list[PlannedRequest]:
        if context.lacking(self._question.instruction, self._needs, essential=False):
            return []
        query = self._query(context)
        if self._reads_probabilities:
            return [PlannedRequest(self._judge, query)]
        draws = [
            PlannedRequest(self._judge, self._draw(query, number), certain=number < self._draws_wanted([]))
            for number in range(self._metric.n_samples)
        ]
        explaining = replace(query, wants="explanations", given=self._metric.points[:1])
        return [*draws, PlannedRequest(self._judge, explaining, certain=False)]

    @property
    def _reads_probabilities(self) -> bool:
        return self._metric.method != "sample" and self._judge.gives_probabilities

    def _draws_wanted(self, values: Sequence[float]) -> int:
        metric = self._metric
        return draws_wanted(values, metric.threshold, metric.n_samples, early_stop=metric.early_stop)

    def _query(self, context: ScoringContext) -> JudgeRequest:
        return JudgeRequest(
            (self._question,),
            context.evidence(self._seen, self._needs, _SHOWN_FIRST),
            wants="probabilities",
            guidance=self._metric.guidance_for(context.case),
        )

    def _draw(self, query: JudgeRequest, number: int) -> JudgeRequest:
        return replace(query, wants="choices", temperature=self._metric.sampling_temperature, draw=number)

    def _nearest_point(self, grade: Grade) -> str:
        return min(self._values, key=lambda point: abs(self._values[point] - (grade.score or 0.0)))

    async def _weigh(self, context: ScoringContext, query: JudgeRequest) -> Grade | None:
        if self._metric.method == "sample":
            return None
        try:
            [answer] = await self._judge.ask(query, context.log)
        except NoProbabilitiesError:
            if self._metric.method == "auto":
                return None
            raise RunStoppedError(
                f"{self._judge.name} gives no token probabilities. Remove `method: logprobs` from "
                f"'{self._metric.name}', or choose another judge."
            ) from None
        chances = answer.probabilities or {answer.choice: 1.0}
        score = expected_score(chances, self._values)
        shown = ", ".join(f"P({point}) = {chance:.3f}" for point, chance in sorted(chances.items()))
        return Grade(score, answer.explanation, f"expected point of {shown}, mapped to 0..1")

    async def _sample(self, context: ScoringContext, query: JudgeRequest) -> Grade:
        findings: dict[int, str] = {}

        async def draw(number: int) -> str:
            [answer] = await self._judge.ask(self._draw(query, number), context.log)
            findings[number] = answer.explanation * bool(self._question.steps)
            return answer.choice

        points: list[str] = []
        values: list[float] = []
        while (wanted := self._draws_wanted(values)) > len(points):
            points += await gather_all(draw, range(len(points), wanted))
            values = [self._values[point] for point in points]
        mean = statistics.fmean(values)
        return Grade(
            mean,
            findings[min(range(len(values)), key=lambda number: abs(values[number] - mean))],
            arithmetic=f"mean of {len(points)} draws ({', '.join(points)}), mapped to 0..1",
            standard_error=standard_error(values),
        )


def point_values(points: Sequence[str]) -> dict[str, float]:
    return {point: step / (len(points) - 1) for step, point in enumerate(points)}


def expected_score(chances: Mapping[str, float], values: Mapping[str, float]) -> float:
    return sum(values[point] * chance for point, chance in chances.items())


def draws_wanted(values: Sequence[float], threshold: float, most: int, *, early_stop: bool = True) -> int:
    """The first count at which sampling could stop, so that the draws up to it can go out together."""
    count, fewest = len(values), min(most, _FEWEST_DRAWS) if early_stop else most
    if count < fewest or count == most:
        return max(count, fewest)
    error = standard_error(values)
    if error < _SETTLED_ERROR:
        return count if abs(statistics.fmean(values) - threshold) > _CLEAR_OF_THRESHOLD else count + 1
    # More draws never lower the sum of squared deviations, which bounds how soon the error can settle.
    squares = error**2 * count * (count - 1)
    return min(most, max(count + 1, math.floor(math.sqrt(squares) / _SETTLED_ERROR)))


@cache
def _arithmetic() -> dict[str, str]:
    draws: tuple[list[float], ...] = (
        [],
        [1.0] * 5,
        [0.75] * 5,
        [1.0] * 4 + [0.75],
        [1.0] * 6 + [0.75] * 2,
        [0.0, 1.0] * 3,
    )
    wanted = [draws_wanted(values, threshold, 20) for values in draws for threshold in (0.58, 0.62)]
    expected = expected_score({"1": 0.1, "2": 0.15, "3": 0.2, "4": 0.25, "5": 0.3}, point_values("12345"))
    return changes("g_eval", "9e105b", [expected, *wanted])
