"""Runs and their results."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from pydantic import Field

from calibrant.core.result import Status
from calibrant.core.summary import Run
from calibrant.store.runs import ResultFilter
from calibrant.web.access import requires
from calibrant.web.api.bodies import AnyJson, Body
from calibrant.web.pages import CurrentWorkspace, ServerRuns
from calibrant.web.routes import runs as pages
from calibrant.workspace import browsing, planning, remote_edits
from calibrant.workspace.workspace import Workspace

router = APIRouter(tags=["Runs"], dependencies=[Depends(requires("edit"))])
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


class Budget(Body):
    max_cost: float | None = Field(default=None, ge=0)
    """US dollars."""


class Start(Budget):
    plan: str
    extra_fields: list[str] | None = None
    """In place of the plan's."""
    judge: str | None = None
    limit: int | None = Field(default=None, ge=1, le=10**12)
    fresh: bool = False

    def launch(self, workspace: Workspace) -> planning.Launch:
        judge = remote_edits.chosen_judge(workspace, self.judge)
        return planning.Launch(**self.model_dump(exclude={"plan", "judge"}), judge=judge)


@router.post("/estimates")
def estimate(workspace: CurrentWorkspace, start: Start) -> AnyJson:
    """What a run would cost, scaled up from a sample of its rows. No call is made."""
    forecast = planning.forecast(workspace, start.plan, start.launch(workspace))
    return AnyJson({"sampled": forecast.sampled, "metrics": {each.metric: asdict(each) for each in forecast.estimates}})


@router.post("/runs", status_code=202)
def start_run(workspace: CurrentWorkspace, server: ServerRuns, start: Start) -> AnyJson:
    """Start a plan's run. Poll it until its state is `done` or `stopped`."""
    run = server.start(planning.prepare_launch(workspace, start.plan, start.launch(workspace)))
    return AnyJson(_progress(run), 202)


@router.get("/runs")
def list_runs(workspace: CurrentWorkspace, name: str | None = None, limit: Limit = 50, offset: Offset = 0) -> AnyJson:
    return AnyJson([_progress(run) for run in workspace.store.runs.recent(limit, name=name, offset=offset)])


@router.get("/runs/{run_id}")
def get_run(workspace: CurrentWorkspace, run_id: str) -> AnyJson:
    """Its progress, and once it has ended, what `calibrant run --json` prints."""
    run = workspace.store.runs.get(run_id)
    report = browsing.settled_report(workspace, run)
    return AnyJson(_progress(run) | (report.as_dict() if report else {}))


@router.get("/runs/{run_id}/results")
def list_results(
    workspace: CurrentWorkspace,
    run_id: str,
    metric: str | None = None,
    status: Status | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> AnyJson:
    runs = workspace.store.runs
    found = runs.find(runs.get(run_id), ResultFilter(metric, [status] if status else ()), limit=limit, offset=offset)
    return AnyJson([each.result.as_dict() for each in found])


@router.get("/runs/{run_id}/row")
def get_row(workspace: CurrentWorkspace, run_id: str, row_id: Annotated[str, Query(alias="id")]) -> AnyJson:
    """One row's fields and results, with the verbose log."""
    _, case, results = browsing.row_in_full(workspace, workspace.store.runs.get(run_id), ResultFilter(row_id=row_id))
    logged = [each.as_dict() | {"arithmetic": each.arithmetic, "calls": [*map(asdict, each.calls)]} for each in results]
    return AnyJson({"id": case.id, "fields": case.fields, "results": logged})


@router.get("/runs/{run_id}/changes")
def compare(workspace: CurrentWorkspace, run_id: str, baseline: str) -> AnyJson:
    """The rows that changed sides since the baseline run."""
    before, after = (browsing.required_report(workspace, workspace.store.runs.get(each)) for each in (baseline, run_id))
    return AnyJson({each.metric: each.as_dict() for each in browsing.changes(workspace, before.run, after.run)})


@router.get("/runs/{run_id}/export/{kind}")
def export_run(workspace: CurrentWorkspace, run_id: str, kind: pages.Format) -> Response:
    return pages.export_run(workspace, run_id, kind)


@router.post("/runs/{run_id}/cancel")
def cancel_run(workspace: CurrentWorkspace, server: ServerRuns, run_id: str) -> AnyJson:
    server.cancel(run := workspace.store.runs.get(run_id))
    return get_run(workspace, run.id)


@router.post("/runs/{run_id}/resume")
def resume_run(workspace: CurrentWorkspace, server: ServerRuns, run_id: str, budget: Budget | None = None) -> AnyJson:
    """Without a body, the run keeps its budget."""
    run = workspace.store.runs.get(run_id)
    server.resume(run, budget.max_cost if budget else run.definition["max_cost"])
    return get_run(workspace, run.id)


def _progress(run: Run) -> dict[str, Any]:
    return {"run": run.id} | {
        key: getattr(run, key) for key in ("name", "state", "message", "size", "done", "created_at")
    }
