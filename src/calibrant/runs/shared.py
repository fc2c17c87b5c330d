"""Rate limits that hold across processes, through the store."""

import asyncio

from calibrant.core.hashing import digest
from calibrant.runs.bench import Bench
from calibrant.runs.limiter import Limiter
from calibrant.store.turns import Turns

_MINUTE_WITH_MARGIN = 60.6
"""Calls take unequal times to arrive, so at exactly the limit some minutes would hold a few too many."""


def services(bench: Bench) -> list[tuple[str, Limiter, float | None]]:
    """What the bench calls: each model and the connector, with its limiter and its stated calls a minute."""
    found = [(channel.key, channel.limiter, channel.spec.requests_per_minute) for channel in bench.channels]
    if bench.job.connector and bench.application:
        connector = bench.job.connector[1]
        found.append((connector.url, bench.application.limiter, connector.requests_per_minute))
    return found


def share_rate_limits(bench: Bench, turns: Turns) -> None:
    """Make each stated limit count the calls of every run and monitor, on every host."""
    for service, limiter, per_minute in services(bench):
        if per_minute and not limiter.shared_turn:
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
