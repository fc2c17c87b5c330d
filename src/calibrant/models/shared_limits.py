"""Limits that all of a process's runs and monitors share and, through PostgreSQL, all processes."""

import asyncio
import threading

from calibrant.core.hashing import digest
from calibrant.models.limiter import Limiter
from calibrant.store.turns import Turns

_MINUTE_WITH_MARGIN = 60.6
"""Calls take unequal times to arrive, so at exactly the limit some minutes would hold a few too many."""


class SharedLimits:
    def __init__(self) -> None:
        self.most_in_flight: int | None = None
        """For each service. Without it, each limiter finds its own pace."""
        self.closed = threading.Event()
        """Set when the process is about to end: calls in flight finish, and no more start."""
        self._semaphores: dict[str, asyncio.Semaphore] = {}

    def apply(self, service: str, limiter: Limiter, per_minute: float | None, turns: Turns | None) -> None:
        if self.most_in_flight:
            limiter.shared_places = self._semaphores.setdefault(service, asyncio.Semaphore(self.most_in_flight))
        if turns and per_minute and not limiter.shared_turn:
            limiter.shared_turn = _SharedPace(turns, digest(service), _MINUTE_WITH_MARGIN / per_minute, limiter)


class _SharedPace:
    def __init__(self, turns: Turns, service: str, gap: float, limiter: Limiter) -> None:
        self._turns = turns
        self._service = service
        self._gap = gap
        self._limiter = limiter
        self._asking = asyncio.Lock()

    async def __call__(self) -> None:
        # One turn at a time: booking far ahead would hold up other runs, and be wasted if this one stops.
        async with self._asking:
            if not self._limiter.hurried:
                await asyncio.sleep(self._turns.reserve(self._service, self._gap))
