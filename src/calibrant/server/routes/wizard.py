"""The plan wizard. The whole draft travels in its form, so the server keeps nothing between steps."""

import asyncio
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from starlette.datastructures import UploadFile

from calibrant.authoring import connectors, remote_edits
from calibrant.core import placeholders
from calibrant.core.case import STANDARD_FIELDS
from calibrant.core.errors import UsageError
from calibrant.core.names import fold
from calibrant.datasets.columns import Columns
from calibrant.datasets.dataset import Reading, read_dataset
from calibrant.project import editing, uploads
from calibrant.project.catalogue import Catalogue
from calibrant.project.merging import carried_over, joined
from calibrant.project.workspace import Workspace
from calibrant.runs import planning
from calibrant.server.access import requires
from calibrant.server.forms import drafts
from calibrant.server.forms import metric as metric_form
from calibrant.server.forms import plan as form
from calibrant.server.forms.fields import AS_IN_THE_FILE
from calibrant.server.forms.values import Submitted, Values, as_opened, at, change_list, part, parts, text, texts
from calibrant.server.pages import CurrentWorkspace, redirect, render, url
from calibrant.server.routes.presets import editor_choices
from calibrant.server.security import MAX_UPLOAD_BYTES

router = APIRouter(prefix="/plans")
_EDIT = [Depends(requires("edit"))]
_STEPS = ("1", "2", "3", "4")


@router.get("/new", dependencies=_EDIT)
def new_plan(request: Request, workspace: CurrentWorkspace) -> Response:
    return _wizard(request, workspace, {"step": "1", "plan": form.show({})}, "wizard.html")


@router.get("/{key}/edit", dependencies=_EDIT)
def edit_plan(request: Request, workspace: CurrentWorkspace, key: str, step: str = "1") -> Response:
    path = workspace.plan_path(key)
    revision = editing.snapshot(path).revision
    shown = form.values_of(workspace.load_plan(path))
    values = {"step": step, "key": path.stem, "plan": shown, **drafts.opened_on(form.read(shown), revision)}
    return _wizard(request, workspace, values, "wizard.html")


@router.post("/form", dependencies=_EDIT)
def act(request: Request, workspace: CurrentWorkspace, values: Submitted) -> Response:
    """Every button of the wizard but the connector's. What was typed always comes back."""
    action, _, target = text(values, "action").partition(":")
    shown: dict[str, Any] = {"focus": change_list(values, action, target)}
    plan = at(values, "plan")
    entries = plan["metrics"] = parts(plan, "metrics")
    try:
        match action:
            case "step":
                _leave_step(workspace, values, target)
            case "upload" if isinstance(upload := values.get("upload"), UploadFile):
                plan["data"] = uploads.store_dataset(workspace, upload.filename or "", upload.file)
            case "toggle":
                others = [each for each in entries if fold(text(each, "preset")) != fold(target)]
                plan["metrics"] = others if len(others) < len(entries) else [*entries, {"preset": target}]
            case "inline":
                entries.append(metric_form.show({"base": target}))
                shown["focus"] = f"plan.metrics.{len(entries) - 1}"
            case "preset":
                shown["done"] = _save_as_preset(workspace, at(values, target))
            case "save":
                if isinstance(outcome := _save(workspace, values), str):
                    return redirect(request, url("plans", outcome, "run"))
                shown["conflict"] = outcome
    except UsageError as error:
        shown["problem"] = metric_form.in_words(error)
    return _wizard(request, workspace, values, "wizard_form.html", **shown)


