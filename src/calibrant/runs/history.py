"""Reading runs back: reports, comparisons, verbose logs and pruning."""

import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from calibrant.core.case import Case, as_text
from calibrant.core.days import DAY
from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.names import fold
from calibrant.core.result import Result
from calibrant.core.summary import MetricSummary, ResultFilter, Run, Spending, StoredResult, by_row
from calibrant.core.verdict import Caveat
from calibrant.datasets.columns import finder
from calibrant.project.evidence import standing_of
from calibrant.project.lock import read_lock
from calibrant.project.plan import Gate
from calibrant.project.workspace import Workspace
from calibrant.runs.comparison import BaselineMetric, Change, compare, counterpart
from calibrant.runs.metric_report import MetricReport
from calibrant.runs.report import RunReport

if TYPE_CHECKING:
    from calibrant.runs.experiments import Table

Comparison = tuple[list[Change], list[Caveat]]
LABELLED_ROWS = "the labelled rows"
"""The source of every run that a calibration makes."""
_MOST_SLICES = 1000


def get_run(workspace: Workspace, reference: str) -> Run:
    return workspace.store.runs.get(reference)


def recent_runs(workspace: Workspace, limit: int, *, name: str | None = None, offset: int = 0) -> list[Run]:
    return workspace.store.runs.recent(limit, name=name, offset=offset) if workspace.has_store else []


def find_results(
    workspace: Workspace, run: Run, wanted: ResultFilter, limit: int, offset: int = 0
) -> list[StoredResult]:
    return workspace.store.runs.find(run, wanted, limit=limit, offset=offset)


def counted(workspace: Workspace, run: Run) -> list[MetricSummary]:
    """The figures of a run whose summaries are still blank."""
    spending = workspace.store.replies.spending(run.id)
    summaries = {
        each.name: replace(deepcopy(each), spending=spending.get(each.name, Spending())) for each in run.summaries
    }
    for result in workspace.store.runs.results(run):
        summaries[result.metric].add(result)
    return list(summaries.values())


def report(workspace: Workspace, run: Run, *, by: Sequence[str] = ()) -> RunReport:
    if run.is_active:
        run = replace(run, summaries=tuple(counted(workspace, run)))
    gate = Gate.model_validate(run.definition["gate"])
    compared, notes = _against_the_baseline(workspace, run)
    changes = {each.metric: each for each in compared}
    slices = {column: _slices(workspace, run, column) for column in by}
    locked, now = read_lock(workspace.root).contracts, time.time()
    metrics = []
    for index, summary in enumerate(run.summaries):
        standing = standing_of(workspace, summary.key, summary.contract, locked, now)
        metrics.append(
            MetricReport(
                summary,
                gate.minimum_for(summary.name),
                standing.evidence and standing.evidence.for_served(summary.served_models),
                gate.least_band,
                changes.get(summary.name),
                {
                    column: {value: parts[index] for value, parts in found.items() if parts[index].rows}
                    for column, found in slices.items()
                },
                [due.sentence(now) for due in standing.alerts if standing.evidence],
                gate.mean_for(summary.name),
                gate.max_latency,
            )
        )
    return RunReport(run, metrics, notes, partial(_variant_tables, workspace, run))


def _variant_tables(workspace: Workspace, run: Run) -> Sequence["Table"]:
    if len(run.variants) < 2 or run.is_active:
        return ()
    from calibrant.runs.experiments import tables_of  # NumPy is slow to import.

    return tables_of(workspace, [run])


def _against_the_baseline(workspace: Workspace, run: Run) -> Comparison:
    """Pairing takes a while, so it is kept once the run has ended."""
    runs = workspace.store.runs
    if not run.has_baseline:
        return [], []
    adapter = TypeAdapter[Comparison](Comparison)
    if (kept := runs.baseline(run.id, "comparison")) is not None:
        return adapter.validate_python(kept)
    baseline = [BaselineMetric(**each) for each in runs.baseline(run.id, "metrics")]
    if run.definition.get("against_baseline"):
        ties = _ties(workspace, run)
        baseline = [*ties, *(each for each in baseline if each.name not in {tie.name for tie in ties})]
    changes = compare(baseline, runs.results(run), is_a_part=bool(run.definition["limit"]))
    paired = [counterpart(baseline, each.name, each.preset, each.contract) for each in run.summaries]
    dropped = [each.name for each in baseline if not any(each is other for other in paired)]
    notes = [Caveat("metric_dropped", f"The baseline also has '{name}', which this run lacks.") for name in dropped]
    if run.state == "done":
        runs.keep_comparison(run.id, adapter.dump_python((changes, notes), mode="json"))
    return changes, notes


