"""A stored run's life: starting, scoring, stopping, resuming and concluding."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from calibrant.core.case import Case
from calibrant.core.errors import RunStoppedError, UsageError, remedy
from calibrant.core.notices import notices
from calibrant.core.summary import MetricSummary, Run
from calibrant.models.budget import Budget
from calibrant.project.workspace import Workspace
from calibrant.runs.baselines import is_results_file, load_baseline
from calibrant.runs.comparison import Baseline
from calibrant.runs.history import counted, get_run
from calibrant.runs.preparing import PreparedRun
from calibrant.runs.runner import Runner
from calibrant.runs.spec import RunSpec
from calibrant.store.runs import ScoredRow
from calibrant.store.tasks import DEAD_AFTER_SECONDS

Progress = Callable[[int], None]
"""Told how many of the run's rows are done. It may raise `RunStoppedError`."""

CANCELLED = "It was cancelled."
_FROM_PYTHON = "This run got its outputs from a Python function. Resume it from that program."
_FLUSH_ROWS = 500


def start(workspace: Workspace, prepared: PreparedRun, *, background: bool = False) -> Run:
    """Store a new run, or with the config's `resume`, reopen a stopped one.

    A new run calls the application again for every row; the judge's stored replies stay free. One in the
    `background` is left to the workers.
    """
    spec, runs = prepared.spec, workspace.store.runs
    if wanted := spec.config.resume:
        stopped = _unfinished(workspace, None if wanted is True else wanted, prepared)
        return resume(workspace, stopped, spec, prepared.baseline, background=background)
    # An application may answer otherwise the second time, so only a run without one is joined.
    same = runs.latest_with(prepared.fingerprint) if background and not (spec.connectors or prepared.baseline) else None
    if same and same.task and same.state == "running":
        return same
    blank, task = _checked(workspace, spec, background=background)
    run = runs.create(spec.name, prepared.fingerprint, spec.frozen(), blank, prepared.dataset.encoded(), task)
    return _compared_with(workspace, run, prepared.baseline)


def _unfinished(workspace: Workspace, reference: str | None, prepared: PreparedRun | None = None) -> Run:
    """The run to resume: the one that is named, or else the latest of the prepared spec."""
    runs = workspace.store.runs
    if reference:
        run = runs.get(reference)
        if prepared and run.fingerprint != prepared.fingerprint:
            raise UsageError(
                f"The run {run.id} had other rows, metrics or options.", remedy("resume_as_it_was", run=run.id)
            )
    elif found := runs.latest_with(prepared.fingerprint) if prepared else next(iter(runs.recent(1)), None):
        run = found
    else:
        raise UsageError("There is no stopped run with these rows, metrics and options. Start a new run.")
    return run


def resume_stored(workspace: Workspace, reference: str, *, background: bool, **changes: Any) -> tuple[Run, RunSpec]:
    """Resume a run as it was, but for those changes to its config."""
    run = _unfinished(workspace, reference)
    if run.definition.get("calls_a_function"):
        raise UsageError(_FROM_PYTHON)
    spec = RunSpec.thaw(run.definition, workspace.root).configured(**changes)
    unscored = workspace.store.runs.pending(run.id, range(run.size))
    if not spec.sources and not next(("actual_output" in case.fields for _, case in unscored), True):
        raise UsageError(_FROM_PYTHON)
    baseline = load_baseline(workspace, spec.config.baseline) if spec.config.baseline else None
    return resume(workspace, run, spec, baseline, background=background), spec


