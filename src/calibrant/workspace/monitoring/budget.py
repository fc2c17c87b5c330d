"""A monitor's daily budget. It is kept in the store, so it holds across processes."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from calibrant.core.errors import BudgetReachedError
from calibrant.core.live import day_of
from calibrant.runs.budget import Budget
from calibrant.store.monitors import Monitors
from calibrant.workspace.monitoring.monitor import Clock

_ASK_AGAIN_SECONDS = 0.05


class DailyBudget(Budget):
    """What a dead process held stays counted for the day: its calls may have been billed."""

    def __init__(self, cap: float, monitors: Monitors, name: str, clock: Clock, longest_call: float) -> None:
        super().__init__(cap)
        self._monitors = monitors
        self._name = name
        self._clock = clock
        self._longest_call = longest_call
        self._unbooked: dict[object, float] = {}

    @property
    def is_reached(self) -> bool:
        return self._monitors.spending(self._name, day_of(self._clock())).has_reached(self.cap)

    @asynccontextmanager
    async def hold(self, most: float) -> AsyncIterator[None]:
        async with self._queue:
            day = await self._set_aside(most)
        try:
            yield
        except asyncio.CancelledError:
            self.charge(most)
            raise
        finally:
            self._monitors.settle(self._name, day, most, self._unbooked.pop(asyncio.current_task(), 0.0))

    def charge(self, cost: float) -> None:
        self._unbooked[asyncio.current_task()] = cost

    async def _set_aside(self, most: float) -> int:
        while True:
            day = day_of(self._clock())
            if self._monitors.hold(self._name, day, most, self.cap, time.time() + self._longest_call):
                return day
            spending = self._monitors.spending(self._name, day)
            if spending.spent + most > self.cap or time.time() > spending.held_until:
                self._monitors.mark_cap_reached(self._name, day, self.cap)
                raise BudgetReachedError(f"The daily budget of ${self.cap:g} is reached.")
            await asyncio.sleep(_ASK_AGAIN_SECONDS)
