"""Monitors' frozen definitions, and when each is next reviewed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select, update

from calibrant.core.hashing import digest
from calibrant.store.database import Repository
from calibrant.store.schema.monitors import monitor_counts, monitors


@dataclass(frozen=True)
class StoredMonitor:
    monitor: str
    active: bool
    """False once its plan is gone."""
    revision: str
    definition: Mapping[str, Any]
    contracts: Sequence[str]
    problem: str
    """Why its events are not being scored, if they are not."""
    paused_until: float
    upkeep_at: float

    @property
    def origin(self) -> str:
        """What the journal books its replies to."""
        return f"monitor-{digest(self.monitor)}"


class Monitors(Repository):
    def all(self) -> list[StoredMonitor]:
        return self._db.records(StoredMonitor, monitors, order=[monitors.c.monitor])

    def save(self, name: str, definition: Mapping[str, Any], contracts: Sequence[str]) -> None:
        """Add or update a monitor. Saving the same definition again changes nothing."""
        revision = digest([definition, contracts])
        changed = {"active": True, "revision": revision, "definition": definition, "contracts": contracts}
        changed |= {"problem": "", "paused_until": 0.0, "upkeep_at": 0.0}
        saving = self._db.insert(monitors).values(monitor=name, upkeep={}, **changed)
        differs = (monitors.c.revision != revision) | ~monitors.c.active
        counts = {"monitor": name, "received": 0, "waiting": 0, "scored": 0, "over_budget": 0}
        with self._db.writing() as connection:
            connection.execute(saving.on_conflict_do_update(index_elements=["monitor"], set_=changed, where=differs))
            connection.execute(self._db.insert(monitor_counts).on_conflict_do_nothing(), counts)

    def retire(self, name: str) -> None:
        self._update(name, active=False)

    def note_problem(self, name: str, problem: str, *, paused_until: float = 0.0) -> None:
        self._update(name, problem=problem, paused_until=paused_until)

    def settle_contracts(self, name: str, revision: str, contracts: Sequence[str]) -> None:
        self._update(name, monitors.c.revision == revision, contracts=contracts)

    def review_state(self, name: str) -> dict[str, Any]:
        """What the last review left for the next."""
        return dict(self._db.read(select(monitors.c.upkeep).where(monitors.c.monitor == name)).scalar() or {})

    def schedule_review(self, name: str, at: float, **changed: Any) -> None:
        self._update(name, upkeep_at=at, **changed)

    def wipe_deleted(self) -> None:
        """SQLite's log keeps deleted text until it is emptied."""
        if self._db.is_sqlite:
            with self._db.reading() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _update(self, name: str, *conditions: Any, **values: Any) -> None:
        self._db.write(update(monitors).where(monitors.c.monitor == name, *conditions).values(**values))
