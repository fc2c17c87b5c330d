"""/review: reading rows before there is a metric, and the failure modes that the notes show."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response

from calibrant.authoring import remote_edits
from calibrant.authoring.discovery import latest_discovery
from calibrant.core.errors import UsageError
from calibrant.core.labels import CorpusRow
from calibrant.labels import labelling
from calibrant.labels.review import Place, Reviewer, export_reviews, source_by_key, tallies
from calibrant.monitoring.registry import stored_monitors
from calibrant.project import uploads
from calibrant.project.catalogue import Catalogue
from calibrant.runs import history
from calibrant.server.access import Visitor, requires
from calibrant.server.forms.values import Submitted, text
from calibrant.server.pages import CurrentWorkspace, download, redirect, render, url
from calibrant.server.routes.plans import budget_of
from calibrant.tasks.calibrations import cancel_calibration, latest_calibration, start_discovery

router = APIRouter(prefix="/review", dependencies=[Depends(requires("edit"))])
Editor = Annotated[Visitor, Depends(requires("edit"))]

_RUNS = 10
_SAMPLE = 100


@router.get("")
def sources(request: Request, workspace: CurrentWorkspace) -> Response:
    runs = [each for each in history.recent_runs(workspace, 5 * _RUNS) if not history.is_calibration(each)][:_RUNS]
    titles = {f"data:{name}": ("Dataset", name) for name in uploads.datasets(workspace)}
    titles |= {f"run:{run.id}": ("Run", f"{history.title(workspace, run)}, {run.id}") for run in runs}
    titles |= {f"monitor:{name}": ("Live events", name) for name in stored_monitors(workspace)}
    return render(request, "review_sources.html", sources=titles, tallies=tallies(workspace))


@router.get("/rows")
def rows(
    request: Request, workspace: CurrentWorkspace, visitor: Editor, source: str, at: int | None = None
) -> Response:
    reviewer = Reviewer(workspace, source_by_key(workspace, source), visitor.name or "")
    return _row(
        request, "review.html", reviewer, reviewer.first_unmarked() if at is None else reviewer.source.place(at)
    )


@router.post("/rows")
def mark(
    request: Request, workspace: CurrentWorkspace, visitor: Editor, source: str, at: int, values: Submitted
) -> Response:
    """Whatever the key, the note is saved. A bad row stays on screen until it has one."""
    reviewer = Reviewer(workspace, source_by_key(workspace, source), visitor.name or "")
    place, action, note = reviewer.source.place(at), text(values, "action"), text(values, "note")
    if not place or CorpusRow(place.case).key != text(values, "row"):
        raise UsageError("The rows have changed since this one was shown. Copy your note, then reload the page.")
    reviewer.mark(place.case, action if action in ("good", "bad") else None, note)
    if wants_note := action == "bad" and not note.strip():
        return _row(request, "review_row.html", reviewer, place, wants_note=wants_note)
    going = place.previous if action == "previous" else place.next
    return _row(request, "review_row.html", reviewer, place if going is None else reviewer.source.place(going))


@router.get("/download")
def export(workspace: CurrentWorkspace, source: str, to: Literal["csv", "xlsx"] = "csv") -> Response:
    rows = source_by_key(workspace, source)
    return download(f"reviews.{to}", lambda path: export_reviews(workspace, rows, path))


@router.get("/modes")
def modes(request: Request, workspace: CurrentWorkspace, source: str) -> Response:
    reviewer = Reviewer(workspace, source_by_key(workspace, source))
    key, judges = reviewer.source.key, Catalogue(workspace).judge_choices()
    found, task = latest_discovery(workspace, key), latest_calibration(workspace, key)
    return render(
        request,
        "failure_modes.html",
        reviewer=reviewer,
        found=found,
        task=task,
        judges=judges,
        presets=workspace.presets,
    )


@router.post("/modes")
def discover(request: Request, workspace: CurrentWorkspace, source: str, values: Submitted) -> Response:
    writer = remote_edits.chosen_judge(workspace, text(values, "writer"))
    start_discovery(workspace, source_by_key(workspace, source), writer, budget_of(values))
    return redirect(request, url("review", "modes", source=source))


@router.get("/progress")
def progress(request: Request, workspace: CurrentWorkspace, source: str) -> Response:
    task = latest_calibration(workspace, source)
    if not task or not task["running"]:
        return redirect(request, url("review", "modes", source=source))
    return render(request, "task.html", task=task)


@router.post("/cancel")
def cancel(workspace: CurrentWorkspace, source: str) -> Response:
    cancel_calibration(workspace, source)
    return Response(status_code=204)


@router.post("/sample")
def sample(request: Request, workspace: CurrentWorkspace, source: str, metric: str) -> Response:
    key = Catalogue(workspace).find(metric).key
    drawn = labelling.sample_failure_modes(workspace, key, source_by_key(workspace, source), _SAMPLE)
    return redirect(request, url("labelling", key, "corpus", added=drawn.added))


def _row(
    request: Request, template: str, reviewer: Reviewer, place: Place | None, *, wants_note: bool = False
) -> Response:
    about: dict[str, Any] = (
        {"review": reviewer.review_of(place.case), "row_key": CorpusRow(place.case).key} if place else {}
    )
    return render(request, template, reviewer=reviewer, place=place, wants_note=wants_note, **about)