def _ties(workspace: Workspace, run: Run) -> list[BaselineMetric]:
    """A pairwise metric has compared each row with the baseline already, so its scores are tested against a tie."""
    return [
        BaselineMetric(
            summary.name,
            summary.preset,
            summary.contract,
            {row_id: (each.status, 0.5, each.group) for row_id, each in outcomes.items()},
            is_ties=True,
        )
        for summary, outcomes in zip(run.summaries, workspace.store.runs.outcomes(run), strict=True)
        if summary.compares
    ]


def settled_report(workspace: Workspace, run: Run) -> RunReport | None:
    """None while the run goes on, since its figures would have to be counted afresh."""
    return None if run.is_active else report(workspace, run)


def required_report(workspace: Workspace, run: Run) -> RunReport:
    if report := settled_report(workspace, run):
        return report
    raise UsageError(f"The run {run.id} is still going. Wait for it, or cancel it.")


def row_in_full(workspace: Workspace, run: Run, wanted: ResultFilter) -> tuple[int, Case, list[Result]]:
    """One row's position, its fields, and each metric's result with its verbose log."""
    found = workspace.store.runs.find(run, wanted, limit=len(run.summaries))
    if not found:
        raise UsageError(f"The run {run.id} has no result for this row.")
    case = next(workspace.store.runs.cases(run, range(found[0].position, found[0].position + 1)))
    return found[0].position, case, with_logs(workspace, [each.result for each in found])


def is_calibration(run: Run) -> bool:
    """A judge's pass over labelled rows. Many of those are meant to fail, so its gate means nothing."""
    return bool(run.definition["source"] == LABELLED_ROWS)


def title(workspace: Workspace, run: Run) -> str:
    """The name of the run's plan as people wrote it, while the plan exists."""
    try:
        path = workspace.plans.get(run.name)
        return (path and workspace.load_plan(path).name) or run.name
    except UsageError:
        return run.name


def with_logs(workspace: Workspace, results: Sequence[Result]) -> list[Result]:
    """The results with their exact requests and raw replies."""
    calls = workspace.store.replies.calls([call.id for result in results for call in result.calls])
    return [
        replace(result, calls=tuple(calls[call.id] for call in result.calls if call.id in calls))
        if result.calls
        else result
        for result in results
    ]


def prune(workspace: Workspace, days: float) -> tuple[int, int]:
    """Delete runs and replies older than that, and give both counts. Monitors have a retention of their own."""
    now, store = time.time(), workspace.store
    moment, kept, deleted = now - days * DAY, [each.origin for each in store.monitors.all()], 0
    for run_id, state, changed_at in store.runs.ages():
        may_be_going = state not in ("done", "stopped") and now - changed_at < DAY
        if changed_at < moment and not may_be_going:
            store.runs.delete(run_id)
            deleted += 1
        elif state != "done":
            kept.append(run_id)
    store.ledger.delete_older_than(min(moment, now - 2 * DAY))
    return deleted, store.replies.delete_older_than(moment, spared=kept)


def _blank(run: Run) -> list[MetricSummary]:
    kept = ("name", "threshold", "judge", "contract", "version", "preset", "models", "variant")
    return [MetricSummary(**{name: getattr(each, name) for name in kept}) for each in run.summaries]


def _slices(workspace: Workspace, run: Run, column: str) -> dict[str, list[MetricSummary]]:
    runs = workspace.store.runs
    slices: dict[str, list[MetricSummary]] = {}
    known, is_found = {"id": None}, False
    places = {each.name: (index, each.variant) for index, each in enumerate(run.summaries)}
    for whole, results in by_row(runs.cases(run), runs.results(run)):
        for result in results:
            index, variant = places[result.metric]
            row = {"id": whole.id, **whole.of_variant(variant).fields}
            known |= dict.fromkeys(row)
            found = find(row) if (find := finder(column, tuple(row))) else None
            is_found = is_found or found is not None
            value = as_text(found).strip() or "(blank)"
            if value not in slices and len(slices) >= _MOST_SLICES:
                value = "(other)"
            if value not in slices:
                slices[value] = _blank(run)
            slices[value][index].add(result)
    if not is_found and fold(column) not in map(fold, known):
        raise UsageError(f"The run has no column '{column}'. {did_you_mean(column, known)}")
    return dict(sorted(slices.items()))
