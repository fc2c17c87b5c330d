"""`run`."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from calibrant.cli import options as shared
from calibrant.cli import terminal
from calibrant.cli.terminal import progress_bars, say_json, wait_for, warn
from calibrant.core.errors import UsageError

if TYPE_CHECKING:
    from calibrant.core.summary import Run
    from calibrant.project.workspace import Workspace
    from calibrant.runs.report import RunReport
    from calibrant.runs.spec import RunSpec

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
    min_mean: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="SCORE", help="The lowest mean score that meets the gate.")
    ] = None,
    max_latency: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Within which 95% of the application's answers must come.")
    ] = None,
    repeats: Annotated[int | None, typer.Option(metavar="N", help="Ask the application each row N times.")] = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="Name the run, for `show` and `compare`.")] = None,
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
    from calibrant.cli.run_display import show_estimates
    from calibrant.files.yaml_reader import YamlDocument
    from calibrant.reports.exports import WRITERS
    from calibrant.runs import history, lifecycle, planning, preparing
    from calibrant.runs.config import RunConfig

    settings = {key: YamlDocument(text, f"--set {key}").data for key, text in shared.pairs(overrides, "--set").items()}
    recorded = {}
    if scores:
        from calibrant.calibration.labelled_rows import recorded_scores

        recorded = recorded_scores(scores, dimension, score_range or (0, 1))
    if target is None and resume and not re.fullmatch(r"[0-9a-f]{1,8}|latest", resume):
        target, resume = resume, _LATEST  # As in `run --resume support`.
    changeable: dict[str, Any] = {"max_cost": max_cost, "concurrency": concurrency, "baseline": baseline}
    changeable |= {"by": by or (), "resume": resume or resume is not None}
    scoring: dict[str, Any] = {
        "judge": judge,
        "recorded": recorded,
        "overrides": settings,
        "explain": explain,
        "fresh": fresh,
    }
    gating = {"min_pass_rate": min_pass_rate, "min_mean": min_mean, "max_latency": max_latency, "locked": locked}
    scoring |= {"repeats": repeats, "name": name}
    config = shared.config(data, column, encoding, sheet, limit=limit, **scoring, **gating, **changeable)
    with shared.current_workspace() as workspace:
        if queue:
            from calibrant.tasks.control import require_postgresql

            require_postgresql(workspace)
        prepared = None if target is None else preparing.prepare(workspace, target, config)
        shared.check_outputs(out, WRITERS, Path(prepared.dataset.source) if prepared else None, scores)
        for warning in prepared.warnings if prepared else ():
            warn(f"Warning [{warning.rule}] {warning}")
        if prepared and dry_run:
            estimates = planning.estimate_run(workspace, prepared)
            if as_json:
                say_json(planning.estimates_as_dict(estimates, prepared.dataset.size))
            else:
                show_estimates(estimates)
            return
        if prepared:
            spec, started = prepared.spec, lifecycle.start(workspace, prepared, background=queue)
        elif resume is None:
            raise UsageError("Name the plan or the metric to run.")
        elif dry_run or config != RunConfig(**changeable):
            raise UsageError("A run goes on with the options that it had. To change more than its budget, start anew.")
        else:
            started, spec = lifecycle.resume_stored(workspace, resume, background=queue, **changeable)
        report = history.report(workspace, work_on(workspace, started, spec), by=config.by)
        present(workspace, report, out or (), as_json)
    raise typer.Exit(shared.EXIT_STATUSES[report.verdict.state])


def work_on(workspace: "Workspace", started: "Run", spec: "RunSpec") -> "Run":
    from calibrant.runs import lifecycle

    with progress_bars() as add_bar:
        progress = add_bar(started.name, started.size)
        if started.task:
            from calibrant.tasks.control import await_workers

            return wait_for(await_workers(workspace, started, progress))
        return wait_for(lifecycle.execute(workspace, started, spec, progress))


def present(workspace: "Workspace", report: "RunReport", out: Sequence[Path], as_json: bool) -> None:
    from calibrant.cli.run_display import show_report
    from calibrant.core.summary import ResultFilter
    from calibrant.reports.exports import Exportable, export
    from calibrant.runs.history import find_results

    run = report.run
    for path in out:  # First, so that a closed pipe cannot cost the files.
        export(Exportable.stored(workspace, report), path)
    if as_json:
        terminal.say_json(report.as_dict())
    else:
        show_report(report)
    if run.message:
        terminal.complain(f"Stopped: {run.message}\nTo go on with it: calibrant run --resume {run.id}")
    if any(summary.errors for summary in run.summaries):
        for stored in find_results(workspace, run, ResultFilter(statuses=["error"]), 1):
            terminal.complain(f"The first error, on row {stored.case.id}: {stored.result.reason}")
    if not as_json and any(summary.passed < summary.rows for summary in run.summaries):
        terminal.say((f"See why: calibrant show {run.id}", "dim"))
