"""/custom-metrics: the presets, and the sheet that edits one."""

import asyncio
from typing import Any

from fastapi import APIRouter, Depends, Request, Response

from calibrant.authoring import previews, remote_edits, rubrics
from calibrant.core.errors import UsageError
from calibrant.files.layout import CHECKS_FOLDER
from calibrant.metrics import lint
from calibrant.metrics.checks.python import available_checks
from calibrant.metrics.metric import Metric
from calibrant.project import editing
from calibrant.project.catalogue import Catalogue
from calibrant.project.merging import carried_over
from calibrant.project.workspace import Workspace
from calibrant.runs import planning
from calibrant.server.access import requires
from calibrant.server.forms import drafts
from calibrant.server.forms import metric as form
from calibrant.server.forms.fields import AS_IN_THE_FILE
from calibrant.server.forms.values import Submitted, Values, as_opened, at, change_list, part, text, texts
from calibrant.server.pages import CurrentWorkspace, redirect, render, url

router = APIRouter(prefix="/custom-metrics", dependencies=[Depends(requires("edit"))])


@router.get("")
def presets(request: Request, workspace: CurrentWorkspace, saved: str = "") -> Response:
    return render(request, "presets.html", catalogue=Catalogue(workspace), saved=saved, sheet=None)


@router.get("/new")
def new_preset(request: Request, workspace: CurrentWorkspace) -> Response:
    return _sheet(request, workspace, {"metric": form.show({})}, "presets.html")


@router.get("/{key}/edit")
def edit_preset(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    path = remote_edits.preset_path(workspace, key)
    revision = editing.snapshot(path).revision
    shown = form.values_of(workspace.load_metric(path))
    values = {"key": path.stem, "metric": shown, **drafts.opened_on(form.read(shown), revision)}
    return _sheet(request, workspace, values, "presets.html")


@router.post("/{key}/copy")
def copy_preset(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    name = Catalogue(workspace).find(key).name
    names = (f"{name[:45]} copy {number}".removesuffix(" 1") for number in range(1, len(workspace.presets) + 2))
    free = next(each for each in names if not editing.preset_file(workspace, each).exists())
    return redirect(request, url("custom-metrics", editing.copy_metric(workspace, key, free).stem, "edit"))


@router.post("/{key}/delete")
def delete_preset(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    editing.delete_preset(workspace, key)
    return redirect(request, url("custom-metrics"))


@router.post("/form")
def act(request: Request, workspace: CurrentWorkspace, values: Submitted) -> Response:
    """Every button of the sheet that draws it again. What was typed always comes back."""
    action, _, target = text(values, "action").partition(":")
    shown: dict[str, Any] = {"focus": change_list(values, action, target)}
    try:
        if action in ("review", "save"):
            outcome = _review_or_save(workspace, values, saving=action == "save")
            if isinstance(outcome, str):
                return redirect(request, url("custom-metrics", saved=outcome))
            shown |= outcome
    except UsageError as error:
        shown["problem"] = form.in_words(error)
    return _sheet(request, workspace, values, "preset_form.html", **shown)


@router.post("/lint")
def lint_while_typing(request: Request, workspace: CurrentWorkspace, values: Submitted) -> Response:
    """For the sheet, and for a metric inside the wizard, which knows its dataset's columns."""
    editor = at(values, text(values, "editor"))
    known = texts(values, "placeholders")
    try:
        data = {key: value for key, value in form.read(editor).items() if key != "judge"}
        metric = remote_edits.checked_metric(workspace, data)
    except UsageError as error:
        return render(request, "lint.html", incomplete=form.in_words(error), findings=[])
    given = [name for row in metric.tests for name in row.model_extra or ()]
    typos = lint.unknown_fields(metric, known) if "step" in values else lint.likely_typos(metric, (*known, *given))
    return render(request, "lint.html", incomplete="", findings=[*typos, *lint.warnings(metric)])


@router.post("/try")
def try_known_rows(request: Request, workspace: CurrentWorkspace, values: Submitted) -> Response:
    try:
        metric, _ = _edited(workspace, values)
        if not metric.tests:
            raise UsageError("Add known rows first: two clear passes, two clear fails and an ambiguous one.")
        judge = remote_edits.chosen_judge(workspace, text(values, "trial_judge"))
        if not judge and not metric.judge and (key := text(values, "key")):
            catalogue = Catalogue(workspace)
            metric = metric.model_copy(update={"judge": catalogue.usual_judge(catalogue.find(key))})
        trials = asyncio.run(rubrics.try_known_rows(workspace, metric, judge))
    except UsageError as error:
        return render(request, "trials.html", problem=form.in_words(error), trials=[])
    return render(request, "trials.html", problem="", trials=trials)


@router.post("/flips")
def flips(request: Request, workspace: CurrentWorkspace, values: Submitted) -> Response:
    preset, (edited, _) = Catalogue(workspace).find(text(values, "key")), _edited(workspace, values)
    return render(request, "flips.html", preview=asyncio.run(previews.preview_flips(workspace, preset, edited)))


def _edited(workspace: Workspace, values: Values) -> tuple[Metric, dict[str, Any]]:
    """The metric as the form has it, and as its file would spell it."""
    typed = form.read(part(values, "metric"))
    if not (key := text(values, "key")):
        return remote_edits.checked_metric(workspace, typed), typed
    path = remote_edits.preset_path(workspace, key)
    held = form.read(form.values_of(workspace.load_metric(path)))
    data = carried_over(editing.snapshot(path).data, held, typed)
    return remote_edits.checked_metric(workspace, data, path), data


def _review_or_save(workspace: Workspace, values: Values, *, saving: bool) -> str | dict[str, Any]:
    """The preset's key once it is saved, or else what the sheet should show."""
    typed = part(values, "metric")
    if not (name := text(typed, "name")):
        raise UsageError("Give the metric a name.")
    key = text(values, "key")
    if key and key not in workspace.presets:
        values.update(key="", revision="", opened="")
        typed["judge"] = text(typed, "judge").replace(AS_IN_THE_FILE, "")
        raise UsageError("Someone deleted this preset while you were editing. Save it again to bring it back.")
    if not key:
        path = editing.preset_file(workspace, name)
        remote_edits.save_preset(workspace, path, _edited(workspace, values)[1], None)
        return path.stem
    path = workspace.presets[key]
    if (revision := editing.snapshot(path).revision) != text(values, "revision"):
        theirs = form.read(form.values_of(workspace.load_metric(path)))
        values["metric"], conflict = drafts.rebase(values, form.read(typed), theirs, revision, form.show)
        return {"conflict": conflict}
    edited, data = _edited(workspace, values)
    if saving or form.read(typed) == as_opened(values):
        remote_edits.save_preset(workspace, path, data, revision)
        return key
    return {"impact": previews.impact(workspace, Catalogue(workspace).find(key), edited, data)}


def editor_choices(workspace: Workspace, catalogue: Catalogue) -> dict[str, Any]:
    return {"judges": catalogue.judge_choices(), "python_checks": available_checks(workspace.root / CHECKS_FOLDER)}


def _sheet(request: Request, workspace: Workspace, values: Values, template: str, **shown: Any) -> Response:
    catalogue = Catalogue(workspace)
    values["metric"] = form.with_row_fields(part(values, "metric"))
    choices = editor_choices(workspace, catalogue) | {"placeholders": planning.placeholder_names(workspace)}
    shown = {"focus": "", "problem": "", "conflict": None, "impact": None, "saved": ""} | shown
    return render(request, template, catalogue=catalogue, sheet=values, choices=choices, **shown)
