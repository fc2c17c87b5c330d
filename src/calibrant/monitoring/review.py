"""Reviewing a monitor every few seconds: closing windows, and checking each calibration against what was seen."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from calibrant.core.days import day_of
from calibrant.core.errors import BudgetReachedError, RunStoppedError, UsageError
from calibrant.monitoring.alarms import raise_alarms
from calibrant.monitoring.context import MonitorContext
from calibrant.monitoring.live_labels import draw_for_labelling, labelled_windows
from calibrant.monitoring.monitor import MonitoredMetric
from calibrant.monitoring.sentinels import check_sentinels
from calibrant.monitoring.traffic import traffic_features
from calibrant.monitoring.triggers import TRAFFIC_ROWS, DriftState, Verdicts
from calibrant.monitoring.webhooks import announce_changes
from calibrant.project.evidence import Standing, change_since_calibration, standing_of
from calibrant.store.events import Days, Tally

EVERY_SECONDS = 3
_SENTINEL_RETRY_SECONDS = 300


async def review(context: MonitorContext) -> int:
    """All of it can safely be done twice."""
    name, monitors = context.monitor.name, context.store.monitors
    left = monitors.review_state(name)
    try:
        await _Review(context, left).run()
    finally:
        monitors.schedule_review(name, context.clock() + EVERY_SECONDS, upkeep=left)
    return 0


@dataclass
class _Monitored:
    metric: MonitoredMetric
    standing: Standing
    state: DriftState
    saved: dict[str, Any] | None


class _Review:
    def __init__(self, context: MonitorContext, left: dict[str, Any]) -> None:
        """`left` is what the last review left for this one, which amends it."""
        self._context = context
        self._left = left
        self._monitor = context.monitor
        self._store = context.store
        self._monitored = [self._load(metric) for metric in context.monitor.metrics]

    async def run(self) -> None:
        if self._monitor.live.webhook:
            raise_alarms(self._context, self._left)
        for window in self._ended_windows():
            self._close(window)
        for index, each in enumerate(self._monitored):
            try:
                await self._check_sentinels(index, each)
            finally:
                self._review(each)

    def _standing(self, metric: MonitoredMetric) -> Standing:
        return standing_of(
            self._context.workspace, metric.key, metric.contract, self._monitor.locked, self._context.clock()
        )

    def _load(self, metric: MonitoredMetric) -> _Monitored:
        standing = self._standing(metric)
        saved = self._store.drift.state(self._monitor.name, metric.contract, standing.calibration)
        state = DriftState.of(saved, self._monitor.name, self._context.clock())
        monitored = _Monitored(metric, standing, state, saved)
        self._save(monitored)
        return monitored

    def _save(self, each: _Monitored) -> None:
        if (state := each.state.stored()) != each.saved:
            self._store.drift.save(self._monitor.name, each.metric.contract, each.standing.calibration, state)
            each.saved = state

    def _ended_windows(self) -> Iterator[Days]:
        """Each window that had events, once it is over and all of them are scored."""
        name, live, events = self._monitor.name, self._monitor.live, self._store.events
        while (day := events.first_day(name, self._left.get("closed_until", 0))) is not None:
            first = live.window_start(day)
            window = Days(name, first, first + live.window_days)
            if window.past > day_of(self._context.clock()) or events.has_waiting(window):
                return
            yield window
            self._left["closed_until"] = window.past

    def _close(self, window: Days) -> None:
        live = self._monitor.live
        features = traffic_features([each.case for each in self._store.events.some(window, TRAFFIC_ROWS)], live.track)
        for each, bound in zip(self._monitored, self._context.spec.metrics, strict=True):
            if live.labels_per_window and (each.metric.judge or each.standing.evidence):
                draw_for_labelling(self._store, window, each.metric, bound.metric, live.labels_per_window)
            if each.standing.evidence and each.state.covers(window.first, live):
                each.state.see_traffic(features, self._context.clock())
                self._save(each)

    async def _check_sentinels(self, index: int, each: _Monitored) -> None:
        context = self._context
        if not (each.standing.evidence and each.metric.judge and self._monitor.live.sentinels):
            return
        each.state.see_verdicts(*self._latest_verdicts(each.metric), self._monitor.live, context.clock())
        paused = self._left.setdefault("sentinels_paused", {})
        if context.clock() < paused.get(each.metric.key, 0):
            return
        try:
            if context.budget.is_reached:
                return
            if not await check_sentinels(context, index, each.standing.calibration, each.state):
                paused[each.metric.key] = context.clock() + _SENTINEL_RETRY_SECONDS
        except BudgetReachedError:
            # A budget that cannot pay for them must not be spent on them day after day.
            each.state.sentinels_tried = self._monitor.live.window_start(day_of(context.clock()))
        except (RunStoppedError, UsageError) as reason:
            paused[each.metric.key] = context.clock() + _SENTINEL_RETRY_SECONDS
            self._store.monitors.note_problem(self._monitor.name, str(reason))
        context.report_served()

    def _latest_verdicts(self, metric: MonitoredMetric) -> tuple[Verdicts, Verdicts]:
        """Of the last window, and of this one."""
        live = self._monitor.live
        first = live.window_start(day_of(self._context.clock()))
        before, current = Counter[Tally](), Counter[Tally]()
        for day, amounts in self._store.events.tallies(self._monitor.name, first - live.window_days).items():
            (before if day < first else current).update(amounts)
        passes, failures = (Tally(metric.key, metric.contract, status) for status in ("pass", "fail"))
        return (before[passes], before[failures]), (current[passes], current[failures])

    def _review(self, each: _Monitored) -> None:
        context, monitor, metric, state = self._context, self._monitor, each.metric, each.state
        now = context.clock()
        if evidence := each.standing.evidence:
            state.see_served(self._store.drift.served(monitor.name, metric.contract, state.began), evidence, now)
            state.see_labels(labelled_windows(self._store, monitor, metric, evidence), evidence, monitor.live, now)
        elif due := change_since_calibration(
            context.workspace, metric.key, metric.judge, metric.rubric, monitor.locked, now
        ):
            state.add_alert(due)
        self._save(each)
        if monitor.live.webhook:
            told = self._left.setdefault("told", {})
            told[metric.key] = announce_changes(context, metric, self._standing(metric), told.get(metric.key, []))
