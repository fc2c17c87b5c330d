"""Runs that have been handed to the workers: what those must agree on."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, exists, func, select, update

from calibrant.core.summary import MetricSummary
from calibrant.store.database import Database
from calibrant.store.queue import Errand, Queue
from calibrant.store.schema.runs import results, run_rows, runs
from calibrant.store.schema.team import handovers


@dataclass(frozen=True)
class Handover:
    id: str
    run_id: str
    stopped_because: str
    dialects: Sequence[Mapping[str, Any]] | None
    """What each of the run's models accepts. None until one worker has found out for all."""
    summaries: Sequence[MetricSummary]
    """With no rows counted."""


class Handovers:
    def __init__(self, database: Database, queue: Queue) -> None:
        self._db = database
        self._queue = queue

    def open(self, run_id: str, summaries: Sequence[MetricSummary]) -> None:
        """Give the run to the workers, unless they have it already."""
        with self._db.writing() as connection:
            self._open(connection, run_id, summaries)

    def get(self, handover_id: str) -> Handover | None:
        with self._db.reading() as connection:
            row = connection.execute(select(handovers).where(handovers.c.id == handover_id)).first()
        if row is None:
            return None
        summaries = [MetricSummary.from_stored(each) for each in row.summaries]
        return Handover(row.id, row.run_id, row.stopped_because, row.dialects, summaries)

    def settle(
        self, handover_id: str, summaries: Sequence[MetricSummary], dialects: Sequence[Mapping[str, Any]] | None
    ) -> None:
        unsettled = update(handovers).where(handovers.c.id == handover_id, handovers.c.dialects.is_(None))
        with self._db.writing() as connection:
            connection.execute(unsettled, {"dialects": dialects, "summaries": [each.stored() for each in summaries]})

    def stop(self, handover_id: str, because: str) -> None:
        """Tell every worker to stop. The first reason stands."""
        first = update(handovers).where(handovers.c.id == handover_id, handovers.c.stopped_because == "")
        with self._db.writing() as connection:
            if run_id := connection.scalar(first.values(stopped_because=because).returning(handovers.c.run_id)):
                connection.execute(
                    update(runs).where(runs.c.id == run_id, runs.c.state == "running"), {"state": "cancelling"}
                )

    def close(self, handover: Handover) -> None:
        """Forget a run that was concluded. If someone has resumed it since, it is handed over anew."""
        with self._db.writing() as connection:
            closed = connection.execute(delete(handovers).where(handovers.c.id == handover.id)).rowcount
            if closed and connection.scalar(select(runs.c.state).where(runs.c.id == handover.run_id)) == "running":
                self._open(connection, handover.run_id, handover.summaries)

    def unscored_batches(self, run_id: str, size: int, *, most: int | None = None) -> list[range]:
        """The run's rows that have no results, in ranges of at most `size` positions."""
        position = run_rows.c.position
        unscored = ~exists().where(results.c.run_id == run_id, results.c.position == position)
        query = select(func.min(position), func.max(position)).where(run_rows.c.run_id == run_id, unscored)
        batches = query.group_by(position // size).order_by(func.min(position)).limit(most)
        with self._db.reading() as connection:
            return [range(first, last + 1) for first, last in connection.execute(batches)]

    def stop_strays(self, started_before: float, because: str) -> None:
        """Stop runs that were meant for the workers but never reached them, so that they can be resumed."""
        stray = (
            runs.c.state.in_(("running", "cancelling")),
            runs.c.updated_at < started_before,
            ~exists().where(handovers.c.run_id == runs.c.id),
        )
        with self._db.writing() as connection:
            found = connection.execute(select(runs.c.id, runs.c.definition).where(*stray))
            if ids := [run_id for run_id, definition in found if definition.get("owner") == "workers"]:
                connection.execute(
                    update(runs).where(runs.c.id.in_(ids), *stray).values(state="stopped", message=because)
                )

    def _open(self, connection: Connection, run_id: str, summaries: Sequence[MetricSummary]) -> None:
        stored = [summary.stored() for summary in summaries]
        values = {"id": secrets.token_hex(8), "run_id": run_id, "stopped_because": "", "summaries": stored}
        inserting = self._db.insert(handovers).values(values).on_conflict_do_nothing()
        if handover_id := connection.scalar(inserting.returning(handovers.c.id)):
            self._queue.add(connection, [Errand(handover_id)])
