"""A monitor's kinds of task: which are due, and doing one."""

import time
from typing import Literal

from calibrant.core.errors import StoreError, UsageError
from calibrant.core.notices import notices
from calibrant.models.client import ModelClients
from calibrant.monitoring.context import MonitorContext
from calibrant.monitoring.exports import send_results
from calibrant.monitoring.monitor import Clock
from calibrant.monitoring.otlp import assemble_traces
from calibrant.monitoring.registry import stored_monitors
from calibrant.monitoring.review import EVERY_SECONDS, review
from calibrant.monitoring.scoring import score_waiting
from calibrant.monitoring.webhooks import deliver
from calibrant.project.workspace import Workspace

Kind = Literal["review", "traces", "events", "exports", "webhooks"]
_WORK = {
    "review": review,
    "traces": assemble_traces,
    "events": score_waiting,
    "exports": send_results,
    "webhooks": deliver,
}
_PAUSE_AFTER_A_FAULT = 30


def due_work(workspace: Workspace, now: float) -> list[tuple[Kind, str]]:
    """Each with its monitor's name. It reads the store alone."""
    store, due = workspace.store, list[tuple[Kind, str]]()
    for name, monitor in stored_monitors(workspace).items():
        if monitor.stored.upkeep_at <= now:
            store.monitors.schedule_review(name, now + EVERY_SECONDS)
            due.append(("review", name))
        if store.traces.has_due(name, now):
            due.append(("traces", name))
        if monitor.live.export.destinations and store.exports.has_due(name, now):
            due.append(("exports", name))
        if monitor.stored.paused_until <= now and store.events.has_free(name, now):
            due.append(("events", name))
        if monitor.live.webhook and store.drift.next_delivery(name, now):
            due.append(("webhooks", name))
    return due


async def perform(
    workspace: Workspace, kind: Kind, name: str, clients: ModelClients, holder: str, clock: Clock = time.time
) -> int:
    """Gives how many events or deliveries it finished. One monitor's trouble is shown on it, and stops no other."""
    store, finished = workspace.store, 0
    monitor = stored_monitors(workspace).get(name)
    try:
        if monitor and (kind != "events" or monitor.stored.paused_until <= clock()):
            finished = await _WORK[kind](MonitorContext(workspace, monitor, clients, clock, holder))
    except StoreError:
        raise
    except UsageError as error:
        # This process lacks a key or a Python check. Another may have it, so the pause is short.
        store.monitors.note_problem(name, error.message.worded({}), paused_until=clock() + 1)
    except Exception as error:  # noqa: BLE001 - logged and shown
        notices.exception("The monitor '%s' met an unexpected fault: %r", name, error)
        store.monitors.note_problem(name, f"Unexpected fault: {error!r}", paused_until=clock() + _PAUSE_AFTER_A_FAULT)
    if kind == "events":
        store.events.release(name, holder)
    return finished
