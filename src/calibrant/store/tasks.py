"""Which workers are alive, and the calibrations that wait for one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Double, cast, delete, extract, func, literal, select, update

from calibrant.store.database import Repository
from calibrant.store.schema.team import calibration_tasks, workers

DEAD_AFTER_SECONDS = 15.0
GONE = 0.0
"""The heartbeat of a worker that is known to have ended."""


class Workers(Repository):
    def beat(self, worker: str, concurrency: int | None, *, scores_runs: bool) -> None:
        beating = self._db.insert(workers).values(
            id=worker, seen_at=self._now, concurrency=concurrency, scores_runs=scores_runs
        )
        self._db.write(beating.on_conflict_do_update(index_elements=["id"], set_={"seen_at": self._now}))

    def retire(self, worker: str) -> None:
        self._db.write(update(workers).where(workers.c.id == worker), {"seen_at": GONE})

    def silences(self) -> dict[str, float]:
        """The seconds since each worker was heard from."""
        return dict(self._db.read(select(workers.c.id, self._now - workers.c.seen_at)).all())

    def scoring_runs(self, within: float) -> list[int | None]:
        """The concurrency of each worker that takes runs and was heard from within so many seconds."""
        query = select(workers.c.concurrency).where(workers.c.scores_runs, workers.c.seen_at > self._now - within)
        return list(self._db.read(query).scalars())

    def forget(self, gone: Sequence[str]) -> None:
        self._db.write(delete(workers).where(workers.c.id.in_(gone)))

    @property
    def _now(self) -> Any:
        """Hosts' clocks may differ, so the database's decides."""
        return literal(time.time()) if self._db.is_sqlite else cast(extract("epoch", func.clock_timestamp()), Double)


@dataclass
class CalibrationTask:
    metric: str
    id: str
    running: bool
    cancelled: bool
    kind: str
    judges: list[Any]
    max_cost: float | None
    created_at: float
    stage: str = ""
    done: int = 0
    size: int = 0
    problem: list[Any] = field(default_factory=list)
    """The parts of a `Message`."""
    options: dict[str, Any] = field(default_factory=dict)
    """Those of an alignment or a discovery."""


class CalibrationTasks(Repository):
    def add(self, task: CalibrationTask) -> bool:
        """False if the metric has one running."""
        adding = self._db.insert(calibration_tasks).values(_row(task))
        saving = adding.on_conflict_do_update(
            index_elements=["metric"], set_=_row(task), where=~calibration_tasks.c.running
        )
        with self._db.writing() as connection:
            return connection.scalar(saving.returning(calibration_tasks.c.id)) is not None

    def save(self, task: CalibrationTask) -> bool:
        """False if it has ended or was cancelled meanwhile."""
        mine = update(calibration_tasks).where(calibration_tasks.c.id == task.id, calibration_tasks.c.running)
        return bool(self._db.write(mine, _row(task)).rowcount)

    def find(self, **equal: Any) -> list[CalibrationTask]:
        found = self._db.read(select(calibration_tasks).filter_by(**equal))
        return [CalibrationTask(*columns, **details) for *columns, details in found]


def _row(task: CalibrationTask) -> dict[str, Any]:
    columns = {name: value for name, value in vars(task).items() if name in calibration_tasks.c}
    return columns | {"details": {name: value for name, value in vars(task).items() if name not in columns}}
