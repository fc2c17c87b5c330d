"""`run`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from calibrant.cli import options as shared

if TYPE_CHECKING:
    from calibrant.core.summary import Run
    from calibrant.files.reports.run import RunReport
    from calibrant.workspace.jobs import Prepared
    from calibrant.workspace.workspace import Workspace

commands = typer.Typer()

_EXIT_STATUSES = {"met": 0, "not_met": shared.GATE_NOT_MET, "incomplete": shared.INCOMPLETE}


@commands.command()
def run(
    target: Annotated[str, typer.Argument(metavar="PLAN|METRIC", help="By file stem or path. A metric needs --data.")],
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
    from calibrant.workspace import jobs, reporting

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
        prepared = jobs.prepare(workspace, target, options)
        shared.check_outputs(out, WRITERS, Path(prepared.dataset.source), scores)
        if locked:
            from calibrant.workspace.calibration import locking

            prepared = locking.locked(workspace, prepared)
        earlier = reporting.load_baseline(workspace, baseline, prepared) if baseline else None
        for warning in prepared.warnings:
            warn(f"Warning [{warning.rule}] {warning}")
        if dry_run:
            _estimate(workspace, prepared, as_json)
            return
        report = reporting.report(workspace, work_on(workspace, prepared), baseline=earlier, by=by or ())
        present(workspace, report, out or (), as_json)
    raise typer.Exit(_EXIT_STATUSES[report.outcome])


def work_on(workspace: "Workspace", prepared: "Prepared") -> "Run":
    from calibrant.cli.terminal import progress_bars, wait_for
    from calibrant.workspace import queueing, running

    queued = prepared.job.owner == "workers"
    started = queueing.submit(workspace, prepared) if queued else running.start(workspace, prepared)
    with progress_bars() as add_bar:
        progress = add_bar(started.name, started.size)
        if queued:
            return wait_for(queueing.await_workers(workspace, started, progress))
        return wait_for(running.execute(workspace, started, prepared.job, progress))


def present(workspace: "Workspace", report: "RunReport", out: Sequence[Path], as_json: bool) -> None:
    from calibrant.cli import terminal
    from calibrant.cli.run_display import show_report
    from calibrant.files.reports.exports import export
    from calibrant.store.runs import ResultFilter
    from calibrant.workspace.reporting import exportable

    run = report.run
    if as_json:
        terminal.say_json(report.as_dict())
    else:
        show_report(report)
    if run.message:
        terminal.complain(f"Stopped: {run.message}")
    if any(summary.errors for summary in run.summaries):
        for stored in workspace.store.runs.find(run, ResultFilter(statuses=["error"]), limit=1):
            terminal.complain(f"The first error, on row {stored.case.id}: {stored.result.reason}")
    if not as_json and any(summary.passed < summary.rows for summary in run.summaries):
        terminal.say((f"See why: calibrant show {run.id}", "dim"))
    for path in out:
        export(exportable(workspace, report), path)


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
