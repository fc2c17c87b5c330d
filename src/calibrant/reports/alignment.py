"""What an alignment's report holds, whatever shows it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from calibrant.core.errors import Message, remedy
from calibrant.core.figures import Figure
from calibrant.core.formats import figure
from calibrant.datasets.spreadsheets import write_csv
from calibrant.files.text import check_destination
from calibrant.reports.saving import adapter, for_a_notebook, save_report
from calibrant.stats.scale import Scale

STEPS = ("cuts", "weights", "head", "examples", "rubric")


@dataclass(frozen=True)
class Agreement:
    kappa: Figure
    kappa_holdout: Figure


@dataclass(frozen=True)
class StepReport:
    name: str
    kept: bool = False
    gain: Figure | None = None
    """Of its best candidate over the metric as it was, on the rows that made the choice. None if it was not tried."""
    note: str = ""


@dataclass(frozen=True)
class ChangedRow:
    id: str
    output: str
    human: int
    before: int
    after: int


@dataclass(frozen=True)
class Teaching:
    teacher: str
    rows: int
    """Those whose verdicts trained the head."""
    strong_share: float
    """Of the measured rows."""
    kappa_teacher: Figure
    """Of the metric with the teacher as its only judge, on the same rows."""


@dataclass(frozen=True, kw_only=True)
class AlignmentReport:
    metric: str
    judge: str
    scale: Scale
    labelled: int
    n: int
    """The rows behind `before` and `after`. None of them helped to choose or to fit its own label."""
    before: Agreement
    after: Agreement
    gain: Figure
    steps: tuple[StepReport, ...]
    mended: tuple[ChangedRow, ...] = ()
    broken: tuple[ChangedRow, ...] = ()
    """Rows that came nearer to people's label, and those that moved away. Held-out rows are never shown."""
    curve: tuple[tuple[int, float], ...] = ()
    """The cross-validated kappa by the number of labels in each fit."""
    outlook: str = ""
    """Whether more labels would help, or what else would."""
    diff: str = ""
    cost: float | None = 0.0
    applied: bool = False
    band: str | None = None
    """What the metric earns once the change is applied."""
    why: str = ""
    model_labelled: bool = False
    teaching: Teaching | None = None
    notes: tuple[str, ...] = ()
    predictions: Annotated[Mapping[str, int | None], Field(exclude=True)] = field(default_factory=dict, repr=False)
    """If they were asked for: the aligned metric's label for every row, by id."""
    aligned: Annotated[Any, Field(exclude=True)] = field(default=None, repr=False)
    """The aligned metric, whether or not it was written."""

    @property
    def kept(self) -> list[str]:
        return [step.name for step in self.steps if step.kept]

    @property
    def headline(self) -> str:
        if not self.kept:
            return f"Nothing helped beyond noise. Kappa stays at {figure(self.before.kappa)}."
        change = f"Kappa goes from {figure(self.before.kappa)} to {figure(self.after.kappa)}"
        return f"{change} with {' and '.join(self.kept)}, a gain of {figure(self.gain)}."

    @property
    def advice(self) -> str:
        if self.applied:
            return Message(f"The change is written. Band: {self.band}.", self.why)
        if self.kept and self.metric:
            return Message("Nothing was written.", remedy("apply_alignment"))
        return Message(remedy("write_metric") if self.kept else "")

    def as_dict(self) -> dict[str, Any]:
        def plain(each: Agreement) -> dict[str, Any]:
            kappa, held = each.kappa, each.kappa_holdout
            return {"kappa": kappa.value, "interval": kappa.interval} | {
                "kappa_holdout": held.value,
                "interval_holdout": held.interval,
            }

        gains = {"gain": self.gain.value, "gain_interval": self.gain.interval}
        return self.stored() | {"before": plain(self.before), "after": plain(self.after), "kept": self.kept, **gains}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as .json, or as self-contained .html with plots."""
        save_report(Path(path), self, "alignment_report.html")

    def _repr_html_(self) -> str:
        return for_a_notebook(self, "alignment_report.html")

    def save_predictions(self, path: str | os.PathLike[str]) -> None:
        """Write `id,label`. A row that could not be judged has no label."""
        check_destination(Path(path), (".csv",))
        write_csv(Path(path), [("id", "label"), *self.predictions.items()], encoding="utf-8")

    def stored(self) -> dict[str, Any]:
        stored: dict[str, Any] = adapter(AlignmentReport).dump_python(self, mode="json")
        return stored

    @staticmethod
    def from_stored(stored: Any) -> "AlignmentReport":
        report: AlignmentReport = adapter(AlignmentReport).validate_python(stored)
        return report
