"""`align`, `review` and `discover`."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli import options as shared
from calibrant.cli.calibrate import REPORT_SUFFIXES, Labels, PassLabel, ReportOut, Scale
from calibrant.cli.terminal import progress_bars, say, say_json, wait_for, warn

commands = typer.Typer()

Writer = Annotated[str | None, typer.Option(metavar="JUDGE", help="The model that writes. By default, the judge.")]
Run = Annotated[str | None, typer.Option("--run", metavar="RUN", help="A run's rows, in place of --data.")]
Monitor = Annotated[str | None, typer.Option(metavar="NAME", help="A monitor's newest events, in place of --data.")]


@commands.command()
def align(
    name: Annotated[str | None, typer.Argument(metavar="METRIC", help="Not needed with --scores.")] = None,
    data: shared.Data = None,
    labels: Labels = None,
    dimension: shared.Dimension = None,
    judge: shared.Judge = None,
    writer: Writer = None,
    teacher: Annotated[
        str | None,
        typer.Option(metavar="JUDGE", help="Train the local judge on this one's verdicts, and escalate to it."),
    ] = None,
    budget: Annotated[
        float, typer.Option(min=0, max=1, metavar="SHARE", help="The share of rows that may reach the teacher.")
    ] = 0.1,
    steps: Annotated[
        str | None, typer.Option(metavar="A,B", help="Try only some of cuts, weights, head, examples and rubric.")
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Write the change to the metric's file.")] = False,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write id,label for every row, labelled or not, as .csv.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate requests and cost. No call is made.")] = False,
    scores: shared.Scores = None,
    scale: Scale = None,
    score_range: shared.ScoreRange = None,
    pass_label: PassLabel = None,
    model_labelled: shared.ModelLabelled = False,
    out: ReportOut = None,
    as_json: shared.Json = False,
    max_cost: shared.MaxCost = None,
    concurrency: shared.Concurrency = None,
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
) -> None:
    """Make a metric agree better with its labels. Given again, it goes on where it stopped."""
    from calibrant.alignment.aligner import Aligner
    from calibrant.alignment.options import AlignOptions
    from calibrant.alignment.recorded import align_scores
    from calibrant.calibration.labelled_rows import LabelSource
    from calibrant.cli.alignment_display import in_a_sentence, show_alignment
    from calibrant.cli.run_display import show_estimates
    from calibrant.reports.alignment import STEPS
    from calibrant.runs.estimate import total

    shared.check_outputs(out, REPORT_SUFFIXES, data, labels, scores)
    shared.check_outputs([predictions] if predictions else None, (".csv",), data, labels, scores)
    options = AlignOptions(
        judge=judge,
        writer=writer,
        teacher=teacher,
        budget=budget,
        steps=STEPS if steps is None else steps,
        apply=apply,
        predict=predictions is not None,
    )
    source = LabelSource(
        labels=labels,
        dimension=dimension,
        scale=scale,
        pass_label=pass_label,
        scores=scores,
        score_range=score_range,
        model_labelled=model_labelled,
    )
    config = shared.config(data, column, encoding, sheet, concurrency=concurrency, max_cost=max_cost)
    with shared.current_workspace() as workspace, progress_bars() as progress:
        if name is None and dry_run:
            return say("Recorded scores need no request, so this costs nothing.")
        if name is None:
            report = align_scores(workspace, source, config, options)
        else:
            path = workspace.find_metric(name)
            aligner = Aligner(workspace, workspace.load_metric(path), path, source, config, options, progress)
            estimates = wait_for(aligner.estimate())
            if dry_run and as_json:
                return say_json(total(estimates).as_dict() | {"passes": [each.as_dict() for each in estimates]})
            if dry_run:
                return show_estimates([*estimates, total(estimates)], "Pass")
            warn(in_a_sentence(total(estimates)))
            report = wait_for(aligner.align())
    if as_json:
        say_json(report.as_dict())
    else:
        show_alignment(report)
    for each in out or ():
        report.save(each)
    if predictions:
        report.save_predictions(predictions)
        if unjudged := sum(label is None for label in report.predictions.values()):
            warn(f"{unjudged:,} rows got no score, so they have no label in {predictions}.")
    return None


@commands.command()
def review(
    data: shared.Data = None,
    run: Run = None,
    monitor: Monitor = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Only write the reviews so far to a file.")] = None,
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
) -> None:
    """Page through rows, mark each good or bad, and note why. It needs no metric."""
    from calibrant.cli.review_prompt import page_through
    from calibrant.labels.review import Reviewer, export_reviews, open_source
    from calibrant.labels.sheets import SHEET_SUFFIXES

    shared.check_outputs([out] if out else None, SHEET_SUFFIXES, data)
    reading = shared.config(data, column, encoding, sheet).reading
    with shared.current_workspace() as workspace:
        source = open_source(workspace, data=data, run=run, monitor=monitor, reading=reading)
        if out:
            say(f"Wrote {export_reviews(workspace, source, out):,} reviews to {out}.")
        else:
            page_through(Reviewer(workspace, source))


@commands.command()
def discover(
    data: shared.Data = None,
    run: Run = None,
    monitor: Monitor = None,
    judge: shared.Judge = None,
    writer: Writer = None,
    as_json: shared.Json = False,
    max_cost: shared.MaxCost = None,
    concurrency: shared.Concurrency = None,
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
) -> None:
    """Group notes, or else a judge's critiques, into failure modes, and draft a metric for each."""
    from calibrant.authoring import discovery
    from calibrant.cli.alignment_display import show_discovery
    from calibrant.labels.review import open_source

    config = shared.config(data, column, encoding, sheet, concurrency=concurrency, max_cost=max_cost)
    with shared.current_workspace() as workspace, progress_bars() as progress:
        source = open_source(workspace, data=data, run=run, monitor=monitor, reading=config.reading)
        found = wait_for(discovery.discover(workspace, source, writer or judge, config, progress))
    if as_json:
        say_json(found.as_dict())
    else:
        show_discovery(found)
