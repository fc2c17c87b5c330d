"""`worker` and `tasks`."""

from typing import Annotated

import typer

from calibrant.cli import options as shared
from calibrant.cli.terminal import say_json, table

commands = typer.Typer()


@commands.command()
def worker(
    concurrency: Annotated[
        int | None,
        typer.Option(
            min=1, max=1000, metavar="N", help="This worker's calls in flight to each judge. By default it adapts."
        ),
    ] = None,
    dead_after: Annotated[
        float | None,
        typer.Option(min=3, metavar="SECONDS", help="Take over the rows of a worker silent for this long (15)."),
    ] = None,
) -> None:
    """Score queued runs and live monitors. Needs PostgreSQL; start as many as you like."""
    import asyncio

    from calibrant.tasks.control import require_postgresql
    from calibrant.tasks.worker import Worker
    from calibrant.tasks.workflows import BATCHES, TASKS

    with shared.current_workspace() as workspace:
        require_postgresql(workspace)
        asyncio.run(Worker(workspace, [TASKS, BATCHES], concurrency, dead_after).work())


@commands.command()
def tasks(
    cancel: Annotated[str | None, typer.Option(metavar="TASK", help="Cancel this one.")] = None,
    as_json: shared.Json = False,
) -> None:
    """List the background work that has not ended: runs, calibrations, live events and webhooks."""
    from calibrant.tasks import control

    with shared.current_workspace() as workspace:
        if cancel:
            control.cancel(workspace, cancel)
        found = control.unfinished_tasks(workspace)
    if as_json:
        say_json([vars(each) for each in found])
    else:
        rows = ((each.id, each.name, f"{each.done:,} of {each.size:,}", each.note) for each in found)
        table(("Task", "name", "done", ""), rows, indent=0)
