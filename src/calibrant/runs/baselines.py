"""Earlier results to compare with, from the store or from a results file."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from calibrant.core.case import as_text
from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.result import Result
from calibrant.core.summary import Run
from calibrant.datasets.columns import Columns
from calibrant.datasets.dataset import Dataset, Reading, open_records
from calibrant.datasets.spreadsheets import undefused
from calibrant.datasets.tables import SUFFIXES
from calibrant.project.workspace import Workspace
from calibrant.runs.comparison import Baseline, Change, as_baseline, compare_both_ways

_STATUSES = ("pass", "fail", "error", "skipped")


def is_results_file(reference: str) -> bool:
    return Path(reference).suffix.lower() in SUFFIXES


def results_at(workspace: Workspace, reference: Any) -> Iterable[Result]:
    """The results of a run: by its id, from a results file or its rows, or from something that has `results`."""
    if isinstance(reference, str) and not is_results_file(reference):
        return workspace.store.runs.results(workspace.store.runs.get(reference))
    held: Iterable[Result] | None = getattr(reference, "results", None)
    return held if isinstance(held, list) else read_results(reference)


def load_baseline(workspace: Workspace, reference: Any, upcoming: Dataset | None = None) -> Baseline:
    """Refuses a baseline that shares no row with the `upcoming` rows, since comparing with it could never fail."""
    baseline = as_baseline(results_at(workspace, reference))
    if upcoming and not any(row_id in each.rows for row_id, _ in upcoming.encoded() for each in baseline):
        named = f" {reference}" if isinstance(reference, str | Path) else ""
        raise UsageError(f"The baseline{named} shares no row id with this run, so nothing could be compared.")
    return baseline


def read_results(data: Any) -> Iterator[Result]:
    """Enough of each result in a results file, or in its rows, to compare with."""
    columns = Columns(("id", "metric", "status"), ("score", "contract", "reason", "group", "preset", "error"))
    source, records = open_records(data, columns, Reading())
    seen: set[tuple[str, str]] = set()
    for place, line in records:
        where = f"{source}, {place}"
        cells = {key: as_text(line.get(key)) for key in (*columns.required, *columns.known)}
        if source.lower().endswith(".csv"):
            cells = {key: undefused(cell) for key, cell in cells.items()}
        if (status := cells.pop("status").strip().lower()) not in _STATUSES:
            raise UsageError(f"{where}: '{status}' is no status. {did_you_mean(status, _STATUSES)}")
        if (row := (cells["metric"], cells["id"])) in seen:
            raise UsageError(f"{where}: {row[0]} has a second result for '{row[1]}'. A results file holds one run.")
        seen.add(row)
        typed = cells.pop("score")
        yield Result(status=status, score=_score(typed, where) if status in ("pass", "fail") else None, **cells)  # type: ignore[arg-type]


def _score(cell: str, where: str) -> float:
    with suppress(ValueError):
        if 0 <= (score := float(cell.replace(",", "."))) <= 1:
            return score
    raise UsageError(f"{where}: the score must be a number from 0 to 1, not '{cell[:40]}'. Use a run's results file.")


def changes(workspace: Workspace, before: Run, after: Run) -> list[Change]:
    """Rows paired by id."""
    return _changes(workspace, (before.id, before.updated_at), (after.id, after.updated_at))


@lru_cache(maxsize=8)
def _changes(workspace: Workspace, before: tuple[str, float], after: tuple[str, float]) -> list[Change]:
    baseline = load_baseline(workspace, before[0])
    return compare_both_ways(baseline, results_at(workspace, after[0]))
