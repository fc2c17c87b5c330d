"""What can be chosen about an alignment."""

from collections.abc import Sequence
from dataclasses import dataclass

from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.judge_spec import JudgeSpec
from calibrant.reports.alignment import STEPS

TEACHER_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class AlignOptions:
    judge: JudgeSpec | None = None
    writer: JudgeSpec | None = None
    """The model that writes guidelines. By default, the judge."""
    teacher: JudgeSpec | None = None
    budget: float = TEACHER_SHARE
    """The share of rows that may reach the teacher."""
    steps: Sequence[str] = STEPS
    apply: bool = False
    predict: bool = False
    """Also label every row of the data with the outcome."""

    def __post_init__(self) -> None:
        if isinstance(self.steps, str):
            object.__setattr__(self, "steps", self.steps.lower().replace(",", " ").split())
        for step in (each for each in self.steps or [""] if each not in STEPS):
            raise UsageError(f"There is no step '{step}'. {did_you_mean(step, STEPS)}")
        if not 0 <= self.budget <= 1:
            raise UsageError(f"The teacher's budget is a share of rows from 0 to 1, not {self.budget}.")
