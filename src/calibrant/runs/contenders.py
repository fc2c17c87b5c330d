"""Three or more runs, compared as the variants of an experiment are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from calibrant.core.errors import UsageError
from calibrant.core.summary import MetricSummary, Outcome, Spending
from calibrant.core.verdict import Caveat, Requirement, Verdict
from calibrant.project.workspace import Workspace
from calibrant.runs.baselines import is_results_file, results_at
from calibrant.runs.experiments import Entry, Table, stored_entries, tables


def compare_many(workspace: Workspace, references: Sequence[Any]) -> tuple[list[Table], Verdict]:
    """The verdict is `missed` if any is worse than the first, and `undecided` if any could not be compared with it."""
    names = [_name(each, number) for number, each in enumerate(references, 1)]
    names = [name if names.count(name) == 1 else f"{name} #{number}" for number, name in enumerate(names, 1)]
    entries = [_entries(workspace, *pair) for pair in zip(references, names, strict=True)]
    if not (found := tables([each for own in entries for each in own])):
        raise UsageError("The runs share no metric, so nothing could be compared.")
    everywhere = set.intersection(*({each.summary.metric_name for each in own} for own in entries))
    lacking = {each.summary.metric_name for own in entries for each in own} - everywhere
    asked: list[Requirement] = [
        Caveat("not_compared", f"{name}: not every run has this metric.", "undecided", name) for name in sorted(lacking)
    ]
    return found, Verdict.of([*asked, *map(_requirement, found)], [])


def _requirement(table: Table) -> Requirement:
    if table.obstacle:
        return Caveat("not_compared", f"{table.metric}: {table.obstacle}.", "undecided", table.metric)
    if worse := [entry.variant for entry, own in zip(table.entries, table.standings, strict=True) if own.direction < 0]:
        return Caveat("regressed", f"{table.metric}: worse than the first: {', '.join(worse)}.", "missed", table.metric)
    if table.unknown or not table.ids:
        text = f"{table.metric}: {table.unknown:,} of {len(table.ids):,} rows lack a score in one of the runs."
        return Caveat("not_compared", text, "undecided", table.metric)
    return "met"


def _name(reference: Any, number: int) -> str:
    if isinstance(reference, str | Path):
        return Path(reference).stem if is_results_file(str(reference)) else str(reference)
    return str(reference.report.run.name) if hasattr(type(reference), "experiment") else f"run {number}"


def _entries(workspace: Workspace, reference: Any, name: str) -> list[Entry]:
    if isinstance(reference, str) and not is_results_file(reference):
        return stored_entries(workspace, workspace.store.runs.get(reference), name)
    summaries: dict[str, MetricSummary] = {}
    outcomes: dict[str, dict[str, Outcome]] = {}
    for each in results_at(workspace, reference):
        if each.metric not in summaries:
            summaries[each.metric] = MetricSummary(each.metric, contract=each.contract, spending=Spending(cost=None))
        summaries[each.metric].add(each)
        outcomes.setdefault(each.metric, {})[each.id] = Outcome.of(each.status, each.score, each.group, each.error)
    return [Entry(name, summaries[metric], own, run=name) for metric, own in outcomes.items()]
