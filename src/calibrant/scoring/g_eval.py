"""G-Eval: the expected point on the scale, from token probabilities or from draws."""

import math
import statistics
from dataclasses import replace

from calibrant.core.errors import RunStoppedError
from calibrant.core.judging import Inquiry, Judge, NoProbabilitiesError, Option, Question
from calibrant.core.metric import GEval
from calibrant.scoring.grade import Grade, PlannedRequest, Sitting, gather_all, standard_error

_FEWEST_DRAWS = 5
_SETTLED_ERROR = 0.03
_CLEAR_OF_THRESHOLD = 0.15


class GEvalGrader:
    def __init__(self, metric: GEval, judge: Judge) -> None:
        self._metric = metric
        self._judge = judge
        self._needs = metric.judged_fields
        self._values = {point: step / (len(metric.points) - 1) for step, point in enumerate(metric.points)}
        steps = "\n".join(f"{number}. {step}" for number, step in enumerate(metric.evaluation_steps, 1))
        self._question = Question(
            kind="rating",
            instruction=steps or metric.criteria or "",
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
        if not grade.reason and sitting.wants_explanation(self._judge, passed=passed):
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
            PlannedRequest(self._judge, self._draw(inquiry, number), certain=number < self._first_draws)
            for number in range(self._metric.n_samples)
        ]
        explaining = replace(inquiry, wants="explanations", given=self._metric.points[:1])
        return [*draws, PlannedRequest(self._judge, explaining, certain=False)]

    @property
    def _reads_probabilities(self) -> bool:
        return self._metric.method != "sample" and self._judge.gives_probabilities

    @property
    def _first_draws(self) -> int:
        return _FEWEST_DRAWS if self._metric.early_stop else self._metric.n_samples

    def _inquiry(self, sitting: Sitting) -> Inquiry:
        offered = [name for name in ("expected_output", "retrieval_context") if sitting.case.has(name)]
        return Inquiry((self._question,), sitting.evidence((*offered, *self._needs)), wants="probabilities")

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
        score = sum(self._values[point] * chance for point, chance in chances.items())
        shown = ", ".join(f"P({point}) = {chance:.3f}" for point, chance in sorted(chances.items()))
        return Grade(score, answer.explanation, f"expected point of {shown}, mapped to 0..1")

    async def _sample(self, sitting: Sitting, inquiry: Inquiry) -> Grade:
        async def draw(number: int) -> str:
            [answer] = await self._judge.ask(self._draw(inquiry, number), sitting.log)
            return answer.choice

        points: list[str] = []
        values: list[float] = []
        while (wanted := min(self._draws_wanted(values), self._metric.n_samples)) > len(points):
            points += await gather_all(draw, range(len(points), wanted))
            values = [self._values[point] for point in points]
        return Grade(
            statistics.fmean(values),
            arithmetic=f"mean of {len(points)} draws ({', '.join(points)}), mapped to 0..1",
            standard_error=standard_error(values),
        )

    def _draws_wanted(self, values: list[float]) -> int:
        """The first count at which sampling could stop, so that the draws up to it can go out together."""
        count = len(values)
        if count < self._first_draws or count == self._metric.n_samples:
            return max(count, self._first_draws)
        error = standard_error(values)
        if error < _SETTLED_ERROR:
            clear = abs(statistics.fmean(values) - self._metric.threshold) > _CLEAR_OF_THRESHOLD
            return count if clear else count + 1
        # More draws never lower the sum of squared deviations, which bounds how soon the error can settle.
        squares = error**2 * count * (count - 1)
        return max(count + 1, math.floor(math.sqrt(squares) / _SETTLED_ERROR))
