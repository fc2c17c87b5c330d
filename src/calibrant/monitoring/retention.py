"""Deleting old events, and every copy of their text but the rows that people labelled."""

import time

from calibrant.core.days import DAY
from calibrant.monitoring.monitor import Clock, Monitor
from calibrant.project.live import Live
from calibrant.project.workspace import Workspace


def prune_monitors(workspace: Workspace, default_days: float, clock: Clock = time.time) -> dict[str, tuple[int, float]]:
    """For each monitor, those whose plan is gone too: how many events were deleted, and from what age in days."""
    store = workspace.store
    pruned = {}
    for monitor in map(Monitor, store.monitors.all()):
        stated = _settings(workspace, monitor).retention_days
        days = default_days if stated is None else stated
        moment = clock() - days * DAY
        deleted = store.events.delete_older_than(monitor.name, moment)
        store.traces.forget_older_than(monitor.name, moment)
        store.drift.forget_rows_older_than(monitor.name, moment)
        store.replies.delete_older_than(moment, origin=monitor.origin)
        pruned[monitor.name] = (deleted, days)
    if pruned:
        store.monitors.wipe_deleted()
    return pruned


def _settings(workspace: Workspace, monitor: Monitor) -> Live:
    """As the plan's file has them, which a stopped server has not seen yet."""
    path = workspace.plans.get(monitor.name)
    return (path and workspace.load_plan(path).live) or monitor.live
