"""A worker's bench for each run. It outlives a batch, and with it the clients and what the limiters learned."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from calibrant.core.errors import RunStoppedError
from calibrant.core.summary import Run
from calibrant.runs.bench import Bench
from calibrant.runs.budget import Budget
from calibrant.runs.job import Job
from calibrant.runs.judge import JournalledJudge, shape_of
from calibrant.runs.shared import services
from calibrant.store.handovers import Handover
from calibrant.worker.places import Places
from calibrant.workspace.contracts import idle_bench
from calibrant.workspace.workspace import Workspace

_IDLE_SECONDS = 30.0


class LeavingError(RunStoppedError):
    """This worker is shutting down. The run goes on without it."""


@dataclass
class _Kept:
    bench: Bench
    users: int = 0
    used_at: float = 0.0


class Benches:
    def __init__(self, workspace: Workspace, worker_id: int, places: Places) -> None:
        self._workspace = workspace
        self._worker_id = worker_id
        self._places = places
        self._kept: dict[tuple[object, ...], _Kept] = {}
        self._leaving = False

    @contextmanager
    def using(self, handover: Handover, run: Run) -> Iterator[Bench]:
        # Running the command again while the workers have the run may change the last two.
        key = (handover.id, handover.dialects is None, run.definition["max_cost"], run.definition["concurrency"])
        if key not in self._kept:
            self._kept[key] = _Kept(self._build(handover, run))
        kept = self._kept[key]
        kept.users += 1
        try:
            if self._leaving:
                raise LeavingError
            yield kept.bench
        finally:
            kept.users -= 1
            kept.used_at = time.monotonic()

    def leave(self) -> None:
        """Start no more calls. Those in flight finish, and their replies are kept."""
        self._leaving = True
        for kept in self._kept.values():
            kept.bench.session.stop(LeavingError())

    async def close_idle(self, seconds: float = _IDLE_SECONDS) -> None:
        now = time.monotonic()
        idle = [key for key, kept in self._kept.items() if not kept.users and now - kept.used_at >= seconds]
        for kept in [self._kept.pop(key) for key in idle]:
            await kept.bench.close()

    def _build(self, handover: Handover, run: Run) -> Bench:
        job = Job.thaw(run.definition, self._workspace.root)
        job = replace(job, concurrency=min(filter(None, (job.concurrency, self._places.most)), default=None))
        bench = idle_bench(self._workspace, job, run.id)
        bench.check_ready()
        for service, limiter, _ in services(bench):
            self._places.share(service, limiter)
        if job.max_cost is not None:
            ledger = self._workspace.store.ledger
            bench.session.budget = Budget(ledger, job.max_cost, lambda: handover.id, holder=str(self._worker_id))
        if handover.dialects is not None:
            _adopt(bench, handover)
        return bench


def _adopt(bench: Bench, handover: Handover) -> None:
    """Ask exactly as the worker that settled the run did, and never adapt: a run has one contract."""
    for channel, dialect in zip(bench.channels, handover.dialects or (), strict=True):
        channel.model.dialect = dict(dialect)
    for scorer in bench.scorers:
        for request in scorer.probe_requests():
            assert isinstance(request.judge, JournalledJudge)
            request.judge.channel.settled[shape_of(request.inquiry)] = request.inquiry
    if [each.contract for each in bench.blank_summaries()] != [each.contract for each in handover.summaries]:
        raise RunStoppedError("It would score under another contract than the run's. Give all workers one release.")
