"""What a calibration's report holds, whatever shows it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from calibrant.core.errors import Message, remedy
from calibrant.core.figures import Figure
from calibrant.core.formats import count, figure
from calibrant.reports.saving import adapter, for_a_notebook, save_report
from calibrant.stats.annotators import AnnotatorAgreement
from calibrant.stats.bands import LINES, MAX_ERROR_SHARE, MIN_ALPHA, MIN_ROWS, MIN_ROWS_TO_ALIGN
from calibrant.stats.calibration import Calibration
from calibrant.stats.escalation import EscalationFit
from calibrant.stats.scale import Scale
from calibrant.stats.stability import ProbeEffect, Travel

_WORST = 10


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
    key: str = ""
    """The row's in the corpus."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The whole row. `input` and `output` are only its start."""
    note: str = ""
    """What its annotators wrote."""
    is_reversed: bool = False
    """Whether a higher label is a worse one."""


@dataclass(frozen=True)
class NextStep:
    """The one thing to do after a calibration. A page has a button for each `action`."""

    action: Literal["calibrate", "relabel", "apply", "lock", "label", "align"]
    text: Message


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
    """From the worst down, then those that a correction ended. Never of held-out rows."""
    escalation: EscalationFit | None = None
    probes: tuple[tuple[str, ProbeEffect], ...] = ()
    served: tuple[str, ...] = ()
    """The models that the provider said it served."""
    is_recorded: bool = False
    kappa_blind: Figure | None = None
    """With the labels as they were first given, if some were corrected."""
    key: str = ""
    """The metric's."""
    arguments: str = ""
    """What names this metric, these labels and this judge to a command."""

    @property
    def worst(self) -> tuple[Disagreement, ...]:
        return tuple(each for each in self.disagreements[:_WORST] if each.human != each.judge)

    @property
    def mostly_answered(self) -> bool:
        return self.errors < MAX_ERROR_SHARE * (self.figures.n + self.errors)

    @property
    def advice(self) -> str:
        return self.next_step.text

    @property
    def next_step(self) -> NextStep:
        figures, has_metric = self.figures, bool(self.contract)
        alpha, kappa, fitted = figures.annotators.alpha.value, figures.kappa.value, figures.kappa_fitted.value

        def step(action: Any, text: str, code: str, *, needs_metric: bool = True) -> NextStep:
            how = remedy(code, metric=self.key or "METRIC", arguments=self.arguments or "METRIC", size=size)
            return NextStep(action, Message(text, how if has_metric or not needs_metric else remedy("write_metric")))

        size = min(200, max(MIN_ROWS, figures.n + (figures.more_labels or MIN_ROWS)))
        if has_metric and not self.mostly_answered:
            return step("calibrate", f"{count(self.errors, 'row')} could not be judged.", "calibrate_again")
        if alpha is not None and alpha < MIN_ALPHA:
            return step("relabel", "Anchor each point of the rubric to a behaviour, then label again.", "new_round")
        if figures.band != "none":
            return step("lock", "Pin this evidence, so that CI can require it.", "lock_metric")
        if figures.better_cuts and kappa is not None and fitted is not None and fitted > max(kappa, LINES["ci"]):
            return step("apply", f"Fitted cuts would lift kappa from {kappa:.2f} to {fitted:.2f}.", "apply_cuts")
        if figures.more_labels or kappa is None or figures.n < MIN_ROWS_TO_ALIGN:
            amount = f"about {figures.more_labels:,} more rows" if figures.more_labels else "more rows, good and bad"
            return step("label", f"Label {amount}.", "sample_more")
        return step("align", "Let the labels teach the judge.", "align", needs_metric=False)

    def headlines(self) -> list[tuple[str, str, str]]:
        """Each headline figure's title, its value, and its interval or note."""
        figures = self.figures
        titled = {
            "Kappa": figures.kappa,
            "Before corrections": self.kappa_blind,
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
        figures, plain = self.figures, adapter(JudgeReport).dump_python(self, mode="json")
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
            **{
                key: value
                for key, value in plain.items()
                if key not in ("name", "figures", "is_recorded", "key", "arguments")
            },
            "disagreements": plain["disagreements"][: len(self.worst)],
            "next_step": self.next_step.action,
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
        save_report(Path(path), self, "calibration_report.html")

    def _repr_html_(self) -> str:
        return for_a_notebook(self, "calibration_report.html")

    def stored(self) -> Any:
        return adapter(CalibrationReport).dump_python(self, mode="json")

    @staticmethod
    def from_stored(stored: Any) -> "CalibrationReport":
        report: CalibrationReport = adapter(CalibrationReport).validate_python(stored)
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
