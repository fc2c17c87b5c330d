"""Labels, calibration and the lock."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends

from calibrant.calibration import locking
from calibrant.calibration.calibrate import latest_report
from calibrant.labels import labelling
from calibrant.labels.queue import AnnotationQueue
from calibrant.monitoring.overview import workspace_status
from calibrant.project.catalogue import Catalogue
from calibrant.server.access import Visitor, requires
from calibrant.server.api.runs import CostLimit
from calibrant.server.bodies import AnyJson, Body
from calibrant.server.pages import CurrentWorkspace
from calibrant.server.routes.calibration import judges_for
from calibrant.tasks.calibrations import TaskKind, latest_calibration, start_calibration

router = APIRouter(tags=["Calibration"])
Annotator = Annotated[Visitor, Depends(requires("annotate"))]
_EDIT = [Depends(requires("edit"))]


class LabelBody(Body):
    value: str
    annotator: str = ""
    """Not used for someone who is signed in."""
    note: str = ""


class NewCalibration(CostLimit):
    kind: TaskKind = "calibrate"
    """`apply` also writes the fitted cuts. `stability` is the judge swap, with the bias probes."""
    judges: list[str] = []


@router.get("/metrics/{key}/labels/next")
def next_row(
    workspace: CurrentWorkspace, visitor: Annotator, key: str, annotator: str = "", criterion: int = 0
) -> AnyJson:
    """The next row for this annotator, and the labels to choose from. `criterion` counts from 1."""
    queue = AnnotationQueue(workspace, Catalogue(workspace).find_corpus(key), criterion)
    row = queue.next_for(name := queue.annotator(visitor.name or annotator))
    fields, choices = queue.blinded(row, name) if row else (None, queue.choices)
    return AnyJson({"row": row and row.key, "fields": fields, "choices": choices})


@router.put("/metrics/{key}/labels/{row}", status_code=204)
def put_label(
    workspace: CurrentWorkspace, visitor: Annotator, key: str, row: str, body: LabelBody, criterion: int = 0
) -> None:
    queue = AnnotationQueue(workspace, Catalogue(workspace).find_corpus(key), criterion)
    queue.label(row, queue.annotator(visitor.name or body.annotator), body.value, body.note)


@router.delete("/metrics/{key}/labels/{row}", status_code=204)
def delete_label(
    workspace: CurrentWorkspace, visitor: Annotator, key: str, row: str, annotator: str = "", criterion: int = 0
) -> None:
    queue = AnnotationQueue(workspace, Catalogue(workspace).find_corpus(key), criterion)
    queue.undo(row, queue.annotator(visitor.name or annotator))


@router.get("/metrics/{key}/rounds", dependencies=_EDIT)
def get_rounds(workspace: CurrentWorkspace, key: str) -> AnyJson:
    """The rounds of labels. Only one counts."""
    return AnyJson({"rounds": labelling.rounds(workspace, Catalogue(workspace).find_corpus(key).key)})


@router.post("/metrics/{key}/rounds", status_code=201, dependencies=_EDIT)
def post_round(workspace: CurrentWorkspace, key: str) -> AnyJson:
    """Label the same rows again."""
    return AnyJson({"round": labelling.start_round(workspace, Catalogue(workspace).find_corpus(key).key)}, 201)


@router.post("/metrics/{key}/rounds/{number}/restore", status_code=204, dependencies=_EDIT)
def restore_round(workspace: CurrentWorkspace, key: str, number: int) -> None:
    labelling.restore_round(workspace, key, number)


@router.post("/metrics/{key}/calibration", status_code=202, dependencies=_EDIT)
def post_calibration(workspace: CurrentWorkspace, key: str, start: NewCalibration) -> AnyJson:
    listed = Catalogue(workspace).find(key)
    start_calibration(workspace, listed, start.kind, judges_for(workspace, listed, start.judges), start.max_cost)
    return AnyJson({"task": latest_calibration(workspace, listed.key)}, 202)


@router.get("/metrics/{key}/calibration", dependencies=_EDIT)
def get_calibration(workspace: CurrentWorkspace, key: str, swap: bool = False) -> AnyJson:
    """The latest task, and the latest report as `calibrant calibrate --json` prints it."""
    # Read first, so that a finished task never comes with the report before it.
    state = latest_calibration(workspace, Catalogue(workspace).find(key).key)
    report = latest_report(workspace, key, swap=swap)
    return AnyJson({"task": state, "report": report and report.as_dict()})


@router.post("/metrics/{key}/lock", dependencies=_EDIT)
def lock(workspace: CurrentWorkspace, key: str) -> AnyJson:
    return AnyJson(asyncio.run(locking.lock(workspace, Catalogue(workspace).find(key).references)))


@router.get("/status", dependencies=_EDIT)
def get_status(workspace: CurrentWorkspace) -> AnyJson:
    """What is stale or due. It makes no judge call."""
    return AnyJson(workspace_status(workspace)[2])
