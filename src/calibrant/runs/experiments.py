"""The table of an experiment: each variant, or each of several runs, against the first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from calibrant.core.figures import Figure
from calibrant.core.formats import figure, money
from calibrant.core.result import AGAINST_A_RUN
from calibrant.core.summary import MetricSummary, Outcome, Run
from calibrant.project.workspace import Workspace
from calibrant.runs.comparison import RELATIVE
from calibrant.runs.metric_report import latency_figures, latency_text
from calibrant.stats.resampling import Floats, Ints
from calibrant.stats.variants import SMALLEST_DIFFERENCE, Standing, standings


@dataclass(frozen=True)
class Entry:
    """One variant's results on one metric."""

    variant: str
    summary: MetricSummary
    outcomes: Mapping[str, Outcome]
    is_reference: bool = False
    """It is what a pairwise metric compared the others with, so it ties with itself on every row."""
    run: str = ""

    @property
    def errors(self) -> int:
        return self.summary.errors - self.summary.error_codes.get("baseline_failed", 0)


@dataclass(frozen=True)
class Table:
    header = ("Variant", "Score (95% interval)", "Difference", "Errors", "Cost", "Latency")

    metric: str
    entries: Sequence[Entry]
    standings: Sequence[Standing]
    ids: Sequence[str]
    scores: Floats
    """For each variant and id. NaN where nobody knows."""
    obstacle: str = ""
    """Why no variant can be called better, if so."""

    @property
    def winner(self) -> str | None:
        return next((entry.variant for entry, own in self._pairs() if own.is_best), None)

    @property
    def unknown(self) -> int:
        """The rows for which some variant has no score."""
        return int(np.isnan(self.scores).any(axis=0).sum())

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """Under `header`."""
        return [
            (
                entry.variant,
                "the reference" if entry.is_reference else figure(own.score),
                _signed(own.difference),
                f"{entry.errors:,}",
                _cost(entry.summary),
                latency_text(entry.summary) or "–",
            )
            for entry, own in self._pairs()
        ]

    @property
    def conclusion(self) -> list[str]:
        if self.obstacle:
            return [f"Not compared: {self.obstacle}."]
        first, *others = self.entries
        best = [f"{self.winner} is the best of the {len(self.entries)}."] if self.winner and len(others) > 1 else []
        sentences = [self._sentence(at, first) for at in range(1, len(self.entries))]
        return [*best, *sentences]

    @property
    def sentence(self) -> str:
        return " ".join(self.conclusion)

    def _sentence(self, at: int, first: Entry) -> str:
        entry, own = self.entries[at], self.standings[at]
        if own.direction:
            return f"{entry.variant} is {'better' if own.direction > 0 else 'worse'} than {first.variant}."
        opening = f"The data cannot tell {entry.variant} from {first.variant}"
        if unknown := int(np.isnan(self.scores[[0, at]]).any(axis=0).sum()):
            return f"{opening}: {unknown:,} of {len(self.ids):,} rows lack a score for one of them."
        if not np.any(self.scores[0] != self.scores[at]):
            return f"{opening}: they score the same on every row."
        size = max(abs((own.difference and own.difference.value) or 0), SMALLEST_DIFFERENCE)
        return f"{opening}." + f" About {own.more_rows or 0:,} more rows would show a difference of {size:.2f}." * bool(
            own.more_rows
        )

    def changed(self, kind: str, variant: str = "") -> list[str]:
        """The ids of the rows on which that variant, or any, is `worse` or `better` than the first, or has `errors`."""
        chosen = [at for at, each in enumerate(self.entries) if variant in ("", each.variant)]
        if kind == "errors":
            outcomes = [self.entries[at].outcomes for at in chosen]
            return [each for each in self.ids if any(each in own and own[each].status == "error" for own in outcomes)]
        lead = np.nan_to_num(self.scores[chosen]) - np.nan_to_num(self.scores[0])
        return [self.ids[int(at)] for at in np.flatnonzero((lead * (1 if kind == "better" else -1) > 1e-9).any(axis=0))]

    def as_dict(self) -> dict[str, Any]:
        variants = {
            entry.variant: {
                "score": own.score.value,
                "interval": own.score.interval,
                "difference": own.difference and own.difference.value,
                "difference_interval": own.difference and own.difference.interval,
                "p_value": own.p_value,
                "outcome": own.difference and {1: "better", -1: "worse", 0: "cannot_tell"}[own.direction],
                "more_rows": own.more_rows,
                "errors": entry.errors,
                "cost": entry.summary.spending.cost,
                "application_cost": entry.summary.application_cost,
                "latency": latency_figures(entry.summary),
            }
            for entry, own in self._pairs()
        }
        return {"rows": len(self.ids), "winner": self.winner, "conclusion": self.sentence, "variants": variants}

    def _pairs(self) -> Iterator[tuple[Entry, Standing]]:
        return zip(self.entries, self.standings, strict=True)


