"""Runs, their rows and their results."""

import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any, Literal

from sqlalchemy import and_, bindparam, delete, exists, false, func, insert, select, update

from calibrant.core.case import Case, printable
from calibrant.core.errors import UsageError, remedy
from calibrant.core.hashing import digest
from calibrant.core.result import Result, Status
from calibrant.core.summary import MetricSummary, Outcome, ResultFilter, Run, RunState, StoredResult
from calibrant.store.database import Repository
from calibrant.store.results import detail_of, result_from
from calibrant.store.schema.runs import baselines, results, run_rows, runs

_PAGE = 500
_PAGE_CHARACTERS = 8_000_000


@dataclass(frozen=True, slots=True)
class ScoredRow:
    position: int
    results: Sequence[Result]
    """One for each of the run's metrics, in order."""
    fetched: Mapping[str, Any] | None = None
    """The fields that the application returned."""
    metrics: Sequence[int] = ()
    """In a sparse run, which metrics the results are of."""


class Runs(Repository):
    def create(
        self,
        name: str,
        fingerprint: str,
        definition: Mapping[str, Any],
        summaries: Sequence[MetricSummary],
        rows: Iterable[tuple[str, str]],
        task: str | None = None,
        run_id: str = "",
    ) -> Run:
        """Store a run and its rows, each an id and its fields as ASCII JSON."""
        run_id, now = run_id or secrets.token_hex(4), time.time()
        fresh = {"id": run_id, "name": name, "fingerprint": fingerprint, "state": "loading", "message": ""}
        counts = {"size": 0, "done": 0, "created_at": now, "updated_at": now}
        content = {"summaries": [summary.stored() for summary in summaries], "definition": definition, "task": task}
        self._db.write(insert(runs), fresh | counts | content)
        size = 0
        # Short transactions let another run on this store go on meanwhile.
        for page in _pages(rows):
            values = [
                {"run_id": run_id, "position": position, "row_id": row_id, "fields": fields}
                for position, (row_id, fields) in enumerate(page, size)
            ]
            self._db.write(insert(run_rows), values)
            size += len(page)
        self._update(run_id, state="running", size=size)
        return self.get(run_id)

    def get(self, reference: str) -> Run:
        """A run by its id, the start of its id, or `latest`; or the latest of that name."""
        starts = runs.c.id.startswith(reference) if reference.isalnum() else false()
        found = self.recent(1) if reference == "latest" else self._select(starts, limit=2)
        if reference != "latest" and [each.id for each in found] != [reference]:
            found = self._select(runs.c.name == printable(reference), limit=1) or found
        if len(found) != 1:
            problem = "More than one run starts with" if found else "There is no run"
            raise UsageError(f"{problem} '{reference}'.", remedy("list_runs"))
        return found[0]

    def recent(self, limit: int | None, *, name: str | None = None, offset: int = 0) -> list[Run]:
        return self._select(*([runs.c.name == name] if name else []), limit=limit, offset=offset)

    def latest_with(self, fingerprint: str) -> Run | None:
        return next(iter(self._select(runs.c.fingerprint == fingerprint, limit=1)), None)

    def ages(self) -> list[tuple[str, RunState, float]]:
        """Each run's id, its state, and when it last changed."""
        return [(*row,) for row in self._db.read(select(runs.c.id, runs.c.state, runs.c.updated_at))]

    def delete(self, run_id: str) -> None:
        self._db.write(delete(runs).where(runs.c.id == run_id))

    def reopen(
        self, run_id: str, definition: Mapping[str, Any], blank: Sequence[MetricSummary], task: str | None
    ) -> None:
        """Make a stopped run ready to go on. Its rows in error are tried again."""
        in_error = select(results.c.position).where(results.c.run_id == run_id, results.c.status == "error")
        mine = results.c.run_id == run_id
        with self._db.writing() as connection:
            connection.execute(delete(results).where(mine, results.c.position.in_(in_error.scalar_subquery())))
            done = connection.scalar(select(func.count()).where(mine, results.c.metric == 0))
        anew = {"definition": definition, "summaries": [each.stored() for each in blank], "capabilities": None}
        self._update(run_id, state="running", message="", done=done, task=task, resumed=True, **anew)

    def discard_results(self, run_id: str) -> None:
        with self._db.writing() as connection:
            connection.execute(delete(results).where(results.c.run_id == run_id))
            connection.execute(update(runs).where(runs.c.id == run_id), {"done": 0})

    def with_the_workers(self) -> list[tuple[str, str]]:
        """The id and the task of each such run that has not ended."""
        query = select(runs.c.id, runs.c.task).where(runs.c.state.in_(("running", "cancelling")), runs.c.task != "")
        return [(*row,) for row in self._db.read(query.order_by(runs.c.created_at))]

    def mark_resumed(self, run_id: str) -> None:
        self._update(run_id, resumed=True)

    def settle(self, run_id: str, blank: Sequence[MetricSummary], capabilities: Sequence[Any] | None) -> None:
        unsettled = update(runs).where(runs.c.id == run_id, runs.c.capabilities.is_(None), runs.c.state != "stopped")
        self._db.write(unsettled, {"capabilities": capabilities, "summaries": [each.stored() for each in blank]})

    def set_baseline(self, run_id: str, metrics: Any) -> None:
        with self._db.writing() as connection:
            self._db.upsert(connection, baselines, [{"run_id": run_id, "metrics": metrics, "comparison": None}])

    def keep_comparison(self, run_id: str, comparison: Any) -> None:
        self._db.write(update(baselines).where(baselines.c.run_id == run_id), {"comparison": comparison})

    def baseline(self, run_id: str, part: Literal["metrics", "comparison"]) -> Any:
        return self._db.read(select(baselines.c[part]).where(baselines.c.run_id == run_id)).scalar()

    def unscored_batches(self, run_id: str, size: int, *, most: int | None = None) -> list[tuple[int, int]]:
        """The rows that have no results, as ranges of at most `size` positions."""
        position = run_rows.c.position
        unscored = ~exists().where(results.c.run_id == run_id, results.c.position == position)
        query = select(func.min(position), func.max(position)).where(run_rows.c.run_id == run_id, unscored)
        batches = query.group_by(position // size).order_by(func.min(position)).limit(most)
        return [(first, last + 1) for first, last in self._db.read(batches)]

    def stop(self, run_id: str, because: str) -> None:
        """Tell whoever works on the run to stop. The first reason stands."""
        running = update(runs).where(runs.c.id == run_id, runs.c.state == "running")
        self._db.write(running, {"state": "cancelling", "message": because})

    def close(self, run_id: str, summaries: Sequence[MetricSummary], stopped_because: str = "") -> None:
        stored = [summary.stored() for summary in summaries]
        self._update(run_id, state="stopped" if stopped_because else "done", message=stopped_because, summaries=stored)

    def record(self, run_id: str, scored: Sequence[ScoredRow]) -> tuple[RunState, int]:
        """Store results and mark the run as alive. A row's first results stand. Gives the state and rows done."""
        values = [
            {
                "run_id": run_id,
                "position": row.position,
                "metric": index,
                "row_id": result.id,
                "status": result.status,
                "score": result.score,
                "unmet": "".join([_mark(each.text) for each in result.criteria if not each.met]),
                "detail": detail_of(result),
            }
            for row in scored
            for index, result in zip(row.metrics or count(), row.results, strict=False)
        ]
        fetched = [{"at": row.position, "fetched": row.fetched} for row in scored if row.fetched is not None]
        with self._db.writing() as connection:
            added = 0
            if values:
                inserting = self._db.insert(results).on_conflict_do_nothing()
                inserted = connection.execute(inserting, values, execution_options={"preserve_rowcount": True})
                added = inserted.rowcount * len(scored) // len(values)
            if fetched:
                row = and_(run_rows.c.run_id == run_id, run_rows.c.position == bindparam("at"))
                connection.execute(update(run_rows).where(row), fetched)
            progress = update(runs).where(runs.c.id == run_id).values(done=runs.c.done + added, updated_at=time.time())
            state, done = connection.execute(progress.returning(runs.c.state, runs.c.done)).one()
        return state, done

    def pending(self, run_id: str, positions: range) -> Iterator[tuple[int, Case]]:
        """The rows among `positions` that have no results yet, as the dataset gave them."""
        unscored = ~exists().where(results.c.run_id == run_id, results.c.position == run_rows.c.position)
        query = select(run_rows.c.position, run_rows.c.row_id, run_rows.c.fields).where(
            run_rows.c.run_id == run_id, unscored
        )
        for position, row_id, fields in self._paged(query, run_rows.c.position, positions):
            yield position, Case(row_id, json.loads(fields))

    def results(self, run: Run, metric: int | None = None) -> Iterator[Result]:
        """Every row's results in the data's order. A row that a stopped run never reached is an error."""
        joined = _SAME_ROW if metric is None else and_(_SAME_ROW, results.c.metric == metric)
        query = (
            select(run_rows.c.row_id, results.c.metric, results.c.status, results.c.score, results.c.detail)
            .outerjoin_from(run_rows, results, joined)
            .where(run_rows.c.run_id == run.id)
            .order_by(run_rows.c.position, results.c.metric)
        )
        for row_id, index, status, score, detail in self._paged(query, run_rows.c.position, range(run.size)):
            if index is not None:
                yield _result(row_id, run.summaries[index], status, score, detail)
            if index is not None or run.is_sparse:
                continue
            reason = f"The run stopped before this row. {run.message}".strip()
            for summary in run.summaries if metric is None else [run.summaries[metric]]:
                yield _result(row_id, summary, "error", None, {"reason": reason, "error": "not_reached"})

    def cases(self, run: Run, positions: range | None = None, *, variant: str | None = None) -> Iterator[Case]:
        """Every row, or those at the `positions`, with what the application, or one `variant` of it, returned."""
        query = select(run_rows.c.row_id, run_rows.c.fields, run_rows.c.fetched).where(run_rows.c.run_id == run.id)
        cases = (_case(*row) for row in self._paged(query, run_rows.c.position, positions or range(run.size)))
        return cases if variant is None else (case.of_variant(variant) for case in cases)

    def outcomes(self, run: Run) -> list[dict[str, Outcome]]:
        """For each metric, what comparing needs of each row, by id. It is several times quicker than `results`."""
        mine = results.c.run_id == run.id
        ids = self._db.read(select(run_rows.c.row_id).where(run_rows.c.run_id == run.id).order_by(run_rows.c.position))
        unreached = dict.fromkeys(() if run.is_sparse else ids.scalars(), Outcome("error", None, ""))
        found = [unreached.copy() for _ in run.summaries]
        details = select(results.c.row_id, results.c.metric, results.c.detail).where(mine)
        groups = {
            row_id: each.get("group", "") for row_id, _, each in self._db.read(details.where(results.c.metric == 0))
        }
        plain = select(results.c.row_id, results.c.metric, results.c.status, results.c.score).where(mine)
        for row_id, index, status, score in self._db.read(plain):
            found[index][row_id] = Outcome(status, score, groups.get(row_id, ""))
        for row_id, index, each in self._db.read(details.where(results.c.status == "error")):
            found[index][row_id] = Outcome.of("error", None, each.get("group", ""), each.get("error"))
        return found

    def find(self, run: Run, wanted: ResultFilter, *, limit: int, offset: int = 0) -> list[StoredResult]:
        """One page of stored results, with their rows."""
        conditions = [results.c.run_id == run.id]
        if wanted.metric is not None:
            names = [summary.name for summary in run.summaries]
            conditions.append(results.c.metric == (names.index(wanted.metric) if wanted.metric in names else -1))
        if wanted.statuses:
            conditions.append(results.c.status.in_(wanted.statuses))
        if wanted.unmet is not None:
            conditions.append(results.c.unmet.contains(_mark(wanted.unmet)))
        if wanted.row_id is not None:
            conditions.append(results.c.row_id == wanted.row_id)
        if wanted.position is not None:
            conditions.append(results.c.position == wanted.position)
        if wanted.scores is not None:
            conditions.append(results.c.score.between(*wanted.scores))
        page = select(results).where(*conditions).order_by(results.c.position, results.c.metric)
        found = page.limit(limit).offset(offset).subquery()
        query = (
            select(found, run_rows.c.fields, run_rows.c.fetched)
            .join(run_rows, and_(run_rows.c.run_id == run.id, run_rows.c.position == found.c.position))
            .order_by(found.c.position, found.c.metric)
        )
        rows = self._db.read(query).all()
        stored = []
        for row in rows:
            result = _result(row.row_id, run.summaries[row.metric], row.status, row.score, row.detail)
            case = _case(row.row_id, row.fields, row.fetched).of_variant(run.summaries[row.metric].variant)
            stored.append(StoredResult(row.position, case, result))
        return stored

    def _paged(self, query: Any, position: Any, positions: range) -> Iterator[Any]:
        """Read in pages, so that no cursor stays open while the caller writes."""
        page = query.where(position >= bindparam("first"), position < bindparam("past")).order_by(position)
        for first in range(positions.start, positions.stop, _PAGE):
            rows = self._db.read(page, {"first": first, "past": min(first + _PAGE, positions.stop)}).all()
            yield from rows

    def _select(self, *conditions: Any, limit: int | None = None, offset: int = 0) -> list[Run]:
        has_baseline = exists().where(baselines.c.run_id == runs.c.id).label("has_baseline")
        query = (
            select(runs, has_baseline).where(runs.c.state != "loading", *conditions).order_by(runs.c.created_at.desc())
        )
        rows = self._db.read(query.limit(limit).offset(offset)).mappings().all()
        return [Run(**{**row, "summaries": tuple(map(MetricSummary.from_stored, row["summaries"]))}) for row in rows]

    def _update(self, run_id: str, **values: Any) -> None:
        self._db.write(update(runs).where(runs.c.id == run_id), values | {"updated_at": time.time()})


_SAME_ROW = and_(results.c.run_id == run_rows.c.run_id, results.c.position == run_rows.c.position)


@lru_cache(maxsize=4096)
def _mark(criterion: str) -> str:
    return f"{digest(criterion, 8)},"


def _result(row_id: str, of: MetricSummary, status: Status, score: float | None, detail: dict[str, Any]) -> Result:
    return result_from(row_id, of.name, of.contract, status, score, detail, of.preset)


def _case(row_id: str, fields: str, fetched: Mapping[str, Any] | None) -> Case:
    return Case(row_id, {**json.loads(fields), **(fetched or {})})


def _pages(rows: Iterable[tuple[str, str]]) -> Iterator[list[tuple[str, str]]]:
    page: list[tuple[str, str]] = []
    characters = 0
    for row in rows:
        page.append(row)
        characters += len(row[1])
        if len(page) >= 4 * _PAGE or characters > _PAGE_CHARACTERS:
            yield page
            page, characters = [], 0
    if page:
        yield page
