"""The failure modes that were found in some rows."""

from dataclasses import dataclass
from typing import Any

from calibrant.core.formats import count
from calibrant.reports.saving import adapter


@dataclass(frozen=True)
class NotedRow:
    id: str
    input: str
    output: str
    note: str


@dataclass(frozen=True)
class FailureMode:
    name: str
    criterion: str
    """What is true of a response that is free of it."""
    count: int
    examples: tuple[NotedRow, ...]
    row_ids: tuple[str, ...]
    row_keys: tuple[str, ...]
    metric: str = ""
    """The stem of the metric that was drafted for it."""


@dataclass(frozen=True)
class Discovery:
    source: str
    writer: str
    rows: int
    """Those that were reviewed, or that the judge critiqued."""
    failures: int
    """Those of them with a note on what is wrong."""
    model_labelled: bool
    """The notes are the judge's own critiques."""
    modes: tuple[FailureMode, ...]
    """The commonest first. A row counts under one."""
    ungrouped: int
    cost: float | None
    notes: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        whose = f"{self.writer} critiqued" if self.model_labelled else "People reviewed"
        return f"{whose} {count(self.rows, 'row')}, and found fault with {self.failures:,}."

    def as_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = adapter(Discovery).dump_python(self, mode="json")
        return plain

    @staticmethod
    def from_stored(stored: Any) -> "Discovery":
        found: Discovery = adapter(Discovery).validate_python(stored)
        return found