@router.post("/connector", dependencies=[Depends(requires("administer"))])
def act_on_connector(request: Request, workspace: CurrentWorkspace, values: Submitted) -> Response:
    action, _, target = text(values, "action").partition(":")
    shown: dict[str, Any] = {"focus": change_list(values, action, target)}
    editor = part(values, "connector")
    try:
        match action:
            case "open":
                held = form.connector_values(workspace.connector(target) if target else None)
                opened = drafts.opened_on(form.read_connector(held), "")
                values["connector"] = held | opened | {"name": target, "key": target, "tab": "request"}
                shown["focus"] = "connector"
            case "close":
                values.pop("connector", None)
            case "output":
                _add_output(editor, target)
            case "test":
                editor["tab"] = "response"
                shown["call"] = _test_call(workspace, values)
            case "save":
                name, data = _edited_connector(workspace, editor)
                connectors.save_connector(workspace, name, data)
                at(values, "plan")["connector"] = name
                shown["done"] = f"Saved the connector '{name}'."
                del values["connector"]
    except UsageError as error:
        shown["problem"] = metric_form.in_words(error)
    return _wizard(request, workspace, values, "wizard_form.html", **shown)


def _leave_step(workspace: Workspace, values: Values, target: str) -> None:
    """Going back is always allowed. Going on needs the steps on the way to be in order."""
    plan = part(values, "plan")
    if "connector" in values:
        raise UsageError("Save or discard the connector first.")
    if target > text(values, "step"):
        values["step"] = "1"
        if not text(plan, "name") and not text(values, "key"):
            raise UsageError("Give the plan a name.")
        if not text(values, "key") and remote_edits.plan_file(workspace, text(plan, "name")).exists():
            raise UsageError(f"There is already a plan named '{text(plan, 'name')}'. Choose another name.")
        if text(plan, "judge") != AS_IN_THE_FILE:
            remote_edits.chosen_judge(workspace, text(plan, "judge"))
        if target > "2":
            values["step"] = "2"
            columns = Columns(known=STANDARD_FIELDS, mapped=form.mapping(plan)).rename(_head(workspace, values).columns)
            if "input" not in columns:
                raise UsageError("Choose the column that holds the input.")
            if (
                target > "3"
                and "actual_output" not in columns
                and not (text(plan, "connector") or parts(plan, "variants"))
            ):
                values["step"] = "3"
                raise UsageError("The dataset has no outputs. Choose a connector, or map their column in step 2.")
    values["step"] = target


def _save(workspace: Workspace, values: Values) -> str | drafts.Conflict:
    typed = form.read(part(values, "plan"))
    key = text(values, "key")
    _dataset(workspace, values)
    if key and key not in workspace.plans:
        values.update(key="", revision="", opened="")
        raise UsageError("Someone deleted this plan while you were editing. Save it again to bring it back.")
    if not key:
        path = remote_edits.plan_file(workspace, text(part(values, "plan"), "name"))
        remote_edits.save_plan(workspace, path, typed, None)
        return path.stem
    path = workspace.plans[key]
    current = editing.snapshot(path)
    held = form.read(form.values_of(workspace.load_plan(path)))
    if current.revision != text(values, "revision"):
        values["plan"], conflict = drafts.rebase(values, typed, held, current.revision, form.show)
        return conflict
    # An empty gate on both sides lets the gate's other keys survive the clearing of these.
    data = carried_over(current.data, {"gate": {}} | held, {"gate": {}} | typed)
    remote_edits.save_plan(workspace, path, {name: each for name, each in data.items() if each != {}}, current.revision)
    return key


def _save_as_preset(workspace: Workspace, entry: Values) -> str:
    if not (name := text(entry, "name")):
        raise UsageError("Give the metric a name, to save it as a preset.")
    path = editing.preset_file(workspace, name)
    remote_edits.save_preset(workspace, path, metric_form.read(entry), None)
    entry.clear()
    entry["preset"] = path.stem
    return f"Saved '{name}' as a preset. Every plan can use it now."


