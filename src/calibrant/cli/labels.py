"""`labels sample`, `import`, `export`, `rounds`, `disagreements` and `correct`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from calibrant.cli import options as shared
from calibrant.cli.terminal import say, say_json, table, warn
from calibrant.core.errors import UsageError

commands = typer.Typer()
labels = typer.Typer(help="Build a metric's calibration corpus.", no_args_is_help=True)
commands.add_typer(labels, name="labels")


@labels.command()
def sample(
    name: shared.MetricName,
    data: shared.Data = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="Draw from this run instead of --data.")
    ] = None,
    monitor: Annotated[
        str | None, typer.Option(metavar="NAME", help="With `--by failure_mode`, draw from its events.")
    ] = None,
    size: Annotated[int, typer.Option(min=50, max=200, metavar="N", help="How many rows to pick.")] = 100,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Stratify by a column, or `failure_mode`. A run's default: what failed, and the score.",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a blank sheet for annotators.")] = None,
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
) -> None:
    """Pick rows to label, and record each one's sampling weight."""
    from collections import Counter

    from calibrant.files.text import check_destination
    from calibrant.labels import labelling
    from calibrant.labels.review import open_source
    from calibrant.labels.sheets import SHEET_SUFFIXES

    if (data is None) == (run is None) and not (monitor and by == labelling.FAILURE_MODE):
        raise UsageError("Say where to draw from, with either `--data FILE` or `--run RUN`.")
    if out and out.exists():
        raise UsageError(f"{out} already exists, and may hold labels. Choose another file.")
    if out:
        check_destination(out, SHEET_SUFFIXES)
    with shared.current_workspace() as workspace:
        path = workspace.find_metric(name)
        metric = workspace.load_metric(path)
        reading = shared.config(data, column, encoding, sheet).reading
        if by == labelling.FAILURE_MODE:
            source = open_source(workspace, data=data, run=run, monitor=monitor, reading=reading)
            drawn = labelling.sample_failure_modes(workspace, path.stem, source, size)
        elif run:
            drawn = labelling.sample_run(workspace, path.stem, metric, run, size, by=by)
        else:
            drawn = labelling.sample_dataset(workspace, path.stem, metric, data, size, by=by, reading=reading)
    rows = drawn.rows
    strata = Counter((row.stratum or "all", row.weight) for row in rows)
    lines = ((stratum, n, f"{weight:.3g}") for (stratum, weight), n in sorted(strata.items()))
    table(("Stratum", "rows", "weight"), lines, indent=0)
    if out:
        labelling.write_blank_sheet(out, rows)
    where = (
        f"Have two people each fill in a copy of {out}"
        if out
        else "Label them in `calibrant serve`, or write a sheet with --out"
    )
    say(f"Added {drawn.added} rows to the corpus of '{metric.name}'. {where}.")


@labels.command("import")
def import_(
    name: shared.MetricName,
    file: Annotated[Path, typer.Argument(help="Long or wide CSV, XLSX or JSONL.")],
    data: shared.Data = None,
    dimension: shared.Dimension = None,
    annotator: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who labelled, if the file does not say.")
    ] = None,
    model_labelled: shared.ModelLabelled = False,
    overwrite: Annotated[bool, typer.Option("--replace", help="Let the file correct stored labels.")] = False,
    new_round: Annotated[
        bool, typer.Option("--new-round", help="These labels take the place of all earlier ones.")
    ] = False,
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
) -> None:
    """Store a file's labels. Importing it again changes nothing."""
    from calibrant.labels.labelling import import_labels
    from calibrant.labels.reading import corpus_from_file
    from calibrant.project.catalogue import find_corpus

    with shared.current_workspace() as workspace:
        path, key = find_corpus(workspace, name)
        corpus = corpus_from_file(
            workspace,
            file,
            metric=workspace.load_metric(path),
            key=key,
            data=data,
            dimension=dimension,
            reading=shared.config(data, column, encoding, sheet).reading,
            annotator=annotator,
            by_model=model_labelled,
        )
        done = import_labels(workspace, key, corpus, overwrite=overwrite, new_round=new_round, confirm=_ask)
    say(f"Round {done.round}: {done.added:,} labels added, {done.replaced:,} replaced, {done.unchanged:,} unchanged.")
    say(f"Annotators: {', '.join(done.annotators) or 'none yet'}.")
    if done.set_aside:
        say(f"{done.set_aside:,} earlier labels no longer count. `calibrant labels rounds {key}` can restore them.")


