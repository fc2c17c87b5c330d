"""`runs`, `show`, `compare` and `prune`."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli import options as shared
from calibrant.cli.terminal import say, say_json, table

commands = typer.Typer()


@commands.command()
def runs(
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to list.")] = 20, as_json: shared.Json = False
) -> None:
    """List the stored runs, newest first."""
    from calibrant.core.formats import percent
    from calibrant.runs.history import recent_runs

    with shared.current_workspace() as workspace:
        found = recent_runs(workspace, limit)
    listed = [run.as_dict() for run in found]
    if as_json:
        say_json(listed)
    elif not found:
        say("There are no runs yet.")
    else:
        rates = [
            ", ".join(f"{each.name} {percent(each.pass_rate)}" for each in run.summaries if each.rows) for run in found
        ]
        rows = (
            (run.id, str(line["started"])[:16], run.name, str(line["state"]), f"{run.size:,}", rate)
            for run, line, rate in zip(found, listed, rates, strict=True)
        )
        table(("Run", "started", "name", "state", "rows", "pass rates"), rows, indent=0)


@commands.command()
def show(
    run_id: shared.RunId = "latest",
    row: Annotated[str | None, typer.Option(metavar="ID", help="Only this row, whatever its status.")] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Only this metric.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Passing rows too.")] = False,
    log: Annotated[bool, typer.Option(help="Show the exact requests, the raw replies and the arithmetic.")] = True,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many results to show.")] = 20,
    by: shared.By = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
) -> None:
    """Show a run's summary, and each row that did not pass."""
    from dataclasses import asdict, replace

    from calibrant.cli import run_display, terminal
    from calibrant.core.errors import UsageError, did_you_mean
    from calibrant.core.summary import ResultFilter
    from calibrant.reports.exports import WRITERS, Exportable, export
    from calibrant.runs import history

    shared.check_outputs(out, WRITERS)
    with shared.current_workspace() as workspace:
        run = history.get_run(workspace, run_id)
        if metric is not None and metric not in (names := [summary.name for summary in run.summaries]):
            raise UsageError(f"The run has no metric '{metric}'. {did_you_mean(metric, names)}")
        wanted = ResultFilter(metric, () if everything or row else ("fail", "error", "skipped"), row_id=row)
        found = history.find_results(workspace, run, wanted, limit + 1)
        if row and not found:
            raise UsageError(f"The run {run.id} has no result for the row '{row}'.")
        logged = history.with_logs(workspace, [each.result for each in found[:limit]])
        shown = [replace(each, result=result) for each, result in zip(found, logged, strict=False)]
        report = history.report(workspace, run, by=by or ())
        for path in out or ():
            export(Exportable.stored(workspace, report), path)
    if as_json:
        results = [{**asdict(each.result), "fields": each.case.fields} for each in shown]
        terminal.say_json(report.as_dict() | {"definition": run.definition, "results": results})
        return
    run_display.show_report(report)
    for stored in shown:
        run_display.show_row(stored, with_log=log)
    if len(found) > limit:
        terminal.say(("\nThere are more. Raise --limit, or write them all with --out.", "dim"))


@commands.command()
def compare(
    before: Annotated[str, typer.Argument(metavar="A", help="The earlier run: an id, a name or a results file.")],
    after: Annotated[str, typer.Argument(metavar="B", help="The later one.")],
    more: Annotated[list[str] | None, typer.Argument(metavar="[C]...", help="Each is compared with A.")] = None,
    as_json: shared.Json = False,
) -> None:
    """Pair runs' rows by id, and test whether their flips and scores differ by more than noise."""
    from calibrant.cli.run_display import show_caveats, show_change, show_variants
    from calibrant.runs import baselines
    from calibrant.runs.comparison import compare_both_ways, comparison_as_dict, verdict_of

    if more:
        from calibrant.runs.contenders import compare_many

        with shared.current_workspace() as workspace:
            tables, verdict = compare_many(workspace, [before, after, *more])
        if as_json:
            say_json(verdict.as_dict() | {"metrics": {each.metric: each.as_dict() for each in tables}})
        else:
            show_variants(tables)
            show_caveats(verdict)
        raise typer.Exit(shared.EXIT_STATUSES[verdict.state])
    with shared.current_workspace() as workspace:
        baseline = baselines.load_baseline(workspace, before)
        changes = compare_both_ways(baseline, baselines.results_at(workspace, after))
    verdict = verdict_of(changes)
    if as_json:
        say_json(comparison_as_dict(changes))
    else:
        for change in changes:
            show_change(change, change.metric)
        show_caveats(verdict)
    raise typer.Exit(shared.EXIT_STATUSES[verdict.state])


@commands.command()
def events(
    monitor: Annotated[str, typer.Argument(metavar="MONITOR")],
    status: Annotated[str, typer.Option(metavar="WORD", help="pass, fail, error, skipped, waiting or unscored.")] = "",
    metric: Annotated[str, typer.Option(metavar="NAME", help="Filter by this metric's results alone.")] = "",
    containing: Annotated[str, typer.Option(metavar="TEXT", help="Only events with this text.")] = "",
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="How many to show.")] = 20,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write all of them as .csv, .xlsx or .jsonl.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """List or export a monitor's events, from the newest back."""
    from calibrant.core.case import as_text
    from calibrant.monitoring.events import EventList

    with shared.current_workspace() as workspace:
        listing = EventList(workspace, monitor, status, metric, containing)
        if out:
            return say(f"Wrote {listing.save(out):,} events to {out}.")
        found = listing.page(limit)[0]
    if as_json:
        return say_json({"events": found})
    rows = (
        (
            each["id"],
            each["received_at"],
            ", ".join(f"{result['metric']}: {result['status']}" for result in each["results"]),
            " ".join(as_text(each["fields"].get("actual_output")).split())[:80],
        )
        for each in found
    )
    return table(("Event", "received", "results", "output"), rows, indent=0)


@commands.command()
def prune(
    older_than: Annotated[float, typer.Option(min=0, metavar="DAYS", help="The age from which to delete.")] = 90,
) -> None:
    """Delete old runs, stored replies and live events. Labels, their rows and calibrations stay."""
    from calibrant.monitoring.retention import prune_monitors
    from calibrant.runs import history

    with shared.current_workspace() as workspace:
        old_runs, replies = history.prune(workspace, older_than)
        monitors = prune_monitors(workspace, older_than)
    say(f"Deleted {old_runs:,} runs and {replies:,} replies older than {older_than:g} days.")
    for name, (events, days) in monitors.items():
        say(f"Monitor {name}: deleted {events:,} events older than {days:g} days.")
