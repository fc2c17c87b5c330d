"""`run`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from calibrant.cli import options as shared
from calibrant.core.errors import UsageError

if TYPE_CHECKING:
    from calibrant.core.summary import Run
    from calibrant.files.reports.run import RunReport
    from calibrant.runs.job import Job
    from calibrant.workspace.jobs import Prepared, RunOptions
    from calibrant.workspace.workspace import Workspace

commands = typer.Typer()

_LATEST = ""


class _RunCommand(TyperCommand):
    """Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        pairs = pairwise([*args, "-"])
        return super().parse_args(
            ctx, [f"{each}={_LATEST}" if each == "--resume" and after[:1] == "-" else each for each, after in pairs]
        )


@commands.command(cls=_RunCommand)
def run(
    target: Annotated[
        str | None, typer.Argument(metavar="PLAN|METRIC", help="By file stem or path. A metric needs --data.")
    ] = None,
    data: shared.Data = None,
    judge: shared.Judge = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
    by: shared.By = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="A run's id or a results file. A real regression misses the gate.")
    ] = None,
    min_pass_rate: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="SHARE", help="Replaces the gate's minimums.")
    ] = None,
    locked: Annotated[bool, typer.Option("--locked", help="Refuse if anything differs from calibrant.lock.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Estimate requests, tokens and cost. No call is made.")
    ] = False,
    resume: Annotated[
        str | None,
        typer.Option(
            metavar="[RUN]",
            help="Go on with a stopped run, and keep its application's replies. By default, the latest.",
        ),
    ] = None,
    max_cost: shared.MaxCost = None,
    fresh: shared.Fresh = False,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N rows.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a metric's key. Repeatable.")
    ] = None,
    explain: Annotated[
        Literal["failing", "all", "none"],
        typer.Option(help="Which rows get an explanation where that takes an extra call."),
    ] = "failing",
    concurrency: shared.Concurrency = None,
    queue: Annotated[
        bool, typer.Option("--queue", help="Hand the rows to workers and wait. Needs PostgreSQL.")
    ] = False,
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    scores: shared.Scores = None,
    score_range: shared.ScoreRange = None,
    dimension: shared.Dimension = None,
) -> None:
    """Score a plan, or a metric on a dataset, and apply the gate."""
    from calibrant.cli.terminal import warn
    from calibrant.files.reports.exports import WRITERS
    from calibrant.files.yaml_reader import YamlDocument
    from calibrant.workspace import jobs, queueing, reporting, running
    from calibrant.workspace.calibration import locking

    settings = {key: YamlDocument(text, f"--set {key}").data for key, text in shared.pairs(overrides, "--set").items()}
    recorded = {}
    if scores:
        from calibrant.workspace.calibration.exams import recorded_scores

        recorded = recorded_scores(scores, dimension, score_range or (0, 1))
    options = jobs.RunOptions(
        data=data,
        reading=shared.reading(column, encoding, sheet, limit),
        judge=judge,
        overrides=settings,
        by=by or (),
        min_pass_rate=min_pass_rate,
        explain=explain,
        fresh=fresh,
        concurrency=concurrency,
        max_cost=max_cost,
        recorded=recorded,
        owner="workers" if queue else "command",
    )
    with shared.current_workspace() as workspace:
        if target is None and resume and not re.fullmatch(r"[0-9a-f]{1,8}|latest", resume):
            target, resume = resume, _LATEST  # As in `run --resume support`.
        prepared = None
        if target is not None:
            prepared = jobs.prepare(workspace, target, options)
            prepared = locking.locked(workspace, prepared) if locked else prepared
        elif resume is None:
            raise UsageError("Name the plan or the metric to run.")
        elif locked or dry_run or options != jobs.RunOptions(by=options.by, **_on_resuming(options)):
            raise UsageError(
                "A run goes on with the options that it had. To change more than its budget, start a new one."
            )
        shared.check_outputs(out, WRITERS, Path(prepared.dataset.source) if prepared else None, scores)
        earlier = reporting.load_baseline(workspace, baseline, prepared) if baseline else None
        for warning in prepared.warnings if prepared else ():
            warn(f"Warning [{warning.rule}] {warning}")
        if prepared and dry_run:
            _estimate(workspace, prepared, as_json)
            return
        if prepared and resume is None:
            job, started = prepared.job, (queueing.submit if queue else running.start)(workspace, prepared)
        else:
            started, job = _resumed(workspace, resume, prepared, options, baseline)
        report = reporting.report(workspace, work_on(workspace, started, job), baseline=earlier, by=by or ())
        present(workspace, report, out or (), as_json)
    raise typer.Exit(shared.EXIT_STATUSES[report.verdict.state])


def _on_resuming(options: "RunOptions") -> dict[str, Any]:
    return {"max_cost": options.max_cost, "concurrency": options.concurrency, "owner": options.owner}


def _resumed(
    workspace: "Workspace",
    reference: str | None,
    prepared: "Prepared | None",
    options: "RunOptions",
    baseline: str | None,
) -> "tuple[Run, Job]":
    from calibrant.workspace import queueing, reporting, running

    stopped = running.unfinished(workspace, reference, prepared)
    if baseline and not reporting.is_results_file(baseline) and workspace.store.runs.get(baseline).id == stopped.id:
        raise UsageError("A run cannot be its own baseline. Name an earlier run or a results file.")
    job = prepared.job if prepared else replace(running.frozen_job(workspace, stopped), **_on_resuming(options))
    if queued := job.owner == "workers":
        queueing.open_dispatch(workspace)
    started = running.resume(workspace, stopped, job)
    if queued:
        queueing.hand_over(workspace, started, job)
    return started, job


def work_on(workspace: "Workspace", started: "Run", job: "Job") -> "Run":
    from calibrant.cli.terminal import progress_bars, wait_for
    from calibrant.workspace import queueing, running

    with progress_bars() as add_bar:
        progress = add_bar(started.name, started.size)
        if job.owner == "workers":
            return wait_for(queueing.await_workers(workspace, started, progress))
        return wait_for(running.execute(workspace, started, job, progress))


def present(workspace: "Workspace", report: "RunReport", out: Sequence[Path], as_json: bool) -> None:
    from calibrant.cli import terminal
    from calibrant.cli.run_display import show_report
    from calibrant.files.reports.exports import export
    from calibrant.store.runs import ResultFilter
    from calibrant.workspace.reporting import exportable

    run = report.run
    for path in out:  # First, so that a closed pipe cannot cost the files.
        export(exportable(workspace, report), path)
    if as_json:
        terminal.say_json(report.as_dict())
    else:
        show_report(report)
    if run.message:
        terminal.complain(f"Stopped: {run.message}\nTo go on with it: calibrant run --resume {run.id}")
    if any(summary.errors for summary in run.summaries):
        for stored in workspace.store.runs.find(run, ResultFilter(statuses=["error"]), limit=1):
            terminal.complain(f"The first error, on row {stored.case.id}: {stored.result.reason}")
    if not as_json and any(summary.passed < summary.rows for summary in run.summaries):
        terminal.say((f"See why: calibrant show {run.id}", "dim"))


def _estimate(workspace: "Workspace", prepared: "Prepared", as_json: bool) -> None:
    from dataclasses import asdict

    from calibrant.cli.run_display import show_estimates
    from calibrant.cli.terminal import say_json
    from calibrant.workspace.running import estimate_run

    estimates = estimate_run(workspace, prepared)
    if as_json:
        say_json({"run": None, "metrics": {each.metric: asdict(each) for each in estimates}})
    else:
        show_estimates(estimates)
