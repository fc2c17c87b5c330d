"""A result as the store keeps it: the columns that are searched, and the rest as JSON, by name."""

from dataclasses import asdict
from typing import Any

from calibrant.core.judging import Call
from calibrant.core.result import CriterionResult, Result, SkippedCriterion, Status

_PLAIN = ("reason", "decided_by", "borderline", "error", "arithmetic", "group", "tags")


def detail_of(result: Result) -> dict[str, Any]:
    """What is empty is left out."""
    detail = {name: value for name in _PLAIN if (value := getattr(result, name))}
    detail |= {name: value for name in ("latency", "application_cost") if (value := getattr(result, name)) is not None}
    if result.criteria:
        detail["criteria"] = [each.as_dict() for each in result.criteria]
    if result.skipped_criteria:
        detail["skipped_criteria"] = [asdict(each) for each in result.skipped_criteria]
    if result.calls:
        detail["calls"] = {call.id: call.served_model for call in result.calls}
    return detail


def result_from(
    row_id: str,
    metric: str,
    contract: str,
    status: Status,
    score: float | None,
    detail: dict[str, Any],
    preset: str | None = None,
) -> Result:
    """It uses up `detail`. The calls hold only their ids and served models; `Replies.calls` gives the rest."""
    return Result(
        id=row_id,
        metric=metric,
        contract=contract,
        status=status,
        score=score,
        preset=preset,
        criteria=tuple([CriterionResult(**each) for each in detail.pop("criteria", ())]),
        skipped_criteria=tuple([SkippedCriterion(**each) for each in detail.pop("skipped_criteria", ())]),
        calls=tuple([Call(call_id, {}, "", served) for call_id, served in detail.pop("calls", {}).items()]),
        **detail,
    )
