"""Scoring a monitor's waiting events, a leased batch at a time."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from calibrant.core.errors import BudgetReachedError, RunStoppedError
from calibrant.core.metric import Checks
from calibrant.core.result import Result
from calibrant.runs.bench import Bench
from calibrant.runs.job import Assignment
from calibrant.scoring.grade import gather_all
from calibrant.store.events import Event, Outcome, Tally
from calibrant.workspace.monitoring.monitor import is_sampled
from calibrant.workspace.monitoring.shift import LEASE_SECONDS, Shift, heartbeat

_LARGEST_BATCH = 1000
_PAUSE_SECONDS = 30
_PASSING_TROUBLE = ("rate_limited", "server_error", "unreachable", "timeout")
_MOST_FAILURES = 5
_FIRST_RETRY_SECONDS = 15
_LONGEST_WITHOUT_YIELDING = 0.05


async def score_waiting(shift: Shift, until: float) -> int:
    """Take events until none is free or the monotonic clock reaches `until`. Gives how many were finished."""
    monitor, events = shift.monitor, shift.store.events
    finished = 0
    while not finished or time.monotonic() < until:
        batch = _Batch(shift, until)
        now = shift.clock()
        claimed = events.claim(monitor.name, shift.holder, batch.size, now, now + LEASE_SECONDS)
        finished += await batch.work_through(claimed)
        stopped = batch.bench.session.stopped
        if stopped and not isinstance(stopped, BudgetReachedError):
            shift.store.monitors.note_problem(monitor.name, str(stopped), paused_until=shift.clock() + _PAUSE_SECONDS)
            return finished
        if len(claimed) < batch.size or not finished:
            break
    if finished and monitor.stored.problem:
        shift.store.monitors.note_problem(monitor.name, "")
    return finished


class _Batch:
    def __init__(self, shift: Shift, until: float) -> None:
        self._shift = shift
        self._until = until
        self._live = shift.monitor.live
        job = shift.job
        self.bench = shift.bench(job)
        self._has_judge = any(each.judge for each in job.assignments)
        self._checked = [index for index, each in enumerate(job.assignments) if each.metric.checks]
        self._checks: Bench | None = None
        if self._live.check_all and self._checked:
            alone = tuple(_checks_alone(job.assignments[index]) for index in self._checked)
            self._checks = shift.bench(replace(job, assignments=alone))
        self._over_budget = self._has_judge and shift.budget.is_reached
        self._held: set[int] = set()
        self._done: list[tuple[Event, dict[int, Result], bool]] = []
        self._finished = 0
        self._judge_answered = False
        self._yielded_at = time.monotonic()

    @property
    def size(self) -> int:
        """A few rounds of judge calls, so that other workers get their share."""
        if not self._has_judge or self._over_budget or not self._live.sample:
            return _LARGEST_BATCH
        return min(_LARGEST_BATCH, round(4 * self.bench.rows_at_once / self._live.sample))

    async def work_through(self, claimed: Sequence[Event]) -> int:
        self._held = {event.number for event in claimed}
        waiting = iter(claimed)
        try:
            async with heartbeat(self._flush_and_renew):
                await gather_all(lambda _: self._take(waiting), range(min(self.bench.rows_at_once, len(claimed))))
        finally:
            self._flush()
            self._shift.store.events.release(list(self._held), self._shift.holder)
        return self._finished

    async def _take(self, waiting: Iterator[Event]) -> None:
        for event in waiting:
            try:
                await self._score(event)
            except RunStoppedError as reason:
                self.bench.session.stop(reason)
                return
            now = time.monotonic()
            if now >= self._until:
                return
            if now - self._yielded_at > _LONGEST_WITHOUT_YIELDING:  # Checks never yield, and the lease needs a turn.
                self._yielded_at = now
                await asyncio.sleep(0)

    async def _score(self, event: Event) -> None:
        sampled = is_sampled(event.key, self._live.sample)
        # Past the budget, rows that a check would decide are left out too: counting only them would skew the rate.
        if sampled and not self._over_budget:
            try:
                results = (await self.bench.score(0, event.case)).results
            except BudgetReachedError:
                self._over_budget = True
            else:
                self._keep_or_try_again(event, results)
                return
        checked = (await self._checks.score(0, event.case)).results if self._checks else ()
        self._done.append((event, dict(zip(self._checked, checked, strict=False)), False))

    def _keep_or_try_again(self, event: Event, results: Sequence[Result]) -> None:
        shift = self._shift
        self._judge_answered |= any(result.calls for result in results)
        if not any(result.error in _PASSING_TROUBLE for result in results):
            self._done.append((event, dict(enumerate(results)), True))
            return
        self.bench.session.check_running()
        if event.failures + 1 >= _MOST_FAILURES:
            self._done.append((event, dict(enumerate(results)), True))
        else:
            self._held.remove(event.number)
            again = shift.clock() + _FIRST_RETRY_SECONDS * 4**event.failures
            shift.store.events.release([event.number], shift.holder, free_at=again, failed=True)

    def _flush_and_renew(self) -> None:
        self._flush()
        self._shift.store.events.renew(list(self._held), self._shift.holder, self._shift.clock() + LEASE_SECONDS)

    def _flush(self) -> None:
        shift, monitor = self._shift, self._shift.monitor
        if not self._done:
            return
        if self._judge_answered:  # Only then is it known which settings the judge accepts.
            contracts = [scorer.contract().id for scorer in self.bench.scorers]
            if contracts != shift.contracts:
                shift.contracts = contracts
                shift.store.monitors.settle_contracts(monitor.name, monitor.stored.revision, contracts)
        shift.report_served()
        self._finished += shift.store.events.finish(monitor.name, [self._outcome(*each) for each in self._done])
        self._held -= {event.number for event, _, _ in self._done}
        self._done.clear()

    def _outcome(self, event: Event, results: dict[int, Result], in_full: bool) -> Outcome:
        metrics, kept, tallies = self._shift.monitor.metrics, [], []
        over_budget = not in_full and is_sampled(event.key, self._live.sample)
        for index, metric in enumerate(metrics):
            contract, result = self._shift.contracts[index], results.get(index)
            counts = in_full or (result is not None and not metric.judge)
            kinds = [("over_budget", "")] if over_budget and not counts else []
            if result is not None:
                kinds += _kinds(result, counts=counts, checked=index in self._checked)
                if counts or _failed_a_check(result):
                    kept.append((replace(result, metric=metric.key, contract=contract), counts))
            tallies += [Tally(metric.key, contract, *kind) for kind in kinds]
        scored = sum(counts for _, counts in kept) == len(metrics)
        return Outcome(event, scored, over_budget, kept, tallies)


def _checks_alone(assignment: Assignment) -> Assignment:
    metric = assignment.metric
    if assignment.judge is None:
        return assignment
    return Assignment(Checks(name=metric.name, threshold=metric.threshold, checks=metric.checks), None)


def _failed_a_check(result: Result) -> bool:
    return result.status == "fail" and (result.decided_by or "").startswith("check:")


def _kinds(result: Result, *, counts: bool, checked: bool) -> Iterator[tuple[str, str]]:
    if counts:
        yield result.status, ""
        for criterion in result.criteria:
            yield "met" if criterion.met else "unmet", criterion.text
        for skipped in result.skipped_criteria:
            yield "lacking" if skipped.cause == "missing_value" else "not_applicable", skipped.text
        if (result.decided_by or "").startswith("judge"):
            yield "judged", ""
    if checked:
        yield "checked", ""
        if _failed_a_check(result):
            yield "failed_check", result.decided_by or ""
