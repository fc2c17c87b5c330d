"""Scoring a monitor's waiting events, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from calibrant.core.errors import BudgetReachedError, RowError
from calibrant.core.result import Result
from calibrant.metrics.checks_only import Checks
from calibrant.monitoring.context import MonitorContext
from calibrant.monitoring.monitor import is_sampled
from calibrant.project.workspace import BoundMetric
from calibrant.runs.runner import Runner, ShuttingDownError
from calibrant.store.events import Event, Outcome, Tally

_LARGEST_BATCH = 1000
_PAUSE_SECONDS = 30
_PASSING_TROUBLE = ("rate_limited", "server_error", "unreachable", "timeout")
_MOST_FAILURES = 5
_FIRST_RETRY_SECONDS = 15


async def score_waiting(context: MonitorContext) -> int:
    """Score one batch. Gives how many events were finished."""
    monitor, batch = context.monitor, _Batch(context)
    finished = await batch.work_through()
    stopped = batch.runner.context.stopped
    if stopped and not isinstance(stopped, BudgetReachedError | ShuttingDownError):
        context.store.monitors.note_problem(monitor.name, str(stopped), paused_until=context.clock() + _PAUSE_SECONDS)
    elif finished and monitor.stored.problem:
        context.store.monitors.note_problem(monitor.name, "")
    return finished


class _Batch:
    def __init__(self, context: MonitorContext) -> None:
        self._context = context
        self._live = context.monitor.live
        spec = context.spec
        self.runner = context.runner(spec)
        self._has_judge = any(each.judge for each in spec.metrics)
        self._checked = [index for index, each in enumerate(spec.metrics) if each.metric.checks]
        self._checks: Runner | None = None
        if self._live.check_all and self._checked:
            alone = tuple(_checks_alone(spec.metrics[index]) for index in self._checked)
            self._checks = context.runner(replace(spec, metrics=alone))
        self._over_budget = self._has_judge and context.budget.is_reached
        self._done: list[tuple[Event, dict[int, Result], bool]] = []
        self._finished = self._in_progress = 0
        self._judge_answered = False

    @property
    def size(self) -> int:
        """A few rounds of judge calls, so that other workers get their share."""
        if not self._has_judge or self._over_budget or not self._live.sample:
            return _LARGEST_BATCH
        return min(_LARGEST_BATCH, round(4 * self.runner.rows_at_once / self._live.sample))

    async def work_through(self) -> int:
        context, events = self._context, self._context.store.events
        claimed = events.claim(context.monitor.name, context.holder, self.size, context.clock())
        self._in_progress = len(claimed)

        async def score(event: Event) -> None:
            await self._score(event)
            self._in_progress -= 1

        await self.runner.work_through(iter(claimed), len(claimed), score, self._flush)
        return self._finished

    async def _score(self, event: Event) -> None:
        sampled = is_sampled(event.key, self._live.sample)
        if event.failures >= _MOST_FAILURES:
            error = RowError(
                "worker_died", "Workers kept dying on its batch. Look at their memory and at any Python check."
            )
            unjudged = [scorer.unjudged(event.case, error) for scorer in self.runner.scorers] if sampled else []
            self._done.append((event, dict(enumerate(unjudged)), sampled))
            return
        # Past the budget, rows that a check would decide are left out too: counting only them would skew the rate.
        if sampled and not self._over_budget:
            try:
                results = (await self.runner.score(0, event.case)).results
            except BudgetReachedError:
                self._over_budget = True
            else:
                self._keep_or_try_again(event, results)
                return
        checked = (await self._checks.score(0, event.case)).results if self._checks else ()
        self._done.append((event, dict(zip(self._checked, checked, strict=False)), False))

    def _keep_or_try_again(self, event: Event, results: Sequence[Result]) -> None:
        context = self._context
        self._judge_answered |= any(result.calls for result in results)
        if not any(result.error in _PASSING_TROUBLE for result in results):
            self._done.append((event, dict(enumerate(results)), True))
            return
        self.runner.context.check_running()
        if event.failures + 1 >= _MOST_FAILURES:
            self._done.append((event, dict(enumerate(results)), True))
        else:
            again = context.clock() + _FIRST_RETRY_SECONDS * 4**event.failures
            context.store.events.release(context.monitor.name, context.holder, event.number, again)

    def _flush(self) -> None:
        context, monitor = self._context, self._context.monitor
        if self._in_progress and not context.store.events.are_held_by(monitor.name, context.holder):
            self.runner.context.stop(ShuttingDownError("The events were cancelled."))
        if not self._done:
            return
        if self._judge_answered:  # Only then is it known which settings the judge accepts.
            contracts = [scorer.contract().id for scorer in self.runner.scorers]
            if contracts != context.contracts:
                context.contracts = contracts
                context.store.monitors.settle_contracts(monitor.name, monitor.stored.revision, contracts)
        context.report_served()
        self._finished += context.store.events.finish(
            monitor.name, [self._outcome(*each) for each in self._done], list(self._live.export.destinations)
        )
        self._done.clear()

    def _outcome(self, event: Event, results: dict[int, Result], in_full: bool) -> Outcome:
        metrics, kept, tallies = self._context.monitor.metrics, [], []
        over_budget = not in_full and is_sampled(event.key, self._live.sample)
        for index, metric in enumerate(metrics):
            contract, result = self._context.contracts[index], results.get(index)
            counts = in_full or (result is not None and not metric.judge)
            kinds = [("over_budget", "")] if over_budget and not counts else []
            if result is not None:
                kinds += _kinds(result, counts=counts, checked=index in self._checked)
                if counts or _failed_a_check(result):
                    kept.append((replace(result, metric=metric.key, contract=contract), counts))
            tallies += [Tally(metric.key, contract, *kind) for kind in kinds]
        scored = sum(counts for _, counts in kept) == len(metrics)
        return Outcome(event, scored, over_budget, kept, tallies)


def _checks_alone(bound: BoundMetric) -> BoundMetric:
    metric = bound.metric
    if bound.judge is None:
        return bound
    return BoundMetric(Checks(name=metric.name, threshold=metric.threshold, checks=metric.checks), None)


def _failed_a_check(result: Result) -> bool:
    return result.status == "fail" and (result.decided_by or "").startswith("check:")


def _kinds(result: Result, *, counts: bool, checked: bool) -> Iterator[tuple[str, str]]:
    if counts:
        yield result.status, ""
        for criterion in (each for each in result.criteria if not each.is_claim):
            yield "met" if criterion.met else "unmet", criterion.text
        for skipped in result.skipped_criteria:
            yield "lacking" if skipped.cause == "missing_value" else "not_applicable", skipped.text
        if (result.decided_by or "").startswith("judge"):
            yield "judged", ""
    if checked:
        yield "checked", ""
        if _failed_a_check(result):
            yield "failed_check", result.decided_by or ""
