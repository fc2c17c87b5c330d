"""Finding the monitor that a request names."""

from fastapi import HTTPException, Request

from calibrant.monitoring.ingest import RETRY_AFTER_SECONDS
from calibrant.monitoring.monitor import Monitor
from calibrant.monitoring.registry import BrokenMonitorError, MonitorRegistry, NoSuchMonitorError, stored_monitors

RETRY_AFTER = {"Retry-After": str(RETRY_AFTER_SECONDS)}


def registry_of(request: Request) -> MonitorRegistry:
    registry: MonitorRegistry = request.app.state.monitors
    registry.refresh()
    return registry


def defined(request: Request, name: str) -> Monitor:
    """Enough to take events in, without a look at the store."""
    try:
        return registry_of(request).get(name)
    except NoSuchMonitorError as error:
        raise HTTPException(404, str(error)) from None
    except BrokenMonitorError as error:  # Senders keep their events while the plan is mended.
        raise HTTPException(503, str(error), RETRY_AFTER) from None


def current(request: Request, name: str) -> Monitor:
    """With what the workers have since found out."""
    monitor = defined(request, name)
    return stored_monitors(request.app.state.workspace).get(name, monitor)
