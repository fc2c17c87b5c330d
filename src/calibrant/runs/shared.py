"""Rate limits and budgets that hold across processes, through the store."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from calibrant.core.hashing import digest
from calibrant.runs.bench import Bench
from calibrant.runs.budget import Budget
from calibrant.runs.limiter import Limiter
from calibrant.store.turns import Turns

if TYPE_CHECKING:
    from calibrant.store.handovers import Handovers

_LOOK_AGAIN_SECONDS = 0.05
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


_charges: ContextVar[list[float]] = ContextVar("charges")


class SharedBudget(Budget):
    """One cap for all the workers on a run."""

    def __init__(self, cap: float, handovers: "Handovers", handover_id: str, worker_id: int) -> None:
        super().__init__(cap)
        self._handovers = handovers
        self._handover_id = handover_id
        self._worker_id = worker_id

    @asynccontextmanager
    async def hold(self, most: float) -> AsyncIterator[None]:
        hold_id = secrets.token_hex(8)
        async with self._queue:
            while refusal := self._handovers.hold(self._handover_id, hold_id, self._worker_id, most, self.cap):
                self.spent = refusal.spent
                if not refusal.calls_in_flight:
                    raise self._reached(most)
                self._released.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._released.wait(), _LOOK_AGAIN_SECONDS)
        charges: list[float] = []
        _charges.set(charges)
        try:
            yield
        except asyncio.CancelledError:
            charges.append(most)  # The provider may finish the call, and bill it.
            raise
        finally:
            self._handovers.release(self._handover_id, hold_id, sum(charges))
            self._released.set()

    def charge(self, cost: float) -> None:
        _charges.get().append(cost)
