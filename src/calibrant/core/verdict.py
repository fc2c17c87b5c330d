"""A verdict, and the caveats that every report shows with it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

State = Literal["met", "missed", "undecided"]


@dataclass(frozen=True)
class Caveat:
    code: str
    text: str
    effect: Literal["missed", "undecided"] | None = None
    """What it makes of the verdict. None: it only qualifies the figures."""
    metric: str | None = None


Requirement = Literal["met"] | Caveat
"""One thing that was asked for: shown to be met, or else why not."""


@dataclass(frozen=True)
class Verdict:
    state: State
    caveats: tuple[Caveat, ...]
    """Those that decide it come first."""

    @classmethod
    def of(cls, requirements: Iterable[Requirement], notes: Iterable[Caveat] = ()) -> Self:
        """Met only if something was asked for and all of it was shown. Undecided wins over missed."""
        asked = list(requirements)
        unmet = sorted((each for each in asked if isinstance(each, Caveat)), key=lambda each: each.effect == "missed")
        state: State = "undecided"
        if asked and not unmet:
            state = "met"
        elif unmet and unmet[0].effect == "missed":
            state = "missed"
        return cls(state, (*unmet, *notes))

    @property
    def headline(self) -> str:
        return {"met": "Gate met", "missed": "Gate not met", "undecided": "Incomplete: gate undecided"}[self.state]

    def as_dict(self) -> dict[str, Any]:
        return {"verdict": self.state, "caveats": [asdict(caveat) for caveat in self.caveats]}
