"""`init` and `demo`."""

from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calibrant.cli import options as shared
from calibrant.cli.terminal import STATUS_STYLES, say, table

if TYPE_CHECKING:
    from calibrant.core.result import Result

commands = typer.Typer()


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")] = Path(),
    tutorial: Annotated[bool, typer.Option("--tutorial", help="Add the tutorial's rows and labels.")] = False,
) -> None:
    """Write an empty workspace."""
    from calibrant.project.scaffold import write_workspace

    written = write_workspace(folder, "medical" if tutorial else "empty")
    say(f"{'Wrote a workspace in' if written else 'There is already a workspace in'} {folder.resolve()}.")
    if not tutorial:
        say('Next: write metrics/NAME.yaml, or let `calibrant draft "one sentence" --judge JUDGE` start one.')


@commands.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")] = Path("calibrant-demo"),
    judge: shared.Judge = None,
    run: Annotated[bool, typer.Option(help="Run its plan too.")] = True,
) -> None:
    """Write an example workspace and run it. Half of its rows are meant to fail."""
    from calibrant.cli.run import present, work_on
    from calibrant.project.scaffold import write_workspace
    from calibrant.reports.exports import Exportable
    from calibrant.runs import history, lifecycle, preparing
    from calibrant.runs.config import RunConfig

    write_workspace(folder, "demo")
    say(f"The example workspace is in {folder}. Its rows are invented and model-labelled.")
    if not run:
        return
    with shared.current_workspace(folder) as workspace, chdir(workspace.root):
        prepared = preparing.prepare(workspace, "support", RunConfig(judge=judge))
        finished = work_on(workspace, lifecycle.start(workspace, prepared), prepared.spec)
        report = history.report(workspace, finished)
        rows = Exportable.stored(workspace, report).rows()
        say()
        table(
            ("Row", "output", *(summary.name for summary in finished.summaries)),
            ((case.id, case.text("actual_output")[:60], *map(_outcome, results)) for case, results in rows),
            indent=0,
        )
        say()
        present(workspace, report, (), as_json=False)
    say(f"The bad rows are there to fail the gate. To look around: cd {folder}")
    raise typer.Exit(shared.INCOMPLETE if report.verdict.state == "undecided" else 0)


def _outcome(result: "Result") -> tuple[str, str]:
    from calibrant.core.formats import number

    return f"{result.status} {number(result.score)}", STATUS_STYLES[result.status]
