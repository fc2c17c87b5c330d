"""Who is asking, and what they may do. Every route declares its right with `requires`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, get_args

from fastapi import HTTPException, Request

from calibrant.core.accounts import Role, Token, User

Right = Literal["annotate", "edit", "administer", "ingest"]

_RIGHTS: dict[Role, frozenset[Right]] = {
    "annotator": frozenset({"annotate"}),
    "editor": frozenset({"annotate", "edit", "ingest"}),
    "admin": frozenset(get_args(Right)),
}


@dataclass(frozen=True)
class Visitor:
    name: str | None = None
    """The account's name. None where there is no sign-in."""
    rights: frozenset[Right] = frozenset(get_args(Right))
    by_token: bool = False

    @classmethod
    def signed_in(cls, user: User) -> "Visitor":
        return cls(user.name, _RIGHTS[user.role])

    @classmethod
    def bearing(cls, token: Token) -> "Visitor":
        """A token can never do more than its owner can today."""
        rights = _RIGHTS[token.owner.role]
        return cls(token.owner.name, rights if token.kind == "api" else rights & {"ingest"}, by_token=True)

    def can(self, right: Right) -> bool:
        return right in self.rights


STRANGER = Visitor(rights=frozenset())


def visitor_of(request: Request) -> Visitor:
    """Who is asking. The layout calls this on every page, error pages too, so it never raises."""
    return getattr(request.state, "visitor", STRANGER) if request.app.state.sign_in else Visitor()


def requires(right: Right) -> Callable[[Request], Awaitable[Visitor]]:
    """A dependency that gives the visitor, or refuses one who lacks the right."""

    async def visitor_with_right(request: Request) -> Visitor:
        visitor = visitor_of(request)
        if not visitor.can(right):
            holder = "This token" if visitor.by_token else "Your account"
            raise HTTPException(403, f"{holder} may not do this. Ask an admin.")
        return visitor

    return visitor_with_right
