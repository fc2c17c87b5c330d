"""How many calls may be in flight and how fast they may start, found without being told."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext

from calibrant.core.errors import TransientError

_FIRST_WINDOW = 16
_RECENT = 16
_CROWDED = 8
"""This many refusals among the recent outcomes mean a rate limit. Fewer may be chance."""
_EPOCH_SECONDS = 1.0
_FORGET_SECONDS = 60.0
_TIMER_SLACK = 0.01
_SLOWEST_RATE = 0.1


class Pace:
    """The rate that a server accepts. There is no limit until refusals crowd together."""

    def __init__(self) -> None:
        self.rate: float | None = None
        self._recent: deque[bool] = deque(maxlen=_RECENT)
        self._starts: deque[float] = deque(maxlen=4096)
        self._epoch_start = self._last_heavy = self._floor = 0.0
        self._started = self._refused = self._clean_epochs = 0

    def started(self, now: float) -> None:
        self._starts.append(now)
        if self.rate is not None and now - self._epoch_start >= _EPOCH_SECONDS and self._started >= 2:
            self._adjust(self.rate, now)
        self._started += 1

    def ended(self, now: float, *, refused: bool) -> None:
        self._recent.append(refused)
        self._refused += refused
        if self.rate is None and sum(self._recent) >= _CROWDED:
            # The server's burst allowance flatters the last second, so start under it.
            accepted = sum(1 for start in self._starts if now - start < _EPOCH_SECONDS) - _CROWDED
            self._last_heavy = now
            self._begin_epoch(0.6 * accepted, now)

    def _adjust(self, rate: float, now: float) -> None:
        accepted = (self._started - self._refused) / (now - self._epoch_start)
        self._clean_epochs = 0 if self._refused else self._clean_epochs + 1
        if self._refused > self._started / 5:
            rate = max(accepted, rate / 4)
            self._last_heavy, self._floor = now, 0.8 * rate
        elif self._refused:
            rate = max(accepted, self._floor)
            self._floor = self._floor or 0.8 * rate
        elif not self._floor:
            rate *= 1.3
        else:
            rate *= 1 + min(1.0, 0.005 * 2**self._clean_epochs)
        self._begin_epoch(rate, now)
        if now - self._last_heavy > _FORGET_SECONDS:
            self.rate, self._floor, self._clean_epochs = None, 0.0, 0
            self._recent.clear()

    def _begin_epoch(self, rate: float, now: float) -> None:
        self.rate = max(rate, _SLOWEST_RATE if self._floor else 1.0)
        self._epoch_start, self._started, self._refused = now, 0, 0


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
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._in_flight = 0
        self._next_start = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._latency = self._best_latency = 0.0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Hold a place for one call, and learn from how it ends."""
        loop = asyncio.get_running_loop()
        turn = loop.create_future()
        self.hurried = False  # Only a run that goes on asks for a place.
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
            async with self.shared_places or nullcontext():
                if self.shared_turn:
                    await self.shared_turn()
                started = loop.time()
                yield
        except TransientError as failure:
            self._learn(started, loop.time(), failure.code)
            raise
        else:
            self._learn(started, loop.time(), None)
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
                turn.set_result(None)

    def _admit(self, *, timer_fired: bool = False) -> None:
        loop = asyncio.get_running_loop()
        if timer_fired:
            self._timer = None
        while self._waiting and self._in_flight < int(self._window):
            now = loop.time()
            if now < self._next_start:
                self._timer = self._timer or loop.call_at(self._next_start, lambda: self._admit(timer_fired=True))
                return
            if not (turn := self._waiting.popleft()).done():
                self._in_flight += 1
                self._pace.started(now)
                self._next_start = max(self._next_start, now - _TIMER_SLACK) + self._gap()
                turn.set_result(None)

    def _gap(self) -> float:
        # Spreading a window's calls over the latency finds a rate limit after a few refusals, not a burst of them.
        spread = min(self._best_latency, 1.0) / self._window / 1.5 if self._adapts else 0.0
        return max(spread, self._stated_gap, 1 / self._pace.rate if self._pace.rate else 0.0)

    def _learn(self, started: float, now: float, failure: str | None) -> None:
        seconds = now - started
        self._pace.ended(now, refused=failure == "rate_limited")
        if failure is None:
            self._latency = 0.9 * self._latency + 0.1 * seconds if self._latency else seconds
            self._best_latency = min(self._best_latency or seconds, self._latency)
        if not self._adapts:
            return
        if failure == "timeout":
            self._window = max(1.0, self._window / 2)
        elif failure is None and self._latency > 4 * self._best_latency + 1.0:
            self._window = max(min(self._window, _FIRST_WINDOW), self._window - 0.5)
        elif failure is None and self._waiting and self._window < 2 * self._in_flight + _FIRST_WINDOW:
            self._window = min(self.most, self._window + 1)
