"""calibrant.lock: contracts, and the evidence of what they are worth."""

import datetime
from collections.abc import Iterable
from typing import Any, Literal, Self, get_args

from pydantic import AliasChoices, Field

from calibrant.core.definition import Definition, Text
from calibrant.core.hashing import digest

LOCK_FORMAT = 2

Band = Literal["none", "ci (one annotator)", "ci", "unattended"]
BANDS: tuple[Band, ...] = get_args(Band)
ONE_ANNOTATOR: Band = "ci (one annotator)"


def group_marks(groups: Iterable[str]) -> str | None:
    return " ".join(sorted(digest(group, 7) for group in groups)) or None


class LabelFile(Definition):
    path: Text
    """Relative to the workspace."""
    digest: Text


class Evidence(Definition):
    """What one metric was shown to be worth: under one contract, on its served models, against one set of labels."""

    band: Band
    date: datetime.date
    """That of the measurement's oldest judge reply."""
    measured_at: float | None = None
    corpus: Text
    """A hash of the rows and their labels."""
    label_file: LabelFile | None = None
    """Where the labels were read from, if that was a file in the workspace."""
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
    """How often the held-out rows have been looked at. Each try wears them out a little."""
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
    tries: Text | None = Field(default=None, validation_alias=AliasChoices("tries", "contracts_tried"))
    held_out_groups: Text | None = None
    development_groups: Text | None = None
    """These three are hashes, separated by spaces. They let a fresh clone keep the split and the count."""

    @property
    def moment(self) -> float:
        """When it was measured, as well as that is known."""
        return self.measured_at or datetime.datetime.combine(self.date, datetime.time(), datetime.UTC).timestamp()

    def lapse(self, reason: str) -> Self:
        return self if self.lapsed else self.model_copy(update={"band": "none", "lapsed": reason})

    def for_served(self, models: Iterable[str]) -> Self:
        """As it stands for results that rest on the replies of those models."""
        others = sorted(set(models) - set(self.served))
        if not others:
            return self
        return self.lapse(f"calibrated on {', '.join(self.served) or 'another model'}, judged by {', '.join(others)}")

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
