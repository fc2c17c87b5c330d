"""/calibration: agreement with people, the judge swap, cuts and the lock."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from calibrant.core.errors import UsageError
from calibrant.core.judge_spec import JudgeSpec
from calibrant.web.access import requires
from calibrant.web.forms.values import Submitted, texts
from calibrant.web.pages import Calibrations, CurrentWorkspace, download, redirect, render, url
from calibrant.web.routes.plans import BUDGET, budget_of
from calibrant.workspace import remote_edits
from calibrant.workspace.calibration import locking
from calibrant.workspace.calibration.calibrate import latest_report
from calibrant.workspace.calibration.queue import Queue
from calibrant.workspace.calibration.tasks import TaskKind
from calibrant.workspace.catalogue import Catalogue, ListedMetric
from calibrant.workspace.workspace import Workspace

router = APIRouter(prefix="/calibration", dependencies=[Depends(requires("edit"))])


@router.get("")
def overview(request: Request, workspace: CurrentWorkspace) -> Response:
    return render(request, "calibrations.html", catalogue=Catalogue(workspace))


@router.get("/{key:path}/agreement")
def agreement(request: Request, workspace: CurrentWorkspace, tasks: Calibrations, key: str) -> Response:
    return _page(request, workspace, tasks, key, swap=False)


@router.get("/{key:path}/stability")
def stability(request: Request, workspace: CurrentWorkspace, tasks: Calibrations, key: str) -> Response:
    return _page(request, workspace, tasks, key, swap=True)


@router.get("/{key:path}/report")
def report(workspace: CurrentWorkspace, key: str, swap: bool = False) -> Response:
    if not (found := latest_report(workspace, key, swap=swap)):
        raise UsageError(f"'{key}' has no such report yet.")
    return download("calibration.html", found.save)


@router.get("/{key:path}/progress")
def progress(request: Request, tasks: Calibrations, key: str) -> Response:
    task = tasks.latest(key)
    if not task or not task.running:
        return redirect(request, _address(key, task.kind if task else "calibrate"))
    return render(request, "task.html", key=key, task=task)


@router.post("/{key:path}/start")
def start(
    request: Request,
    workspace: CurrentWorkspace,
    tasks: Calibrations,
    key: str,
    kind: Annotated[TaskKind, Form()],
    values: Submitted,
) -> Response:
    listed = Catalogue(workspace).find(key)
    tasks.start(listed, kind, judges_for(workspace, listed, texts(values, "judges")), budget_of(values))
    return redirect(request, _address(key, kind))


@router.post("/{key:path}/cancel")
def cancel(tasks: Calibrations, key: str) -> Response:
    tasks.cancel(key)
    return Response(status_code=204)


@router.post("/{key:path}/lock")
def lock(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    asyncio.run(locking.lock(workspace, Catalogue(workspace).find(key).references))
    return redirect(request, _address(key, "calibrate"))


def judges_for(workspace: Workspace, listed: ListedMetric, names: list[str]) -> list[JudgeSpec]:
    """The named judges, or else the one that the metric usually runs under."""
    chosen = dict.fromkeys(filter(None, (remote_edits.chosen_judge(workspace, name) for name in names)))
    usual = Catalogue(workspace).usual_judge(listed)
    return [] if listed.loaded.base == "checks" else [*chosen] or ([usual] if usual else [])


def _address(key: str, kind: TaskKind) -> str:
    return url("calibration", key, "stability" if kind == "stability" else "agreement")


def _page(request: Request, workspace: Workspace, tasks: Calibrations, key: str, *, swap: bool) -> Response:
    catalogue = Catalogue(workspace)
    listed = catalogue.find(key)
    return render(
        request,
        "calibration.html",
        key=key,
        listed=listed,
        swap=swap,
        statuses=catalogue.statuses(listed),
        usual=catalogue.usual_judge(listed),
        choices={"judges": catalogue.judge_choices()},
        progress=Queue(workspace, listed).progress(),
        has_labels=bool(workspace.store.labels.labels(key)),
        report=latest_report(workspace, key, swap=swap),
        task=tasks.latest(key),
        budget=BUDGET,
    )
