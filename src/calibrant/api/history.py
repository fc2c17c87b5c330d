"""Reading what was scored earlier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from calibrant.api.runtime import runtime
from calibrant.core import markup
from calibrant.core.verdict import Caveat, State
from calibrant.monitoring.events import EventList
from calibrant.runs.baselines import load_baseline, results_at
from calibrant.runs.comparison import Change, compare_both_ways, verdict_of
from calibrant.runs.contenders import compare_many
from calibrant.runs.experiments import Table


@dataclass(frozen=True, repr=False)
class Comparison:
    metrics: Mapping[str, Change | Table]
    """Of two runs, the change. Of more, a table of each against the first."""
    verdict: State
    """`missed` after a regression, and `undecided` if a metric could not be compared."""
    caveats: Sequence[Caveat]

    def __bool__(self) -> bool:
        return self.verdict == "met"

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {change.sentence}" for name, change in self.metrics.items())

    def _repr_html_(self) -> str:
        table = markup.table(("Metric", "Change"), ((name, each.sentence) for name, each in self.metrics.items()))
        table += "".join(
            markup.table(each.header, each.rows) for each in self.metrics.values() if isinstance(each, Table)
        )
        return table + "".join(markup.paragraph("", each.text) for each in self.caveats)


def compare(before: Any, after: Any, *more: Any) -> Comparison:
    """Pair runs' rows by id. Each is an `Evaluation`, a run's id or name, a results file or a DataFrame of one."""
    workspace = runtime().workspace()
    if more:
        tables, verdict = compare_many(workspace, [before, after, *more])
        return Comparison({each.metric: each for each in tables}, verdict.state, verdict.caveats)
    changes = compare_both_ways(load_baseline(workspace, before), results_at(workspace, after))
    verdict = verdict_of(changes)
    return Comparison({change.metric: change for change in changes}, verdict.state, verdict.caveats)


def events(monitor: str, *, status: str = "", metric: str = "", containing: str = "") -> EventList:
    """A monitor's events with their results, from the newest back. Iterate over them, or `save` them."""
    return EventList(runtime().workspace(), monitor, status, metric, containing)
