"""Reading runs back: reports, comparisons, verbose logs and pruning."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.lock import Evidence
from calibrant.core.plan import Gate
from calibrant.core.result import Result
from calibrant.core.summary import MetricSummary, Run
from calibrant.files.reports.exports import Exportable, read_results
from calibrant.files.reports.run import Change, Flip, MetricReport, RunReport
from calibrant.files.tables import SUFFIXES, fold
from calibrant.workspace.calibration.evidence import evidence_by_contract
from calibrant.workspace.jobs import Prepared
from calibrant.workspace.workspace import Workspace

Baseline = dict[str, dict[str, tuple[str, str]]]
"""By metric, then by row id: the status and the contract."""

_MOST_SLICES = 1000
_SILENT_SECONDS = 10


def report(workspace: Workspace, run: Run, *, baseline: Baseline | None = None, by: Sequence[str] = ()) -> RunReport:
    runs = workspace.store.runs
    if run.state in ("running", "cancelling"):
        run = replace(
            run, summaries=tuple(each.count(runs.results(run, index)) for index, each in enumerate(_blank(run)))
        )
    gate = Gate.model_validate(run.definition["gate"])
    evidence = evidence_by_contract(workspace, [summary.contract for summary in run.summaries])
    changes = {} if baseline is None else {each.metric: each for each in compare(baseline, runs.results(run))}
    slices = {column: _slices(workspace, run, column) for column in by}
    return RunReport(
        run,
        [
            MetricReport(
                summary,
                gate.metrics.get(summary.name, gate.min_pass_rate),
                _for_the_model_served(evidence.get(summary.contract), summary),
                gate.require,
                changes.get(summary.name),
                {column: {value: parts[index] for value, parts in found.items()} for column, found in slices.items()},
            )
            for index, summary in enumerate(run.summaries)
        ],
    )


def _for_the_model_served(evidence: Evidence | None, summary: MetricSummary) -> Evidence | None:
    """A band was earned by one model. It says nothing of another that answers to the same name."""
    if evidence and evidence.served and (others := set(summary.served_models) - set(evidence.served)):
        return evidence.model_copy(update={"band": "none", "lapsed": f"the provider now serves {min(others)}"})
    return evidence


def is_abandoned(run: Run) -> bool:
    """Whether the process that worked on the run died without a word."""
    if run.definition["owner"] == "workers":
        return False  # It waits in the queue, and a dead worker's rows go to another.
    return run.state in ("running", "cancelling") and time.time() - run.updated_at > _SILENT_SECONDS


def exportable(workspace: Workspace, run_report: RunReport) -> Exportable:
    runs, run = workspace.store.runs, run_report.run
    return Exportable(run_report, partial(runs.results, run), partial(runs.results, run), partial(runs.cases, run))


def results_at(workspace: Workspace, reference: str) -> Iterable[Result]:
    """The results of a run, by its id or from a results file."""
    if Path(reference).suffix.lower() in SUFFIXES:
        return read_results(Path(reference))
    return workspace.store.runs.results(workspace.store.runs.get(reference))


def load_baseline(workspace: Workspace, reference: str, upcoming: Prepared | None = None) -> Baseline:
    """Refuses a baseline that shares no row with the `upcoming` run, since comparing with it could never fail."""
    baseline: Baseline = {}
    shared: dict[tuple[str, str], tuple[str, str]] = {}
    for result in results_at(workspace, reference):
        outcome = (result.status, result.contract)
        baseline.setdefault(result.metric, {})[result.id] = shared.setdefault(outcome, outcome)
    if upcoming:
        earlier = [baseline.get(each.metric.name, {}) for each in upcoming.job.assignments]
        if not any(row_id in rows for row_id, _ in upcoming.dataset.encoded() for rows in earlier):
            raise UsageError(
                f"The baseline {reference} shares no metric and row id with this run. "
                f"Its metrics: {', '.join(baseline) or 'none'}."
            )
    return baseline


def compare(baseline: Baseline, results: Iterable[Result]) -> list[Change]:
    """Pair rows by id. A row that either run could not score is left unpaired: that is no verdict."""
    changes: dict[str, Change] = {}
    for result in results:
        earlier = baseline.get(result.metric, {})
        if result.metric not in changes:
            changes[result.metric] = Change(result.metric, unpaired=len(earlier))
        change = changes[result.metric]
        status, contract = earlier.get(result.id, ("", ""))
        change.unpaired += not status
        if {status, result.status} <= {"pass", "fail"}:
            change.paired += 1
            change.unpaired -= 1
            change.passed_before += status == "pass"
            change.passed_after += result.passed
            change.contracts_differ |= contract != result.contract
            if status != result.status:
                change.flips.append(Flip(result.id, status, result.status, result.reason))
    return list(changes.values())


def with_log(workspace: Workspace, result: Result) -> Result:
    """The result with its exact requests and raw replies."""
    return replace(result, calls=workspace.store.replies.calls([call.id for call in result.calls]))


def prune(workspace: Workspace, days: float) -> tuple[int, int]:
    """Delete runs and journalled replies older than that. Labels and their rows stay. Gives both counts."""
    moment, store = time.time() - days * 86_400, workspace.store
    old = store.runs.older_than(moment)
    for run_id in old:
        store.runs.delete(run_id)
    return len(old), store.replies.delete_older_than(moment)


def _blank(run: Run) -> list[MetricSummary]:
    return [MetricSummary(each.name, each.threshold, each.judge, each.contract, each.version) for each in run.summaries]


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
