"""`users` and `tokens`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from calibrant.cli import options as shared
from calibrant.cli.terminal import say, say_json, table

if TYPE_CHECKING:
    from calibrant.project.accounts import Accounts

commands = typer.Typer()
users = typer.Typer(help="Accounts for `serve`. Once there is one, it asks for sign-in.", no_args_is_help=True)
tokens = typer.Typer(help="API tokens for `serve`.", no_args_is_help=True)
commands.add_typer(users, name="users")
commands.add_typer(tokens, name="tokens")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The account's name, which its labels carry.")]
Role = Literal["admin", "editor", "annotator"]


@users.command("add")
def add_user(name: Name, role: Annotated[Role, typer.Option(help="What the account may do.")]) -> None:
    """Add an account. The password is asked for, or read from a pipe."""
    with _accounts() as accounts:
        user = accounts.add(name, role, _password())
    say(f"Added {user.name} as {role}.")


@users.command("list")
def list_users(as_json: shared.Json = False) -> None:
    """List the accounts."""
    with _accounts() as accounts:
        found = [{"name": each.name, "role": each.role, "added": _day(each.created_at)} for each in accounts.users()]
    _show(found, as_json, "There are no accounts. `calibrant users add NAME --role admin` makes the first.")


@users.command("role")
def set_role(name: Name, role: Annotated[Role, typer.Argument(metavar="admin|editor|annotator")]) -> None:
    """Change an account's role, with effect from its next request."""
    with _accounts() as accounts:
        accounts.set_role(name, role)
    say(f"{name} is now {role}.")


@users.command("password")
def set_password(name: Name) -> None:
    """Set a new password, and sign the account out everywhere."""
    with _accounts() as accounts:
        accounts.set_password(accounts.user(name).name, _password())
    say(f"{name} has a new password.")


@users.command("remove")
def remove_user(name: Name) -> None:
    """Remove an account and its tokens. Its labels stay."""
    with _accounts() as accounts:
        accounts.remove(name)
    say(f"Removed {name}.")


@tokens.command("create")
def create_token(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the token is for.")],
    user: Annotated[str, typer.Option(metavar="NAME", help="The account that owns it.")],
    kind: Annotated[
        Literal["api", "ingest"], typer.Option(help="`api` acts as its owner. `ingest` can only send events.")
    ] = "api",
    days: Annotated[int | None, typer.Option(min=1, max=36_500, metavar="N", help="Expire after N days.")] = None,
) -> None:
    """Print a new token. It is stored only as a hash, so it cannot be shown again."""
    with _accounts() as accounts:
        typer.echo(accounts.create_token(user, name, kind, days))


@tokens.command("list")
def list_tokens(as_json: shared.Json = False) -> None:
    """List the tokens, without their secrets."""
    with _accounts() as accounts:
        found = [
            {"id": each.id, "name": each.name, "user": each.owner.name, "kind": each.kind}
            | {"made": _day(each.created_at), "expires": _day(each.expires_at) if each.expires_at else "never"}
            for each in accounts.tokens()
        ]
    _show(found, as_json, "There are no tokens. `calibrant tokens create` makes one.")


@tokens.command("revoke")
def revoke_token(token_id: Annotated[str, typer.Argument(metavar="ID", help="From `tokens list`.")]) -> None:
    """Revoke a token, with effect from its next request."""
    with _accounts() as accounts:
        accounts.revoke_token(token_id)
    say(f"Revoked {token_id}.")


@contextmanager
def _accounts() -> Iterator["Accounts"]:
    from calibrant.project.accounts import Accounts

    with shared.current_workspace() as workspace:
        yield Accounts(workspace)


def _password() -> str:
    """Never an option: other users of the machine, and the shell's history, would see it."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))


def _day(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def _show(rows: list[dict[str, str]], as_json: bool, when_empty: str) -> None:

    if as_json:
        say_json(rows)
    elif rows:
        table([key.capitalize() for key in rows[0]], [list(row.values()) for row in rows], indent=0)
    else:
        say(when_empty)
