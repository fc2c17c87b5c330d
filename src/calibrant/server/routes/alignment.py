"""A metric's alignment, and its disagreements with people."""

import asyncio
from collections.abc import Mapping
from typing import Any, Literal

from fastapi import APIRouter, Depends, Request, Response

from calibrant.alignment.aligner import apply_latest, is_pending, latest_alignment
from calibrant.authoring import remote_edits
from calibrant.calibration.calibrate import latest_report
from calibrant.calibration.disagreements import KINDS, Disagreements, Kind
from calibrant.core.errors import UsageError
from calibrant.labels.labelling import stored_corpus
from calibrant.project import uploads
from calibrant.project.catalogue import Catalogue, ListedMetric
from calibrant.project.workspace import Workspace
from calibrant.reports.alignment import STEPS
from calibrant.runs.estimate import total
from calibrant.server.access import requires
from calibrant.server.forms.values import Submitted, text, texts
from calibrant.server.pages import CurrentWorkspace, download, redirect, render, url
from calibrant.server.routes.calibration import judges_for, page_values
from calibrant.server.routes.plans import budget_of
from calibrant.tasks.calibrations import aligner_for, start_alignment, start_calibration

router = APIRouter(prefix="/calibration", dependencies=[Depends(requires("edit"))])

_SHOWN = 20


@router.get("/{key:path}/alignment")
def alignment(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    values = page_values(workspace, key)
    path = values["listed"].path if values["listed"].is_preset else None
    values |= {"steps": STEPS, "datasets": uploads.datasets(workspace), "pending": path and is_pending(workspace, path)}
    return render(request, "alignment.html", **values, report=latest_alignment(workspace, key))


@router.post("/{key:path}/alignment/estimate")
def estimate(request: Request, workspace: CurrentWorkspace, key: str, values: Submitted) -> Response:
    listed = Catalogue(workspace).find(key)
    try:
        estimates = asyncio.run(aligner_for(workspace, listed, _chosen(workspace, listed, values), None).estimate())
    except UsageError as error:
        return render(request, "alignment_estimate.html", problem=error.message, estimate=None)
    return render(request, "alignment_estimate.html", problem="", estimate=total(estimates))


@router.post("/{key:path}/alignment")
def start(request: Request, workspace: CurrentWorkspace, key: str, values: Submitted) -> Response:
    listed = Catalogue(workspace).find(key)
    start_alignment(workspace, listed, _chosen(workspace, listed, values), budget_of(values))
    return redirect(request, url("calibration", key, "alignment"))


@router.post("/{key:path}/alignment/apply")
def apply(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    apply_and_calibrate(workspace, key)
    return redirect(request, url("calibration", key, "agreement"))


@router.get("/{key:path}/alignment/download")
def report(workspace: CurrentWorkspace, key: str) -> Response:
    if not (found := latest_alignment(workspace, key)):
        raise UsageError(f"'{key}' has not been aligned yet.")
    return download("alignment.html", found.save)


@router.get("/{key:path}/disagreements")
def disagreements(
    request: Request, workspace: CurrentWorkspace, key: str, kind: Kind | Literal[""] = "", q: str = "", page: int = 1
) -> Response:
    found = Disagreements(workspace, key, kind or None, q) if latest_report(workspace, key) else None
    first = (max(page, 1) - 1) * _SHOWN
    shown = {"rows": found[first : first + _SHOWN], "more": len(found) > first + _SHOWN} if found is not None else {}
    filters: dict[str, Any] = {"kinds": KINDS, "kind": kind, "q": q, "page": max(page, 1)}
    return render(request, "disagreements.html", **page_values(workspace, key), **filters, **shown, found=found)


@router.get("/{key:path}/disagreements/download")
def export(
    workspace: CurrentWorkspace,
    key: str,
    to: Literal["csv", "xlsx", "jsonl"] = "csv",
    kind: Kind | Literal[""] = "",
    q: str = "",
) -> Response:
    return download(f"disagreements.{to}", Disagreements(workspace, key, kind or None, q).save)


@router.post("/{key:path}/disagreements")
def correct(request: Request, workspace: CurrentWorkspace, key: str, values: Submitted) -> Response:
    found, row_key = Disagreements(workspace, key), text(values, "row")
    found.correct(row_key, text(values, "value") or None, text(values, "note"))
    return render(
        request,
        "disagreement.html",
        key=key,
        found=found,
        row=next(each for each in found if row_key in (each.key, each.id)),
    )


def apply_and_calibrate(workspace: Workspace, key: str) -> None:
    apply_latest(workspace, remote_edits.preset_path(workspace, key))
    if stored_corpus(workspace, key).labels:  # An alignment may have read its labels from a file.
        start_calibration(workspace, Catalogue(workspace).find(key), "calibrate", [], None)


def alignment_options(workspace: Workspace, listed: ListedMetric, given: Mapping[str, Any]) -> dict[str, Any]:
    """As a task keeps them. Judges that come over HTTP can only be named."""
    judge = next(iter(judges_for(workspace, listed, [given["judge"]])), None)
    others = {name: remote_edits.chosen_judge(workspace, given[name]) for name in ("writer", "teacher")}
    written = judge.written() if judge and not isinstance(judge, str) else judge
    return {"judge": written, **others, "steps": given["steps"], "data": given["data"]}


def _chosen(workspace: Workspace, listed: ListedMetric, values: Any) -> dict[str, Any]:
    if not (steps := texts(values, "steps")):
        raise UsageError("Tick at least one step.")
    given = {name: text(values, name) for name in ("judge", "writer", "teacher", "data")}
    return alignment_options(workspace, listed, given | {"steps": steps})
