"""G-Eval: the expected point on the scale, from token probabilities or from draws."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from calibrant.core.errors import RunStoppedError
from calibrant.core.judging import Inquiry, Judge, NoProbabilitiesError, Option, Question
from calibrant.core.metric import GEval
from calibrant.scoring.grade import Grade, PlannedRequest, Sitting, gather_all, standard_error

_FEWEST_DRAWS = 5
_SETTLED_ERROR = 0.03
_CLEAR_OF_THRESHOLD = 0.15
_SHOWN_FIRST = ("input", "actual_output", "expected_output", "retrieval_context")


class GEvalGrader:
    def __init__(self, metric: GEval, judge: Judge) -> None:
        self._metric = metric
        self._judge = judge
        self._needs = metric.needs[metric.instruction]
        self._seen = metric.seen_fields
        self._values = point_values(metric.points)
        self._question = Question(
            kind="rating",
            instruction=metric.instruction,
            options=tuple(Option(point, metric.point_anchors.get(point, "")) for point in metric.points),
            pass_examples=metric.examples.passing,
            fail_examples=metric.examples.failing,
        )

    @property
    def judge_name(self) -> str:
        return self._judge.name

    async def grade(self, sitting: Sitting) -> Grade:
        if skipped := sitting.lacking(self._question.instruction, self._needs, essential=False):
            return Grade(None, skipped=(skipped,))
        inquiry = self._inquiry(sitting)
        grade = await self._weigh(sitting, inquiry) or await self._sample(sitting, inquiry)
        passed = grade.passes(self._metric.threshold)
        if not grade.reason and sitting.wants_explanation(passed=passed):
            [explanation] = await sitting.explanations(self._judge, inquiry, [self._nearest_point(grade)])
            return replace(grade, reason=explanation)
        return grade

    def requests(self, sitting: Sitting) -> list[PlannedRequest]:
        if sitting.lacking(self._question.instruction, self._needs, essential=False):
            return []
        inquiry = self._inquiry(sitting)
        if self._reads_probabilities:
            return [PlannedRequest(self._judge, inquiry)]
        draws = [
            PlannedRequest(self._judge, self._draw(inquiry, number), certain=number < self._draws_wanted([]))
            for number in range(self._metric.n_samples)
        ]
        explaining = replace(inquiry, wants="explanations", given=self._metric.points[:1])
        return [*draws, PlannedRequest(self._judge, explaining, certain=False)]

    @property
    def _reads_probabilities(self) -> bool:
        return self._metric.method != "sample" and self._judge.gives_probabilities

    def _draws_wanted(self, values: Sequence[float]) -> int:
        metric = self._metric
        return draws_wanted(values, metric.threshold, metric.n_samples, early_stop=metric.early_stop)

    def _inquiry(self, sitting: Sitting) -> Inquiry:
        return Inquiry(
            (self._question,), sitting.evidence(self._seen, self._needs, _SHOWN_FIRST), wants="probabilities"
        )

    def _draw(self, inquiry: Inquiry, number: int) -> Inquiry:
        return replace(inquiry, wants="choices", temperature=self._metric.sampling_temperature, draw=number)

    def _nearest_point(self, grade: Grade) -> str:
        return min(self._values, key=lambda point: abs(self._values[point] - (grade.score or 0.0)))

    async def _weigh(self, sitting: Sitting, inquiry: Inquiry) -> Grade | None:
        if self._metric.method == "sample":
            return None
        try:
            [answer] = await self._judge.ask(inquiry, sitting.log)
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

    async def _sample(self, sitting: Sitting, inquiry: Inquiry) -> Grade:
        async def draw(number: int) -> str:
            [answer] = await self._judge.ask(self._draw(inquiry, number), sitting.log)
            return answer.choice

        points: list[str] = []
        values: list[float] = []
        while (wanted := self._draws_wanted(values)) > len(points):
            points += await gather_all(draw, range(len(points), wanted))
            values = [self._values[point] for point in points]
        return Grade(
            statistics.fmean(values),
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
