"""The workers' queue: Procrastinate's jobs, in the store's own database and transactions.

Procrastinate's job manager is used without its worker loop, which ends when the database restarts.
"""

import datetime
from collections.abc import Collection, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from procrastinate import jobs
from procrastinate.connector import BaseConnector
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager
from psycopg.types.json import Jsonb
from sqlalchemy import Connection, CursorResult, text

from calibrant.store.database import Database, lock_schema

T = TypeVar("T")

_SWEEP_LOCK = 0x43414C4A
_FORGET_WORKERS_AFTER = 86_400
_STEERING_PRIORITY = 1


@dataclass(frozen=True)
class Errand:
    """A batch of a run's rows or, without `rows`, a turn at steering the run."""

    handover_id: str
    rows: range | None = None
    id: int = 0
    deaths: int = 0
    """How many workers died while they had it."""


class Queue:
    def __init__(self, database: Database) -> None:
        self._db = database
        with database.writing() as connection:
            lock_schema(connection)
            if not _manager(connection).check_connection():
                SchemaManager(_Within(connection)).apply_schema()

    def add(self, connection: Connection, errands: Iterable[Errand], *, delay: float = 0.0) -> None:
        # The database's clock decides what is due, and a worker's may differ from it.
        due = connection.scalar(text("SELECT now()")) + datetime.timedelta(seconds=delay) if delay else None
        if deferred := [_job(errand, due) for errand in errands]:
            _manager(connection).batch_defer_jobs(deferred)

    def take(self, worker_id: int) -> Errand | None:
        with self._managing() as manager:
            job = _now(manager.fetch_job(None, worker_id))
        return _errand(job) if job else None

    def _finish(self, connection: Connection, errand: Errand, worker_id: int) -> bool:
        """False if the errand is no longer this worker's, which happens to one that was taken for dead."""
        mine = "SELECT 1 FROM procrastinate_jobs WHERE id = :id AND worker_id = :worker AND status = 'doing'"
        if not connection.scalar(text(f"{mine} FOR UPDATE"), {"id": errand.id, "worker": worker_id}):
            return False
        _now(_manager(connection).finish_job_by_id_async(errand.id, jobs.Status.SUCCEEDED, delete_job=True))
        return True

    def replace(self, errand: Errand, worker_id: int, successors: Iterable[Errand] = (), *, delay: float = 0.0) -> None:
        """Finish an errand and add what follows from it, both or neither."""
        with self._db.writing() as connection:
            if self._finish(connection, errand, worker_id):
                self.add(connection, successors, delay=delay)

    def has_batches(self, handover_id: str) -> bool:
        with self._db.reading() as connection:
            return bool(connection.scalar(text(f"SELECT EXISTS (SELECT 1 {_BATCHES})"), {"queue": handover_id}))

    def drop_waiting_batches(self, handover_id: str) -> None:
        with self._db.writing() as connection:
            connection.execute(text(f"DELETE {_BATCHES} AND status = 'todo'"), {"queue": handover_id})

    def enlist(self) -> int:
        with self._managing() as manager:
            _now(manager.prune_stalled_workers(_FORGET_WORKERS_AFTER))
            return _now(manager.register_worker())

    def beat(self, worker_id: int) -> None:
        """Show that the worker is alive. One that slept until it was forgotten gets its place back."""
        query = """INSERT INTO procrastinate_workers (id) OVERRIDING SYSTEM VALUE VALUES (:id)
            ON CONFLICT (id) DO UPDATE SET last_heartbeat = now()"""
        with self._db.writing() as connection:
            connection.execute(text(query), {"id": worker_id})

    def retire(self, worker_id: int) -> None:
        with self._managing() as manager:
            _now(manager.unregister_worker(worker_id))

    def living_workers(self, dead_after: float) -> list[int]:
        query = "SELECT id FROM procrastinate_workers WHERE last_heartbeat > now() - make_interval(secs => :seconds)"
        with self._db.reading() as connection:
            return list(connection.scalars(text(query), {"seconds": dead_after}))

    def sweep(self, dead_after: float) -> list[Errand]:
        """Put back the errands of workers that have gone silent, and give them."""
        with self._db.writing() as connection:
            # A second sweeper could put back an errand that a living worker has just taken.
            if not connection.scalar(text("SELECT pg_try_advisory_xact_lock(:key)"), {"key": _SWEEP_LOCK}):
                return []
            stalled = _now(_manager(connection).get_stalled_jobs(seconds_since_heartbeat=dead_after))
            return _retry(connection, stalled)

    def give_back_others(self, worker_id: int, in_hand: Collection[int]) -> None:
        """Put back what the worker was given without hearing of it, when its connection broke."""
        with self._db.writing() as connection:
            taken = _manager(connection).list_jobs(status="doing", worker_id=worker_id)
            _retry(connection, [job for job in taken if job.id not in in_hand])

    @contextmanager
    def _managing(self) -> Iterator[JobManager]:
        with self._db.writing() as connection:
            yield _manager(connection)


_BATCHES = "FROM procrastinate_jobs WHERE queue_name = :queue AND task_name = 'score'"


def _job(errand: Errand, due: datetime.datetime | None) -> jobs.Job:
    rows = errand.rows
    return jobs.Job(
        queue=errand.handover_id,
        task_name="score" if rows else "steer",
        task_kwargs={"first": rows.start, "past": rows.stop} if rows else {},
        # Early rows go first, whatever their run, so a small run never waits for a large one to end.
        priority=-rows.start if rows else _STEERING_PRIORITY,
        scheduled_at=due,
        lock=None,
        queueing_lock=None,
    )


def _errand(job: jobs.Job) -> Errand:
    bounds: dict[str, Any] = job.task_kwargs
    return Errand(job.queue, range(bounds["first"], bounds["past"]) if bounds else None, job.id or 0, job.attempts)


def _retry(connection: Connection, stalled: Iterable[jobs.Job]) -> list[Errand]:
    errands = [_errand(job) for job in stalled]
    for errand in errands:
        _manager(connection).retry_job_by_id(errand.id, datetime.datetime.fromtimestamp(0, datetime.UTC))
    return errands


def _manager(connection: Connection) -> JobManager:
    return JobManager(_Within(connection))


def _now(query: Coroutine[Any, Any, T]) -> T:
    """The outcome of one of the manager's coroutines, which never suspend over `_Within`."""
    try:
        query.send(None)
    except StopIteration as finished:
        outcome: T = finished.value
        return outcome
    raise AssertionError("The job manager waited for something other than its connector.")


class _Within(BaseConnector):
    """Runs Procrastinate's queries in a transaction of ours."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get_sync_connector(self) -> BaseConnector:
        return self

    def _execute(self, query: str, arguments: dict[str, Any]) -> CursorResult[Any]:
        if "jobs" in arguments:
            arguments["jobs"] = [tuple(job._replace(args=Jsonb(job.args))) for job in arguments["jobs"]]
        return self._connection.exec_driver_sql(query, arguments)

    def execute_query(self, query: str, **arguments: Any) -> None:
        self._execute(query, arguments)

    def execute_query_one(self, query: str, **arguments: Any) -> dict[str, Any]:
        return dict(self._execute(query, arguments).mappings().one())

    def execute_query_all(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return [dict(row) for row in self._execute(query, arguments).mappings()]

    async def execute_query_async(self, query: str, **arguments: Any) -> None:
        self.execute_query(query, **arguments)

    async def execute_query_one_async(self, query: str, **arguments: Any) -> dict[str, Any]:
        return self.execute_query_one(query, **arguments)

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return self.execute_query_all(query, **arguments)
