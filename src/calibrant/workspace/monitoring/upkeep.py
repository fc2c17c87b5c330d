"""Looking after a monitor every few seconds: closing windows, and showing each watch what was seen."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from calibrant.core.errors import BudgetReachedError, RunStoppedError, UsageError
from calibrant.core.live import day_of
from calibrant.store.events import Days, Tally
from calibrant.workspace.calibration.evidence import Standing, change_since_calibration, standing_of
from calibrant.workspace.monitoring.live_labels import draw_for_labelling, labelled_windows
from calibrant.workspace.monitoring.monitor import WatchedMetric
from calibrant.workspace.monitoring.sentinels import check_sentinels
from calibrant.workspace.monitoring.shift import LEASE_SECONDS, Shift, heartbeat
from calibrant.workspace.monitoring.traffic import traffic_features
from calibrant.workspace.monitoring.triggers import TRAFFIC_ROWS, Verdicts, Watch
from calibrant.workspace.monitoring.webhooks import announce_changes

EVERY_SECONDS = 3
_SENTINEL_RETRY_SECONDS = 300


async def keep_up(shift: Shift) -> None:
    """One process at a time does this for a monitor. All of it can safely be done twice."""
    name, monitors = shift.monitor.name, shift.store.monitors
    left = monitors.begin_upkeep(name, shift.holder, shift.clock(), shift.clock() + LEASE_SECONDS)
    if left is None:
        return
    try:
        async with heartbeat(lambda: monitors.renew_upkeep(name, shift.holder, shift.clock() + LEASE_SECONDS)):
            await _Upkeep(shift, left).run()
    finally:
        monitors.end_upkeep(name, shift.holder, left, shift.clock() + EVERY_SECONDS)


@dataclass
class _Watched:
    metric: WatchedMetric
    standing: Standing
    watch: Watch
    saved: dict[str, Any] | None


class _Upkeep:
    def __init__(self, shift: Shift, left: dict[str, Any]) -> None:
        """`left` is what the last upkeep left for this one, which amends it."""
        self._shift = shift
        self._left = left
        self._monitor = shift.monitor
        self._store = shift.store
        self._watched = [self._load(metric) for metric in shift.monitor.metrics]

    async def run(self) -> None:
        for window in self._ended_windows():
            self._close(window)
        for index, each in enumerate(self._watched):
            try:
                await self._check_sentinels(index, each)
            finally:
                self._review(each)

    def _standing(self, metric: WatchedMetric) -> Standing:
        return standing_of(
            self._shift.workspace, metric.key, metric.contract, self._monitor.locked, self._shift.clock()
        )

    def _load(self, metric: WatchedMetric) -> _Watched:
        standing = self._standing(metric)
        saved = self._store.watches.state(self._monitor.name, metric.contract, standing.calibration)
        watch = Watch.from_stored(saved) if saved else Watch(self._monitor.name, self._shift.clock())
        watched = _Watched(metric, standing, watch, saved)
        self._save(watched)
        return watched

    def _save(self, each: _Watched) -> None:
        if (state := each.watch.stored()) != each.saved:
            self._store.watches.save(self._monitor.name, each.metric.contract, each.standing.calibration, state)
            each.saved = state

    def _ended_windows(self) -> Iterator[Days]:
        """Each window that had events, once it is over and all of them are scored."""
        name, live, events = self._monitor.name, self._monitor.live, self._store.events
        while (day := events.first_day(name, self._left.get("closed_until", 0))) is not None:
            first = live.window_start(day)
            window = Days(name, first, first + live.window_days)
            if window.past > day_of(self._shift.clock()) or events.has_waiting(window):
                return
            yield window
            self._left["closed_until"] = window.past

    def _close(self, window: Days) -> None:
        live = self._monitor.live
        features = traffic_features([each.case for each in self._store.events.some(window, TRAFFIC_ROWS)], live.track)
        for each, assignment in zip(self._watched, self._shift.job.assignments, strict=True):
            if live.labels_per_window and (each.metric.judge or each.standing.evidence):
                draw_for_labelling(self._store, window, each.metric, assignment.metric, live.labels_per_window)
            if each.standing.evidence and each.watch.covers(window.first, live):
                each.watch.see_traffic(features, self._shift.clock())
                self._save(each)

    async def _check_sentinels(self, index: int, each: _Watched) -> None:
        shift = self._shift
        if not (each.standing.evidence and each.metric.judge and self._monitor.live.sentinels):
            return
        each.watch.see_verdicts(*self._latest_verdicts(each.metric), self._monitor.live, shift.clock())
        paused = self._left.setdefault("sentinels_paused", {})
        if shift.clock() < paused.get(each.metric.key, 0):
            return
        try:
            if shift.budget.is_reached:
                return
            if not await check_sentinels(shift, index, each.standing.calibration, each.watch):
                paused[each.metric.key] = shift.clock() + _SENTINEL_RETRY_SECONDS
        except BudgetReachedError:
            # A budget that cannot pay for them must not be spent on them day after day.
            each.watch.sentinels_tried = self._monitor.live.window_start(day_of(shift.clock()))
        except (RunStoppedError, UsageError) as reason:
            paused[each.metric.key] = shift.clock() + _SENTINEL_RETRY_SECONDS
            self._store.monitors.note_problem(self._monitor.name, str(reason))
        shift.report_served()

    def _latest_verdicts(self, metric: WatchedMetric) -> tuple[Verdicts, Verdicts]:
        """Of the last window, and of this one."""
        live = self._monitor.live
        first = live.window_start(day_of(self._shift.clock()))
        before, current = Counter[Tally](), Counter[Tally]()
        for day, amounts in self._store.events.tallies(self._monitor.name, first - live.window_days).items():
            (before if day < first else current).update(amounts)
        passes, failures = (Tally(metric.key, metric.contract, status) for status in ("pass", "fail"))
        return (before[passes], before[failures]), (current[passes], current[failures])

    def _review(self, each: _Watched) -> None:
        shift, monitor, metric, watch = self._shift, self._monitor, each.metric, each.watch
        now = shift.clock()
        if evidence := each.standing.evidence:
            watch.see_served(self._store.watches.served(monitor.name, metric.contract, watch.began), evidence, now)
            watch.see_labels(labelled_windows(self._store, monitor, metric, evidence), evidence, monitor.live, now)
        elif due := change_since_calibration(
            shift.workspace, metric.key, metric.judge, metric.rubric, monitor.locked, now
        ):
            watch.falls_due(due)
        self._save(each)
        if monitor.live.webhook:
            told = self._left.setdefault("told", {})
            told[metric.key] = announce_changes(shift, metric, self._standing(metric), told.get(metric.key, []))
