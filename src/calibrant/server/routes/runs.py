"""/runs: progress, results, single rows, comparisons and exports."""

from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Depends, Query, Request, Response

from calibrant.core.errors import UsageError
from calibrant.core.result import Status
from calibrant.core.summary import HISTOGRAM_BINS, ResultFilter, Run
from calibrant.project.workspace import Workspace
from calibrant.reports.exports import Exportable, export
from calibrant.runs import baselines, history, lifecycle
from calibrant.runs.comparison import verdict_of
from calibrant.server.access import requires
from calibrant.server.forms.values import Submitted, text
from calibrant.server.pages import CurrentWorkspace, download, redirect, render, url
from calibrant.server.routes.plans import BUDGET, budget_of
from calibrant.tasks import control

router = APIRouter(prefix="/runs", dependencies=[Depends(requires("edit"))])

Format = Literal["csv", "jsonl", "xml", "md", "html"]
Page = Annotated[int, Query(ge=1, le=10**7)]
_RUNS_PER_PAGE = 25
_ROWS_PER_PAGE = 25
_LATEST_ROWS = 10
_TENTHS = {f"{tenth / 10:g}-{(tenth + 1) / 10:g}": tenth for tenth in range(HISTOGRAM_BINS)}
_ROUNDING = 1e-10
"""As the histogram does, a score a hair under a tenth counts as that tenth."""


@router.get("")
def runs(request: Request, workspace: CurrentWorkspace, page: Page = 1) -> Response:
    found = history.recent_runs(workspace, _RUNS_PER_PAGE + 1, offset=(page - 1) * _RUNS_PER_PAGE)
    listed = [(run, history.settled_report(workspace, run)) for run in found[:_RUNS_PER_PAGE]]
    tasks = [each for each in control.unfinished_tasks(workspace) if not each.id.startswith("run:")]
    return render(request, "runs.html", runs=listed, tasks=tasks, page=page, more=len(found) > _RUNS_PER_PAGE)


@router.post("/cancel-task")
def cancel_task(request: Request, workspace: CurrentWorkspace, values: Submitted) -> Response:
    control.cancel(workspace, text(values, "task"))
    return redirect(request, url("runs"))


@router.get("/compare")
def compare(request: Request, workspace: CurrentWorkspace, run: Annotated[list[str], Query()] = []) -> Response:  # noqa: B006
    if len(set(run)) > 2:
        return redirect(request, url("experiments", run=run))
    before, after = (history.required_report(workspace, each) for each in _pair(workspace, run))
    return render(request, "compare.html", before=before, after=after)


@router.get("/compare/rows")
def compared_rows(request: Request, workspace: CurrentWorkspace, run: Annotated[list[str], Query()]) -> Response:
    """Pairing every row takes a while in a large run, so the page fetches this afterwards."""
    before, after = _pair(workspace, run)
    changes = baselines.changes(workspace, before, after)
    return render(
        request, "compared_rows.html", before=before, after=after, changes=changes, verdict=verdict_of(changes)
    )


@router.get("/compare/row")
def compared_row(
    request: Request, workspace: CurrentWorkspace, run: Annotated[list[str], Query()], row: str
) -> Response:
    sides = [(each, *history.row_in_full(workspace, each, ResultFilter(row_id=row))) for each in _pair(workspace, run)]
    return render(request, "compared_row.html", sides=sides, row_id=row)


@router.get("/{run_id}")
def results(
    request: Request,
    workspace: CurrentWorkspace,
    run_id: str,
    metric: str = "",
    status: Status | Literal[""] = "",
    unmet: str = "",
    score: str = "",
    row: str = "",
    page: Page = 1,
) -> Response:
    run = history.get_run(workspace, run_id)
    report = history.settled_report(workspace, run)
    if report is None:
        return render(request, "run_active.html", **_progress(workspace, run))
    shown = next((each for each in report.metrics if each.summary.name == metric), report.metrics[0])
    wanted = ResultFilter(
        metric=shown.summary.name,
        statuses=[status] if status else (),
        unmet=unmet or None,
        row_id=row.strip() or None,
        scores=_scores(score),
    )
    found = history.find_results(workspace, run, wanted, _ROWS_PER_PAGE + 1, (page - 1) * _ROWS_PER_PAGE)
    earlier = (
        each
        for each in history.recent_runs(workspace, _RUNS_PER_PAGE, name=run.name)
        if each.created_at < run.created_at
    )
    return render(
        request,
        "run.html",
        run=run,
        report=report,
        shown=shown,
        filters={"metric": shown.summary.name, "status": status, "unmet": unmet, "score": score, "row": row},
        statuses=get_args(Status),
        tenths=_TENTHS,
        rows=found[:_ROWS_PER_PAGE],
        page=page,
        more=len(found) > _ROWS_PER_PAGE,
        previous=next((each for each in earlier if each.state == "done"), None),
        has_plan=run.name in workspace.plans,
        budget=BUDGET,
    )


@router.get("/{run_id}/progress")
def progress(request: Request, workspace: CurrentWorkspace, run_id: str) -> Response:
    run = history.get_run(workspace, run_id)
    if not run.is_active or run.is_abandoned:
        return redirect(request, url("runs", run.id))
    return render(request, "run_progress.html", **_progress(workspace, run))


@router.get("/{run_id}/rows/{position}")
def row_page(request: Request, workspace: CurrentWorkspace, run_id: str, position: int) -> Response:
    run = history.get_run(workspace, run_id)
    _, case, found = history.row_in_full(workspace, run, ResultFilter(position=max(-1, min(position, run.size))))
    return render(request, "row.html", run=run, position=position, case=case, results=found)


@router.get("/{run_id}/export/{kind}")
def export_run(workspace: CurrentWorkspace, run_id: str, kind: Format) -> Response:
    report = history.required_report(workspace, history.get_run(workspace, run_id))
    return download(f"run-{report.run.id}.{kind}", lambda path: export(Exportable.stored(workspace, report), path))


@router.post("/{run_id}/cancel")
def cancel(request: Request, workspace: CurrentWorkspace, run_id: str) -> Response:
    run = history.get_run(workspace, run_id)
    control.cancel(workspace, f"run:{run.id}")
    return redirect(request, url("runs", run.id))


@router.post("/{run_id}/resume")
def resume(request: Request, workspace: CurrentWorkspace, run_id: str, values: Submitted) -> Response:
    run, _ = lifecycle.resume_stored(workspace, run_id, background=True, max_cost=budget_of(values))
    return redirect(request, url("runs", run.id))


def _pair(workspace: Workspace, ids: list[str]) -> list[Run]:
    if len(set(ids)) != 2:
        raise UsageError("Tick two runs or more to compare.")
    return sorted((history.get_run(workspace, each) for each in set(ids)), key=lambda run: run.created_at)


def _scores(name: str) -> tuple[float, float] | None:
    if (tenth := _TENTHS.get(name)) is None:
        return None
    return tenth / 10 - _ROUNDING, 1.0 if tenth == HISTOGRAM_BINS - 1 else (tenth + 1) / 10 - 2 * _ROUNDING


def _progress(workspace: Workspace, run: Run) -> dict[str, Any]:
    shown = _LATEST_ROWS * len(run.summaries)
    skipped = max(0, run.done * len(run.summaries) - shown)
    latest = history.find_results(workspace, run, ResultFilter(), shown, skipped)
    return {"run": run, "rows": latest[::-1][:_LATEST_ROWS], "waiting": control.waiting_note(workspace, run)}
