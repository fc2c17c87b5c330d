"""Background work as front ends see it: listing it, waiting for it and cancelling it."""

import asyncio
import time
from dataclasses import dataclass

from calibrant.core.errors import Message, UsageError, did_you_mean, remedy
from calibrant.core.notices import notices
from calibrant.core.summary import Run
from calibrant.monitoring.registry import stored_monitors
from calibrant.project.workspace import DATABASE_VARIABLE, Workspace
from calibrant.runs.lifecycle import CANCELLED, Progress, conclude
from calibrant.store.database import StoreUnreachableError
from calibrant.store.events import Tally
from calibrant.store.tasks import DEAD_AFTER_SECONDS
from calibrant.tasks.calibrations import cancel_calibration

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Task:
    id: str
    """Its kind and its subject, such as `run:3f2a9c1e`."""
    name: str
    done: int
    size: int
    note: str = ""


def require_postgresql(workspace: Workspace) -> None:
    if not workspace.database_url:
        raise UsageError(
            f"Workers need PostgreSQL. Set {DATABASE_VARIABLE} to postgresql://USER:PASSWORD@HOST/DATABASE. "
            "With SQLite, a run or the server does the work itself."
        )


def waiting_note(workspace: Workspace, run: Run) -> str:
    """Why nobody works on the run, if that is so."""
    if run.task and run.is_active and not workspace.store.workers.scoring_runs(DEAD_AFTER_SECONDS):
        return Message("No worker is running, so the run waits.", remedy("start_worker"))
    return ""


def unfinished_tasks(workspace: Workspace) -> list[Task]:
    if not workspace.has_store:
        return []
    store = workspace.store
    runs = (store.runs.get(run_id) for run_id, _ in store.runs.with_the_workers())
    tasks = [Task(f"run:{run.id}", run.name, run.done, run.size, waiting_note(workspace, run)) for run in runs]
    tasks += [
        Task(f"calibration:{each.metric}", each.metric, each.done, each.size, each.stage)
        for each in store.calibration_tasks.find(running=True)
    ]
    for name, monitor in stored_monitors(workspace).items():
        if (counts := store.events.counts(name)).waiting:
            done = counts.received - counts.waiting
            tasks.append(Task(f"events:{name}", name, done, counts.received, monitor.stored.problem))
        deliveries = store.drift.deliveries(name)
        if unsent := [each for each in deliveries if each.send_at is not None]:
            done = len(deliveries) - len(unsent)
            tasks.append(Task(f"webhooks:{name}", name, done, len(deliveries), unsent[0].problem))
    return tasks


def cancel(workspace: Workspace, task_id: str) -> None:
    """What is done stays. Cancelled events remain stored, but are never scored."""
    store, (kind, _, subject) = workspace.store, task_id.partition(":")
    if kind == "run":
        run = store.runs.get(subject)
        store.runs.stop(run.id, CANCELLED)
        if run.is_abandoned or waiting_note(workspace, run):
            conclude(workspace, run.id, CANCELLED)
    elif task_id not in (known := [each.id for each in unfinished_tasks(workspace)]):
        raise UsageError(f"There is no task '{task_id}'. {did_you_mean(task_id, known)}")
    elif kind == "calibration":
        cancel_calibration(workspace, subject)
    elif kind == "events":
        metrics = stored_monitors(workspace)[subject].metrics
        store.events.drop_waiting(subject, [Tally(each.key, each.contract, "cancelled") for each in metrics])
    else:
        for each in store.drift.deliveries(subject, unsent=True):
            store.drift.end_delivery(each.id, CANCELLED)


async def await_workers(workspace: Workspace, run: Run, progress: Progress) -> Run:
    """Wait until the run ends, through restarts of the database. Cancelling the wait cancels the run."""
    trouble, moved_at = "", 0.0
    try:
        while run.is_active:
            await asyncio.sleep(_POLL_SECONDS)
            before, done = trouble, run.done
            try:
                run = workspace.store.runs.get(run.id)
                moved_at = time.monotonic() if run.done > done else moved_at
                trouble = waiting_note(workspace, run) if time.monotonic() - moved_at > DEAD_AFTER_SECONDS else ""
            except StoreUnreachableError:
                trouble = f"The store at {workspace.store.database.name} does not answer. Waiting for it."
            if trouble and trouble != before:
                notices.warning(trouble)
            progress(run.done)
    except asyncio.CancelledError:
        cancel(workspace, f"run:{run.id}")
        raise
    return run
