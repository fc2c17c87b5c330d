"""`serve`."""

from contextlib import chdir
from typing import TYPE_CHECKING, Annotated

import typer

from calibrant.cli import options as shared
from calibrant.cli.terminal import say, warn
from calibrant.core.errors import UsageError

if TYPE_CHECKING:
    from socket import socket

    from calibrant.project.workspace import Workspace

commands = typer.Typer()


@commands.command()
def serve(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The port to listen on.")] = 8321,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on. Any but loopback needs sign-in.")
    ] = "127.0.0.1",
    sign_in: Annotated[
        bool | None,
        typer.Option("--sign-in/--no-sign-in", help="Ask for sign-in. It is on once there is an account."),
    ] = None,
    score_runs: Annotated[
        bool,
        typer.Option(help="Score runs here too. With PostgreSQL, they can be left to wait for `calibrant worker`."),
    ] = True,
) -> None:
    """Open the workspace in a browser, and serve /api/v1."""
    import uvicorn

    from calibrant.server.app import create_app
    from calibrant.server.security import LOOPBACK_HOSTS

    with shared.current_workspace() as workspace, chdir(workspace.root):
        is_exposed = host not in LOOPBACK_HOSTS
        sign_in = _needs_sign_in(workspace, host, is_exposed=is_exposed, asked=sign_in)
        # With sign-in, a page on another host name gains nothing by reaching this server: it has no cookie.
        app = create_app(
            workspace,
            allowed_hosts=["*"] if sign_in else LOOPBACK_HOSTS,
            with_sign_in=sign_in,
            scores_runs=score_runs or not workspace.database_url,
        )
        with _listen(host, port) as listener:
            address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
            say(f"Serving {workspace.root} at {address}{' with sign-in' if sign_in else ''}")
            if is_exposed:
                warn("This is plain HTTP, which shows passwords to the network. Put a reverse proxy with TLS in front.")
            uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)).run([listener])


def _needs_sign_in(workspace: "Workspace", host: str, *, is_exposed: bool, asked: bool | None) -> bool:
    from calibrant.project.accounts import Accounts

    danger = f"Without sign-in, anyone who reaches {host} could spend your keys."
    if asked is False:
        if is_exposed:
            raise UsageError(f"{danger} Leave out --no-sign-in, or use --host 127.0.0.1.")
        return False
    # Accounts turn it on, so that a server behind a proxy cannot be left open by a forgotten option.
    has_accounts = workspace.has_store and bool(Accounts(workspace).users())
    if (asked or is_exposed) and not has_accounts:
        problem = danger if is_exposed else "Sign-in needs an account."
        raise UsageError(f"{problem} Make the first account with `calibrant users add NAME --role admin`.")
    return has_accounts


def _listen(host: str, port: int) -> "socket":
    import socket

    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port} of {host}: {error.strerror}. Choose another with --port or --host."
        ) from None
    # Without this, each small reply waits for the client's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
