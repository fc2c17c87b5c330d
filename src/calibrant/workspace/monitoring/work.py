"""One bounded step of all pending monitor work. The server and the workers call it in a loop."""

import asyncio
import time
from collections.abc import Awaitable

from calibrant.core.errors import StoreError, UsageError
from calibrant.core.notices import notices
from calibrant.runs.channels import Channels
from calibrant.workspace.monitoring.monitor import Clock, Monitor
from calibrant.workspace.monitoring.registry import stored_monitors
from calibrant.workspace.monitoring.scoring import score_waiting
from calibrant.workspace.monitoring.shift import Shift
from calibrant.workspace.monitoring.upkeep import keep_up
from calibrant.workspace.monitoring.webhooks import deliver_next
from calibrant.workspace.workspace import Workspace

_STEP_SECONDS = 5.0
_LOOK_AGAIN_SECONDS = 1.0
_PAUSE_AFTER_A_FAULT = 30


async def work_on_monitors(
    workspace: Workspace, channels: Channels | None = None, *, clock: Clock = time.time, seconds: float = _STEP_SECONDS
) -> int:
    """Score waiting events for up to `seconds`, close windows, check calibrations and send webhooks.

    Gives the number of events and notices finished; after 0, sleep a little. Any number of processes may call it at
    once. It reads the store alone, and the workspace's files only for Python checks. A loop should pass the same
    `channels` each time, so that connections and rate limits outlive the step. It raises only `StoreError`.
    """
    if channels is None:
        channels = Channels(workspace.store.replies)
        try:
            return await work_on_monitors(workspace, channels, clock=clock, seconds=seconds)
        finally:
            await channels.close()

    def step(monitor: Monitor) -> asyncio.Task[int]:
        return group.create_task(_step(Shift(workspace, monitor, channels, clock), seconds))

    try:
        async with asyncio.TaskGroup() as group:
            latest = {name: step(monitor) for name, monitor in stored_monitors(workspace).items()}
            first, steps = set(latest.values()), list(latest.values())
            # While one monitor waits for a slow judge, the others go on.
            while first and (first := (await asyncio.wait(first, timeout=_LOOK_AGAIN_SECONDS))[1]):
                for name, monitor in stored_monitors(workspace).items():
                    if name not in latest or latest[name].done():
                        latest[name] = step(monitor)
                        steps.append(latest[name])
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return sum(each.result() for each in steps)


async def _step(shift: Shift, seconds: float) -> int:
    monitor, finished = shift.monitor, 0
    # Upkeep comes first, so that sentinels are judged before the events use up the day's budget.
    if monitor.stored.upkeep_at <= shift.clock():
        await _guarded(shift, keep_up(shift))
    if monitor.stored.paused_until <= shift.clock() and shift.store.events.has_free(monitor.name, shift.clock()):
        finished += await _guarded(shift, score_waiting(shift, time.monotonic() + seconds))
    if monitor.live.webhook:
        finished += await _guarded(shift, deliver_next(shift, monitor.live.webhook))
    return finished


async def _guarded(shift: Shift, work: Awaitable[int | None]) -> int:
    """One monitor's trouble is shown on that monitor, and stops no other."""
    name, monitors = shift.monitor.name, shift.store.monitors
    try:
        return await work or 0
    except StoreError:
        raise
    except UsageError as error:
        # This process lacks a key or a Python check. Another may have it, so the monitor is not paused.
        if str(error) != shift.monitor.stored.problem:
            monitors.note_problem(name, str(error))
    except Exception as error:  # noqa: BLE001 - logged and shown
        notices.exception("The monitor '%s' met an unexpected fault: %r", name, error)
        monitors.note_problem(name, f"Unexpected fault: {error!r}", paused_until=shift.clock() + _PAUSE_AFTER_A_FAULT)
    return 0
