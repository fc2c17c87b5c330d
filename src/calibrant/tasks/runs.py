"""A run in the workers' hands. Each step looks only at the store, so any worker can take it up after another died."""

import asyncio
import socket
import time
from dataclasses import dataclass

from calibrant.core.errors import CalibrantError, RunStoppedError, for_visitors
from calibrant.core.notices import notices
from calibrant.core.summary import Run
from calibrant.models.budget import Budget
from calibrant.project.workspace import Workspace
from calibrant.runs.lifecycle import CANCELLED, conclude, keep_one_contract, score_rows
from calibrant.runs.runner import Runner, ShuttingDownError
from calibrant.runs.spec import RunSpec
from calibrant.store.database import StoreUnreachableError
from calibrant.store.tasks import DEAD_AFTER_SECONDS

_FIRST_ROWS = 4
_FEWEST_ROWS, _USUAL_ROWS, _UNJUDGED_ROWS = 24, 64, 1000
_IDLE_SECONDS = 30.0


@dataclass
class _OpenRunner:
    runner: Runner
    users: int = 0
    used_at: float = 0.0


class RunBatches:
    def __init__(self, workspace: Workspace, worker: str) -> None:
        self._workspace = workspace
        self._worker = worker
        self._kept: dict[tuple[str | None, bool], _OpenRunner] = {}
        """A runner outlives a batch, and with it the connections and what the limiters learned."""

    def going(self, run_id: str, task: str) -> Run | None:
        """The run, while this task should score it."""
        runs = self._workspace.store.runs
        run = runs.get(run_id) if (run_id, task) in runs.with_the_workers() else None
        return run if run and run.state == "running" else None

    async def plan(self, run_id: str, task: str) -> list[tuple[int, int]]:
        """The batches to score next. One worker scores the first rows alone, to find out what each model accepts."""
        store = self._workspace.store
        if not (run := self.going(run_id, task)):
            return []
        if not self._workspace.database_url:
            return store.runs.unscored_batches(run_id, run.size)
        if run.capabilities is None:
            return store.runs.unscored_batches(run_id, _FIRST_ROWS, most=1)
        # A worker holds several batches. They should fill its calls in flight, and leave the rest to others.
        size = max(
            (each or _USUAL_ROWS for each in store.workers.scoring_runs(DEAD_AFTER_SECONDS)), default=_USUAL_ROWS
        )
        waits = run.capabilities or run.definition["connector"] or run.variants
        return store.runs.unscored_batches(run_id, max(size, _FEWEST_ROWS) if waits else _UNJUDGED_ROWS)

    async def score(self, run_id: str, task: str, first: int, past: int) -> None:
        """A fault stops the run and says why. It never stops the worker."""
        where = f"The worker on {socket.gethostname()}"
        try:
            if run := self.going(run_id, task):
                await self._score(run, range(first, past))
            return
        except (ShuttingDownError, StoreUnreachableError):
            return
        except RunStoppedError as reason:
            because = str(reason)
        except CalibrantError as error:
            because = f"{where} cannot do it. {for_visitors(error).worded({})}"
        except Exception as error:  # noqa: BLE001 - the run reports it, and the other runs go on
            notices.exception("A fault in Calibrant: %r", error)
            because = f"{where} failed with {error!r}."
        self._workspace.store.runs.stop(run_id, because)

    async def conclude(self, run_id: str, task: str) -> None:
        runs = self._workspace.store.runs
        if (run_id, task) in runs.with_the_workers():
            run = await asyncio.to_thread(conclude, self._workspace, run_id, runs.get(run_id).message or CANCELLED)
            notices.info("Run %s: %s of %s rows scored. %s", run.id, f"{run.done:,}", f"{run.size:,}", run.message)

    async def close_idle(self) -> None:
        long_ago = time.monotonic() - _IDLE_SECONDS
        idle = [key for key, kept in self._kept.items() if not kept.users and kept.used_at < long_ago]
        for kept in [self._kept.pop(key) for key in idle]:
            await kept.runner.aclose()

    async def _score(self, run: Run, rows: range) -> None:
        is_first, capabilities = run.capabilities is None, None
        if (run.task, is_first) not in self._kept:
            self._kept[run.task, is_first] = _OpenRunner(self._runner(run))
        kept = self._kept[run.task, is_first]
        runner = kept.runner
        kept.users += 1
        try:
            if is_first and runner.spec.pinned:
                await runner.probe()
            await score_rows(self._workspace, runner, run.id, rows)
            if is_first and run.done + len(rows) < run.size:
                if runner.capabilities is None:
                    await runner.probe(settle=True)
                capabilities = [client.model.capabilities for client in runner.clients]
        finally:
            kept.users, kept.used_at = kept.users - 1, time.monotonic()
            if is_first:
                self._workspace.store.runs.settle(run.id, runner.blank_summaries(), capabilities)

    def _runner(self, run: Run) -> Runner:
        spec, ledger = RunSpec.thaw(run.definition, self._workspace.root), self._workspace.store.ledger
        cap = spec.config.max_cost
        budget = None if cap is None else Budget(ledger, cap, lambda: str(run.task), holder=self._worker)
        runner = Runner.ready(self._workspace, spec, run.id, budget)
        if run.capabilities is None:
            keep_one_contract(self._workspace, run, runner.blank_summaries())
        else:
            runner.adopt(run.capabilities)
            if [each.contract for each in runner.blank_summaries()] != [each.contract for each in run.summaries]:
                raise RunStoppedError(
                    "It would score under another contract than the run's. Give all workers one release."
                )
        return runner
