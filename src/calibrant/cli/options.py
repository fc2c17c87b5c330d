"""Options and exit statuses that several commands share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from calibrant.core.errors import UsageError

if TYPE_CHECKING:
    from calibrant.project.workspace import Workspace
    from calibrant.runs.config import RunConfig

GATE_NOT_MET = 1
BAD_USAGE = 2
INCOMPLETE = 3
INTERRUPTED = 130
EXIT_STATUSES = {"met": 0, "missed": GATE_NOT_MET, "undecided": INCOMPLETE}

MetricName = Annotated[str, typer.Argument(metavar="METRIC", help="A preset or a built-in, by file stem or path.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, the start of it, or `latest`.")]
Data = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The rows: a table, JSON, Parquet or a trace. `-` is standard input."),
]
Judge = Annotated[
    str | None,
    typer.Option(
        "--judge", metavar="JUDGE", help="Such as `local`, `openai/gpt-6-luna`, or a name from calibrant.yaml."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Column = Annotated[
    list[str] | None,
    typer.Option(metavar="FIELD=PATH", help="Map a column or a JMESPath, as in `input=Question`. Repeatable."),
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="The file's text encoding, if not UTF-8.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The worksheet to read.")]
Concurrency = Annotated[
    int | None, typer.Option(min=1, max=1000, metavar="N", help="Calls in flight. By default it adapts by itself.")
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Reuse no reply of an earlier run.")]
MaxCost = Annotated[float | None, typer.Option(min=0, metavar="USD", help="A hard cap on what this command spends.")]
By = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Break the results down by a column or a JMESPath. Repeatable."),
]
Out = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="Write .jsonl, .csv, .xml (JUnit), .md or .html. Repeatable.")
]
Dimension = Annotated[str | None, typer.Option(metavar="NAME", help="Which of the label file's dimensions to use.")]
ModelLabelled = Annotated[bool, typer.Option("--model-labelled", help="A model made these labels, not people.")]
Scores = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Scores that another tool recorded: id, judge, score.")
]
ScoreRange = Annotated[
    tuple[float, float] | None, typer.Option(metavar="LO HI", help="The range of the recorded scores.")
]


def pairs(given: Sequence[str] | None, option: str) -> dict[str, str]:
    split = [entry.partition("=") for entry in given or ()]
    for key, equals, _ in split:
        if not key.strip() or not equals:
            raise UsageError(f"{option} takes KEY=VALUE, not '{key}'.")
    return {key.strip(): value.strip() for key, _, value in split}


def check_outputs(paths: Sequence[Path] | None, suffixes: Iterable[str], *inputs: Path | None) -> None:
    from calibrant.files.text import check_destination

    for path in paths or ():
        check_destination(path, suffixes)
        if any(source and path.resolve() == source.resolve() for source in inputs):
            raise UsageError(f"--out {path} would overwrite an input of this command. Choose another file.")


def config(data: Any, column: list[str] | None, encoding: str | None, sheet: str | None, **more: Any) -> "RunConfig":
    from calibrant.runs.config import RunConfig

    return RunConfig(data, columns=pairs(column, "--column"), encoding=encoding, sheet=sheet, **more)


@contextmanager
def current_workspace(start: Path | None = None) -> Iterator["Workspace"]:
    from calibrant.project.workspace import Workspace

    with closing(Workspace.find(start)) as workspace:
        yield workspace
