"""A hard cap on spending. Calls in flight count at the most that they could cost."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from calibrant.core.errors import BudgetReachedError


class Budget:
    def __init__(self, cap: float, *, spent: float = 0.0) -> None:
        self.cap = cap
        self.spent = spent
        self._held: list[float] = []
        self._queue = asyncio.Lock()
        self._released = asyncio.Event()

    @asynccontextmanager
    async def hold(self, most: float) -> AsyncIterator[None]:
        """Wait until the call fits under the cap whatever those in flight turn out to cost."""
        async with self._queue:
            while self.spent + sum(self._held) + most > self.cap:
                if not self._held:
                    raise self._reached(most)
                self._released.clear()
                await self._released.wait()
            self._held.append(most)
        try:
            yield
        finally:
            self._held.remove(most)
            self._released.set()

    def charge(self, cost: float) -> None:
        self.spent += cost

    def _reached(self, most: float) -> BudgetReachedError:
        return BudgetReachedError(
            f"The budget of ${self.cap:g} is reached: ${self.spent:.4f} is spent, and the next "
            f"call could cost ${most:.4f}. Run the command again, or raise the budget, to go on."
        )
