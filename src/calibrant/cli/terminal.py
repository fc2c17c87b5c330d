"""Printing. Users' text is never read as markup or as control codes."""

import json
import sys
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from calibrant.core.case import printable

if TYPE_CHECKING:  # Rich is imported on use, which keeps `--help` quick.
    from rich.console import Console
    from rich.text import Text

T = TypeVar("T")
Cell = str | int | tuple[str, str]
"""Text, a count, or text and its style."""

STATUS_STYLES = {"pass": "green", "fail": "red", "error": "yellow", "skipped": "dim"}
_WIDTH_IN_LOGS = 130


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, highlight=False, width=None if stream.isatty() else _WIDTH_IN_LOGS)


def _text(*parts: Cell) -> "Text":
    from rich.text import Text

    styled = (p if isinstance(p, tuple) else (f"{p:,}" if isinstance(p, int) else p, "") for p in parts)
    return Text.assemble(*((printable(text), style) for text, style in styled))


def say(*parts: Cell) -> None:
    console().print(_text(*parts), soft_wrap=True)


def warn(message: str) -> None:
    console(stderr=True).print(_text((message, "yellow")), soft_wrap=True)


def complain(message: str) -> None:
    console(stderr=True).print(_text((message, "red")), soft_wrap=True)


def say_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value, indent=2, default=str) + "\n")


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]], *, indent: int = 2) -> None:
    from rich.padding import Padding
    from rich.table import Table

    grid = Table(box=None, pad_edge=False, header_style="dim", show_header=any(header))
    for title in header:
        grid.add_column(_text(title), overflow="fold")
    for row in rows:
        grid.add_row(*map(_text, row))
    console().print(Padding(grid, (0, 0, 0, indent), expand=False))


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int], Callable[[int], None]]]:
    """A function that adds a bar, given its title and size, and gives the function that moves it."""
    if not sys.stderr.isatty():
        yield lambda title, size: lambda done: None
        return
    from rich import progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=console(stderr=True), transient=True) as bars:

        def add(title: str, size: int) -> Callable[[int], None]:
            task = bars.add_task(printable(title), total=size)
            return lambda done: bars.update(task, completed=done)

        yield add


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    try:
        return asyncio.run(work)
    except KeyboardInterrupt:
        warn("Interrupted. The judge's replies so far are stored, and will not be paid for again.")
        raise
