"""The command line: parse, call a use case, display. Commands import what they need when they run."""

import gc
import io
import logging
import sys
import traceback
from typing import Any

import typer
from typer.core import TyperGroup

from calibrant.cli import align, authoring, calibrate, history, labels, run, serve, start, users, worker
from calibrant.cli.options import BAD_USAGE, INCOMPLETE, INTERRUPTED
from calibrant.cli.terminal import complain, warn
from calibrant.core.errors import CalibrantError, UsageError
from calibrant.core.notices import notices


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, EOFError, SystemExit) as error:
            # Typer and Rich would each turn these into status 1, which means a missed gate.
            raise typer.Exit(INCOMPLETE) from error


app = typer.Typer(
    cls=_Commands,
    name="calibrant",
    help="Custom LLM-judge metrics, calibrated against people and pinned.",
    epilog="Exit status: 0 done and gate met, 1 gate not met, 2 bad usage or definition, 3 undecided.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for module in (start, run, authoring, history, labels, calibrate, align, serve, worker, users):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"calibrant {version('calibrant')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:

        warn(record.getMessage())


def main(arguments: list[str] | None = None) -> None:
    # Imports and rows allocate much and form few cycles, so the default collects far too often.
    gc.set_threshold(20_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    handler = _NoticeHandler()
    notices.addHandler(handler)
    notices.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="calibrant")
    except CalibrantError as error:
        complain(f"Error: {error}")
        sys.exit(BAD_USAGE if isinstance(error, UsageError) else INCOMPLETE)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception:  # noqa: BLE001 - Python's own status for a crash is 1, which means a missed gate
        from calibrant.core.secrets import redact

        sys.stderr.write(redact(f"{traceback.format_exc()}This is a fault in Calibrant. Nothing was decided.\n"))
        sys.exit(INCOMPLETE)
    finally:
        notices.removeHandler(handler)
