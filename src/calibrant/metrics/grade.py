"""A grade is a score before the threshold is applied. Graders turn a judge's answers into one."""

import asyncio
import math
import statistics
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, TypeVar

from calibrant.core.case import REQUIRED_FIELDS, Case
from calibrant.core.errors import RowError
from calibrant.core.judging import Call, Judge, JudgeRequest, WritingRequest
from calibrant.core.media import TextsWithMedia, media_in
from calibrant.core.result import NO_FEATURES, CriterionResult, Features, SkippedCriterion
from calibrant.core.trajectories import readable

Explain = Literal["failing", "all", "none"]
"""Which rows get an explanation when that takes a request of its own."""

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Grade:
    score: float | None
    """None when nothing was left to judge."""
    reason: str = ""
    arithmetic: str = ""
    criteria: tuple[CriterionResult, ...] = ()
    skipped: tuple[SkippedCriterion, ...] = ()
    under_floor: bool = False
    """A requirement is unmet, which fails the row whatever its score."""
    standard_error: float = 0.0
    decided_by: str = "judge"
    features: Features = NO_FEATURES
    tags: tuple[str, ...] = ()

    def passes(self, threshold: float) -> bool:
        """A check has a bar of its own, so the threshold is not applied to its value again."""
        if self.score is None or self.under_floor:
            return False
        return self.decided_by.startswith("check") or rounded(self.score) >= threshold


def rounded(score: float) -> float:
    """Without floating-point dust, so that a score of exactly the threshold passes."""
    return round(score, 10)


@dataclass(frozen=True, slots=True)
class ScoringContext:
    """One case in front of the graders, and the log of what they asked."""

    case: Case
    explain: Explain = "failing"
    mandatory: frozenset[str] = frozenset()
    """Fields whose absence is an error: the application was supposed to return them."""
    log: list[Call] = field(default_factory=list)
    is_discarded: Callable[[Grade], bool] = lambda _: False
    """Whether another judge will replace that grade, so that nobody would see its explanation."""
    rescored: Callable[[Grade], Grade] = lambda grade: grade
    """What learned weights or a head will make of that grade."""

    def evidence(
        self, seen: Sequence[str], named: Sequence[str], first: Sequence[str] = REQUIRED_FIELDS
    ) -> dict[str, str]:
        """What the judge is shown. The order is part of the request: `first`, the named fields, then the rest."""
        names = (*(name for name in first if name in seen), *named, *seen)
        shown = TextsWithMedia((name, readable(self.case.value(name))) for name in names if self.case.has(name))
        shown.media = tuple(dict.fromkeys(each for name in shown for each in media_in(self.case.value(name))))
        return shown

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if not self.case.has(name):
                raise RowError("missing_value", f"The row's {name} is null, which is not the same as an empty text.")

    def lacking(self, text: str, needs: Iterable[str], *, essential: bool) -> SkippedCriterion | None:
        """Why `text` cannot be judged on this row, if so. An error where skipping would hide a failure."""
        missing = [name for name in needs if not self.case.has(name)]
        if not missing:
            return None
        reason = f"The row has no value for {', '.join(missing)}."
        if essential or self.mandatory.intersection(missing):
            raise RowError("missing_value", f"{reason} '{text}' needs it and cannot be skipped.")
        return SkippedCriterion(text, reason)

    def wants_explanation(self, grade: Grade, threshold: float) -> bool:
        is_wanted = self.explain == "all" or (self.explain == "failing" and not self.rescored(grade).passes(threshold))
        return is_wanted and not self.is_discarded(grade)

    async def explanations(self, judge: Judge, query: JudgeRequest, choices: Iterable[str]) -> list[str]:
        """Why those choices are right. The score stands even if this request fails."""
        asking = replace(query, wants="explanations", given=tuple(choices), temperature=0.0, draw=0)
        try:
            return [answer.explanation for answer in await judge.ask(asking, self.log)]
        except RowError as error:
            return [f"No explanation was given. {error}"] * len(query.questions)


class Grader(Protocol):
    """A rubric together with whatever judges it."""

    @property
    def judge_name(self) -> str: ...

    async def grade(self, context: ScoringContext) -> Grade: ...

    def requests(self, context: ScoringContext) -> "list[PlannedRequest]":
        """What grading would send, for contracts and estimates. It sends nothing."""


@dataclass(frozen=True, slots=True)
class PlannedRequest:
    judge: Judge
    query: JudgeRequest | WritingRequest
    certain: bool = True
    """False where it depends on earlier answers whether this is sent."""

    @property
    def body(self) -> Mapping[str, Any]:
        return self.judge.request(self.query)


async def gather_all(work: Callable[[T], Awaitable[Any]], items: Iterable[T]) -> list[Any]:
    """Let every call finish before raising the first failure, so that no paid reply is dropped."""
    outcomes = await asyncio.gather(*map(work, items), return_exceptions=True)
    if failure := next((outcome for outcome in outcomes if isinstance(outcome, BaseException)), None):
        raise failure
    return outcomes


def standard_error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0.0
