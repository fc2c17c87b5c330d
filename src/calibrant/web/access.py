"""Who is asking, and what they may do. Every route declares its right with `requires`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, get_args

from fastapi import FastAPI, HTTPException, Request

Right = Literal["annotate", "edit", "administer", "ingest"]


@dataclass(frozen=True)
class Visitor:
    name: str | None = None
    rights: frozenset[Right] = frozenset(get_args(Right))

    def can(self, right: Right) -> bool:
        return right in self.rights


def visitor_of(request: Request) -> Visitor:
    """Who is asking. The layout calls this on every page, error pages too, so it never raises."""
    return Visitor()


def requires(right: Right) -> Callable[[Request], Awaitable[Visitor]]:
    """A dependency that gives the visitor, or refuses one who lacks the right."""

    async def visitor_with_right(request: Request) -> Visitor:
        visitor = visitor_of(request)
        if not visitor.can(right):
            raise HTTPException(403, "Your account may not do this. Ask an administrator.")
        return visitor

    return visitor_with_right


def install(app: FastAPI) -> None:
    """Add what identifies visitors. It runs inside the Host, Origin and size checks."""
