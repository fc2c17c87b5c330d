"""What scoring a case gives, and the contract that it was scored under."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

from calibrant.core.hashing import digest
from calibrant.core.judging import Call

Status = Literal["pass", "fail", "error", "skipped"]


@dataclass(frozen=True, slots=True)
class CriterionResult:
    text: str
    """The criterion as written, with its placeholders."""
    verdict: str
    explanation: str = ""
    met: bool = True
    """False when the verdict is under the criterion's `at_least`, or is `none` or `minor`."""


@dataclass(frozen=True, slots=True)
class SkippedCriterion:
    text: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    id: str
    metric: str
    status: Status
    """`error`: it could not be judged. `skipped`: there was nothing to judge."""
    score: float | None = None
    """From 0 to 1. None unless the status is `pass` or `fail`."""
    reason: str = ""
    decided_by: str | None = None
    """`judge`, `judge:cheap` or `judge:strong`, `check:NAME`, or `checks` when none of them decided alone."""
    criteria: tuple[CriterionResult, ...] = ()
    skipped_criteria: tuple[SkippedCriterion, ...] = ()
    contract: str = ""
    borderline: bool = False
    """The score is too near the threshold for its side to be trusted."""
    error: str | None = None
    """A code for what went wrong, such as `unreadable_reply`."""
    arithmetic: str = field(default="", repr=False)
    calls: tuple[Call, ...] = field(default=(), repr=False, compare=False)

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def as_dict(self) -> dict[str, Any]:
        """The result as a line of a results file, without its verbose log."""
        return {
            "id": self.id,
            "metric": self.metric,
            "status": self.status,
            "score": self.score,
            "reason": self.reason,
            "decided_by": self.decided_by,
            "criteria": [
                {"text": each.text, "verdict": each.verdict, "explanation": each.explanation, "met": each.met}
                for each in self.criteria
            ],
            "skipped_criteria": [{"text": each.text, "reason": each.reason} for each in self.skipped_criteria],
            "contract": self.contract,
            "borderline": self.borderline,
            "error": self.error,
        }


@dataclass(frozen=True)
class Contract:
    """All that can change a result, in parts, so that a difference can be named."""

    judge: str
    rubric: str
    checks: str
    prompt: str
    """A hash of the requests for a fixed probe row: our wording, the model and the settings really sent."""
    scoring: Mapping[str, Any]

    @cached_property
    def id(self) -> str:
        return digest(asdict(self))
