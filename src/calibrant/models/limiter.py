"""How many calls may be in flight and how fast they may start, found without being told."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext

from calibrant.core.errors import TransientError
from calibrant.models.pace import Pace

_FIRST_WINDOW = 16
_TIMER_SLACK = 0.01


class Limiter:
    """Admits calls in order. The window grows while replies stay quick and shrinks when they slow down."""

    def __init__(
        self,
        most: int,
        *,
        concurrency: int | None = None,
        per_minute: float | None = None,
        shared_turn: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`concurrency` fixes the window. `shared_turn` waits for a turn among other processes."""
        self.most = concurrency or most
        self.shared_turn = shared_turn
        self.shared_places: asyncio.Semaphore | None = None
        """A cap on calls in flight that other limiters in this process share."""
        self.hurried = False
        self._adapts = concurrency is None
        self._window = float(concurrency or min(most, _FIRST_WINDOW))
        self._stated_gap = 60 / per_minute if per_minute else 0.0
        self._pace = Pace()
        self._waiting: deque[asyncio.Future[int]] = deque()
        self._in_flight = 0
        self._next_start = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._latency = self._best_latency = 0.0
        self._quickest = 0.0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Hold a place for one call, and learn from how it ends."""
        loop = asyncio.get_running_loop()
        turn = loop.create_future()
        self.hurried = False  # Only a run that goes on asks for a place.
        self._waiting.append(turn)
        self._admit()
        try:
            call = await turn
            async with self.shared_places or nullcontext():
                if self.shared_turn:
                    await self.shared_turn()
                started = loop.time()
                yield
        except TransientError as failure:
            if failure.code == "rate_limited":
                self._pace.refuse(call, started, loop.time(), failure.wait)
            elif failure.code == "timeout" and self._adapts:
                self._window = max(1.0, self._window / 2)
            raise
        else:
            self._learn(loop.time() - started)
        finally:
            if not turn.cancelled():
                self._in_flight -= 1
                self._admit()

    def hurry(self) -> None:
        """Stop pacing those who wait: the run has stopped, and they only need to find that out."""
        self.hurried = True
        while self._waiting:
            if not (turn := self._waiting.popleft()).done():
                self._in_flight += 1
                turn.set_result(0)

    def _admit(self, *, timer_fired: bool = False) -> None:
        loop = asyncio.get_running_loop()
        if timer_fired:
            self._timer = None
        while self._waiting and self._in_flight < int(self._window):
            now = loop.time()
            self._next_start = max(self._next_start, self._pace.held_until)
            if now < self._next_start:
                self._timer = self._timer or loop.call_at(self._next_start, lambda: self._admit(timer_fired=True))
                return
            if not (turn := self._waiting.popleft()).done():
                self._in_flight += 1
                self._next_start = max(self._next_start, now - _TIMER_SLACK) + max(
                    self._stated_gap, 1 / self._pace.rate
                )
                turn.set_result(self._pace.start(now, 1.5 * self._window / max(self._quickest, 1e-3)))

    def _learn(self, seconds: float) -> None:
        self._quickest = min(self._quickest or seconds, seconds)
        self._latency = 0.9 * self._latency + 0.1 * seconds if self._latency else seconds
        self._best_latency = min(self._best_latency or seconds, self._latency)
        if not self._adapts:
            return
        if self._latency > 4 * self._best_latency + 1.0:
            self._window = max(min(self._window, _FIRST_WINDOW), self._window - 0.5)
        elif self._waiting and self._window < 2 * self._in_flight + _FIRST_WINDOW:
            self._window = min(self.most, self._window + 2)
