"""What scoring a case gives, and the contract that it was scored under."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

from calibrant.core import markup
from calibrant.core.hashing import digest
from calibrant.core.judging import Call

VerdictWord = Literal["none", "minor", "partial", "mostly", "fully"]
VERDICTS: tuple[str, ...] = get_args(VerdictWord)
Status = Literal["pass", "fail", "error", "skipped"]
AGAINST_A_RUN = "against_a_run"
"""The tag of a score that is relative to some earlier run, and so says nothing beside another run's."""


@dataclass(frozen=True, slots=True)
class CriterionResult:
    text: str
    """The criterion as written, with its placeholders."""
    verdict: str
    explanation: str = ""
    met: bool = True
    """False when the verdict is under the criterion's `at_least`, or is `none` or `minor`."""
    is_claim: bool = False
    """Its text is then the row's own, so no summary lists it."""

    def as_dict(self) -> dict[str, Any]:
        plain = {"text": self.text, "verdict": self.verdict, "explanation": self.explanation, "met": self.met}
        return plain | {"is_claim": True} if self.is_claim else plain


@dataclass(frozen=True, slots=True)
class SkippedCriterion:
    text: str
    reason: str
    cause: Literal["missing_value", "not_applicable", "optional_check"] = "missing_value"
    """`optional_check`: a check that lacks a value, and could only have passed the row."""


@dataclass(frozen=True, slots=True)
class Features:
    """What a judge's score was made of, for learning a better one."""

    criteria: Mapping[str, float] = field(default_factory=dict)
    judges: Mapping[str, float] = field(default_factory=dict)
    state: Sequence[float] = ()
    unweighted: float | None = None
    """The score before `weights` replaced it."""


NO_FEATURES = Features()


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
    group: str = field(default="", repr=False)
    """The row's group. Intervals take a group's rows together."""
    preset: str | None = field(default=None, repr=False)
    """The stem of the metric's file. A comparison knows a retitled metric by it."""
    arithmetic: str = field(default="", repr=False)
    tags: Sequence[str] = field(default=(), repr=False, compare=False)
    """Facts that a summary counts, such as `win`."""
    latency: float | None = field(default=None, repr=False, compare=False)
    """The row's `latency`: the application's seconds."""
    application_cost: float | None = field(default=None, repr=False, compare=False)
    """The `cost` that the application returned."""
    calls: tuple[Call, ...] = field(default=(), repr=False, compare=False)
    features: Features = field(default=NO_FEATURES, repr=False, compare=False)
    """They are not stored."""

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def __bool__(self) -> bool:
        """So that `assert score(...)` cannot pass on a row that did not, or that lacked a value for a criterion."""
        return self.passed and all(each.cause != "missing_value" for each in self.skipped_criteria)

    def _repr_html_(self) -> str:
        score = "" if self.score is None else f", {self.score:.2f}"
        verdicts = [(each.text, each.verdict, each.explanation) for each in self.criteria]
        verdicts += [(each.text, "skipped", each.reason) for each in self.skipped_criteria]
        table = markup.table(("Criterion", "Verdict", "Why"), verdicts) if verdicts else ""
        return markup.paragraph(f"{self.metric}: {self.status}{score}", self.reason) + table

    def as_dict(self) -> dict[str, Any]:
        """The result as a line of a results file, without its verbose log."""
        return {
            "id": self.id,
            "metric": self.metric,
            "status": self.status,
            "score": self.score,
            "reason": self.reason,
            "decided_by": self.decided_by,
            "criteria": [each.as_dict() for each in self.criteria],
            "skipped_criteria": [{"text": each.text, "reason": each.reason} for each in self.skipped_criteria],
            "contract": self.contract,
            "borderline": self.borderline,
            "error": self.error,
            "group": self.group or None,
            "preset": self.preset,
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
