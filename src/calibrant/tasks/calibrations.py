"""Calibrations, alignments and discoveries that the server is asked for: one at a time for each metric or source."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from calibrant.alignment.aligner import Aligner
from calibrant.alignment.options import AlignOptions
from calibrant.authoring.discovery import discover
from calibrant.calibration.calibrate import Calibrator
from calibrant.calibration.labelled_rows import LabelSource, calibration_set
from calibrant.calibration.stability import swap_test
from calibrant.core.errors import CalibrantError, Message, RunStoppedError, UsageError, for_visitors
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.notices import notices
from calibrant.files.definitions import validate
from calibrant.labels.review import Source, source_by_key
from calibrant.project.catalogue import Catalogue, ListedMetric
from calibrant.project.uploads import dataset_path
from calibrant.project.workspace import Workspace
from calibrant.runs.config import RunConfig
from calibrant.runs.lifecycle import CANCELLED, Progress
from calibrant.store.tasks import CalibrationTask

TaskKind = Literal["calibrate", "apply", "stability"]


def start_calibration(
    workspace: Workspace, listed: ListedMetric, kind: TaskKind, judges: Sequence[JudgeSpec], max_cost: float | None
) -> None:
    if kind == "apply" and not listed.is_preset:
        raise UsageError("Cuts are written to a preset. Save this metric as one first.")
    calibration_set(workspace, listed.key, listed.loaded, LabelSource(), RunConfig())  # Refuses unusable labels now.
    written = [each if isinstance(each, str) else each.written() for each in judges]
    _start(workspace, listed.key, f"'{listed.name}' is being calibrated", kind, written, max_cost)


def aligner_for(
    workspace: Workspace, listed: ListedMetric, options: dict[str, Any], max_cost: float | None, **more: Any
) -> Aligner:
    """`options` are those of an alignment as JSON, and `data`: a dataset of the workspace for a teacher to label."""
    chosen = {name: value for name, value in options.items() if name != "data"}
    chosen |= {
        name: validate(JudgeSpec, each, workspace.root) for name, each in chosen.items() if isinstance(each, dict)
    }
    data = dataset_path(workspace, options["data"]) if options.get("data") and options.get("teacher") else None
    config = RunConfig(data, max_cost=max_cost)
    return Aligner(workspace, listed.loaded, listed.path, LabelSource(), config, AlignOptions(**chosen), **more)


def start_alignment(
    workspace: Workspace, listed: ListedMetric, options: dict[str, Any], max_cost: float | None
) -> None:
    aligner_for(workspace, listed, options, max_cost)  # Refuses unusable labels now.
    _start(workspace, listed.key, f"'{listed.name}' is being calibrated", "align", [], max_cost, options)


def start_discovery(workspace: Workspace, source: Source, writer: str | None, max_cost: float | None) -> None:
    _start(workspace, source.key, "These rows are being read", "discover", [], max_cost, {"writer": writer})


def _start(
    workspace: Workspace,
    key: str,
    subject: str,
    kind: str,
    judges: list[Any],
    max_cost: float | None,
    options: dict[str, Any] | None = None,
) -> None:
    task = CalibrationTask(
        key, secrets.token_hex(8), True, False, kind, judges, max_cost, time.time(), options=options or {}
    )
    if not workspace.store.calibration_tasks.add(task):
        raise UsageError(f"{subject} already. Wait for that, or cancel it.")


def latest_calibration(workspace: Workspace, key: str) -> dict[str, Any] | None:
    for task in workspace.store.calibration_tasks.find(metric=key):
        shown = ("kind", "running", "stage", "done", "size", "cancelled")
        return {name: getattr(task, name) for name in shown} | {"problem": Message(*task.problem)}
    return None


def cancel_calibration(workspace: Workspace, key: str) -> None:
    for task in workspace.store.calibration_tasks.find(metric=key):
        workspace.store.calibration_tasks.save(replace(task, running=False, cancelled=True))


async def calibrate(workspace: Workspace, task_id: str) -> bool:
    """Gives whether it is left unfinished. Going through its passes again pays only for what they lacked."""
    tasks = workspace.store.calibration_tasks
    for task in tasks.find(id=task_id, running=True):
        try:
            await _carry_out(workspace, task)
        except CalibrantError as error:
            task.problem = for_visitors(error).parts
        except Exception as error:  # noqa: BLE001 - logged and shown
            notices.exception("The calibration of %s failed: %r", task.metric, error)
            task.problem = ["It failed unexpectedly; the server's output says why. No label was changed."]
        if task.problem and workspace.limits.closed.is_set():
            return True
        tasks.save(replace(task, running=False))
    return False


async def _carry_out(workspace: Workspace, task: CalibrationTask) -> None:
    def checkpoint() -> None:
        if not workspace.store.calibration_tasks.save(task):
            raise RunStoppedError(CANCELLED)

    def progress(stage: str, size: int) -> Progress:
        def move(done: int) -> None:
            task.stage, task.size, task.done = stage, size, done
            checkpoint()

        move(0)
        return move

    if task.kind == "discover":
        source, config = source_by_key(workspace, task.metric), RunConfig(max_cost=task.max_cost)
        await discover(workspace, source, task.options["writer"], config, progress, task.created_at)
        return
    listed = Catalogue(workspace).find(task.metric)
    if task.kind == "align":
        await aligner_for(
            workspace, listed, task.options, task.max_cost, stages=progress, began=task.created_at
        ).align()
        return
    judges = [validate(JudgeSpec, each, workspace.root) for each in task.judges]
    preset, config = listed.key if listed.path else None, RunConfig(max_cost=task.max_cost)
    calibrator = Calibrator(
        workspace, listed.loaded, preset, LabelSource(), config, progress, task.created_at, checkpoint
    )
    if task.kind == "stability":
        await swap_test(calibrator, judges)
    else:
        await calibrator.calibrate(judges, apply_to=listed.path if task.kind == "apply" else None)
