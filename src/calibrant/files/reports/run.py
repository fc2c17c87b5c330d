"""What a run's report holds, whatever shows it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

from calibrant.core.lock import BANDS, Band, Evidence, standing
from calibrant.core.summary import MetricSummary, Run
from calibrant.stats.correction import JudgeAccuracy, corrected_pass_rate
from calibrant.stats.figures import Figure
from calibrant.stats.rates import paired_change_p_value, wilson_interval

SIGNIFICANCE = 0.05

Outcome = Literal["met", "not_met", "incomplete"]


@dataclass(frozen=True)
class Flip:
    id: str
    before: str
    after: str
    reason: str


@dataclass
class Change:
    """One metric's rows, paired by id with those of an earlier run."""

    metric: str
    contracts_differ: bool = False
    paired: int = 0
    unpaired: int = 0
    """Rows that only one of the runs scored."""
    passed_before: int = 0
    passed_after: int = 0
    flips: list[Flip] = field(default_factory=list)

    @cached_property
    def worse(self) -> int:
        return sum(flip.after == "fail" for flip in self.flips)

    @property
    def better(self) -> int:
        return len(self.flips) - self.worse

    @cached_property
    def p_value(self) -> float:
        return paired_change_p_value(self.better, self.worse)

    @property
    def regressed(self) -> bool:
        return self.worse > self.better and self.p_value < SIGNIFICANCE

    @property
    def verdict(self) -> str:
        if not self.paired:
            return "No row was scored in both runs, so nothing was compared."
        if not self.flips:
            return f"No change on {self.paired:,} paired rows."
        direction = "a regression" if self.worse > self.better else "an improvement"
        judged = f"{direction}, more than noise" if self.p_value < SIGNIFICANCE else "within noise"
        flips = f"{self.worse} worse and {self.better} better of {self.paired:,} paired rows"
        return f"{flips}: {judged} (p = {self.p_value:.2g})."

    @property
    def warning(self) -> str:
        return (
            "The contracts differ, so the metric or its judge may have moved, not the application."
            * self.contracts_differ
        )

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {key: getattr(self, key) for key in ("worse", "better", "p_value", "regressed")}


@dataclass(frozen=True)
class MetricReport:
    summary: MetricSummary
    minimum: float
    evidence: Evidence | None = None
    required_band: Band | None = None
    change: Change | None = None
    slices: Mapping[str, Mapping[str, MetricSummary]] = field(default_factory=dict)
    """By column, then by its value."""

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.summary.passed, self.summary.rows)

    @property
    def standing(self) -> str:
        return standing(self.evidence) if self.summary.judge or self.evidence else "uncalibrated (checks only)"

    @property
    def corrected(self) -> Figure | None:
        """The share of rows that people would pass, given the judge's known errors."""
        if not self.evidence or not self.evidence.accuracy or self.evidence.lapsed:
            return None
        summary = self.summary
        accuracy = JudgeAccuracy(**self.evidence.accuracy)
        return corrected_pass_rate(accuracy, summary.passed, summary.failed, summary.errors + summary.skipped)

    @property
    def shortfalls(self) -> list[str]:
        """Why this metric misses the gate."""
        summary, found = self.summary, []
        if summary.pass_rate < self.minimum - 1e-12:
            found.append(
                f"{summary.passed:,} of {summary.rows:,} rows pass, under the minimum of {100 * self.minimum:g}%"
            )
        band = self.evidence.band if self.evidence else "none"
        if self.required_band and summary.judge and BANDS.index(band) < BANDS.index(self.required_band):
            found.append(f"the gate requires the band {self.required_band}, but it is {self.standing}")
        if self.change and self.change.regressed:
            found.append("it regressed against the baseline")
        return found

    def as_dict(self) -> dict[str, Any]:
        summary, corrected = self.summary, self.corrected
        return {
            **_counts(summary),
            "interval": self.interval,
            "corrected": corrected and {"pass_rate": corrected.value, "interval": corrected.interval},
            "borderline": summary.borderline,
            "judge": summary.judge or None,
            "served_models": summary.served_models,
            "contract": summary.contract,
            "version": summary.version,
            "judge_calls": summary.spending.calls,
            "calls_saved": summary.calls_saved,
            "input_tokens": summary.spending.input_tokens,
            "output_tokens": summary.spending.output_tokens,
            "cost": summary.spending.cost,
            "stages": summary.stages,
            "error_codes": summary.error_codes,
            "criteria": {text: asdict(tally) for text, tally in summary.criteria.items()},
            "histogram": summary.histogram,
            "band": self.evidence.band if self.evidence else "uncalibrated",
            "model_labelled": bool(self.evidence and self.evidence.model_labelled),
            "swap_tested": bool(self.evidence and self.evidence.swap_tested),
            "gate": {"min_pass_rate": self.minimum, "met": not self.shortfalls},
            "by": {
                column: {value: _counts(part) for value, part in parts.items()} for column, parts in self.slices.items()
            },
            "baseline": self.change and self.change.as_dict(),
        }


def _counts(summary: MetricSummary) -> dict[str, Any]:
    return {
        key: getattr(summary, key) for key in ("rows", "passed", "failed", "errors", "skipped", "mean", "pass_rate")
    }


@dataclass(frozen=True)
class RunReport:
    run: Run
    metrics: Sequence[MetricReport]

    @property
    def gaps(self) -> list[str]:
        """Why the run is incomplete."""
        if self.run.state != "done":
            return [f"The run stopped after {self.run.done:,} of {self.run.size:,} rows. {self.run.message}".strip()]
        found = []
        for summary in self.run.summaries:
            if summary.errors:
                found.append(f"{summary.name}: {summary.errors:,} of {summary.rows:,} rows could not be judged.")
            elif not summary.scored:
                found.append(f"{summary.name}: no row had anything to judge.")
        return found

    @property
    def shortfalls(self) -> list[str]:
        return [f"{each.summary.name}: {shortfall}." for each in self.metrics for shortfall in each.shortfalls]

    @property
    def outcome(self) -> Outcome:
        return "incomplete" if self.gaps else "not_met" if self.shortfalls else "met"

    @property
    def headline(self) -> str:
        return {"met": "Gate met", "not_met": "Gate not met", "incomplete": "Incomplete: gate not met"}[self.outcome]

    def as_dict(self) -> dict[str, Any]:
        return {
            "run": self.run.id,
            "name": self.run.name,
            "outcome": self.outcome,
            "problems": [*self.gaps, *self.shortfalls],
            "metrics": {each.summary.name: each.as_dict() for each in self.metrics},
        }
