"""Runs and their results."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import Field

from calibrant.authoring import remote_edits
from calibrant.core.result import Status
from calibrant.core.summary import ResultFilter
from calibrant.project.workspace import Workspace
from calibrant.runs import baselines, history, lifecycle, planning
from calibrant.runs.comparison import comparison_as_dict
from calibrant.runs.config import RunConfig
from calibrant.server.access import requires
from calibrant.server.bodies import AnyJson, Body
from calibrant.server.pages import CurrentWorkspace
from calibrant.server.routes import runs as pages
from calibrant.tasks import control

router = APIRouter(tags=["Runs"], dependencies=[Depends(requires("edit"))])
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


class CostLimit(Body):
    max_cost: float | None = Field(default=None, ge=0)
    """US dollars."""


class NewRun(CostLimit):
    plan: str
    extra_fields: list[str] | None = None
    """In place of the plan's."""
    judge: str | None = None
    limit: int | None = Field(default=None, ge=1, le=10**12)
    fresh: bool = False

    def config(self, workspace: Workspace) -> RunConfig:
        judge = remote_edits.chosen_judge(workspace, self.judge)
        return RunConfig(**self.model_dump(exclude={"plan", "judge"}), judge=judge)


@router.post("/estimates")
def estimate(workspace: CurrentWorkspace, start: NewRun) -> AnyJson:
    """What a run would cost, scaled up from a sample of its rows. No call is made."""
    forecast = planning.forecast(workspace, start.plan, start.config(workspace))
    return AnyJson(planning.estimates_as_dict(forecast.estimates, forecast.sampled))


@router.post("/runs", status_code=202)
def start_run(workspace: CurrentWorkspace, start: NewRun) -> AnyJson:
    """Start a plan's run. Poll it until its state is `done` or `stopped`."""
    run = lifecycle.start(
        workspace, planning.prepare_named(workspace, start.plan, start.config(workspace)), background=True
    )
    return AnyJson(run.as_dict(), 202)


@router.get("/runs")
def list_runs(workspace: CurrentWorkspace, name: str | None = None, limit: Limit = 50, offset: Offset = 0) -> AnyJson:
    return AnyJson([run.as_dict() for run in history.recent_runs(workspace, limit, name=name, offset=offset)])


@router.get("/runs/{run_id}")
def get_run(workspace: CurrentWorkspace, run_id: str) -> AnyJson:
    """Its progress, and once it has ended, what `calibrant run --json` prints."""
    run = history.get_run(workspace, run_id)
    report = history.settled_report(workspace, run)
    return AnyJson(report.as_dict() if report else run.as_dict() | {"waiting": control.waiting_note(workspace, run)})


@router.get("/runs/{run_id}/results")
def list_results(
    workspace: CurrentWorkspace,
    run_id: str,
    metric: str | None = None,
    status: Status | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> AnyJson:
    wanted = ResultFilter(metric, [status] if status else ())
    found = history.find_results(workspace, history.get_run(workspace, run_id), wanted, limit, offset)
    return AnyJson([each.result.as_dict() for each in found])


@router.get("/runs/{run_id}/row")
def get_row(workspace: CurrentWorkspace, run_id: str, row_id: Annotated[str, Query(alias="id")]) -> AnyJson:
    """One row's fields and results, with the verbose log."""
    _, case, results = history.row_in_full(workspace, history.get_run(workspace, run_id), ResultFilter(row_id=row_id))
    logged = [each.as_dict() | {"arithmetic": each.arithmetic, "calls": [*map(asdict, each.calls)]} for each in results]
    return AnyJson({"id": case.id, "fields": case.fields, "results": logged})


@router.get("/runs/{run_id}/changes")
def compare(workspace: CurrentWorkspace, run_id: str, baseline: str) -> AnyJson:
    """What `calibrant compare --json` prints."""
    before, after = (
        history.required_report(workspace, history.get_run(workspace, each)) for each in (baseline, run_id)
    )
    return AnyJson(comparison_as_dict(baselines.changes(workspace, before.run, after.run)))


@router.get("/runs/{run_id}/export/{kind}")
def export_run(workspace: CurrentWorkspace, run_id: str, kind: pages.Format) -> Response:
    return pages.export_run(workspace, run_id, kind)


@router.post("/runs/{run_id}/cancel")
def cancel_run(workspace: CurrentWorkspace, run_id: str) -> AnyJson:
    run = history.get_run(workspace, run_id)
    control.cancel(workspace, f"run:{run.id}")
    return get_run(workspace, run.id)


@router.post("/runs/{run_id}/resume")
def resume_run(workspace: CurrentWorkspace, run_id: str, budget: CostLimit | None = None) -> AnyJson:
    """Without a body, the run keeps its budget."""
    run, _ = lifecycle.resume_stored(workspace, run_id, background=True, **(budget.model_dump() if budget else {}))
    return get_run(workspace, run.id)


@router.get("/tasks")
def list_tasks(workspace: CurrentWorkspace) -> AnyJson:
    """The background work that has not ended."""
    return AnyJson(control.unfinished_tasks(workspace))


@router.post("/tasks/{task_id:path}/cancel", status_code=204)
def cancel_task(workspace: CurrentWorkspace, task_id: str) -> None:
    control.cancel(workspace, task_id)
