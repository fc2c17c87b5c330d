"""What the calls of one run share: the journal, the budget, retries, and knowing when to stop."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from calibrant.core.errors import RowError, RunStoppedError, TransientError
from calibrant.models.budget import Budget
from calibrant.models.journal import Journal
from calibrant.models.limiter import Limiter

T = TypeVar("T")

_TRIES = {"rate_limited": 8, "server_error": 5, "unreachable": 4, "timeout": 2}
_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 20.0
_LONGEST_WAIT = 300.0
_SAME_REFUSALS = 5
_GIVE_UP_AFTER = 50
"""Calls in a row that used up their tries."""
_GIVE_UP_UNANSWERED_AFTER = {"rate_limited": 2, "server_error": 5, "unreachable": 2, "timeout": 2}


class RunContext:
    def __init__(self, journal: Journal, *, budget: Budget | None = None, fresh: bool = False) -> None:
        self.journal = journal
        self.budget = budget
        self.fresh = fresh
        """Serve no reply that another run paid for."""
        self.stored_only = False
        """Pay for nothing: a request that the journal cannot answer is a row's error."""
        self.stopped: RunStoppedError | None = None
        self.answering: set[Limiter] = set()
        """The servers that have answered at least once."""
        self._stopping = asyncio.Event()
        self._limiters: set[Limiter] = set()
        self._given_up: Counter[Limiter] = Counter()
        self._refusals: Counter[str] = Counter()

    def stop(self, reason: RunStoppedError) -> None:
        """Start no more calls. Those in flight finish, and their replies are kept."""
        self.stopped = self.stopped or reason
        self._stopping.set()
        for limiter in self._limiters:
            limiter.hurry()

    def count_refusal(self, refusal: RowError) -> None:
        """Of a judge that has answered nothing. When it refuses different rows alike, the rows are not the cause."""
        self._refusals[str(refusal)] += 1
        if self._refusals[str(refusal)] >= _SAME_REFUSALS:
            self.stop(RunStoppedError(f"{refusal}\nIt refuses every row so. Check the judge's name and settings."))

    def check_running(self) -> None:
        if self.stopped:
            raise type(self.stopped)(*self.stopped.args)

    async def call(self, limiter: Limiter, attempt: Callable[[], Awaitable[T]]) -> T:
        """Make one call under the limiter, trying again a bounded number of times."""
        self._limiters.add(limiter)
        failures: Counter[str] = Counter()
        while True:
            self.check_running()
            try:
                async with limiter.slot():
                    self.check_running()
                    outcome = await attempt()
            except TransientError as failure:
                failures[failure.code] += 1
                await self._back_off(limiter, failure, failures[failure.code])
            except RunStoppedError as reason:
                self.stop(reason)
                raise
            else:
                self.answering.add(limiter)
                self._given_up[limiter] = 0
                return outcome

    async def _back_off(self, limiter: Limiter, failure: TransientError, count: int) -> None:
        if (failure.wait or 0) > _LONGEST_WAIT:
            self.stop(RunStoppedError(f"{failure}\nIt asks for a wait of {failure.wait:.0f} s. Run again after that."))
        elif count >= _TRIES[failure.code]:
            self._given_up[limiter] += 1
            patience = _GIVE_UP_AFTER if limiter in self.answering else _GIVE_UP_UNANSWERED_AFTER[failure.code]
            if self._given_up[limiter] >= patience:
                self.stop(
                    RunStoppedError(f"{failure}\nIt keeps failing. Check the address and the service, then run again.")
                )
            raise failure
        backoff = min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2 ** (count - 1)) * random.uniform(0.5, 1)
        try:
            await asyncio.wait_for(self._stopping.wait(), max(backoff, failure.wait or 0))
        except TimeoutError:
            return
