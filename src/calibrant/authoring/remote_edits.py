"""Edits that come over HTTP. They may do less than someone who can write the files."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from calibrant.core.errors import UsageError
from calibrant.core.judge_spec import ModelSpec
from calibrant.files import layout
from calibrant.files.definitions import validate
from calibrant.metrics.metric import AnyMetric, Metric
from calibrant.models.providers import open_model
from calibrant.project import editing
from calibrant.project.plan import Plan
from calibrant.project.uploads import dataset_path
from calibrant.project.workspace import Workspace, named
from calibrant.runs import planning


def chosen_judge(workspace: Workspace, name: str | None) -> str | None:
    """A judge by its id or its name, or None for the default."""
    if not (name := (name or "").strip()):
        return None
    provider, _, model = name.partition("/")
    if provider == "local" and (model.startswith(("/", "~")) or ".." in PurePosixPath(model).parts or "\\" in model):
        raise UsageError("A local model outside the workspace must be named under `judges` in calibrant.yaml.")
    if name not in workspace.settings.judges:
        workspace.resolve_judge(name)
        open_model(ModelSpec(model=name))
    return name


def checked_metric(workspace: Workspace, data: Mapping[str, Any], path: Path | None = None) -> Metric:
    """The metric that `data` defines, as an edit of the file at `path` if there is one."""
    _check_judges(workspace, data, _held(path))
    metric: Metric = validate(AnyMetric, ({"name": path.stem} if path else {}) | dict(data), workspace.root)
    return metric


def save_preset(workspace: Workspace, path: Path, data: Mapping[str, Any], revision: str | None) -> None:
    checked_metric(workspace, data, path)
    editing.save(workspace, AnyMetric, path, data, revision)


def save_plan(workspace: Workspace, path: Path, data: Mapping[str, Any], revision: str | None) -> None:
    held = _held(path)
    _check_judges(workspace, data, held)
    plan = validate(Plan, dict(data), workspace.root)
    if plan.data is None or held.get("live") is not None:
        raise UsageError(f"'{path.stem}' is a monitor. Edit its file in plans/.")
    dataset_path(workspace, plan.data, allowed=held.get("data"))
    planning.check_plan(workspace, path.stem, plan)
    editing.save(workspace, Plan, path, data, revision)


def preset_path(workspace: Workspace, key: str) -> Path:
    """The file of a preset that exists."""
    path = workspace.metric_path(key)
    if path.stem not in workspace.presets:
        raise UsageError(f"'{key}' is built in. Make a copy of it to edit.")
    return path


def plan_file(workspace: Workspace, name: str) -> Path:
    """The file that a plan of this name has, or would have."""
    stem = editing.stem_for(name)
    return named(stem, workspace.plans) or workspace.root / layout.PLANS_FOLDER / f"{stem}.yaml"


def _held(path: Path | None) -> dict[str, Any]:
    return editing.snapshot(path).data if path and path.exists() else {}


def _check_judges(workspace: Workspace, data: Mapping[str, Any], held: Mapping[str, Any]) -> None:
    """A judge with settings can send a key to any address, so only a file may introduce one."""
    known = list(_judges_in(held))
    for judge in _judges_in(data):
        if judge in known:
            continue
        if not isinstance(judge, str):
            raise UsageError("Give the judge by id or name. A judge with settings belongs in calibrant.yaml.")
        chosen_judge(workspace, judge)


def _judges_in(data: Mapping[str, Any]) -> Iterator[Any]:
    if data.get("judge") is not None:
        yield data["judge"]
    entries = data.get("metrics")
    for entry in entries if isinstance(entries, list) else [entries]:
        if isinstance(entry, dict):
            yield from _judges_in(entry)
