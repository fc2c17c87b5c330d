"""Reading runs back: reports, comparisons, verbose logs and pruning."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.live import DAY
from calibrant.core.names import fold
from calibrant.core.plan import Gate
from calibrant.core.result import Result
from calibrant.core.summary import MetricSummary, Run
from calibrant.core.verdict import Caveat
from calibrant.files.lock import read_lock
from calibrant.files.reports.comparison import BaselineMetric, as_baseline, compare, counterpart
from calibrant.files.reports.exports import Exportable, read_results
from calibrant.files.reports.run import MetricReport, RunReport
from calibrant.files.tables import SUFFIXES
from calibrant.workspace.calibration.evidence import standing_of
from calibrant.workspace.jobs import Prepared
from calibrant.workspace.monitoring.monitor import Monitor
from calibrant.workspace.workspace import Workspace

Baseline = list[BaselineMetric]
_MOST_SLICES = 1000
_SILENT_SECONDS = 10


def report(workspace: Workspace, run: Run, *, baseline: Baseline | None = None, by: Sequence[str] = ()) -> RunReport:
    runs = workspace.store.runs
    if run.state in ("running", "cancelling"):
        run = replace(
            run, summaries=tuple(each.count(runs.results(run, index)) for index, each in enumerate(_blank(run)))
        )
    gate = Gate.model_validate(run.definition["gate"])
    changes, notes = {}, []
    if baseline is not None:
        compared = compare(baseline, runs.results(run), is_a_part=bool(run.definition.get("limit")))
        changes = {each.metric: each for each in compared}
        kept = [counterpart(baseline, each.name, each.preset, each.contract) for each in run.summaries]
        dropped = [each.name for each in baseline if not any(each is other for other in kept)]
        notes = [Caveat("metric_dropped", f"The baseline also has '{name}', which this run lacks.") for name in dropped]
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
                gate.require,
                changes.get(summary.name),
                {column: {value: parts[index] for value, parts in found.items()} for column, found in slices.items()},
                [due.sentence(now) for due in standing.dues if standing.evidence],
            )
        )
    return RunReport(run, metrics, notes)


def is_abandoned(run: Run) -> bool:
    """Whether the process that worked on the run died without a word."""
    if run.definition["owner"] == "workers":
        return False  # It waits in the queue, and a dead worker's rows go to another.
    return run.state in ("running", "cancelling") and time.time() - run.updated_at > _SILENT_SECONDS


def exportable(workspace: Workspace, run_report: RunReport) -> Exportable:
    runs, run = workspace.store.runs, run_report.run
    return Exportable(run_report, partial(runs.results, run), partial(runs.results, run), partial(runs.cases, run))


def is_results_file(reference: str) -> bool:
    return Path(reference).suffix.lower() in SUFFIXES


def results_at(workspace: Workspace, reference: str) -> Iterable[Result]:
    """The results of a run, by its id or from a results file."""
    if is_results_file(reference):
        return read_results(Path(reference))
    return workspace.store.runs.results(workspace.store.runs.get(reference))


def load_baseline(workspace: Workspace, reference: str, upcoming: Prepared | None = None) -> Baseline:
    """Refuses a baseline that shares no row with the `upcoming` run, since comparing with it could never fail."""
    baseline = as_baseline(results_at(workspace, reference))
    if upcoming and not any(row_id in each.rows for row_id, _ in upcoming.dataset.encoded() for each in baseline):
        raise UsageError(f"The baseline {reference} shares no row id with this run, so nothing could be compared.")
    return baseline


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
    moment, kept, deleted = now - days * DAY, [Monitor(each).origin for each in store.monitors.all()], 0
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
    return [
        MetricSummary(
            each.name, each.threshold, each.judge, each.contract, each.version, each.preset, models=each.models
        )
        for each in run.summaries
    ]


def _slices(workspace: Workspace, run: Run, column: str) -> dict[str, list[MetricSummary]]:
    runs = workspace.store.runs
    results = runs.results(run)
    slices: dict[str, list[MetricSummary]] = {}
    spellings = {"id": "id"}
    for case in runs.cases(run):
        spellings |= {fold(name): name for name in case.fields}
        value = case.text(spellings.get(fold(column), column)).strip() or "(blank)"
        if value not in slices and len(slices) >= _MOST_SLICES:
            value = "(other)"
        if value not in slices:
            slices[value] = _blank(run)
        for summary, result in zip(slices[value], islice(results, len(run.summaries)), strict=True):
            summary.add(result)
    if fold(column) not in spellings:
        raise UsageError(f"The run has no column '{column}'. {did_you_mean(column, spellings.values())}")
    return dict(sorted(slices.items()))