def resume(
    workspace: Workspace, run: Run, spec: RunSpec, baseline: Baseline | None = None, *, background: bool = False
) -> Run:
    """Make the run ready to go on, with the replies that its application has given so far."""
    if run.state == "done":
        raise UsageError(f"The run {run.id} is finished. Start a new one.")
    if (
        isinstance(reference := spec.config.baseline, str)
        and not is_results_file(reference)
        and get_run(workspace, reference).id == run.id
    ):
        raise UsageError("A run cannot be its own baseline. Name an earlier run or a results file.")
    is_held = run.is_active and run.task and (background or workspace.store.workers.scoring_runs(DEAD_AFTER_SECONDS))
    if background and run.is_active and not (run.task or run.is_abandoned):
        raise UsageError(f"A command is working on the run {run.id}. Wait for it, or cancel it first.")
    if not is_held:
        blank, task = _checked(workspace, spec, background=background)
        keep_one_contract(workspace, run, blank)
        workspace.store.runs.reopen(run.id, spec.frozen(), blank, task)
        notices.info(f"Resuming run {run.id}: {get_run(workspace, run.id).done:,} of {run.size:,} rows are done.")
    elif run.state == "cancelling":
        raise UsageError(f"The run {run.id} is still stopping. Resume it in a moment.")
    elif not background or spec.config.max_cost not in (None, run.definition["max_cost"]):
        raise UsageError(f"A worker has the run {run.id}. Wait for it, or cancel it first.")
    return _compared_with(workspace, run, baseline)


def keep_one_contract(workspace: Workspace, run: Run, blank: Sequence[MetricSummary]) -> None:
    """Rows that were scored under another contract are scored again. Stored replies stay free."""
    if [each.contract for each in blank] != [each.contract for each in run.summaries]:
        workspace.store.runs.discard_results(run.id)


def _checked(workspace: Workspace, spec: RunSpec, *, background: bool) -> tuple[list[MetricSummary], str | None]:
    """The run's blank summaries, and the id of its task if it has one. Another machine's workers may hold the keys."""
    runner = Runner(workspace, spec)
    runner.check_ready(keys=not (background and workspace.database_url))
    return runner.blank_summaries(), secrets.token_hex(8) if background else None


def _compared_with(workspace: Workspace, run: Run, baseline: Baseline | None) -> Run:
    if baseline is not None:
        workspace.store.runs.set_baseline(run.id, [vars(each) for each in baseline])
    return workspace.store.runs.get(run.id)


async def execute(
    workspace: Workspace, run: Run, spec: RunSpec, progress: Progress | None = None, budget: Budget | None = None
) -> Run:
    """Score the run's remaining rows in this process. A stop is the run's state."""
    async with aclosing(Runner.ready(workspace, spec, run.id, budget)) as runner:
        stopped_because = "It was interrupted."
        try:
            if spec.pinned:
                await runner.probe()
            await score_rows(workspace, runner, run.id, range(run.size), progress)
        except RunStoppedError as reason:
            stopped_because = str(reason)
        except asyncio.CancelledError:
            conclude(workspace, run.id, stopped_because, runner.blank_summaries())
            raise
        return conclude(workspace, run.id, stopped_because, runner.blank_summaries())


async def score_rows(
    workspace: Workspace, runner: Runner, run_id: str, positions: range, progress: Progress | None = None
) -> None:
    """Score the rows among `positions` that have no results. Raises `RunStoppedError` if the run stops."""
    runs, scored = workspace.store.runs, list[ScoredRow]()

    async def score(row: tuple[int, Case]) -> None:
        scored.append(await runner.score(*row))
        if len(scored) >= _FLUSH_ROWS:
            flush()

    def flush() -> None:
        # Results can wait in memory: after a crash, the journal gives them again at no cost.
        state, done = runs.record(run_id, scored)
        scored.clear()
        try:
            if state != "running":
                raise RunStoppedError(CANCELLED)
            if progress:
                progress(done)
        except RunStoppedError as reason:
            runner.context.stop(reason)

    await runner.work_through(runs.pending(run_id, positions), len(positions), score, flush)
    runner.context.check_running()


def conclude(workspace: Workspace, run_id: str, because: str, blank: Sequence[MetricSummary] | None = None) -> Run:
    """Count the run's results into `blank` summaries, by default its own. `because` counts if rows are left."""
    store = workspace.store
    run = store.runs.get(run_id)
    summaries = counted(workspace, replace(run, message=because, summaries=tuple(blank or run.summaries)))
    store.runs.close(run_id, summaries, because if run.done < run.size else "")
    return store.runs.get(run_id)