def _edited_connector(workspace: Workspace, editor: Values) -> tuple[str, dict[str, Any]]:
    if not (name := text(editor, "key") or text(editor, "name")):
        raise UsageError("Give the connector a name.")
    typed, held = form.read_connector(editor), workspace.settings.connectors.get(name)
    if held is None:
        return name, {key: value for key, value in typed.items() if (key, value) != ("method", "post")}
    if not text(editor, "key"):
        raise UsageError(f"There is already a connector named '{name}'. Choose another name.")
    theirs = form.read_connector(form.connector_values(held))
    if theirs != (base := as_opened(editor)):
        editor.update(form.show_connector(joined(base, theirs, typed, [])), **drafts.opened_on(theirs, ""))
        raise UsageError(
            "Someone else changed this connector while you were editing. Their changes are now in the form beside "
            "yours; where you both changed a field, it holds yours. Check it and try again."
        )
    return name, carried_over(connectors.written_connector(workspace, name), theirs, typed)


def _test_call(workspace: Workspace, values: Values) -> connectors.TestCall:
    name, data = _edited_connector(workspace, part(values, "connector"))
    # Until its path is chosen from the reply, the whole reply stands in for the output.
    outputs = {field: path for field, path in data["outputs"].items() if path}
    connector = connectors.checked_connector(workspace, name, data | {"outputs": {"actual_output": "@"} | outputs})
    plan = part(values, "plan")
    reading = Reading(form.mapping(plan), text(plan, "encoding") or None, text(plan, "sheet") or None, limit=1)
    [case] = read_dataset(_dataset(workspace, values), reading, wanted=connector.needs, required=("input",))
    return asyncio.run(connectors.try_connector(name, connector, case))


def _add_output(editor: Values, path: str) -> None:
    outputs = editor["outputs"] = parts(editor, "outputs")
    if blank := next((each for each in outputs if text(each, "name") and not text(each, "path")), None):
        blank["path"] = path
    else:
        outputs.append({"name": path.rpartition(".")[2].strip('"'), "path": path})


def _dataset(workspace: Workspace, values: Values) -> Path:
    if not (name := text(part(values, "plan"), "data")):
        raise UsageError("Choose or upload a dataset.")
    saved = workspace.plans.get(text(values, "key"))
    return uploads.dataset_path(workspace, name, allowed=editing.snapshot(saved).data.get("data") if saved else None)


def _head(workspace: Workspace, values: Values) -> uploads.Head:
    plan = part(values, "plan")
    return uploads.head_of(_dataset(workspace, values), text(plan, "encoding") or None, text(plan, "sheet") or None)


def _wizard(request: Request, workspace: Workspace, values: Values, template: str, **shown: Any) -> Response:
    catalogue, plan, settings = Catalogue(workspace), part(values, "plan"), workspace.settings
    values["step"] = text(values, "step") if text(values, "step") in _STEPS else "1"
    head, unreadable = None, ""
    try:
        head = _head(workspace, values) if text(plan, "data") else None
    except UsageError as error:
        unreadable = str(error)
    picked = {fold(text(each, "preset")) for each in parts(plan, "metrics")}
    attached = [each for each in (*catalogue.presets, *catalogue.built_ins) if fold(each.key) in picked]
    named = [name for each in attached if each.metric for name in each.metric.judged_fields]
    named += placeholders.names_in([metric_form.with_row_fields(each) for each in parts(plan, "metrics")])
    ticked = texts(plan, "extra_fields")
    columns = planning.extra_columns(head.columns if head else (), form.mapping(plan), (*ticked, *named))
    connector = settings.connectors.get(text(plan, "connector"))
    usable = list(dict.fromkeys((*STANDARD_FIELDS, *(connector.outputs if connector else ()), *columns)))
    shown = {"focus": "", "problem": "", "done": "", "conflict": None, "call": None} | shown
    return render(
        request,
        template,
        wizard=values,
        catalogue=catalogue,
        choices=editor_choices(workspace, catalogue) | {"placeholders": usable},
        default_judge=settings.judge,
        datasets=uploads.datasets(workspace),
        upload_limit=MAX_UPLOAD_BYTES,
        head=head,
        found={fold(column): column for column in (head.columns if head else ())},
        unreadable=unreadable,
        connectors={name: each.written() for name, each in settings.connectors.items()},
        secrets=connectors.secret_names(),
        attached=[each.key for each in attached],
        extra_fields={name: name in named for name in (*columns, *ticked)},
        **shown,
    )
