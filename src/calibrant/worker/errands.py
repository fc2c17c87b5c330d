"""What a worker does with an errand: score a batch of rows, or steer the run that they belong to.

Steering looks only at the state that the store is in, so any worker can take it up after another has died.
"""

import asyncio
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from calibrant.core.errors import CalibrantError, RunStoppedError, for_visitors
from calibrant.core.notices import notices
from calibrant.core.summary import Run
from calibrant.runs.bench import Bench
from calibrant.runs.executor import CANCELLED, count_up, work_through
from calibrant.runs.judge import JournalledJudge
from calibrant.store.database import StoreUnreachableError
from calibrant.store.handovers import Handover
from calibrant.store.queue import Errand
from calibrant.store.store import Store
from calibrant.worker.benches import Benches, LeavingError
from calibrant.workspace.queueing import Dispatch

BATCH_ROWS = 40
_SETTLING_ROWS = 4
_STEERING_SECONDS = 0.25
_MOST_DEATHS = 4


@dataclass(frozen=True)
class Sequel:
    """What takes a finished errand's place in the queue."""

    errands: Sequence[Errand] = ()
    delay: float = 0.0


class Errands:
    def __init__(self, store: Store, dispatch: Dispatch, benches: Benches) -> None:
        self._store = store
        self._queue = dispatch.queue
        self._handovers = dispatch.handovers
        self._benches = benches

    async def do(self, errand: Errand) -> Sequel:
        """A fault stops the errand's run and says why. It never stops the worker."""
        try:
            return await self._attempt(errand)
        except (LeavingError, StoreUnreachableError):
            return Sequel([errand])
        except RunStoppedError as reason:
            because = str(reason)
        except CalibrantError as error:
            because = f"The worker on {socket.gethostname()} cannot do it. {for_visitors(error)}"
        except Exception as error:  # noqa: BLE001 - the run reports it, and the other runs go on
            notices.exception("A fault in Calibrant: %r", error)
            because = f"The worker on {socket.gethostname()} failed with {error!r}. Run the command again to go on."
        self._handovers.stop(errand.handover_id, because)
        return Sequel() if errand.rows else Sequel([errand], _STEERING_SECONDS)

    async def _attempt(self, errand: Errand) -> Sequel:
        if errand.deaths >= _MOST_DEATHS:
            work = f"rows {errand.rows.start + 1} to {errand.rows.stop}" if errand.rows else "its first rows"
            self._handovers.stop(
                errand.handover_id,
                f"{errand.deaths} workers died while scoring {work}. Look at their memory and at any Python check.",
            )
        handover = self._handovers.get(errand.handover_id)
        if handover is None:
            return Sequel()
        run = self._store.runs.get(handover.run_id)
        stopping = bool(handover.stopped_because) or run.state != "running"
        if errand.rows is None:
            return await self._steer(errand, handover, run, stopping=stopping)
        if not stopping:
            with self._benches.using(handover, run) as bench:
                await work_through(bench, self._store.runs, run.id, errand.rows)
        return Sequel()

    async def _steer(self, errand: Errand, handover: Handover, run: Run, *, stopping: bool) -> Sequel:
        if stopping:
            self._queue.drop_waiting_batches(handover.id)
        if self._queue.has_batches(handover.id):
            return Sequel([errand], _STEERING_SECONDS)
        if not stopping and handover.dialects is None:
            await self._settle(handover, run)
            return Sequel([errand])
        if not stopping and (batches := self._handovers.unscored_batches(run.id, BATCH_ROWS)):
            return Sequel([errand, *(Errand(handover.id, rows) for rows in batches)])
        # The last batch may have stopped the run since this errand read it.
        because = (self._handovers.get(handover.id) or handover).stopped_because or CANCELLED
        store = self._store
        run = await asyncio.to_thread(count_up, handover.summaries, store.runs, store.replies, run.id, because)
        self._handovers.close(handover)
        notices.info("Run %s: %s of %s rows scored. %s", run.id, f"{run.done:,}", f"{run.size:,}", run.message)
        return Sequel()

    async def _settle(self, handover: Handover, run: Run) -> None:
        """Score the first rows alone, to find out for all workers what each model accepts."""
        with self._benches.using(handover, run) as bench:
            dialects = None
            try:
                if bench.job.pinned:
                    await bench.probe()
                for rows in self._handovers.unscored_batches(run.id, _SETTLING_ROWS, most=1):
                    await work_through(bench, self._store.runs, run.id, rows)
                if not _is_settled(bench) and self._store.runs.get(run.id).done < run.size:
                    await bench.probe(settle=True)
                dialects = [channel.model.dialect for channel in bench.channels]
            finally:
                self._handovers.settle(handover.id, bench.blank_summaries(), dialects)


def _is_settled(bench: Bench) -> bool:
    """Whether every model has been asked. Checks, or a cheaper judge, may have decided the first rows."""
    for scorer in bench.scorers:
        for request in scorer.probe_requests():
            assert isinstance(request.judge, JournalledJudge)
            channel, wants = request.judge.channel, request.inquiry.wants
            if not channel.pin and wants != "explanations" and wants not in {shape[0] for shape in channel.settled}:
                return False
    return all(channel.settled or channel.pin for channel in bench.channels)
