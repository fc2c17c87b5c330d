"""`calibrate`, `stability`, `lock` and `status`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calibrant.cli import options as shared
from calibrant.cli.terminal import progress_bars, say, say_json, table, wait_for
from calibrant.core.errors import UsageError

if TYPE_CHECKING:
    from calibrant.reports.calibration import CalibrationReport

commands = typer.Typer()

REPORT_SUFFIXES = (".html", ".json")

Labels = Annotated[
    Path | None, typer.Option(metavar="FILE", help="People's labels. By default, the metric's corpus in the store.")
]
Judges = Annotated[list[str] | None, typer.Option("--judge", metavar="JUDGE", help="A judge to measure. Repeatable.")]
Scale = Annotated[
    tuple[int, int] | None, typer.Option(metavar="LO HI", help="The labels' scale. By default, inferred.")
]
PassLabel = Annotated[int | None, typer.Option(metavar="N", help="The lowest label that counts as a pass.")]
ReportOut = Annotated[
    list[Path] | None, typer.Option("--out", metavar="FILE", help="Write .html, with plots, or .json.")
]


@commands.command()
def calibrate(
    name: Annotated[str | None, typer.Argument(metavar="METRIC", help="Not needed with --scores.")] = None,
    data: shared.Data = None,
    labels: Labels = None,
    dimension: shared.Dimension = None,
    judges: Judges = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Write the fitted cuts, and their judge, to the metric's file.")
    ] = False,
    scores: shared.Scores = None,
    scale: Scale = None,
    score_range: shared.ScoreRange = None,
    pass_label: PassLabel = None,
    escalate_to: Annotated[
        str | None, typer.Option(metavar="JUDGE", help="Fit an escalation from --judge to this stronger judge.")
    ] = None,
    budget: Annotated[
        float, typer.Option(min=0, max=1, metavar="SHARE", help="The share of rows that may be escalated.")
    ] = 0.3,
    model_labelled: shared.ModelLabelled = False,
    out: ReportOut = None,
    as_json: shared.Json = False,
    fresh: shared.Fresh = False,
    max_cost: shared.MaxCost = None,
    concurrency: shared.Concurrency = None,
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
) -> None:
    """Measure how well a metric, or recorded scores, agree with people."""
    from calibrant.calibration.calibrate import Calibrator
    from calibrant.calibration.labelled_rows import LabelSource
    from calibrant.calibration.recorded import calibrate_scores
    from calibrant.core.judge_spec import EscalationSpec, JudgeSpec

    shared.check_outputs(out, REPORT_SUFFIXES, data, labels, scores)
    if name is None and (apply or escalate_to):
        raise UsageError("--apply and --escalate-to need a metric. Name one.")
    chosen: list[JudgeSpec] = list(judges or ())
    if escalate_to:
        if len(chosen) != 1:
            raise UsageError("--escalate-to needs one `--judge`: the cheap one.")
        chosen = [EscalationSpec(cheap=chosen[0], strong=escalate_to)]
    with shared.current_workspace() as workspace, progress_bars() as progress:
        options = LabelSource(
            labels=labels,
            dimension=dimension,
            scale=scale,
            pass_label=pass_label,
            scores=scores,
            score_range=score_range,
            model_labelled=model_labelled,
        )
        config = shared.config(data, column, encoding, sheet, fresh=fresh, concurrency=concurrency, max_cost=max_cost)
        if name is None:
            report = calibrate_scores(workspace, options, config, judges or ())
        else:
            path = workspace.find_metric(name)
            calibrator = Calibrator(workspace, workspace.load_metric(path), path.stem, options, config, progress)
            report = wait_for(calibrator.calibrate(chosen, budget=budget, apply_to=path if apply else None))
    _present(report, out, as_json)


@commands.command()
def stability(
    name: shared.MetricName,
    judges: Judges = None,
    data: shared.Data = None,
    labels: Labels = None,
    dimension: shared.Dimension = None,
    scale: Scale = None,
    probe_rows: Annotated[
        int, typer.Option(min=0, metavar="N", help="Rows for each bias probe. 0 skips the probes.")
    ] = 30,
    model_labelled: shared.ModelLabelled = False,
    out: ReportOut = None,
    as_json: shared.Json = False,
    max_cost: shared.MaxCost = None,
    concurrency: shared.Concurrency = None,
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
) -> None:
    """Swap the judge on the same corpus, and probe for bias. Every call is fresh."""
    from calibrant.calibration.calibrate import Calibrator
    from calibrant.calibration.labelled_rows import LabelSource
    from calibrant.calibration.stability import swap_test

    shared.check_outputs(out, REPORT_SUFFIXES, data, labels)
    with shared.current_workspace() as workspace, progress_bars() as progress:
        options = LabelSource(labels=labels, dimension=dimension, scale=scale, model_labelled=model_labelled)
        config = shared.config(data, column, encoding, sheet, concurrency=concurrency, max_cost=max_cost)
        path = workspace.find_metric(name)
        calibrator = Calibrator(workspace, workspace.load_metric(path), path.stem, options, config, progress)
        report = wait_for(swap_test(calibrator, judges or (), probe_rows))
    _present(report, out, as_json)


def _present(report: "CalibrationReport", out: list[Path] | None, as_json: bool) -> None:
    from calibrant.cli.calibration_display import show_calibration

    if as_json:
        say_json(report.as_dict())
    else:
        show_calibration(report)
    for path in out or ():
        report.save(path)
    if any(judge.errors or not judge.figures.n for judge in report.judges):
        raise typer.Exit(shared.INCOMPLETE)


@commands.command()
def lock(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="PLAN|METRIC...", help="By default, every plan and preset.")
    ] = None,
    judge: shared.Judge = None,
) -> None:
    """Pin contracts, with their evidence, in calibrant.lock."""
    from calibrant.calibration import locking
    from calibrant.core.lock import standing

    with shared.current_workspace() as workspace:
        entries = wait_for(locking.lock(workspace, targets or (), judge))
    rows = ((each.metric, each.judge or "none", each.contract, standing(each.evidence)) for each in entries)
    table(("Metric", "judge", "contract", "band"), rows, indent=0)
    say("Wrote calibrant.lock. Commit it, and run with --locked in CI.")


@commands.command()
def status(as_json: shared.Json = False) -> None:
    """Say what is stale or due. It makes no judge call."""
    from calibrant.monitoring.overview import workspace_status

    with shared.current_workspace() as workspace:
        statuses, monitors, plain = workspace_status(workspace)
    if as_json:
        say_json(plain)
        return
    if not statuses:
        say("There are no metrics here yet. `calibrant demo` writes an example workspace.")
    for each in statuses:
        say((each.name, "bold"), (f"  {each.judge}", "dim"))
        say(f"  {each.standing}, {'locked' if each.locked else 'not locked'}")
        for task in each.to_do:
            say((f"  {task}", "yellow"))
    for monitor in monitors:
        counts = monitor.counts
        say((f"Monitor {monitor.monitor.name}", "bold"))
        say(f"  {counts.received:,} received, {counts.scored:,} scored, {counts.waiting:,} waiting")
        movements = [f"{each.metric.name}: {each.movement}" for each in monitor.metrics if each.movement]
        if monitor.has_gate:
            say(f"  {monitor.verdict.headline}")
        caveats = [each.text for each in monitor.verdict.caveats if counts.scored and each.code != "recalibration_due"]
        for line in (*monitor.problems, *caveats, *movements):
            say((f"  {line}", "yellow"))