def tables(entries: Sequence[Entry]) -> list[Table]:
    """One for each metric that two or more of the variants have."""
    by_metric: dict[str, list[Entry]] = {}
    for entry in entries:
        by_metric.setdefault(entry.summary.metric_name, []).append(entry)
    by_metric = {name: own for name, own in by_metric.items() if len(own) > 1}
    columns = [_columns(own) for own in by_metric.values()]
    found = standings([(scores, groups) for _, scores, groups in columns])
    return [
        Table(name, own, _earned(own, table), ids, scores, _obstacle(own))
        for (name, own), table, (ids, scores, _) in zip(by_metric.items(), found, columns, strict=True)
    ]


def _obstacle(entries: Sequence[Entry]) -> str:
    if len({each.summary.contract for each in entries}) > 1:
        return "the contracts differ, so the metric or its judge may be what differs, not the application"
    is_relative = any(AGAINST_A_RUN in each.summary.tags for each in entries)
    return RELATIVE if is_relative and len({each.run for each in entries}) > 1 else ""


def _earned(entries: Sequence[Entry], found: Sequence[Standing]) -> Sequence[Standing]:
    if _obstacle(entries):
        return [replace(each, direction=0, more_rows=None, is_best=False) for each in found]
    # Two variants that each met the first have not met each other.
    have_met = len(entries) == 2 or not any(each.summary.compares for each in entries)
    return [
        replace(own, is_best=own.is_best and (have_met or each.is_reference))
        for each, own in zip(entries, found, strict=True)
    ]


def tables_of(workspace: Workspace, runs: Sequence[Run]) -> list[Table]:
    """Of one run's variants, or of several runs."""
    return _stored_tables(workspace, tuple((run.id, run.updated_at) for run in runs))


@lru_cache(maxsize=4)
def _stored_tables(workspace: Workspace, versions: tuple[tuple[str, float], ...]) -> list[Table]:
    runs = [workspace.store.runs.get(run_id) for run_id, _ in versions]
    return tables(
        [each for name, run in zip(run_names(runs), runs, strict=True) for each in stored_entries(workspace, run, name)]
    )


def run_names(runs: Sequence[Run]) -> list[str]:
    """A lone run needs none."""
    if len(runs) == 1:
        return [""]
    names = [run.name for run in runs]
    return [run.name if names.count(run.name) == 1 else f"{run.name} {run.id}" for run in runs]


def entry_name(run_name: str, variant: str) -> str:
    return " ".join(filter(None, (run_name, variant)))


def stored_entries(workspace: Workspace, run: Run, name: str) -> list[Entry]:
    entries: list[Entry] = []
    for summary, outcomes in zip(run.summaries, workspace.store.runs.outcomes(run), strict=True):
        is_first = not entries or entries[-1].summary.metric_name != summary.metric_name
        if is_first and summary.variant and summary.variant != run.variants[0]:
            failures = sum(summary.error_codes.get(code, 0) for code in ("baseline_failed", "both_failed"))
            blank = MetricSummary(summary.metric_name, contract=summary.contract, errors=failures)
            ties = {row_id: each._replace(status="pass", score=0.5) for row_id, each in outcomes.items()}
            entries.append(Entry(run.variants[0], blank, ties, is_reference=True))
        entries.append(Entry(summary.variant, summary, outcomes))
    return [replace(each, run=run.id, variant=entry_name(name, each.variant)) for each in entries]


def _columns(entries: Sequence[Entry]) -> tuple[list[str], Floats, Ints]:
    """A row that only some variants have, or skip, is unknown for the others. One that all skip is left out."""
    groups: dict[str, str] = {}
    for entry in (each for each in entries if not each.is_reference):
        groups |= {
            row_id: each.group or groups.get(row_id, "")
            for row_id, each in entry.outcomes.items()
            if each.status != "skipped"
        }
    missing, numbers = Outcome("error", None, ""), dict[object, int]()
    scores = np.array([[entry.outcomes.get(row_id, missing).score for row_id in groups] for entry in entries], float)
    codes = [numbers.setdefault(group or (row_id,), len(numbers)) for row_id, group in groups.items()]
    return list(groups), scores, np.array(codes, int)


def _signed(difference: Figure | None) -> str:
    if difference is None or difference.value is None:
        return "–"
    return f"{difference.value:+.3f}" + (
        " ({:+.3f} to {:+.3f})".format(*difference.interval) if difference.interval else ""
    )


def _cost(summary: MetricSummary) -> str:
    own = "" if summary.application_cost is None else f"application {money(summary.application_cost)}, "
    return f"{own}judge {money(summary.spending.cost)}"
