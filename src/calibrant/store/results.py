"""A result as the store keeps it: the columns that are searched, and the rest as JSON."""

from collections.abc import Sequence
from typing import Any

from calibrant.core.judging import Call
from calibrant.core.result import CriterionResult, Result, SkippedCriterion, Status


def detail_of(result: Result) -> list[Any]:
    return [
        result.reason,
        result.decided_by,
        [(each.text, each.verdict, each.explanation, each.met) for each in result.criteria],
        [(each.text, each.reason, each.cause) for each in result.skipped_criteria],
        result.borderline,
        result.error,
        result.arithmetic,
        [(call.id, call.served_model) for call in result.calls],
        result.group,
    ]


def result_from(
    row_id: str,
    metric: str,
    contract: str,
    status: Status,
    score: float | None,
    detail: Sequence[Any],
    preset: str | None = None,
) -> Result:
    """Its calls hold only their ids and served models; `Replies.calls` gives the rest."""
    reason, decided_by, criteria, skipped, borderline, error, arithmetic, calls, *group = detail
    return Result(
        id=row_id,
        metric=metric,
        contract=contract,
        status=status,
        score=score,
        reason=reason,
        decided_by=decided_by,
        criteria=tuple([CriterionResult(*each) for each in criteria]),
        skipped_criteria=tuple([SkippedCriterion(*each) for each in skipped]),
        borderline=borderline,
        error=error,
        group="".join(group),
        preset=preset,
        arithmetic=arithmetic,
        calls=tuple([Call(call_id, {}, "", served_model) for call_id, served_model in calls]),
    )
