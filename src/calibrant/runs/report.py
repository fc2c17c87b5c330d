"""What a run's report holds, whatever shows it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from calibrant.core.summary import Run
from calibrant.core.verdict import Caveat, Verdict
from calibrant.runs.metric_report import MetricReport
from calibrant.runs.verdict import decide

if TYPE_CHECKING:
    from calibrant.runs.experiments import Table

_OUTCOMES = {"met": "met", "missed": "not_met", "undecided": "incomplete"}


@dataclass(frozen=True)
class RunReport:
    run: Run
    metrics: Sequence[MetricReport]

    notes: Sequence[Caveat] = ()
    compare_variants: Callable[[], Sequence["Table"]] = field(default=tuple, compare=False)

    @cached_property
    def experiment(self) -> Sequence["Table"]:
        """Each metric's table of variants. It is worked out when first asked for, which a list of runs never does."""
        return self.compare_variants()

    @cached_property
    def verdict(self) -> Verdict:
        return decide(self.metrics, self.run, self.notes)

    @staticmethod
    def verdict_of(metric: MetricReport) -> Verdict:
        return decide([metric])

    def as_dict(self) -> dict[str, Any]:
        return {
            **self.run.as_dict(),
            **self.verdict.as_dict(),
            "outcome": _OUTCOMES[self.verdict.state],
            "problems": [caveat.text for caveat in self.verdict.caveats if caveat.effect],
            "metrics": {each.summary.name: each.as_dict(self.verdict_of(each)) for each in self.metrics},
            "experiment": {each.metric: each.as_dict() for each in self.experiment} or None,
        }
