"""What a calibration's report holds, whatever shows it."""

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from calibrant.core.errors import Message, remedy
from calibrant.core.figures import Figure
from calibrant.core.formats import figure
from calibrant.files.text import write_text
from calibrant.stats.annotators import AnnotatorAgreement
from calibrant.stats.bands import MAX_ERROR_SHARE, MIN_ALPHA
from calibrant.stats.calibration import Calibration
from calibrant.stats.escalation import EscalationFit
from calibrant.stats.scale import Scale
from calibrant.stats.stability import ProbeEffect, Travel


@dataclass(frozen=True)
class Part:
    """Agreement on some of the rows: a stage, a stratum or a criterion."""

    name: str
    n: int
    kappa: Figure
    wrong: int
    """Rows whose pass or fail differs from people's."""
    alpha: float | None = None


@dataclass(frozen=True)
class Disagreement:
    id: str
    input: str
    output: str
    human: int
    judge: int
    score: float
    explanation: str


@dataclass(frozen=True)
class JudgeReport:
    name: str
    figures: Calibration
    errors: int = 0
    contract: str = ""
    stages: tuple[Part, ...] = ()
    strata: tuple[Part, ...] = ()
    criteria: tuple[Part, ...] = ()
    disagreements: tuple[Disagreement, ...] = ()
    """The worst, and never of held-out rows."""
    escalation: EscalationFit | None = None
    probes: tuple[tuple[str, ProbeEffect], ...] = ()
    served: tuple[str, ...] = ()
    """The models that the provider said it served."""
    is_recorded: bool = False

    @property
    def mostly_answered(self) -> bool:
        return self.errors < MAX_ERROR_SHARE * (self.figures.n + self.errors)

    @property
    def advice(self) -> str:
        figures = self.figures
        alpha, kappa, fitted = figures.annotators.alpha.value, figures.kappa.value, figures.kappa_fitted.value
        if alpha is not None and alpha < MIN_ALPHA:
            return "Go through the rows where the annotators differ, anchor each point to a behaviour, and label again."
        if figures.better_cuts and kappa is not None and fitted is not None and fitted > kappa:
            how = remedy("apply_cuts") if self.contract else "Write the rubric as a metric to apply them."
            return Message(f"Fitted cuts would lift kappa from {kappa:.2f} to {fitted:.2f}.", how)
        if figures.band != "none":
            return Message(remedy("swap_and_lock"))
        if figures.more_labels:
            return f"Label about {figures.more_labels:,} more rows, with two annotators each."
        if kappa is None:
            return "Label both good and bad rows, and see that the judge can score them."
        return "Read the disagreements. Sharpen the rubric where the judge misreads it, or try a stronger judge."

    def headlines(self) -> list[tuple[str, str, str]]:
        """Each headline figure's title, its value, and its interval or note."""
        figures = self.figures
        titled = {
            "Kappa": figures.kappa,
            "With fitted cuts": figures.kappa_fitted,
            "Held out": figures.kappa_holdout,
            "Pass or fail": figures.kappa_pass_fail,
            "Judged rows alone": figures.kappa_judged if len(self.stages) > 1 else None,
            "Spearman": figures.spearman,
            "Failures missed": figures.missed_failures,
        }
        lines = []
        for title, each in titled.items():
            if each:
                value, _, interval = figure(each, as_percent=each is figures.missed_failures).partition(" ")
                lines.append((title, value, f"{interval} {each.note or ''}".strip()))
        return lines

    def breakdowns(self) -> list[tuple[str, tuple[Part, ...]]]:
        """The tables that say more than the overall figure."""
        by_rows = [
            (title, parts) for title, parts in (("Stage", self.stages), ("Stratum", self.strata)) if len(parts) > 1
        ]
        return [*by_rows, *([("Criterion", self.criteria)] if self.criteria else [])]

    def as_dict(self) -> dict[str, Any]:
        figures, plain = self.figures, _adapter(JudgeReport).dump_python(self, mode="json")
        kappas = [name for name in vars(figures) if name.startswith("kappa")] + ["spearman", "missed_failures"]
        return {
            "n": figures.n,
            **{name: getattr(getattr(figures, name), "value", None) for name in kappas},
            "interval": figures.kappa.interval,
            "interval_fitted": figures.kappa_fitted.interval,
            "lower_bound": figures.kappa.lower_bound,
            "measurements": figures.measurements,
            "band": figures.band,
            "why": figures.why,
            "advice": self.advice,
            "more_labels": figures.more_labels,
            "confusion": figures.confusion,
            "better_cuts": figures.better_cuts,
            **{key: value for key, value in plain.items() if key not in ("name", "figures", "is_recorded")},
            "probes": dict(plain["probes"]),
        }


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    kappa: Figure


@dataclass(frozen=True)
class CalibrationReport:
    metric: str
    scale: Scale
    rows: int
    model_labelled: bool
    annotators: AnnotatorAgreement
    judges: tuple[JudgeReport, ...]
    travel: Travel | None = None
    """With two or more judges: whether the rubric survives the swap."""
    pairs: tuple[Pair, ...] = ()
    """The judges' agreement with each other."""
    notes: tuple[str, ...] = ()

    def band_of(self, judge: JudgeReport) -> str:
        band = "no band" if judge.figures.band == "none" else judge.figures.band
        return f"{band} (model-labelled)" if self.model_labelled else band

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as .json, or as self-contained .html with plots."""
        if Path(path).suffix.lower() == ".json":
            write_text(Path(path), json.dumps(self.as_dict(), indent=2) + "\n")
            return
        from calibrant.reports.html import write_html

        write_html(Path(path), "calibration_report.html", report=self)

    def stored(self) -> Any:
        return _adapter(CalibrationReport).dump_python(self, mode="json")

    @staticmethod
    def from_stored(stored: Any) -> "CalibrationReport":
        report: CalibrationReport = _adapter(CalibrationReport).validate_python(stored)
        return report

    def as_dict(self) -> dict[str, Any]:
        stored, annotators = self.stored(), self.annotators
        return {
            "metric": self.metric or None,
            **{key: stored[key] for key in ("scale", "rows", "model_labelled", "travel", "pairs", "notes")},
            "annotators": {
                "alpha": annotators.alpha.value,
                "kappa": annotators.kappa.value,
                "rows": annotators.rows,
                "note": annotators.alpha.note,
            },
            "judges": {judge.name: judge.as_dict() for judge in self.judges},
        }


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
