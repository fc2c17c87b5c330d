"""Who may sign in, and their tokens."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["admin", "editor", "annotator"]

TokenKind = Literal["api", "ingest"]


@dataclass(frozen=True)
class User:
    key: str
    """The name without its letter case."""
    name: str
    role: Role
    created_at: float


@dataclass(frozen=True)
class Token:
    id: str
    name: str
    kind: TokenKind
    created_at: float
    expires_at: float | None
    owner: User
