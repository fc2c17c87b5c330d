"""`lint`, `test`, `draft`, `metrics` and `schema`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from calibrant.cli import options as shared
from calibrant.cli.terminal import complain, say, say_json, table, wait_for

commands = typer.Typer()
metrics = typer.Typer()
commands.add_typer(metrics, name="metrics")


@commands.command()
def lint(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="PLAN|METRIC...", help="By default, every preset and plan.")
    ] = None,
    data: shared.Data = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on warnings too.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Find rubric problems without calling a judge."""
    from dataclasses import asdict

    from calibrant.authoring.rubrics import lint_file
    from calibrant.core.formats import count

    with shared.current_workspace() as workspace:
        _ = workspace.settings
        references = targets or [str(path) for path in (*workspace.presets.values(), *workspace.plans.values())]
        findings = list(
            dict.fromkeys(each for reference in references for each in lint_file(workspace, reference, data))
        )
    errors = [finding for finding in findings if finding.level == "error"]
    if as_json:
        say_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            if finding.level == "error":
                complain(f"Error [{finding.rule}] {finding}")
            else:
                say(
                    (f"Warning [{finding.rule}] ", "yellow"),
                    f"{finding.metric}: {finding.message}\n  {finding.suggestion}",
                )
        say(
            f"{count(len(references), 'file')}: {count(len(errors), 'error')}, "
            f"{count(len(findings) - len(errors), 'warning')}."
        )
        if len(findings) > len(errors):
            say(("To silence a warning, name its rule in the metric's `lint_ignore`.", "dim"))
    raise typer.Exit(shared.BAD_USAGE if errors else shared.GATE_NOT_MET if strict and findings else 0)


@commands.command()
def test(
    names: Annotated[list[str] | None, typer.Argument(metavar="METRIC...", help="By default, every preset.")] = None,
    judge: shared.Judge = None,
    as_json: shared.Json = False,
) -> None:
    """Run metrics on their known-outcome rows and show each disagreement."""
    from calibrant.authoring.rubrics import try_known_rows
    from calibrant.core.errors import UsageError
    from calibrant.core.formats import explained

    with shared.current_workspace() as workspace:
        paths = [workspace.find_metric(name) for name in names] if names else workspace.presets.values()
        loaded = [metric for metric in map(workspace.load_metric, paths) if metric.tests or names]
        if not loaded:
            raise UsageError(
                "There are no known-outcome rows to run. Add `tests` to the metric: two passes and two fails."
            )
        trials = {metric.name: wait_for(try_known_rows(workspace, metric, judge)) for metric in loaded}
    if as_json:
        say_json({name: [{**e.result.as_dict(), "expect": e.expected} for e in rows] for name, rows in trials.items()})
    else:
        for name, rows in trials.items():
            asserted = [each for each in rows if each.expected != "either"]
            agreed = sum(not each.disagrees and not each.unjudged for each in asserted)
            style = "green" if agreed == len(asserted) else "red"
            say((name, "bold"), (f": {agreed} of {len(asserted)} as expected", style))
            for each in rows:
                if each.disagrees or each.unjudged or each.expected == "either":
                    say(f"\n{each.case.id}: expected {each.expected}, got {each.result.status}")
                    say(("output: ", "dim"), each.case.text("actual_output"), "\n", explained(each.result), "\n")
    every = [each for rows in trials.values() for each in rows]
    if any(each.unjudged for each in every):
        raise typer.Exit(shared.INCOMPLETE)
    raise typer.Exit(shared.GATE_NOT_MET if any(each.disagrees for each in every) else 0)


@commands.command()
def draft(
    sentence: Annotated[str, typer.Argument(help="What the metric should measure.")],
    base: Annotated[Literal["custom_eval", "g_eval"], typer.Option(help="Criteria, or G-Eval steps.")] = "custom_eval",
    judge: shared.Judge = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, a new file in metrics/.")] = None,
) -> None:
    """Ask a model for a first rubric, and write it as a metric file to edit."""
    from calibrant.authoring import rubrics
    from calibrant.files.text import shown

    with shared.current_workspace() as workspace:
        path = wait_for(rubrics.draft(workspace, sentence, base, judge, out))
    say(f"Wrote {shown(path)}. Edit it, add known-outcome rows under `tests`, then run `calibrant test {path.stem}`.")


@metrics.callback(invoke_without_command=True)
def list_metrics(context: typer.Context) -> None:
    """List the presets and the built-ins; copy or delete one."""
    if context.invoked_subcommand:
        return
    from calibrant.project.catalogue import Catalogue
    from calibrant.project.editing import plans_using

    with shared.current_workspace() as workspace:
        using = plans_using(workspace)
        catalogue = Catalogue(workspace)
        listed = [*catalogue.presets, *catalogue.built_ins]
    kinds = {True: "preset", False: "built-in"}
    rows = (
        (each.key, kinds[each.is_preset], metric.base, metric.version, ", ".join(using[each.key]), metric.description)
        for each in listed
        if (metric := each.metric)
    )
    table(("Metric", "kind", "base", "version", "plans", "description"), rows, indent=0)
    for each in listed:
        if each.problem:
            complain(f"{each.key} does not load. {each.problem}")


@metrics.command()
def copy(
    name: shared.MetricName, new_name: Annotated[str | None, typer.Argument(help="The copy's name.")] = None
) -> None:
    """Copy a built-in or a preset into metrics/, to edit."""
    from calibrant.files.text import shown
    from calibrant.project.editing import copy_metric

    with shared.current_workspace() as workspace:
        say(f"Wrote {shown(copy_metric(workspace, name, new_name))}.")


@metrics.command()
def delete(name: shared.MetricName) -> None:
    """Delete a preset that no plan uses."""
    from calibrant.files.text import shown
    from calibrant.project.editing import delete_preset

    with shared.current_workspace() as workspace:
        say(f"Deleted {shown(delete_preset(workspace, name))}.")


@commands.command()
def schema(kind: Annotated[Literal["metric", "plan", "settings"], typer.Argument(help="Which kind of file.")]) -> None:
    """Print the JSON Schema of a definition file, for editors."""
    from calibrant.files.definitions import json_schema
    from calibrant.project.plan import DEFINITIONS

    say_json(json_schema(DEFINITIONS[kind]))