def _ask(consequence: str) -> None:
    """In a script, `--new-round` is the answer."""
    if sys.stdin.isatty() and not typer.confirm(f"{consequence} Start a new round?"):
        raise UsageError("Nothing was imported.")


@labels.command()
def rounds(
    name: shared.MetricName,
    restore: Annotated[int | None, typer.Option(metavar="ROUND", help="Let this round count again.")] = None,
    new: Annotated[bool, typer.Option("--new", help="Label the same rows again, as after a rewrite.")] = False,
    as_json: shared.Json = False,
) -> None:
    """List the rounds of labels. Only one counts."""
    from calibrant.labels.labelling import restore_round, start_round
    from calibrant.labels.labelling import rounds as rounds_of
    from calibrant.project.alerts import date_of
    from calibrant.project.catalogue import find_corpus

    with shared.current_workspace() as workspace:
        _, key = find_corpus(workspace, name)
        if restore is not None:
            restore_round(workspace, key, restore)
        elif new:
            warn(
                f"Round {start_round(workspace, key)} has begun, with no labels. --restore brings an earlier one back."
            )
        found = rounds_of(workspace, key)
    if as_json:
        say_json({"rounds": [vars(each) for each in found]})
        return
    rows = ((e.number, e.labels, e.annotators, str(date_of(e.last_added)), "counts" * e.is_current) for e in found)
    table(("Round", "labels", "annotators", "last added", ""), rows, indent=0)


@labels.command()
def export(
    name: shared.MetricName,
    file: Annotated[Path, typer.Argument(help="A .csv, .xlsx or .jsonl file.")],
    wide: Annotated[bool, typer.Option("--wide", help="One column for each annotator.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite a file that holds labels which the store lacks.")
    ] = False,
) -> None:
    """Write the labels with their texts, to keep in git."""
    from calibrant.labels import labelling
    from calibrant.project.catalogue import find_corpus

    with shared.current_workspace() as workspace:
        path, key = find_corpus(workspace, name)
        if file.exists() and not force:
            labelling.check_nothing_is_lost(workspace, key, workspace.load_metric(path), file)
        written = labelling.export_labels(workspace, key, file, wide=wide)
    say(f"Wrote {written:,} labels to {file}.")


@labels.command()
def disagreements(
    name: shared.MetricName,
    kind: Annotated[
        Literal["lenient", "harsh", "verdict"] | None,
        typer.Option(help="Only where the judge is kinder than people, harsher, or differs on pass or fail."),
    ] = None,
    containing: Annotated[str, typer.Option(metavar="TEXT", help="Only rows or notes with this text.")] = "",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the whole rows as .csv, .xlsx or .jsonl.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """List every row on which the latest calibration found the judge and people apart."""
    from calibrant.calibration.disagreements import Disagreements

    with shared.current_workspace() as workspace:
        found = Disagreements(workspace, workspace.find_metric(name).stem, kind, containing)
    if out:
        found.save(out)
    if as_json:
        say_json({"judge": found.judge, "disagreements": found.records()})
        return
    rows = (
        (
            each.id,
            each.human,
            each.judge,
            " ".join(each.output.split())[:120],
            each.note,
            str(found.corrections.get(each.key, "")),
        )
        for each in found
    )
    table(("Row", "people", "judge", "output", "note", "corrected to"), rows, indent=0)
    say(f"{len(found):,} disagreements with {found.judge}. Held-out rows are never shown.")


@labels.command()
def correct(
    name: shared.MetricName,
    row: Annotated[str, typer.Argument(metavar="ID", help="The id of a disagreement.")],
    label: Annotated[str | None, typer.Argument(help="Without one, the correction is taken back.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why.")] = "",
) -> None:
    """Correct a label where the person was wrong and the judge was not."""
    from calibrant.calibration.disagreements import Disagreements

    with shared.current_workspace() as workspace:
        Disagreements(workspace, workspace.find_metric(name).stem).correct(row, label, note)
    say("Saved. Calibrate again to see the figures. A corrected label counts in them, but cannot earn a band.")
