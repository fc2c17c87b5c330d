"""`worker`."""

from typing import Annotated

import typer

from calibrant.cli import options as shared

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

    from calibrant.workspace.queueing import DEAD_AFTER_SECONDS, open_dispatch

    with shared.current_workspace() as workspace:
        open_dispatch(workspace)  # Names a missing extra, which the next import would trip over.
        from calibrant.worker.loop import Worker

        asyncio.run(Worker(workspace, concurrency=concurrency, dead_after=dead_after or DEAD_AFTER_SECONDS).work())
