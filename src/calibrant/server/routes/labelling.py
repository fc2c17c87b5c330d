"""/labelling: the annotator's pages, which never show the judge, and the editor's pages about the corpus."""

from collections.abc import Sequence
from typing import Annotated, Literal
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends, Form, Request, Response, UploadFile

from calibrant.authoring import previews
from calibrant.core.errors import UsageError
from calibrant.core.labels import ADJUDICATED
from calibrant.labels import labelling
from calibrant.labels.queue import AnnotationQueue
from calibrant.labels.reading import corpus_from_file
from calibrant.labels.review import source_by_key
from calibrant.project import uploads
from calibrant.project.catalogue import Catalogue
from calibrant.project.workspace import Workspace
from calibrant.server.access import Visitor, requires
from calibrant.server.forms.values import Submitted, text
from calibrant.server.pages import CurrentWorkspace, download, redirect, render, url
from calibrant.server.security import MAX_UPLOAD_BYTES

router = APIRouter(prefix="/labelling")
Annotator = Annotated[Visitor, Depends(requires("annotate"))]
_EDIT = [Depends(requires("edit"))]
_NAME_COOKIE = "calibrant_annotator"
_DISPUTES_SHOWN = 30


class _UnconfirmedError(Exception):
    pass


def queue_of(workspace: Workspace, key: str, criterion: int = 0) -> AnnotationQueue:
    """For a corpus that is labelled criterion by criterion, the first by default."""
    queue = AnnotationQueue(workspace, Catalogue(workspace).find_corpus(key), criterion)
    return (
        AnnotationQueue(workspace, queue.listed, 1)
        if queue.is_by_criteria and queue.criteria and not criterion
        else queue
    )


@router.get("")
def queues(request: Request, workspace: CurrentWorkspace, _: Annotator) -> Response:
    catalogue = Catalogue(workspace)
    listed = [each for each in (*catalogue.in_use, *catalogue.live) if each.metric]
    progress = [(each, AnnotationQueue(workspace, each).progress()) for each in listed]
    return render(request, "queues.html", queues=progress)


@router.get("/{key:path}/label")
def label_page(
    request: Request, workspace: CurrentWorkspace, visitor: Annotator, key: str, who: str = "", criterion: int = 0
) -> Response:
    queue = queue_of(workspace, key, criterion)
    name = visitor.name or ("" if who == "ask" else unquote(request.cookies.get(_NAME_COOKIE, "")))
    if not name:
        return render(request, "annotator.html", queue=queue)
    return _next_row(request, "label.html", queue, queue.annotator(name))


@router.post("/{key:path}/annotator")
def give_name(request: Request, workspace: CurrentWorkspace, _: Annotator, key: str, values: Submitted) -> Response:
    name = queue_of(workspace, key).annotator(text(values, "annotator"))
    response = redirect(request, url("labelling", key, "label"))
    response.set_cookie(_NAME_COOKIE, quote(name), path="/labelling", httponly=True, samesite="strict")
    return response


@router.post("/{key:path}/label")
def label(
    request: Request, workspace: CurrentWorkspace, visitor: Annotator, key: str, values: Submitted, criterion: int = 0
) -> Response:
    queue = queue_of(workspace, key, criterion)
    name = queue.annotator(visitor.name or text(values, "annotator"))
    action, _, target = text(values, "action").partition(":")
    row_key, again = text(values, "row"), ""
    # The page keeps its steps from the first skip on, so that undo can take them back in order.
    steps = text(values, "steps").split()
    if action == "label":
        queue.label(row_key, name, target, text(values, "note"))
        steps += [f"label:{row_key}"] * bool(steps)
    elif action == "skip":
        steps.append(f"skip:{row_key}")
    elif action == "undo":
        undone, _, again = (steps.pop() if steps else f"label:{target}").partition(":")
        if undone == "label":
            queue.undo(again, name)
    return _next_row(request, "label_row.html", queue_of(workspace, key, queue.number), name, steps, again)


@router.get("/{key:path}/corpus", dependencies=_EDIT)
def corpus(request: Request, workspace: CurrentWorkspace, key: str, added: int = 0, imported: int = -1) -> Response:
    queue = queue_of(workspace, key)
    return render(
        request,
        "corpus.html",
        queue=queue,
        progress=queue.progress(),
        runs=[run for run, _ in previews.runs_of(workspace, key)],
        datasets=uploads.datasets(workspace),
        upload_limit=MAX_UPLOAD_BYTES,
        rounds=labelling.rounds(workspace, key),
        added=added,
        imported=imported,
    )


