"""calibrant.lock: contracts, and the evidence of what they are worth."""

import datetime
from collections.abc import Iterable
from typing import Any, Literal

from calibrant.core.definition import Definition, Text
from calibrant.core.hashing import digest

LOCK_FORMAT = 1

Band = Literal["none", "ci", "unattended"]
BANDS: tuple[Band, ...] = ("none", "ci", "unattended")


def group_marks(groups: Iterable[str]) -> str | None:
    return " ".join(sorted(digest(group, 7) for group in groups)) or None


class Evidence(Definition):
    """What one contract was shown to be worth."""

    band: Band
    date: datetime.date
    corpus: Text
    """A hash of the rows and their labels."""
    n: int
    kappa: float | None = None
    interval: tuple[float, float] | None = None
    kappa_holdout: float | None = None
    alpha: float | None = None
    scale: tuple[int, int]
    pass_label: int
    model_labelled: bool = False
    """Some labels were made by a model, not by a person."""
    holdout_tries: int = 1
    """How many contracts have been tried on the held-out rows. Each try wears them out a little."""
    swap_tested: tuple[Text, ...] = ()
    """The judges of the latest swap test of this rubric."""
    travels: bool | None = None
    served: tuple[Text, ...] = ()
    """The models that the provider served during calibration."""
    accuracy: dict[str, float] | None = None
    """The judge's error rates, for correcting a run's pass rate."""
    baseline: dict[str, Any] | None = None
    """The corpus's agreement and mix of labels, for comparing live agreement."""
    lapsed: str | None = None
    """Why the band no longer holds, if it does not."""
    contracts_tried: Text | None = None
    held_out_groups: Text | None = None
    development_groups: Text | None = None
    """These three are hashes, separated by spaces. They let a fresh clone keep the split and the count."""

    def sides(self, groups: Iterable[str]) -> dict[str, bool]:
        """Whether each of those groups was held out, for those that the corpus had."""
        known = dict.fromkeys((self.development_groups or "").split(), False)
        known |= dict.fromkeys((self.held_out_groups or "").split(), True)
        return {group: known[mark] for group in groups if (mark := group_marks([group])) in known}

    @property
    def standing(self) -> str:
        """The band as every summary shows it."""
        band = "no band" if self.band == "none" else self.band
        notes = [f"kappa {self.kappa:.2f}"] if self.kappa is not None else []
        notes += ["model-labelled"] * self.model_labelled + [self.lapsed or ""]
        swap = {None: "not swap-tested", True: "swap-tested", False: "swap-tested, does not travel"}[self.travels]
        return f"{band} ({', '.join(filter(None, [*notes, swap]))})"


def standing(evidence: Evidence | None) -> str:
    return evidence.standing if evidence else "uncalibrated (not swap-tested)"


class Pin(Definition):
    served: Text | Literal[""] = ""
    """The model that the provider said it served."""
    adapted: dict[str, Any] = {}
    """Where the settings that it accepted differ from our capability table."""


class LockEntry(Definition):
    metric: Text
    contract: Text
    judge: str = ""
    rubric: Text
    checks: Text
    prompt: Text
    scoring: dict[str, Any]
    models: dict[str, Pin] = {}
    evidence: Evidence | None = None


class Lock(Definition):
    format: int = LOCK_FORMAT
    contracts: tuple[LockEntry, ...] = ()
