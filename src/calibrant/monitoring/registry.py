"""Keeping the store's frozen monitors in step with the plans that have `live`."""

import threading
from collections.abc import Mapping
from pathlib import Path

from calibrant.core.errors import Message, UsageError, did_you_mean
from calibrant.files import layout
from calibrant.files.definitions import read_document
from calibrant.monitoring.monitor import Monitor
from calibrant.project.live import Live
from calibrant.project.lock import read_lock
from calibrant.project.plan import Plan
from calibrant.project.workspace import Workspace
from calibrant.runs.config import RunConfig
from calibrant.runs.contracts import current_contract, nearest_entry
from calibrant.runs.preparing import field_errors, live_columns, plan_spec


class NoSuchMonitorError(UsageError):
    pass


class BrokenMonitorError(UsageError):
    """Its plan has never loaded."""


def stored_monitors(workspace: Workspace) -> dict[str, Monitor]:
    found = workspace.store.monitors.all() if workspace.has_store else []
    return {each.monitor: Monitor(each) for each in found if each.active}


def register_monitors(workspace: Workspace) -> dict[str, str]:
    """Freeze each monitor's plan into the store, and give what is wrong with those that do not load.

    Such a monitor goes on under its last good definition.
    """
    known = stored_monitors(workspace)
    problems, present = {}, set()
    for name, path in workspace.plans.items():
        try:
            if _is_monitor(path):
                present.add(name)
                plan = workspace.load_plan(path)
                if plan.live:
                    _register(workspace, name, plan, plan.live)
        except UsageError as error:
            if name in present or name in known:
                present.add(name)
                problems[name] = str(error)
    for name in known.keys() - present:
        workspace.store.monitors.retire(name)
    return problems


def _is_monitor(path: Path) -> bool:
    data = read_document(path).data
    return isinstance(data, dict) and "live" in data


def _register(workspace: Workspace, name: str, plan: Plan, live: Live) -> None:
    spec = plan_spec(workspace, name, plan, RunConfig(max_cost=live.daily_budget))
    columns = live_columns(spec, plan)
    if errors := field_errors(spec, columns, plan.extra_fields):
        raise UsageError(Message.lines(errors))
    metrics, contracts = [], []
    for each in spec.metrics:
        entry, differences = nearest_entry(workspace, each)
        contract = current_contract(workspace, each, None if differences else entry)
        contracts.append(contract.id)
        metrics.append(
            {"key": each.key, "name": each.metric.name, "judge": contract.judge, "rubric": contract.rubric}
            | {"cuts": each.metric.cuts, "is_reversed": each.metric.is_reversed}
        )
    keys = {each.key for each in spec.metrics}
    definition = {
        "job": spec.frozen(),
        "live": live.written(),
        "columns": plan.columns,
        "wanted": [*columns, *live.track],
        "metrics": metrics,
        "locked": [entry.written() for entry in read_lock(workspace.root).contracts if entry.metric in keys],
    }
    workspace.store.monitors.save(name, definition, contracts)


class MonitorRegistry:
    """For a server: it registers the monitors again whenever a definition's file has changed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.problems: Mapping[str, str] = {}
        self._monitors: Mapping[str, Monitor] = {}
        self._files: object = None
        self._refreshing = threading.Lock()

    def refresh(self) -> None:
        """Cheap enough for every request, so that a new redaction applies to the very next event."""
        with self._refreshing:
            if (files := self._file_stamps()) != self._files:
                self.problems = register_monitors(self.workspace)
                self._monitors = stored_monitors(self.workspace)
                self._files = files

    @property
    def names(self) -> list[str]:
        return sorted({*self._monitors, *self.problems})

    def get(self, name: str) -> Monitor:
        if name in self._monitors:
            return self._monitors[name]
        if name in self.problems:
            raise BrokenMonitorError(f"The monitor '{name}' cannot start. {self.problems[name]}")
        raise NoSuchMonitorError(
            f"There is no monitor '{name}': no plan of that name has `live`. {did_you_mean(name, self._monitors)}"
        )

    def _file_stamps(self) -> object:
        root = self.workspace.root
        folders = (layout.PLANS_FOLDER, layout.METRICS_FOLDER, layout.CHECKS_FOLDER)
        paths = [root / layout.SETTINGS_FILE, root / layout.LOCK_FILE]
        stamps = {}
        for path in (*paths, *(path for folder in folders for path in (root / folder).glob("*.*"))):
            try:
                found = path.stat()
            except OSError:
                continue
            stamps[path] = (found.st_mtime_ns, found.st_size)
        return stamps
