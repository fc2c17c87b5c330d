"""Starting, resuming and estimating runs."""

import asyncio
import shutil
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from calibrant.core.errors import RunStoppedError
from calibrant.core.notices import notices
from calibrant.core.summary import Run
from calibrant.runs.bench import Bench
from calibrant.runs.budget import Budget
from calibrant.runs.channels import Channels
from calibrant.runs.estimate import Estimate, estimate
from calibrant.runs.executor import Progress, conclude, work_through
from calibrant.runs.job import Job
from calibrant.runs.journal import Journal
from calibrant.runs.session import Session
from calibrant.runs.shared import share_rate_limits
from calibrant.workspace.jobs import Prepared
from calibrant.workspace.workspace import Workspace

INTERRUPTED = "It was interrupted."
_RESUME_APPLICATION_WITHIN_SECONDS = 3600


def idle_bench(workspace: Workspace, job: Job, origin: str = "") -> Bench:
    """A bench that has sent nothing: enough for contracts and estimates. It creates no store."""
    replies = workspace.store.replies if workspace.has_store else None
    # A fresh run also finds out afresh what the model accepts.
    channels = Channels(None if job.fresh else replies, concurrency=job.concurrency, pinned=job.pinned)
    budget = None if job.max_cost is None else Budget(job.max_cost)
    bench = Bench(job, channels, Session(Journal(replies, origin), budget=budget, fresh=job.fresh))
    if workspace.database_url:
        share_rate_limits(bench, workspace.store.turns)
    return bench


@asynccontextmanager
async def working_bench(workspace: Workspace, job: Job, origin: str) -> AsyncIterator[Bench]:
    """A bench whose replies are journalled under `origin`, and whose clients are closed afterwards."""
    _ = workspace.store
    bench = idle_bench(workspace, job, origin)
    bench.check_ready()
    try:
        yield bench
    finally:
        await bench.close()


def estimate_run(workspace: Workspace, prepared: Prepared) -> list[Estimate]:
    return estimate(idle_bench(workspace, prepared.job), prepared.dataset)


def start(workspace: Workspace, prepared: Prepared) -> Run:
    """Store a new run, or reopen the same job's unfinished one."""
    job, runs = prepared.job, workspace.store.runs
    bench = idle_bench(workspace, job)
    bench.check_ready(keys=job.owner != "workers")
    fingerprint = fingerprint_of(workspace, prepared)
    earlier = runs.latest_with(fingerprint)
    if earlier and _can_resume(earlier, job):
        runs.reopen(earlier.id, job.frozen())
        reused = ", and the application's replies so far are reused" if job.connector else ""
        way_out = "" if job.fresh else " --fresh starts over."
        notices.info(f"Resuming run {earlier.id}: {earlier.done:,} of {earlier.size:,} rows are done{reused}.{way_out}")
        return runs.get(earlier.id)
    return runs.create(job.name, fingerprint, job.frozen(), bench.blank_summaries(), prepared.dataset.encoded())


def fingerprint_of(workspace: Workspace, prepared: Prepared) -> str:
    """A run with a connector belongs to one commit, so that a store cached in CI cannot answer for the next."""
    commit = ""
    if prepared.job.connector and shutil.which("git"):
        asked = subprocess.run(["git", "rev-parse", "HEAD"], cwd=workspace.root, capture_output=True, check=False)
        commit = asked.stdout.decode()
    return prepared.job.fingerprint(prepared.dataset.digest + commit)


def _can_resume(earlier: Run, job: Job) -> bool:
    """Resuming keeps the application's earlier outputs, which is right only while it is unlikely to have changed."""
    if earlier.state == "done" or job.function:
        return False
    recent = time.time() - earlier.updated_at < _RESUME_APPLICATION_WITHIN_SECONDS
    return not job.connector or (recent and (earlier.done > 0 or earlier.state != "stopped"))


async def execute(workspace: Workspace, run: Run, job: Job | None = None, progress: Progress | None = None) -> Run:
    """Score the run's remaining rows. Without `job`, the run's frozen copy is used. A stop is the run's state."""
    job = job or Job.thaw(run.definition, workspace.root)
    store = workspace.store
    async with working_bench(workspace, job, run.id) as bench:
        stopped_because = ""
        try:
            if job.pinned:
                await bench.probe()
            await work_through(bench, store.runs, run.id, range(run.size), progress)
        except RunStoppedError as reason:
            stopped_because = str(reason)
        except asyncio.CancelledError:
            conclude(bench, store.runs, store.replies, run.id, INTERRUPTED)
            raise
        return conclude(bench, store.runs, store.replies, run.id, stopped_because)


async def run_prepared(workspace: Workspace, prepared: Prepared, progress: Progress | None = None) -> Run:
    return await execute(workspace, start(workspace, prepared), prepared.job, progress)
