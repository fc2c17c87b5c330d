"""The one runner. It scores rows, whether a dataset's or live ones: it fetches the output, then applies each metric."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Self, TypeVar

from calibrant.core.case import VARIANTS, Case, as_text
from calibrant.core.errors import RowError, RunStoppedError, UsageError, did_you_mean, remedy
from calibrant.core.judge_spec import EscalationSpec, ModelSpec, PanelSpec
from calibrant.core.judging import Call, NoProbabilitiesError
from calibrant.core.result import Result
from calibrant.core.secrets import REMOVED
from calibrant.core.summary import CriterionTally, MetricSummary
from calibrant.metrics.composite import Escalation, Panel, Recorded
from calibrant.metrics.grade import Grader, PlannedRequest, gather_all
from calibrant.metrics.metric import Metric
from calibrant.metrics.scorer import Scorer, check_stages
from calibrant.models.base import Capabilities, Usage
from calibrant.models.budget import Budget
from calibrant.models.client import ModelClient, ModelClients, Query, shape_of
from calibrant.models.context import RunContext
from calibrant.models.journal import Journal
from calibrant.models.judge import ModelJudge
from calibrant.models.prices import cost_of
from calibrant.project.plan import Connector
from calibrant.project.workspace import Workspace
from calibrant.runs.spec import RECORDED, RunSpec, Source, models_of
from calibrant.runs.targets import FunctionTarget, HttpTarget, Target
from calibrant.runs.variants import Fetched, Variants
from calibrant.store.runs import ScoredRow

T = TypeVar("T")
_FLUSH_SECONDS = 0.25
_LONGEST_WITHOUT_YIELDING = 0.05


class ShuttingDownError(RunStoppedError):
    """This process is about to end. The work goes on without it."""


class Runner:
    def __init__(
        self,
        workspace: Workspace,
        spec: RunSpec,
        journal: Journal | None = None,
        *,
        clients: ModelClients | None = None,
        budget: Budget | None = None,
    ) -> None:
        """Quick: it contacts nobody and creates no store, so it also serves for contracts and estimates."""
        config, self._limits = spec.config, workspace.limits
        replies = journal.replies if journal else workspace.store.replies if workspace.has_store else None
        self.spec = spec
        self.context = RunContext(
            journal or Journal(replies, "", since=spec.replies_since), budget=budget, fresh=config.fresh
        )
        concurrency = min(filter(None, (config.concurrency, self._limits.most_in_flight)), default=None)
        # A fresh run also finds out afresh what the model accepts.
        self._clients = clients or ModelClients(
            None if config.fresh else replies, concurrency=concurrency, pinned=spec.pinned
        )
        turns = workspace.store.turns if workspace.database_url else None

        def target(name: str, source: Source) -> Target | str:
            if isinstance(source, str):
                return source
            made: Target
            if isinstance(source, Connector):
                made = HttpTarget(name, source, concurrency)
                self._limits.apply(source.url, made.limiter, source.requests_per_minute, turns)
            else:
                made = FunctionTarget(source, spec.expected_fields, concurrency)
            made.repeats = spec.repeats > 1
            return made

        names = [*spec.variants] or [spec.connector[0] if spec.connector else ""]
        sources = {name: target(name, source) for name, source in zip(names, spec.sources, strict=False)}
        self.targets = {name: each for name, each in sources.items() if isinstance(each, Target)}
        self.target = None if spec.variants else next(iter(self.targets.values()), None)
        self._variants = Variants(sources, self.context) if spec.variants else None
        for client in self.clients:
            self._limits.apply(client.key, client.limiter, client.spec.requests_per_minute, turns)
        comparing = {each.variant for each in spec.metrics if each.metric.compares}
        self._compares_variants = bool(comparing) and names[0] not in comparing
        self._has_judges = any(each.judge for each in spec.metrics)
        self.scorers = [
            Scorer(
                each.metric,
                each.metric.combined(self._grader(each.metric, each.judge)) if each.judge else None,
                explain=spec.config.explain,
                mandatory=own.mandatory if (own := self.target or self.targets.get(each.variant)) else frozenset(),
            )
            for each in spec.metrics
        ]

    @classmethod
    def ready(
        cls,
        workspace: Workspace,
        spec: RunSpec,
        origin: str,
        budget: Budget | None = None,
        clients: ModelClients | None = None,
    ) -> Self:
        """One that may spend, with its replies journalled under `origin`. Close it afterwards."""
        store, cap = workspace.store, spec.config.max_cost
        budget = budget or (None if cap is None else Budget(store.ledger, cap))
        runner = cls(
            workspace, spec, Journal(store.replies, origin, since=spec.replies_since), budget=budget, clients=clients
        )
        runner.check_ready()
        return runner

    @property
    def clients(self) -> list[ModelClient]:
        specs = (spec for each in self.spec.metrics for spec in models_of(each.judge))
        return [self._clients.to(spec) for spec in dict.fromkeys(specs) if not spec.model.startswith(RECORDED)]

    @property
    def rows_at_once(self) -> int:
        """Enough rows in progress to keep every limiter full while some rows wait to try again."""
        limiters = [*(each.limiter for each in self.clients), *(each.limiter for each in self.targets.values())]
        return max(1, 2 * max((limiter.most for limiter in limiters), default=0))

    def check_ready(self, *, keys: bool = True) -> None:
        """Refuse, before anything is spent, a spec that lacks a key or a price."""
        for client in self.clients:
            if keys:
                client.model.check_ready()
            if self.spec.config.max_cost is not None and cost_of(client.spec, Usage(1, 1)) is None:
                raise UsageError(
                    f"A budget needs a price, and none is known for {client.model.name}. Name the judge in "
                    "calibrant.yaml with `price: {input: USD, output: USD}`, per million tokens."
                )

    async def score(self, position: int, case: Case) -> ScoredRow:
        if self._variants:
            return await self._score_variants(self._variants, position, case)
        if self.target is None:
            return ScoredRow(position, await self._judge(lambda scorer: scorer.score(case), self.scorers))
        try:
            fields, call = await self.target.fetch(case, self.context)
        except RowError as error:
            return ScoredRow(position, [scorer.unjudged(case, error) for scorer in self.scorers])
        results = await self._judge(lambda scorer: _scored(scorer, case, Fetched(fields, [call])), self.scorers)
        return ScoredRow(position, results, fields)

    async def _score_variants(self, variants: Variants, position: int, case: Case) -> ScoredRow:
        fetched = await variants.fetch(case, against_the_first=self._compares_variants)
        pairs = [(scorer, fetched[each.variant]) for scorer, each in zip(self.scorers, self.spec.metrics, strict=True)]
        results = await self._judge(lambda pair: _scored(pair[0], case, pair[1]), pairs)
        return ScoredRow(position, results, {VARIANTS: {name: each.fields for name, each in fetched.items()}})

    async def work_through(
        self, items: Iterator[T], most: int, score: Callable[[T], Awaitable[None]], flush: Callable[[], None]
    ) -> None:
        """Score the items side by side until they or the context end. `flush` is called often, and at the end."""

        async def take() -> None:
            yielded_at = time.monotonic()
            while not self.context.stopped and (item := next(items, None)) is not None:
                try:
                    await score(item)
                except RunStoppedError as reason:
                    self.context.stop(reason)
                if time.monotonic() - yielded_at > _LONGEST_WITHOUT_YIELDING:
                    await asyncio.sleep(0)  # Checks alone never yield, and flushing and Ctrl-C need a turn.
                    yielded_at = time.monotonic()

        takers = [asyncio.create_task(take()) for _ in range(min(self.rows_at_once, most))]
        try:
            working = set(takers)
            while working:
                if self._limits.closed.is_set():
                    self.context.stop(ShuttingDownError("It was interrupted."))
                ended, working = await asyncio.wait(working, timeout=_FLUSH_SECONDS, return_when="FIRST_EXCEPTION")
                for taker in ended:
                    taker.result()
                if working:
                    flush()
        finally:
            for taker in takers:
                taker.cancel()
            await asyncio.gather(*takers, return_exceptions=True)
            flush()

    async def score_now(self, cases: Sequence[Case]) -> list[list[Result]]:
        """Score a few rows outside any stored run, and stamp the results with their contracts."""
        return self._stamped(await gather_all(lambda case: self.score(0, case), cases))

    async def score_all(self, cases: Sequence[Case], progress: Callable[[int], None]) -> list[list[Result]]:
        """Like `score_now`, for many rows. `progress` is told how many are done, and may raise `RunStoppedError`."""
        rows: list[ScoredRow] = []

        async def score(row: tuple[int, Case]) -> None:
            rows.append(await self.score(*row))

        def flush() -> None:
            try:
                progress(len(rows))
            except RunStoppedError as reason:
                self.context.stop(reason)

        await self.work_through(enumerate(cases), len(cases), score, flush)
        self.context.check_running()
        return self._stamped(sorted(rows, key=lambda row: row.position))

    def _stamped(self, rows: Sequence[ScoredRow]) -> list[list[Result]]:
        stamps = [
            (scorer.contract().id, each.preset) for scorer, each in zip(self.scorers, self.spec.metrics, strict=True)
        ]
        return [
            [
                replace(each, contract=contract, preset=preset)
                for each, (contract, preset) in zip(row.results, stamps, strict=True)
            ]
            for row in rows
        ]

    async def _judge(self, score: Callable[[T], Awaitable[Result]], items: Sequence[T]) -> list[Result]:
        if len(items) == 1 or not self._has_judges:
            return [await score(each) for each in items]
        return await gather_all(score, items)

    async def probe(self, *, settle: bool = False) -> dict[str, str]:
        """Ask each model one fixed question afresh, and give what it serves, by name.

        With `settle`, ask one question of each kind, so that the contracts are final.
        """
        context = RunContext(self.context.journal.afresh(), budget=self.context.budget)
        served: dict[str, str] = {}
        asked: set[tuple[str, str]] = set()
        for scorer in self.scorers:
            # An answer can change the method, so the plan is drawn up again after each.
            while request := next((each for each in scorer.probe_requests() if _kind(each, settle) not in asked), None):
                asked.add(_kind(request, settle))
                assert isinstance(request.judge, ModelJudge)
                log: list[Call] = []
                try:
                    await ModelJudge(request.judge.client, context, scorer.metric.name).probe(request.query, log)
                except (RowError, NoProbabilitiesError) as error:
                    if not log and isinstance(error, RowError):
                        raise RunStoppedError(
                            f"The model that {request.judge.name} serves is unknown. {error}"
                        ) from None
                if log:
                    served[request.judge.name] = log[-1].served_model
        return served

    @property
    def capabilities(self) -> list[Capabilities] | None:
        """What each model accepts, once all have been asked. Checks or a cheaper judge may have decided every row."""
        asked = [(client, query.wants) for client, query in self._planned() if query.wants != "explanations"]
        is_settled = all(each.pin or wants in {shape[0] for shape in each.settled} for each, wants in asked)
        return [client.model.capabilities for client in self.clients] if is_settled else None

    def adopt(self, capabilities: Sequence[Capabilities]) -> None:
        """Ask exactly as another runner did, and never adapt: a run has one contract."""
        for client, accepted in zip(self.clients, capabilities, strict=True):
            client.model.capabilities = dict(accepted)
        for client, query in self._planned():
            client.settled[shape_of(query)] = query

    def _planned(self) -> list[tuple[ModelClient, Query]]:
        planned = (request for scorer in self.scorers for request in scorer.probe_requests())
        return [(each.judge.client, each.query) for each in planned if isinstance(each.judge, ModelJudge)]

    def blank_summaries(self) -> list[MetricSummary]:
        """A summary for each metric with no rows counted yet, under its contract as of now."""
        summaries = []
        for scorer, bound in zip(self.scorers, self.spec.metrics, strict=True):
            metric, contract = scorer.metric, scorer.contract()
            summaries.append(
                MetricSummary(
                    metric.name,
                    metric.threshold,
                    contract.judge,
                    contract.id,
                    metric.version,
                    bound.preset,
                    stages=dict.fromkeys(check_stages(metric), 0),
                    criteria={text: CriterionTally() for text in metric.floors},
                    variant=bound.variant,
                    compares=metric.compares,
                    repeats=self.spec.repeats,
                    models=len(set(models_of(bound.judge))),
                    requests_per_row=sum(request.certain for request in scorer.probe_requests()),
                )
            )
        return summaries

    async def aclose(self) -> None:
        for target in self.targets.values():
            await target.close()
        await self._clients.aclose()

    def _grader(self, metric: Metric, judge: object) -> Grader:
        if isinstance(judge, PanelSpec):
            return Panel([self._grader(metric, member) for member in judge.panel])
        if isinstance(judge, EscalationSpec):
            return Escalation(
                self._grader(metric, judge.cheap), self._grader(metric, judge.strong), judge.low, judge.high
            )
        assert isinstance(judge, ModelSpec)
        if not judge.model.startswith(RECORDED):
            return metric.grader(ModelJudge(self._clients.to(judge), self.context, metric.name))
        name = judge.model.removeprefix(RECORDED)
        if name not in self.spec.config.recorded:
            raise UsageError(
                f"{judge.model} has no scores. {did_you_mean(name, self.spec.config.recorded)}", remedy("give_scores")
            )
        return Recorded(judge.model, self.spec.config.recorded[name])


async def _scored(scorer: Scorer, case: Case, fetched: Fetched) -> Result:
    if error := (scorer.metric.compares and fetched.pairwise_error) or fetched.error:
        return replace(scorer.unjudged(case, error), latency=None)
    result = await scorer.score(Case(case.id, {**case.fields, **fetched.fields}))
    altered = [name for name, value in fetched.fields.items() if fetched.calls and REMOVED in as_text(value)]
    if altered and result.passed and scorer.checks_text_of(altered):
        message = f"A secret was removed from {altered[0]}, so checks cannot pass it."
        result = scorer.unjudged(case, RowError("secret_in_output", message))
    cost = Case("", fetched.fields).amount("cost")
    return replace(result, calls=(*fetched.calls, *result.calls), application_cost=cost)


def _kind(request: PlannedRequest, by_shape: bool) -> tuple[str, str]:
    shape = request.query.wants.replace("explanations", "choices") if by_shape else ""
    return request.judge.name, shape


async def score_cases(
    workspace: Workspace, spec: RunSpec, cases: Sequence[Case], origin: str, budget: Budget | None = None
) -> list[Result]:
    """Score a few cases on one metric. The replies are journalled, but no run is stored."""
    async with aclosing(Runner.ready(workspace, spec, origin, budget)) as runner:
        return [results[0] for results in await runner.score_now(cases)]
