"""One metric's figures in a report, and what its gate asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from calibrant.core.figures import Figure
from calibrant.core.lock import Band, Evidence, standing
from calibrant.core.summary import MetricSummary
from calibrant.core.verdict import Verdict
from calibrant.runs.comparison import Change
from calibrant.runs.preferences import Preferences
from calibrant.stats.correction import JudgeAccuracy, corrected_pass_rate
from calibrant.stats.rates import effective_rows, pass_k, wilson_interval


def pass_rate(summary: MetricSummary) -> Figure:
    """With its 95% interval, by group where the rows have groups."""
    if not summary.rows:
        return Figure.undefined("No row was scored.")
    worth = effective_rows(summary.clusters)
    return Figure(
        summary.pass_rate,
        wilson_interval(summary.passed if worth == summary.rows else summary.pass_rate * worth, worth),
    )


@dataclass(frozen=True)
class MetricReport:
    summary: MetricSummary
    minimum: float
    evidence: Evidence | None = None
    required_band: Band | None = None
    change: Change | None = None
    slices: Mapping[str, Mapping[str, MetricSummary]] = field(default_factory=dict)
    """By column, then by its value."""
    due: Sequence[str] = ()
    """Why a recalibration is due."""
    least_mean: float | None = None
    most_latency: float | None = None

    @property
    def pass_k(self) -> list[float]:
        return pass_k(self.summary.trials)

    @property
    def preferences(self) -> Preferences | None:
        return Preferences(self.summary) if self.summary.compares else None

    @property
    def more_figures(self) -> dict[str, str]:
        """Those that only some runs have, by title."""
        chances, summary = enumerate(self.pass_k, 1), self.summary
        lines = {
            "All of k tries pass": ", ".join(f"pass^{k} {chance:.3f}" for k, chance in chances),
            "Preference": self.preferences.sentence if self.preferences else "",
            "Latency": latency_text(summary),
        }
        return {title: text for title, text in lines.items() if text}

    @property
    def interval(self) -> tuple[float, float]:
        return pass_rate(self.summary).interval or (0.0, 1.0)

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
        worth = effective_rows(summary.clusters) / max(1, summary.rows)
        counts = (summary.passed, summary.failed, summary.errors + summary.skipped)
        return corrected_pass_rate(accuracy, *(rows * worth for rows in counts))

    def as_dict(self, verdict: Verdict) -> dict[str, Any]:
        summary, corrected = self.summary, self.corrected
        return {
            **_counts(summary),
            "corrected": corrected and {"pass_rate": corrected.value, "interval": corrected.interval},
            "variant": summary.variant or None,
            "pass_k": self.pass_k or None,
            "pairwise": self.preferences and self.preferences.as_dict(),
            "latency": latency_figures(summary),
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
            "gate": {"min_pass_rate": self.minimum, "met": verdict.state == "met"},
            "by": {
                column: {value: _counts(part) for value, part in parts.items()} for column, parts in self.slices.items()
            },
            "baseline": self.change and self.change.as_dict(),
        }


def latency_figures(summary: MetricSummary) -> dict[str, float | None] | None:
    return {"median": summary.latency(0.5), "p95": summary.latency(0.95)} if summary.latencies else None


def latency_text(summary: MetricSummary) -> str:
    figures = latency_figures(summary)
    return "median {median:g} s, 95% within {p95:g} s".format_map(figures) if figures else ""


def _counts(summary: MetricSummary) -> dict[str, Any]:
    names = ("rows", "passed", "failed", "errors", "skipped", "mean", "pass_rate")
    return {name: getattr(summary, name) for name in names} | {"interval": pass_rate(summary).interval or (0.0, 1.0)}
