"""Labels, calibration and the lock."""

import asyncio
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Depends

from calibrant.web.access import Visitor, requires
from calibrant.web.api.bodies import AnyJson, Body
from calibrant.web.api.runs import Budget
from calibrant.web.pages import Calibrations, CurrentWorkspace
from calibrant.web.routes.calibration import judges_for
from calibrant.web.routes.labelling import queue_of
from calibrant.workspace.calibration import labelling, locking
from calibrant.workspace.calibration.calibrate import latest_report
from calibrant.workspace.calibration.tasks import TaskKind
from calibrant.workspace.catalogue import Catalogue
from calibrant.workspace.status import status

router = APIRouter(tags=["Calibration"])
Annotator = Annotated[Visitor, Depends(requires("annotate"))]
_EDIT = [Depends(requires("edit"))]


class Mark(Body):
    value: str
    annotator: str = ""
    """Not used for someone who is signed in."""


class Start(Budget):
    kind: TaskKind = "calibrate"
    """`apply` also writes the fitted cuts. `stability` is the judge swap, with the bias probes."""
    judges: list[str] = []


@router.get("/metrics/{key}/labels/next")
def next_row(workspace: CurrentWorkspace, visitor: Annotator, key: str, annotator: str = "") -> AnyJson:
    """The next row for this annotator, and the labels to choose from."""
    queue = queue_of(workspace, key)
    row = queue.next_for(queue.annotator(visitor.name or annotator))
    return AnyJson({"row": row and row.key, "fields": row and queue.evidence(row), "choices": queue.choices})


@router.put("/metrics/{key}/labels/{row}", status_code=204)
def put_label(workspace: CurrentWorkspace, visitor: Annotator, key: str, row: str, mark: Mark) -> None:
    queue = queue_of(workspace, key)
    queue.label(row, queue.annotator(visitor.name or mark.annotator), mark.value)


@router.delete("/metrics/{key}/labels/{row}", status_code=204)
def delete_label(workspace: CurrentWorkspace, visitor: Annotator, key: str, row: str, annotator: str = "") -> None:
    queue = queue_of(workspace, key)
    queue.undo(row, queue.annotator(visitor.name or annotator))


@router.get("/metrics/{key}/rounds", dependencies=_EDIT)
def get_rounds(workspace: CurrentWorkspace, key: str) -> AnyJson:
    """The rounds of labels. Only one counts."""
    return AnyJson({"rounds": workspace.store.labels.rounds(Catalogue(workspace).find_corpus(key).key)})


@router.post("/metrics/{key}/rounds/{number}/restore", status_code=204, dependencies=_EDIT)
def restore_round(workspace: CurrentWorkspace, key: str, number: int) -> None:
    labelling.restore_round(workspace, key, number)


@router.post("/metrics/{key}/calibration", status_code=202, dependencies=_EDIT)
def start_calibration(workspace: CurrentWorkspace, tasks: Calibrations, key: str, start: Start) -> AnyJson:
    listed = Catalogue(workspace).find(key)
    task = tasks.start(listed, start.kind, judges_for(workspace, listed, start.judges), start.max_cost)
    return AnyJson({"task": asdict(task)}, 202)


@router.get("/metrics/{key}/calibration", dependencies=_EDIT)
def get_calibration(workspace: CurrentWorkspace, tasks: Calibrations, key: str, swap: bool = False) -> AnyJson:
    """The latest task, and the latest report as `calibrant calibrate --json` prints it."""
    task = tasks.latest(Catalogue(workspace).find(key).key)
    state = task and asdict(task)  # Read first, so that a finished task never comes with the report before it.
    report = latest_report(workspace, key, swap=swap)
    return AnyJson({"task": state, "report": report and report.as_dict()})


@router.post("/metrics/{key}/lock", dependencies=_EDIT)
def lock(workspace: CurrentWorkspace, key: str) -> AnyJson:
    return AnyJson(asyncio.run(locking.lock(workspace, Catalogue(workspace).find(key).references)))


@router.get("/status", dependencies=_EDIT)
def get_status(workspace: CurrentWorkspace) -> AnyJson:
    """What is stale or due. It makes no judge call."""
    return AnyJson({"metrics": status(workspace)})
