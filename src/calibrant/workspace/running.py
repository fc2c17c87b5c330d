"""Starting, resuming and estimating runs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from calibrant.core.errors import RunStoppedError, UsageError
from calibrant.core.notices import notices
from calibrant.core.summary import Run
from calibrant.runs.bench import Bench
from calibrant.runs.budget import Budget
from calibrant.runs.estimate import Estimate, estimate
from calibrant.runs.executor import Progress, conclude, work_through
from calibrant.runs.job import Job
from calibrant.workspace.contracts import idle_bench
from calibrant.workspace.jobs import Prepared
from calibrant.workspace.workspace import Workspace

INTERRUPTED = "It was interrupted."


@asynccontextmanager
async def working_bench(
    workspace: Workspace, job: Job, origin: str, budget: Budget | None = None
) -> AsyncIterator[Bench]:
    """A bench whose replies are journalled under `origin`, and whose clients are closed afterwards."""
    ledger = workspace.store.ledger
    bench = idle_bench(workspace, job, origin)
    bench.session.budget = budget or (None if job.max_cost is None else Budget(ledger, job.max_cost))
    bench.check_ready()
    try:
        yield bench
    finally:
        await bench.close()


def estimate_run(workspace: Workspace, prepared: Prepared) -> list[Estimate]:
    return asyncio.run(estimate(idle_bench(workspace, prepared.job), prepared.dataset))


def start(workspace: Workspace, prepared: Prepared) -> Run:
    """Store a new run. The application is called again for every row; the judge's stored replies stay free."""
    job = prepared.job
    bench = idle_bench(workspace, job)
    bench.check_ready(keys=job.owner != "workers")
    rows = prepared.dataset.encoded()
    return workspace.store.runs.create(job.name, prepared.fingerprint, job.frozen(), bench.blank_summaries(), rows)


def under_way(workspace: Workspace, prepared: Prepared) -> Run | None:
    """A run of the same job that will give the same results. One that calls an application need not."""
    job, run = prepared.job, workspace.store.runs.latest_with(prepared.fingerprint)
    is_going = run and run.state == "running" and run.definition["owner"] == job.owner
    return run if is_going and not job.connector else None


def unfinished(workspace: Workspace, reference: str | None, prepared: Prepared | None = None) -> Run:
    """The run to resume: the one that is named, or else the latest of the prepared job."""
    runs = workspace.store.runs
    if reference:
        run = runs.get(reference)
        if prepared and run.fingerprint != prepared.fingerprint:
            raise UsageError(
                f"The run {run.id} had other rows, metrics or options. Start a new run, or resume it as it was with "
                f"`calibrant run --resume {run.id}`."
            )
    elif found := runs.latest_with(prepared.fingerprint) if prepared else next(iter(runs.recent(1)), None):
        run = found
    else:
        raise UsageError("There is no stopped run with these rows, metrics and options. Start a new run.")
    if run.state == "done":
        raise UsageError(f"The run {run.id} is finished. Start a new one.")
    return run


def frozen_job(workspace: Workspace, run: Run) -> Job:
    job = Job.thaw(run.definition, workspace.root)
    unscored = workspace.store.runs.pending(run.id, range(run.size))
    has_outputs = job.connector or next(("actual_output" in case.fields for _, case in unscored), True)
    if run.definition.get("calls_a_function") or not has_outputs:
        raise UsageError("This run got its outputs from a Python function. Resume it from that program.")
    return job


def resume(workspace: Workspace, run: Run, job: Job) -> Run:
    """Make the run ready to go on, with the replies that its application has given so far."""
    idle_bench(workspace, job).check_ready(keys=job.owner != "workers")
    workspace.store.runs.reopen(run.id, job.frozen() | {"resumed": True})
    notices.info(f"Resuming run {run.id}: {run.done:,} of {run.size:,} rows are done.")
    return workspace.store.runs.get(run.id)


async def execute(
    workspace: Workspace,
    run: Run,
    job: Job | None = None,
    progress: Progress | None = None,
    budget: Budget | None = None,
) -> Run:
    """Score the run's remaining rows. Without `job`, the run's frozen copy is used. A stop is the run's state."""
    job = job or Job.thaw(run.definition, workspace.root)
    store = workspace.store
    async with working_bench(workspace, job, run.id, budget) as bench:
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
