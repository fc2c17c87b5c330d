"""`serve`."""

from contextlib import chdir
from typing import Annotated

import typer

from calibrant.cli import options as shared
from calibrant.core.errors import UsageError

commands = typer.Typer()


@commands.command()
def serve(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The port to listen on.")] = 8321,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Open the workspace in a browser, and serve /api/v1."""
    import socket

    import uvicorn

    from calibrant.cli.terminal import say
    from calibrant.web.app import create_app
    from calibrant.web.security import LOOPBACK_HOSTS

    if host not in LOOPBACK_HOSTS:
        raise UsageError(f"Without sign-in, anyone who reaches {host} could spend your keys. Use --host 127.0.0.1.")
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    # Without this, each small reply waits for the client's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener, shared.current_workspace() as workspace, chdir(workspace.root):
        config = uvicorn.Config(create_app(workspace), log_level="warning", timeout_graceful_shutdown=5)
        say(f"Serving {workspace.root} at http://{f'[{host}]' if is_ipv6 else host}:{port}")
        uvicorn.Server(config).run([listener])
