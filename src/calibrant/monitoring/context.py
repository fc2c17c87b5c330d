"""What a task on one monitor works with: its runners, its budget, and the models that answered."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from calibrant.core.judging import Call
from calibrant.models.base import Reply
from calibrant.models.budget import Budget
from calibrant.models.client import ModelClients
from calibrant.models.journal import Journal
from calibrant.monitoring.monitor import Clock, Monitor
from calibrant.project.workspace import Workspace
from calibrant.runs.runner import Runner
from calibrant.runs.spec import RunSpec


class _AttentiveJournal(Journal):
    """Notes who gave each paid reply. A stored reply says nothing about what is served today."""

    served: set[tuple[str, str]]

    async def record(
        self, key: str, account: str, request: Mapping[str, Any], reply: Reply, *more: Any, **named: Any
    ) -> Call:
        if reply.served_model:
            self.served.add((account, reply.served_model))
        return await super().record(key, account, request, reply, *more, **named)


class MonitorContext:
    def __init__(
        self, workspace: Workspace, monitor: Monitor, clients: ModelClients, clock: Clock, holder: str
    ) -> None:
        self.workspace = workspace
        self.store = workspace.store
        self.monitor = monitor
        self.clock = clock
        self.holder = holder
        self.contracts = list(monitor.stored.contracts)
        self._clients = clients
        self._served: set[tuple[str, str]] = set()

    @cached_property
    def spec(self) -> RunSpec:
        return RunSpec.thaw(self.monitor.definition["job"], self.workspace.root)

    @cached_property
    def budget(self) -> Budget:
        """Spending is counted with no cap too, since one may be set later in the day."""
        return Budget(self.store.ledger, self.monitor.live.daily_budget, lambda: self.monitor.account(self.clock()))

    def runner(self, spec: RunSpec, *, afresh: bool = False) -> Runner:
        """It shares the caller's clients, so it is not closed."""
        journal = _AttentiveJournal(self.store.replies, self.monitor.origin, serves=not afresh)
        journal.served = self._served
        runner = Runner(self.workspace, spec, journal, clients=self._clients, budget=self.budget)
        runner.check_ready()
        return runner

    def report_served(self) -> None:
        contracts = {metric.name: each for metric, each in zip(self.monitor.metrics, self.contracts, strict=True)}
        served = {(contracts[name], model) for name, model in self._served}
        self._served.clear()
        self.store.drift.saw_served(self.monitor.name, served, self.clock())
