"""Learned weights: a score that is a weighted sum of the criteria's scores and of a panel's."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from pydantic import Field, FiniteFloat, model_validator

from calibrant.core.definition import Definition, Text
from calibrant.core.result import Features
from calibrant.metrics.grade import Grade, Grader, PlannedRequest, ScoringContext

Weight = Annotated[FiniteFloat, Field(ge=0)]


class Weights(Definition):
    """The score is the intercept plus each weight times its score, kept within 0 to 1."""

    intercept: FiniteFloat = 0.0
    criteria: dict[Text, Weight] = {}
    """By the criterion's text."""
    judges: dict[Text, Weight] = {}
    """By the id of a panel's member."""

    @model_validator(mode="after")
    def _weighs_something(self) -> Self:
        if not any((*self.criteria.values(), *self.judges.values())):
            raise ValueError("no criterion or judge has a weight, so every row would get the same score")
        return self

    def score(self, features: Features, unweighted: float) -> float:
        weights = (*self.criteria.values(), *self.judges.values())
        pairs = zip(weights, inputs(features, unweighted, self.criteria, self.judges), strict=True)
        return min(1.0, max(0.0, self.intercept + sum(weight * value for weight, value in pairs)))


def inputs(features: Features, unweighted: float, criteria: Iterable[str], judges: Iterable[str]) -> list[float]:
    """The row's unweighted score stands in for a criterion that was skipped, or a judge that was not asked."""
    return [
        *(features.criteria.get(text, unweighted) for text in criteria),
        *(features.judges.get(name, unweighted) for name in judges),
    ]


@dataclass(frozen=True)
class Weighted:
    weights: Weights
    grader: Grader

    @property
    def judge_name(self) -> str:
        return self.grader.judge_name

    async def grade(self, context: ScoringContext) -> Grade:
        return self._rescored(await self.grader.grade(replace(context, rescored=self._rescored)))

    def requests(self, context: ScoringContext) -> list[PlannedRequest]:
        return self.grader.requests(context)

    def _rescored(self, grade: Grade) -> Grade:
        if grade.score is None:
            return grade
        values = inputs(grade.features, grade.score, self.weights.criteria, self.weights.judges)
        return replace(
            grade,
            score=self.weights.score(grade.features, grade.score),
            arithmetic=f"the metric's weights applied to {', '.join(f'{each:.3g}' for each in values)}",
            features=replace(grade.features, unweighted=grade.score),
        )