@router.post("/{key:path}/sample", dependencies=_EDIT)
def sample(
    request: Request,
    workspace: CurrentWorkspace,
    key: str,
    source: Annotated[str, Form()],
    size: Annotated[int, Form(ge=50, le=200)],
    by: Annotated[str, Form()] = "",
) -> Response:
    metric = Catalogue(workspace).find(key).loaded
    kind, _, name = source.partition(":")
    if by.strip() == labelling.FAILURE_MODE:
        drawn = labelling.sample_failure_modes(workspace, key, source_by_key(workspace, source), size)
    elif kind == "run":
        drawn = labelling.sample_run(workspace, key, metric, name, size, by=by.strip() or None)
    else:
        drawn = labelling.sample_dataset(
            workspace, key, metric, uploads.dataset_path(workspace, name), size, by=by.strip() or None
        )
    if not drawn.added:
        raise UsageError("The corpus already has every row of this sample. Ask for more rows, or use another source.")
    return redirect(request, url("labelling", key, "corpus", added=drawn.added))


@router.post("/{key:path}/import", dependencies=_EDIT)
def import_labels(
    request: Request,
    workspace: CurrentWorkspace,
    key: str,
    upload: UploadFile,
    clash: Annotated[Literal["refuse", "replace", "new_round"], Form()] = "refuse",
    by_model: Annotated[bool, Form()] = False,
    annotator: Annotated[str, Form()] = "",
    confirmed: Annotated[bool, Form()] = False,
) -> Response:
    def confirm(consequence: str) -> None:
        if not confirmed:
            raise _UnconfirmedError(consequence)

    with uploads.received(upload.filename or "", upload.file) as path:
        given = corpus_from_file(
            workspace,
            path,
            metric=Catalogue(workspace).find_corpus(key).loaded,
            key=key,
            annotator=annotator.strip() or None,
            by_model=by_model,
        )
    try:
        done = labelling.import_labels(
            workspace, key, given, overwrite=clash == "replace", new_round=clash == "new_round", confirm=confirm
        )
    except _UnconfirmedError as consequence:
        return render(request, "new_round.html", key=key, consequence=str(consequence))
    return redirect(request, url("labelling", key, "corpus", imported=done.added + done.replaced))


@router.post("/{key:path}/rounds", dependencies=_EDIT)
def restore_round(request: Request, workspace: CurrentWorkspace, key: str, number: Annotated[int, Form()]) -> Response:
    labelling.restore_round(workspace, key, number)
    return redirect(request, url("labelling", key, "corpus"))


@router.post("/{key:path}/new-round", dependencies=_EDIT)
def start_round(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    labelling.start_round(workspace, key)
    return redirect(request, url("labelling", key, "label"))


@router.post("/{key:path}/export", dependencies=_EDIT)
def export_labels(workspace: CurrentWorkspace, key: str, kind: Annotated[Literal["csv", "xlsx"], Form()]) -> Response:
    """A POST, because the labels are marked as kept in a file."""
    return download(f"labels.{kind}", lambda path: labelling.export_labels(workspace, key, path))


@router.get("/{key:path}/settle", dependencies=_EDIT)
def disputes(request: Request, workspace: CurrentWorkspace, key: str, page: int = 1, criterion: int = 0) -> Response:
    queue, page = queue_of(workspace, key, criterion), max(page, 1)
    found = queue.disputes()
    shown = found[(page - 1) * _DISPUTES_SHOWN : page * _DISPUTES_SHOWN]
    more = len(found) > page * _DISPUTES_SHOWN
    return render(request, "settle.html", queue=queue, disputes=shown, page=page, more=more)


@router.post("/{key:path}/settle", dependencies=_EDIT)
def settle(request: Request, workspace: CurrentWorkspace, key: str, values: Submitted, criterion: int = 0) -> Response:
    queue, row_key = queue_of(workspace, key, criterion), text(values, "row")
    if value := text(values, "value"):
        queue.label(row_key, ADJUDICATED, value)
    else:
        queue.undo(row_key, ADJUDICATED)
    queue = queue_of(workspace, key, criterion)
    dispute = next((each for each in queue.disputes() if each.row.key == row_key), None)
    return render(request, "dispute.html", queue=queue, dispute=dispute) if dispute else Response()


def _next_row(
    request: Request, template: str, queue: AnnotationQueue, name: str, steps: Sequence[str] = (), again: str = ""
) -> Response:
    skipped = {step.removeprefix("skip:") for step in steps}
    return render(
        request,
        template,
        queue=queue,
        annotator=name,
        row=queue.next_for(name, skipped, again),
        steps=steps,
        waiting=len(queue.waiting_for(name)),
        labelled=queue.progress().by_annotator.get(name, 0),
        last=queue.last_label(name),
    )
