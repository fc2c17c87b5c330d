"""Handing runs to the workers, and waiting for them."""

import asyncio
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from calibrant.core.errors import UsageError
from calibrant.core.notices import notices
from calibrant.core.summary import Run
from calibrant.runs.executor import Progress
from calibrant.runs.job import Job
from calibrant.store.database import NEEDS_EXTRA, StoreUnreachableError
from calibrant.workspace.contracts import idle_bench
from calibrant.workspace.jobs import Prepared
from calibrant.workspace.running import start, under_way
from calibrant.workspace.workspace import DATABASE_VARIABLE, Workspace

if TYPE_CHECKING:
    from calibrant.store.handovers import Handovers
    from calibrant.store.queue import Queue

DEAD_AFTER_SECONDS = 15.0
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Dispatch:
    queue: "Queue"
    handovers: "Handovers"


def open_dispatch(workspace: Workspace) -> Dispatch:
    """The parts of the store that only workers need. The first use creates the queue's tables."""
    if not workspace.database_url:
        raise UsageError(
            f"Workers need PostgreSQL. Set {DATABASE_VARIABLE} to postgresql://USER:PASSWORD@HOST/DATABASE. "
            "With SQLite, `calibrant run` and `calibrant serve` do the work themselves."
        )
    try:
        from calibrant.store.handovers import Handovers
        from calibrant.store.queue import Queue
    except ImportError:
        raise UsageError(NEEDS_EXTRA) from None
    queue = Queue(workspace.store.database)
    return Dispatch(queue, Handovers(workspace.store.database, queue))


def submit(workspace: Workspace, prepared: Prepared) -> Run:
    open_dispatch(workspace)  # Refuse before a run is stored that nobody could work on.
    run = under_way(workspace, prepared) or start(workspace, prepared)
    hand_over(workspace, run, prepared.job)
    return run


def hand_over(workspace: Workspace, run: Run, job: Job | None = None) -> None:
    """Give a started or reopened run to the workers. One that they have already is left to them."""
    bench = idle_bench(workspace, job or Job.thaw(run.definition, workspace.root))
    open_dispatch(workspace).handovers.open(run.id, bench.blank_summaries())


async def await_workers(workspace: Workspace, run: Run, progress: Progress | None = None) -> Run:
    """Wait until the run ends, through restarts of the database. Cancelling the wait cancels the run."""
    runs, queue = workspace.store.runs, open_dispatch(workspace).queue
    trouble, moved_at = "", 0.0
    try:
        while run.state in ("running", "cancelling"):
            before, done = trouble, run.done
            try:
                run = runs.get(run.id)
                moved_at = time.monotonic() if run.done > done else moved_at
                idle = time.monotonic() - moved_at > DEAD_AFTER_SECONDS
                unmanned = idle and not queue.living_workers(DEAD_AFTER_SECONDS)
                trouble = "No worker is running. Start one with `calibrant worker`. Waiting." if unmanned else ""
            except StoreUnreachableError:
                trouble = f"The store at {workspace.store.database.name} does not answer. Waiting for it."
            if trouble and trouble != before:
                notices.warning(trouble)
            if progress:
                progress(run.done)
            await asyncio.sleep(_POLL_SECONDS)
    except asyncio.CancelledError:
        runs.cancel(run.id)
        raise
    return run
