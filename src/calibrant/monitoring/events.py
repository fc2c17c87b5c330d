"""Listing, filtering and exporting a monitor's events."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.names import fold
from calibrant.core.result import Result
from calibrant.labels.sheets import write_sheet
from calibrant.monitoring.monitor import Monitor
from calibrant.project.alerts import timestamp
from calibrant.project.workspace import Workspace
from calibrant.store.events import Event, EventFilter

STATUSES = ("pass", "fail", "error", "skipped", "waiting", "unscored")
MOST_EXPORTED = 100_000

_PAGE = 500


class EventList:
    """From the newest back."""

    def __init__(
        self, workspace: Workspace, name: str, status: str = "", metric: str = "", containing: str = ""
    ) -> None:
        known = {each.monitor: each for each in workspace.store.monitors.all()}
        if name not in known:
            raise UsageError(f"There is no monitor '{name}' in the store. {did_you_mean(name, known)}")
        self.monitor, self._events = Monitor(known[name]), workspace.store.events
        self._titles = {each.key: each.name for each in self.monitor.metrics}
        keys = {fold(spelling): key for key, title in self._titles.items() for spelling in (key, title)}
        if status and status not in STATUSES:
            raise UsageError(f"'{status}' is no status. {did_you_mean(status, STATUSES)}")
        if metric and fold(metric) not in keys:
            raise UsageError(f"The monitor has no metric '{metric}'. {did_you_mean(metric, self._titles)}")
        self._wanted = EventFilter(status, keys.get(fold(metric), ""), containing)

    def page(self, limit: int, before: int | None = None) -> tuple[list[dict[str, Any]], int | None]:
        """The events, and what to give as `before` for the next page, if there is one."""
        found = self._events.page(self.monitor.name, self._wanted, limit + 1, before)
        return [self.as_dict(*each) for each in found[:limit]], found[limit - 1][0].number if len(
            found
        ) > limit else None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        events, before = self.page(_PAGE)
        yield from events
        while before is not None:
            events, before = self.page(_PAGE, before)
            yield from events

    def as_dict(self, event: Event, results: list[Result]) -> dict[str, Any]:
        presets = {each["preset"] for each in self.monitor.definition["job"]["metrics"]}
        titled = (
            replace(
                each,
                metric=self._titles.get(each.metric, each.metric),
                preset=each.metric if each.metric in presets else None,
            )
            for each in results
        )
        about = {"id": event.case.id, "key": event.key, "received_at": timestamp(event.received_at)}
        return about | {"fields": event.case.fields, "results": [each.as_dict() for each in titled]}

    def save(self, path: str | os.PathLike[str]) -> int:
        """Write them as a dataset, with each metric's result in columns of its own. Gives their number."""
        records: list[dict[str, Any]] = []
        for event in self:
            if len(records) == MOST_EXPORTED:
                raise UsageError(
                    f"Over {MOST_EXPORTED:,} events match, which is the most that one file takes. Filter them."
                )
            results = {
                f"{each['metric']} {key}": each[key]
                for each in event["results"]
                for key in ("status", "score", "reason")
            }
            records.append({"id": event["id"], "received_at": event["received_at"], **event["fields"], **results})
        write_sheet(Path(path), records, exact=False)
        return len(records)


def latest_results(workspace: Workspace, name: str, limit: int | None, **wanted: Any) -> list[tuple[Event, Result]]:
    return workspace.store.events.latest(name, limit, **wanted)
