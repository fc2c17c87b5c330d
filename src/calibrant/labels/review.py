"""Reviewing rows before there is a metric: each is marked good or bad, with a note."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

from calibrant.core.case import Case
from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.hashing import digest
from calibrant.core.labels import NOTE_COLUMNS, CorpusRow, checked_note
from calibrant.datasets.dataset import Reading, read_dataset
from calibrant.labels.sheets import write_sheet
from calibrant.project.uploads import dataset_path
from calibrant.project.workspace import Workspace
from calibrant.store.reviews import Review

VERDICT_COLUMNS = ("verdict", "label")
_NEWEST_EVENTS = 10_000


@dataclass(frozen=True)
class Place:
    """A row, and where its neighbours are."""

    at: int
    case: Case
    previous: int | None
    next: int | None


class Source(Protocol):
    """Rows to review."""

    key: str
    """`data:FILE`, `run:ID` or `monitor:NAME`."""
    size: int

    def cases(self) -> Iterable[Case]: ...

    def place(self, at: int | None) -> Place | None:
        """By default, the first."""


class _Numbered:
    size: int

    def case(self, at: int) -> Case:
        raise NotImplementedError

    def place(self, at: int | None) -> Place | None:
        at = min(max(at or 0, 0), self.size - 1)
        return Place(at, self.case(at), at - 1 if at else None, at + 1 if at + 1 < self.size else None)


class _Data(_Numbered):
    def __init__(self, workspace: Workspace, data: Any, reading: Reading) -> None:
        if isinstance(data, str | Path):
            path = Path(data).resolve()
            changed = path.stat().st_mtime_ns if path.is_file() else 0
            self._cases = _file_rows(
                Path(data), path, changed, tuple(reading.columns.items()), reading.encoding, reading.sheet
            )
            name = (path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path).as_posix()
        else:
            self._cases = _rows(data, reading)
            name = digest([case.mark for case in self._cases])
        self.key, self.size = f"data:{name}", len(self._cases)

    def cases(self) -> Iterable[Case]:
        return self._cases

    def case(self, at: int) -> Case:
        return self._cases[at]


@lru_cache(maxsize=1)
def _file_rows(
    given: Path, _path: Path, _changed: int, columns: Any, encoding: str | None, sheet: str | None
) -> list[Case]:
    """A page shows one row at a time, and must not read the file for each."""
    return _rows(given, Reading(dict(columns), encoding, sheet))


def _rows(data: Any, reading: Reading) -> list[Case]:
    return list(read_dataset(data, reading, wanted=(*NOTE_COLUMNS, *VERDICT_COLUMNS)))


class _Run(_Numbered):
    def __init__(self, workspace: Workspace, reference: str) -> None:
        self._runs = workspace.store.runs
        self._run = self._runs.get(reference)
        self.key, self.size = f"run:{self._run.id}", self._run.size

    def cases(self) -> Iterable[Case]:
        return (case for case in self._runs.cases(self._run, variant="") if case.has("actual_output"))

    def case(self, at: int) -> Case:
        return next(self._runs.cases(self._run, range(at, at + 1), variant=""))


class _Monitor:
    """The newest events come first. An event is known by its number, so new ones move none."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        if name not in (known := [each.monitor for each in workspace.store.monitors.all()]):
            raise UsageError(f"There is no monitor '{name}'. {did_you_mean(name, known)}")
        self._events, self._name = workspace.store.events, name
        self.key, self.size = f"monitor:{name}", self._events.counts(name).received

    def cases(self) -> Iterable[Case]:
        return (event.case for event in self._events.newest(self._name, _NEWEST_EVENTS))

    def place(self, at: int | None) -> Place | None:
        if not (found := self._events.newest(self._name, 2, before=None if at is None else at + 1)):
            return None
        newer = self._events.newest(self._name, 1, after=found[0].number)
        previous, following = (each[0].number if each else None for each in (newer, found[1:]))
        return Place(found[0].number, found[0].case, previous, following)


def open_source(
    workspace: Workspace,
    *,
    data: Any = None,
    run: str | None = None,
    monitor: str | None = None,
    reading: Reading | None = None,
) -> Source:
    if sum(each is not None for each in (data, run, monitor)) != 1:
        raise UsageError("Name the rows: one dataset, one run or one monitor.")
    if data is not None:
        return _Data(workspace, data, reading or Reading())
    return _Run(workspace, run) if run is not None else _Monitor(workspace, str(monitor))


def source_by_key(workspace: Workspace, key: str) -> Source:
    """For a key that came over HTTP, so a dataset must be the workspace's."""
    kind, _, name = key.partition(":")
    if kind not in ("data", "run", "monitor"):
        raise UsageError(f"'{key}' names no rows. Use data:FILE, run:ID or monitor:NAME.")
    named: dict[str, Any] = {kind: dataset_path(workspace, name) if kind == "data" else name}
    return open_source(workspace, **named)


class Reviewer:
    """One person's reviews of one source."""

    def __init__(self, workspace: Workspace, source: Source, name: str = "") -> None:
        self.source, self.name = source, name
        self._store = workspace.store.reviews

    def review_of(self, case: Case) -> Review | None:
        return next(iter(self._store.of(self.source.key, row_key=CorpusRow(case).key, reviewer=self.name)), None)

    def mark(self, case: Case, verdict: str | None = None, note: str | None = None) -> None:
        """What is not given stays as it was."""
        if verdict not in (None, "", "good", "bad"):
            raise UsageError(f"A row is good or bad, not '{verdict}'.")
        earlier = self.review_of(case)
        was = (earlier.verdict, earlier.note) if earlier else ("", "")
        now = (was[0] if verdict is None else verdict, was[1] if note is None else checked_note(note))
        if now != was:
            self._store.save(self.source.key, Review(CorpusRow(case).key, self.name, case.id, dict(case.fields), *now))

    def first_unmarked(self) -> Place | None:
        marked = {each.row_key for each in self._store.of(self.source.key, reviewer=self.name) if each.verdict}
        place = self.source.place(None)
        while place and place.next is not None and CorpusRow(place.case).key in marked:
            place = self.source.place(place.next)
        return place

    @property
    def tally(self) -> dict[str, int]:
        """Everyone's reviews, by verdict."""
        return {"good": 0, "bad": 0} | self._store.tallies().get(self.source.key, {})


def tallies(workspace: Workspace) -> dict[str, dict[str, int]]:
    """How many reviews each source has, by verdict."""
    return workspace.store.reviews.tallies()


def export_reviews(workspace: Workspace, source: Source, path: Path) -> int:
    """Write the reviewed rows as a dataset that `discover` reads. Gives their number."""
    records: dict[str, dict[str, Any]] = {}
    for each in workspace.store.reviews.of(source.key):
        row_id = f"{each.row_id}~{len(records)}" if each.row_id in records else each.row_id
        about = {"reviewer": each.reviewer, "verdict": each.verdict, "label_note": each.note}
        records[row_id] = {"id": row_id, **each.fields, **about}
    if not records:
        raise UsageError("None of these rows has been reviewed yet.")
    write_sheet(path, list(records.values()))
    return len(records)
