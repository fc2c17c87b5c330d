"""Looking through stored runs, quickly however large they are."""

from functools import lru_cache

from calibrant.core.case import Case
from calibrant.core.errors import UsageError
from calibrant.core.result import Result
from calibrant.core.summary import Run
from calibrant.files.reports.comparison import Change, compare_both_ways
from calibrant.files.reports.run import RunReport
from calibrant.store.runs import ResultFilter
from calibrant.workspace import reporting
from calibrant.workspace.calibration.calibrate import LABELLED_ROWS
from calibrant.workspace.workspace import Workspace


def is_active(run: Run) -> bool:
    return run.state in ("running", "cancelling")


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


def was_left(run: Run) -> bool:
    """A command began it and died. The server's runs and the workers' may be waiting their turn."""
    return run.definition["owner"] == "command" and reporting.is_abandoned(run)


def settled_report(workspace: Workspace, run: Run) -> RunReport | None:
    """None while the run goes on, since its figures would have to be counted afresh."""
    return None if is_active(run) else reporting.report(workspace, run)


def required_report(workspace: Workspace, run: Run) -> RunReport:
    if report := settled_report(workspace, run):
        return report
    raise UsageError(f"The run {run.id} is still going. Wait for it, or cancel it.")


def row_in_full(workspace: Workspace, run: Run, wanted: ResultFilter) -> tuple[int, Case, list[Result]]:
    """One row's position, its fields, and each metric's result with its verbose log."""
    found = workspace.store.runs.find(run, wanted, limit=len(run.summaries))
    if not found:
        raise UsageError(f"The run {run.id} has no result for this row.")
    return found[0].position, found[0].case, reporting.with_logs(workspace, [each.result for each in found])


def changes(workspace: Workspace, before: Run, after: Run) -> list[Change]:
    """Rows paired by id."""
    return _changes(workspace, (before.id, before.updated_at), (after.id, after.updated_at))


@lru_cache(maxsize=8)
def _changes(workspace: Workspace, before: tuple[str, float], after: tuple[str, float]) -> list[Change]:
    baseline = reporting.load_baseline(workspace, before[0])
    return compare_both_ways(baseline, reporting.results_at(workspace, after[0]))
