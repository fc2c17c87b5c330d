"""One process's turn at one monitor: its benches, its budget, and the models that answered."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

from calibrant.core.judging import Call
from calibrant.judges.base import Reply
from calibrant.runs.bench import Bench
from calibrant.runs.budget import Budget
from calibrant.runs.channels import Channels
from calibrant.runs.job import Job
from calibrant.runs.journal import Journal
from calibrant.runs.session import Session
from calibrant.runs.shared import share_rate_limits
from calibrant.workspace.monitoring.monitor import Clock, Monitor
from calibrant.workspace.workspace import Workspace

LEASE_SECONDS = 20
_HEARTBEAT_SECONDS = 1.0


class _AttentiveJournal(Journal):
    """Notes who gave each paid reply. A stored reply says nothing about what is served today."""

    served: set[tuple[str, str]]

    async def record(
        self, key: str, account: str, request: Mapping[str, Any], reply: Reply, *more: Any, **named: Any
    ) -> Call:
        if reply.served_model:
            self.served.add((account, reply.served_model))
        return await super().record(key, account, request, reply, *more, **named)


class Shift:
    def __init__(self, workspace: Workspace, monitor: Monitor, channels: Channels, clock: Clock) -> None:
        self.workspace = workspace
        self.store = workspace.store
        self.monitor = monitor
        self.clock = clock
        self.holder = secrets.token_hex(8)
        self.contracts = list(monitor.stored.contracts)
        self._channels = channels
        self._served: set[tuple[str, str]] = set()

    @cached_property
    def job(self) -> Job:
        return Job.thaw(self.monitor.definition["job"], self.workspace.root)

    @cached_property
    def budget(self) -> Budget:
        """Spending is counted with no cap too, since one may be set later in the day."""
        return Budget(self.store.ledger, self.monitor.live.daily_budget, lambda: self.monitor.account(self.clock()))

    def bench(self, job: Job, *, afresh: bool = False) -> Bench:
        """It shares the caller's channels, so it is not closed."""
        journal = _AttentiveJournal(self.store.replies, self.monitor.origin, serves=not afresh)
        journal.served = self._served
        bench = Bench(job, self._channels, Session(journal, budget=self.budget))
        bench.check_ready()
        if self.workspace.database_url:
            share_rate_limits(bench, self.store.turns)
        return bench

    def report_served(self) -> None:
        contracts = {metric.name: each for metric, each in zip(self.monitor.metrics, self.contracts, strict=True)}
        served = {(contracts[name], model) for name, model in self._served}
        self._served.clear()
        self.store.watches.saw_served(self.monitor.name, served, self.clock())


@asynccontextmanager
async def heartbeat(beat: Callable[[], None]) -> AsyncIterator[None]:
    """Call `beat` every second while the block runs. A beat that fails ends the block with its error."""

    async def keep_beating() -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            beat()

    try:
        async with asyncio.TaskGroup() as group:
            beating = group.create_task(keep_beating())
            yield
            beating.cancel()
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None
