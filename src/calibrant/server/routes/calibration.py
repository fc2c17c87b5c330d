"""/calibration: agreement with people, the judge swap, cuts and the lock."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response

from calibrant.authoring import remote_edits
from calibrant.calibration import locking
from calibrant.calibration.calibrate import latest_report
from calibrant.calibration.status import statuses_of
from calibrant.core.errors import UsageError
from calibrant.core.judge_spec import JudgeSpec
from calibrant.labels import labelling
from calibrant.labels.queue import AnnotationQueue
from calibrant.project.catalogue import Catalogue, ListedMetric
from calibrant.project.workspace import Workspace
from calibrant.server.access import requires
from calibrant.server.forms.values import Submitted, texts
from calibrant.server.pages import CurrentWorkspace, download, redirect, render, url
from calibrant.server.routes.plans import budget_of
from calibrant.tasks.calibrations import TaskKind, cancel_calibration, latest_calibration, start_calibration

router = APIRouter(prefix="/calibration", dependencies=[Depends(requires("edit"))])


@router.get("")
def overview(request: Request, workspace: CurrentWorkspace) -> Response:
    return render(request, "calibrations.html", catalogue=Catalogue(workspace))


@router.get("/{key:path}/agreement")
def agreement(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    return _page(request, workspace, key, swap=False)


@router.get("/{key:path}/stability")
def stability(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    return _page(request, workspace, key, swap=True)


@router.get("/{key:path}/report")
def report(workspace: CurrentWorkspace, key: str, swap: bool = False) -> Response:
    if not (found := latest_report(workspace, key, swap=swap)):
        raise UsageError(f"'{key}' has no such report yet.")
    return download("calibration.html", found.save)


@router.get("/{key:path}/progress")
def progress(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    task = latest_calibration(workspace, key)
    if not task or not task["running"]:
        return redirect(request, _address(key, task["kind"] if task else "calibrate"))
    return render(request, "task.html", task=task)


@router.post("/{key:path}/start")
def start(
    request: Request,
    workspace: CurrentWorkspace,
    key: str,
    kind: Annotated[TaskKind, Form()],
    values: Submitted,
) -> Response:
    listed = Catalogue(workspace).find(key)
    start_calibration(
        workspace, listed, kind, judges_for(workspace, listed, texts(values, "judges")), budget_of(values)
    )
    return redirect(request, _address(key, kind))


@router.post("/{key:path}/cancel")
def cancel(workspace: CurrentWorkspace, key: str) -> Response:
    cancel_calibration(workspace, key)
    return Response(status_code=204)


@router.post("/{key:path}/lock")
def lock(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    asyncio.run(locking.lock(workspace, Catalogue(workspace).find(key).references))
    return redirect(request, _address(key, "calibrate"))


def judges_for(workspace: Workspace, listed: ListedMetric, names: list[str]) -> list[JudgeSpec]:
    """The named judges, or else the one that the metric usually runs under."""
    chosen = dict.fromkeys(filter(None, (remote_edits.chosen_judge(workspace, name) for name in names)))
    usual = Catalogue(workspace).usual_judge(listed)
    return ([*chosen] or ([usual] if usual else [])) if listed.loaded.needs_judge else []


def _address(key: str, kind: str) -> str:
    return url("calibration", key, {"stability": "stability", "align": "alignment"}.get(kind, "agreement"))


def _page(request: Request, workspace: Workspace, key: str, *, swap: bool) -> Response:
    values, report = page_values(workspace, key), latest_report(workspace, key, swap=swap)
    rows = AnnotationQueue(workspace, values["listed"]).progress().rows
    return render(request, "calibration.html", **values, swap=swap, rows=rows, report=report)


def page_values(workspace: Workspace, key: str) -> dict[str, Any]:
    """What each tab of a metric's calibration shows."""
    catalogue = Catalogue(workspace)
    listed = catalogue.find(key)
    return {
        "key": key,
        "listed": listed,
        "statuses": statuses_of(workspace, listed),
        "usual": catalogue.usual_judge(listed),
        "judges": catalogue.judge_choices(),
        "has_labels": bool(labelling.stored_corpus(workspace, key).labels),
        "task": latest_calibration(workspace, key),
    }
