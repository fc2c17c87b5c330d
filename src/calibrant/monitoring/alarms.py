"""Telling the webhook when a pass rate really falls, or a feed goes silent."""

from typing import Any

from calibrant.core.hashing import digest
from calibrant.monitoring.context import MonitorContext
from calibrant.monitoring.monitor import Monitor
from calibrant.project.alerts import timestamp
from calibrant.stats.changes import find_fall
from calibrant.store.store import Store

_LATEST_RESULTS = 2000


def silent_since(store: Store, monitor: Monitor, now: float) -> float | None:
    """When its last event came, if that is too long ago."""
    last, hours = store.events.last_arrival(monitor.name), monitor.live.silence_hours
    return last if last is not None and hours and now - last > 3600 * hours else None


def raise_alarms(context: MonitorContext, left: dict[str, Any]) -> None:
    """Each silence and each fall is announced once. `left` is what the last review left for this one."""
    monitor, store, now = context.monitor, context.store, context.clock()

    def announce(kind: str, subject: object, text: str, **more: Any) -> None:
        payload = {"type": kind, "text": text, "timestamp": timestamp(now), "monitor": monitor.name, **more}
        store.drift.announce(monitor.name, digest([monitor.name, kind, subject], 32), payload, now)

    if (last := silent_since(store, monitor, now)) and left.get("silent_since") != last:
        announce(
            "feed.silent", last, f"{monitor.name}: no event has come since {timestamp(last)}.", since=timestamp(last)
        )
        left["silent_since"] = last
    counts = store.events.counts(monitor.name)
    if left.get("finished") == (finished := counts.received - counts.waiting):
        return
    fell_at = left.setdefault("fell_at", {})
    for metric in monitor.metrics:
        verdicts = store.events.verdicts(
            monitor.name, metric.key, metric.contract, fell_at.get(metric.key, 0), _LATEST_RESULTS
        )
        if fall := find_fall([passed for _, passed in verdicts]):
            rows = len(verdicts) - fall.at
            change = f"from {fall.before:.0%} to {fall.after:.0%}"
            text = f"{metric.name}: the pass rate fell {change} over the last {rows:,} rows."
            figures = {
                "metric": metric.key,
                "contract": metric.contract,
                "before": fall.before,
                "after": fall.after,
                "rows": rows,
            }
            announce("pass_rate.fell", [metric.key, verdicts[fall.at][0]], text, **figures)
            fell_at[metric.key] = verdicts[-1][0]
    left["finished"] = finished
