"""The results that are still to be sent to each destination."""

from collections.abc import Sequence

from sqlalchemy import delete, func, select, tuple_

from calibrant.core.days import day_of
from calibrant.core.result import Result
from calibrant.store.database import Repository
from calibrant.store.events import Event, Events, Tally, add_tallies
from calibrant.store.schema.monitors import monitor_events, monitor_exports, monitor_results

NOT_SENT = "not_sent"
"""The kind of tally of results that a destination never confirmed."""

_exports, _events, _results = monitor_exports.c, monitor_events.c, monitor_results.c


class Exports(Repository):
    def has_due(self, monitor: str, now: float) -> bool:
        return (
            self._db.read(
                select(_exports.event).where(_exports.monitor == monitor, _exports.send_at <= now).limit(1)
            ).scalar()
            is not None
        )

    def unsent(self, monitor: str) -> dict[str, tuple[int, int]]:
        """By destination: the results that wait, and those of them that have been tried."""
        query = select(_exports.destination, func.count(), func.count().filter(_exports.tries > 0)).where(
            _exports.monitor == monitor
        )
        return {to: (waiting, tried) for to, waiting, tried in self._db.read(query.group_by(_exports.destination))}

    def due(self, monitor: str, now: float, limit: int) -> tuple[str, list[tuple[Event, Result]], int]:
        """Some results that are due, all for one destination; and the most tries that one has had."""
        due = select(monitor_exports).where(_exports.monitor == monitor, _exports.send_at <= now)
        rows = self._db.read(due.order_by(_exports.send_at).limit(limit)).all()
        rows = [row for row in rows if row.destination == rows[0].destination]
        found = Events(self._db).with_results(
            tuple_(_results.event, _results.metric).in_([(row.event, row.metric) for row in rows])
        )
        return rows[0].destination if rows else "", found[::-1], max((row.tries for row in rows), default=0)

    def end(
        self,
        monitor: str,
        destination: str,
        sent: Sequence[tuple[Event, Result]],
        again_at: float | None,
        tries: int = 0,
    ) -> None:
        """Take them off the list, or with `again_at`, put them back on it."""
        rows = [{"event": event.number, "metric": result.metric, "destination": destination} for event, result in sent]
        with self._db.writing() as connection:
            if again_at is not None:
                kept = set(
                    connection.scalars(select(_events.number).where(_events.number.in_([row["event"] for row in rows])))
                )
                again = {"monitor": monitor, "send_at": again_at, "tries": tries}
                self._db.upsert(connection, monitor_exports, [row | again for row in rows if row["event"] in kept])
            else:
                key = tuple_(_exports.event, _exports.metric, _exports.destination)
                connection.execute(delete(monitor_exports).where(key.in_([tuple(row.values()) for row in rows])))

    def count_unsent(self, monitor: str, destination: str, results: int, now: float) -> None:
        with self._db.writing() as connection:
            add_tallies(self._db, connection, monitor, {(day_of(now), Tally("", "", NOT_SENT, destination)): results})
