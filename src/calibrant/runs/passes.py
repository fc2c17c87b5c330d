"""Several passes of judges and writers that share one budget, one account and the loaded models."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from calibrant.core.case import Case
from calibrant.core.errors import UsageError, remedy
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import JudgeSpec, ModelSpec
from calibrant.core.result import Result
from calibrant.metrics.g_eval import GEval
from calibrant.models.budget import Budget
from calibrant.models.client import ModelClients
from calibrant.models.judge import ModelJudge
from calibrant.project.evidence import replies_since
from calibrant.project.workspace import BoundMetric, Workspace
from calibrant.runs.config import RunConfig
from calibrant.runs.estimate import Estimate, estimate
from calibrant.runs.lifecycle import Progress
from calibrant.runs.runner import Runner
from calibrant.runs.spec import RECORDED, RunSpec, models_of

Stages = Callable[[str, int], Progress]
"""Given a stage's name and size, it gives what to tell how far that is."""


class Passes:
    """No run is stored. The journal makes all that was paid for free, so starting again is resuming."""

    def __init__(
        self,
        workspace: Workspace,
        key: str,
        config: RunConfig,
        stages: Stages | None = None,
        began: float | None = None,
    ) -> None:
        self.workspace = workspace
        self.stages: Stages = stages or (lambda _name, _size: lambda _done: None)
        self._key, self._origin = key, digest([key, began or time.time()])
        self._options = {name: getattr(config, name) for name in ("concurrency", "max_cost", "recorded")}
        store, cap = workspace.store, config.max_cost
        self._budget = None if cap is None else Budget(store.ledger, cap, lambda: self._origin)
        most = min(filter(None, (config.concurrency, workspace.limits.most_in_flight)), default=None)
        self._clients = ModelClients(store.replies, concurrency=most)

    @property
    def cost(self) -> float | None:
        """In US dollars. None if a price is unknown."""
        costs = [each.cost for each in self.workspace.store.replies.spending(self._origin).values()]
        return None if None in costs else sum(filter(None, costs), 0.0)

    def runner(self, bound: BoundMetric, *, spends: bool = False) -> Runner:
        spec = RunSpec.of(bound, explain="none", **self._options)
        contract = Runner(self.workspace, spec, clients=self._clients).scorers[0].contract().id
        spec = replace(spec, replies_since=replies_since(self.workspace, self._key, contract))
        if spends:
            return Runner.ready(self.workspace, spec, self._origin, self._budget, self._clients)
        return Runner(self.workspace, spec, clients=self._clients)

    async def score(self, bound: BoundMetric, cases: Sequence[Case], stage: str) -> list[Result]:
        if not cases:
            return []
        return [
            each for [each] in await self.runner(bound, spends=True).score_all(cases, self.stages(stage, len(cases)))
        ]

    async def estimate(self, bound: BoundMetric, cases: Sequence[Case]) -> Estimate:
        return (await estimate(self.runner(bound), cases))[0]

    def writer(self, judge: JudgeSpec | None, *, spends: bool = True) -> ModelJudge:
        """The last model of that judge, or of the workspace's: in an escalation, the strong one."""
        bound = self.workspace.bind(GEval(criteria="Write."), chosen=judge)
        if not (models := live_models(bound.judge)):
            raise UsageError("Recorded scores cannot write.", remedy("choose_writer"))
        runner = self.runner(replace(bound, judge=models[-1]), spends=spends)
        return ModelJudge(runner.clients[0], runner.context, "writer")

    async def aclose(self) -> None:
        await self._clients.aclose()


def live_models(judge: object) -> list[ModelSpec]:
    return [each for each in models_of(judge) if not each.model.startswith(RECORDED)]
