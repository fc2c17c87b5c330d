"""A hard cap on spending, over every process that shares the account. A call of unknown cost counts at its most."""

import asyncio
import math
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from calibrant.core.errors import BudgetReachedError, UsageError
from calibrant.store.ledger import Balance, Hold, Ledger

_LOOK_AGAIN_SECONDS = 0.05
_SETTLING_SECONDS = 10


@dataclass
class Charge:
    cost: float
    """The most that the call could cost, until the caller knows better."""


class Budget:
    def __init__(
        self, ledger: Ledger, cap: float | None, account: Callable[[], str] | None = None, *, holder: str = ""
    ) -> None:
        """Without a `cap` it only keeps count. Without an `account`, it opens one of its own."""
        if cap is not None and not 0 <= cap <= math.inf:
            raise UsageError(f"A budget is 0 or more US dollars, not {cap}.")
        own = secrets.token_hex(8)
        self.cap = cap
        self._ledger = ledger
        self._account = account or (lambda: own)
        self._holder = holder
        self._queue = asyncio.Lock()
        self._released = asyncio.Event()

    @property
    def is_reached(self) -> bool:
        return self.cap is not None and self._ledger.balance(self._account()).has_reached(self.cap)

    @asynccontextmanager
    async def hold(self, most: float, seconds: float) -> AsyncIterator[Charge]:
        """Wait until a call of at most that cost and length fits, whatever those in flight turn out to cost."""
        hold = await self._set_aside(most, seconds, self.cap) if most and self.cap is not None else None
        charge = Charge(most)
        try:
            yield charge
        finally:
            if hold:
                self._ledger.settle(hold, charge.cost)
                self._released.set()
            elif charge.cost:
                self._ledger.spend(self._account(), charge.cost)

    async def _set_aside(self, most: float, seconds: float, cap: float) -> Hold:
        async with self._queue:
            while True:
                until = time.time() + seconds + _SETTLING_SECONDS
                hold = Hold(secrets.token_hex(8), self._account(), most, until, self._holder)
                if (balance := self._ledger.hold(hold, cap)) is None:
                    return hold
                if not balance.held:
                    raise _reached(cap, balance, most)
                self._released.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._released.wait(), _LOOK_AGAIN_SECONDS)


def _reached(cap: float, balance: Balance, most: float) -> BudgetReachedError:
    return BudgetReachedError(
        f"The budget of ${cap:g} is reached: up to ${balance.spent:.4f} is spent, and the next call could cost "
        f"${most:.4f}. Resume the run, or raise the budget, to go on."
    )
