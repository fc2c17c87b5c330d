"""Alignment, disagreements, reviews and failure modes."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Depends

from calibrant.alignment.aligner import latest_alignment
from calibrant.authoring import remote_edits
from calibrant.authoring.discovery import latest_discovery
from calibrant.calibration.disagreements import Disagreements, Kind
from calibrant.core.errors import UsageError
from calibrant.labels.review import Reviewer, source_by_key
from calibrant.project.catalogue import Catalogue
from calibrant.reports.alignment import STEPS
from calibrant.runs.estimate import total
from calibrant.server.access import Visitor, requires
from calibrant.server.api.runs import CostLimit
from calibrant.server.bodies import AnyJson, Body
from calibrant.server.pages import CurrentWorkspace
from calibrant.server.routes.alignment import alignment_options, apply_and_calibrate
from calibrant.tasks.calibrations import aligner_for, latest_calibration, start_alignment, start_discovery

router = APIRouter(tags=["Alignment"], dependencies=[Depends(requires("edit"))])
Editor = Annotated[Visitor, Depends(requires("edit"))]


class NewAlignment(CostLimit):
    judge: str = ""
    writer: str = ""
    teacher: str = ""
    data: str = ""
    """A dataset of the workspace, for the teacher to judge."""
    steps: list[str] = [*STEPS]
    dry_run: bool = False


class Correction(Body):
    label: int | str | None
    """Null takes the correction back."""
    note: str = ""


class NewReview(Body):
    verdict: Literal["good", "bad", ""] | None = None
    note: str | None = None


class NewDiscovery(CostLimit):
    writer: str = ""


@router.post("/metrics/{key}/alignment", status_code=202)
def post_alignment(workspace: CurrentWorkspace, key: str, start: NewAlignment) -> AnyJson:
    """Start an alignment, or with `dry_run` only estimate it."""
    listed = Catalogue(workspace).find(key)
    options = alignment_options(workspace, listed, vars(start))
    if start.dry_run:
        return AnyJson(total(asyncio.run(aligner_for(workspace, listed, options, None).estimate())))
    start_alignment(workspace, listed, options, start.max_cost)
    return AnyJson({"task": latest_calibration(workspace, listed.key)}, 202)


@router.get("/metrics/{key}/alignment")
def get_alignment(workspace: CurrentWorkspace, key: str) -> AnyJson:
    """The latest task, and the latest report as `calibrant align --json` prints it."""
    task, report = latest_calibration(workspace, Catalogue(workspace).find(key).key), latest_alignment(workspace, key)
    return AnyJson({"task": task, "report": report and report.as_dict()})


@router.post("/metrics/{key}/alignment/apply", status_code=202)
def apply_alignment(workspace: CurrentWorkspace, key: str) -> AnyJson:
    """Write the latest alignment's change, and calibrate it."""
    apply_and_calibrate(workspace, key)
    return AnyJson({"task": latest_calibration(workspace, key)}, 202)


@router.get("/metrics/{key}/disagreements")
def get_disagreements(workspace: CurrentWorkspace, key: str, kind: Kind | None = None, containing: str = "") -> AnyJson:
    return AnyJson({"disagreements": Disagreements(workspace, key, kind, containing).records()})


@router.put("/metrics/{key}/disagreements/{row}", status_code=204)
def correct_label(workspace: CurrentWorkspace, key: str, row: str, body: Correction) -> None:
    Disagreements(workspace, key).correct(row, body.label, body.note)


@router.get("/reviews/row")
def get_row(workspace: CurrentWorkspace, visitor: Editor, source: str, at: int | None = None) -> AnyJson:
    """By default, the first unmarked row. `source` is `data:FILE`, `run:ID` or `monitor:NAME`."""
    reviewer = Reviewer(workspace, source_by_key(workspace, source), visitor.name or "")
    return AnyJson({"row": reviewer.first_unmarked() if at is None else reviewer.source.place(at)})


@router.put("/reviews/row", status_code=204)
def put_review(workspace: CurrentWorkspace, visitor: Editor, source: str, at: int, body: NewReview) -> None:
    reviewer = Reviewer(workspace, source_by_key(workspace, source), visitor.name or "")
    if not (place := reviewer.source.place(at)) or place.at != at:
        raise UsageError(f"There is no row at {at}.")
    reviewer.mark(place.case, body.verdict, body.note)


@router.post("/reviews/discovery", status_code=202)
def post_discovery(workspace: CurrentWorkspace, source: str, start: NewDiscovery) -> AnyJson:
    rows = source_by_key(workspace, source)
    start_discovery(workspace, rows, remote_edits.chosen_judge(workspace, start.writer), start.max_cost)
    return AnyJson({"task": latest_calibration(workspace, rows.key)}, 202)


@router.get("/reviews/discovery")
def get_discovery(workspace: CurrentWorkspace, source: str) -> AnyJson:
    key = source_by_key(workspace, source).key
    task, found = latest_calibration(workspace, key), latest_discovery(workspace, key)
    return AnyJson({"task": task, "report": found and found.as_dict()})
