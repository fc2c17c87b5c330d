"""Metrics, plans and datasets."""

import asyncio
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, UploadFile
from pydantic import Field

from calibrant.authoring import remote_edits, rubrics
from calibrant.core.errors import UsageError
from calibrant.project import editing, uploads
from calibrant.project.catalogue import Catalogue
from calibrant.project.merging import carried_over
from calibrant.runs import preparing
from calibrant.runs.config import RunConfig
from calibrant.runs.runner import score_cases
from calibrant.server.access import requires
from calibrant.server.bodies import AnyJson, Body
from calibrant.server.forms.fields import AS_IN_THE_FILE
from calibrant.server.pages import CurrentWorkspace

router = APIRouter(tags=["Definitions"], dependencies=[Depends(requires("edit"))])
_MOST_ROWS = 100


class Edit(Body):
    definition: dict[str, Any]
    """The keys of the YAML file."""
    revision: str | None = None
    """The revision that was edited. Leave it out to create. If the file has changed since, the answer is 409."""


class Rows(Body):
    rows: list[dict[str, Any]] = Field(min_length=1, max_length=_MOST_ROWS)
    judge: str | None = None


@router.get("/metrics")
def list_metrics(workspace: CurrentWorkspace) -> AnyJson:
    """The presets and the built-ins."""
    catalogue = Catalogue(workspace)
    return AnyJson(
        [
            {"key": each.key, "name": each.name, "base": each.metric and each.metric.base, "preset": each.is_preset}
            | {"plans": [plan.key for plan in each.plans], "problem": each.problem or None}
            for each in (*catalogue.presets, *catalogue.built_ins)
        ]
    )


@router.get("/metrics/{key}")
def get_metric(workspace: CurrentWorkspace, key: str) -> AnyJson:
    return _document(workspace.metric_path(key))


@router.put("/metrics/{key}")
def put_metric(workspace: CurrentWorkspace, key: str, edit: Edit) -> AnyJson:
    """Create or change a preset. The file keeps its comments."""
    path = workspace.presets.get(key) or editing.preset_file(workspace, key)
    remote_edits.save_preset(workspace, path, _with_hidden_parts(path, edit), edit.revision)
    return _document(path)


@router.delete("/metrics/{key}", status_code=204)
def delete_metric(workspace: CurrentWorkspace, key: str) -> None:
    editing.delete_preset(workspace, key)


@router.post("/metrics/{key}/score")
def score(workspace: CurrentWorkspace, key: str, given: Rows) -> AnyJson:
    """Score a few rows now. The replies are journalled, but no run is stored."""
    path = workspace.metric_path(key)
    options = RunConfig(data=given.rows, judge=remote_edits.chosen_judge(workspace, given.judge))
    prepared = preparing.prepare_metrics(workspace, [(workspace.load_metric(path), path.stem)], options)
    results = asyncio.run(score_cases(workspace, prepared.spec, list(prepared.dataset), "api"))
    return AnyJson({"results": [result.as_dict() for result in results]})


@router.post("/lint")
def lint(workspace: CurrentWorkspace, edit: Edit) -> AnyJson:
    """The problems of a metric, which need not be saved."""
    metric = remote_edits.checked_metric(workspace, edit.definition)
    return AnyJson({"definition": metric.written(), "findings": rubrics.lint_metric(metric)})


@router.get("/plans")
def list_plans(workspace: CurrentWorkspace) -> AnyJson:
    plans = Catalogue(workspace).plans
    return AnyJson([{"key": each.key, "name": each.name, "problem": each.problem or None} for each in plans])


@router.get("/plans/{key}")
def get_plan(workspace: CurrentWorkspace, key: str) -> AnyJson:
    return _document(workspace.plan_path(key))


@router.put("/plans/{key}")
def put_plan(workspace: CurrentWorkspace, key: str, edit: Edit) -> AnyJson:
    """Create or change a plan. The file keeps its comments."""
    path = workspace.plans.get(key) or remote_edits.plan_file(workspace, key)
    remote_edits.save_plan(workspace, path, _with_hidden_parts(path, edit), edit.revision)
    return _document(path)


@router.post("/datasets", status_code=201)
def upload_dataset(workspace: CurrentWorkspace, file: UploadFile) -> dict[str, str]:
    """Keep a file under data/. The answer is the value for a plan's `data`."""
    return {"data": uploads.store_dataset(workspace, file.filename or "", file.file)}


def _document(path: Path) -> AnyJson:
    current = editing.snapshot(path)
    return AnyJson({"key": path.stem, "definition": _shown(current.data), "revision": current.revision})


def _shown(data: Any) -> Any:
    """A judge's settings may hold an address with credentials, and a monitor's a webhook's."""
    if not isinstance(data, dict):
        return data
    hidden = {key: AS_IN_THE_FILE for key in ("judge", "live") if isinstance(data.get(key), dict)}
    entries = {"metrics": [*map(_shown, data["metrics"])]} if isinstance(data.get("metrics"), list) else {}
    return data | hidden | entries


def _with_hidden_parts(path: Path, edit: Edit) -> dict[str, Any]:
    if not path.exists():
        if edit.revision:
            raise UsageError(f"There is no '{path.stem}' to change. Leave out `revision` to create it.")
        return edit.definition
    held = editing.snapshot(path).data
    return dict(carried_over(held, _shown(held), edit.definition))
