"""Calibrations and swap tests, each with its full report; and the measurements that calibrations pool."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from sqlalchemy import delete, insert, select

from calibrant.core.hashing import digest
from calibrant.store.database import Database
from calibrant.store.schema.labels import calibrations, measurements

Kind = Literal["calibration", "swap"]


@dataclass(frozen=True)
class Record:
    contract: str
    """For a swap test, which spans judges, the rubric's version."""
    created_at: float
    evidence: Mapping[str, Any]


@dataclass(frozen=True)
class Measurement:
    """One row, judged once."""

    text_key: str
    replies: str
    """A hash of the replies' ids: a stored reply that is read again is no new measurement."""
    replied_at: float
    outcome: Mapping[str, Any]


class Calibrations:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, metric: str, kind: Kind, contract: str, evidence: Mapping[str, Any], report: Any) -> None:
        values = {"metric": metric, "kind": kind, "contract": contract, "created_at": time.time()}
        with self._db.writing() as connection:
            connection.execute(insert(calibrations), values | {"evidence": evidence, "report": report})

    def latest(self, kind: Kind, metric: str, contract: str | None = None) -> Record | None:
        columns = (calibrations.c.contract, calibrations.c.created_at, calibrations.c.evidence)
        row = self._latest(columns, kind, metric, contract)
        return Record(*row) if row else None

    def latest_report(self, kind: Kind, metric: str) -> Any:
        row = self._latest((calibrations.c.report,), kind, metric, None)
        return row[0] if row else None

    def history(self, metric: str) -> list[Record]:
        columns = (calibrations.c.contract, calibrations.c.created_at, calibrations.c.evidence)
        query = select(*columns).where(calibrations.c.metric == metric, calibrations.c.kind == "calibration")
        with self._db.reading() as connection:
            return [Record(*row) for row in connection.execute(query)]

    def measurements(self, contract: str, served: Sequence[str], since: float) -> list[Measurement]:
        query = select(*(measurements.c[field.name] for field in fields(Measurement))).where(
            measurements.c.contract == contract,
            measurements.c.served == digest(served),
            measurements.c.replied_at >= since,
        )
        with self._db.reading() as connection:
            return [Measurement(*row) for row in connection.execute(query.order_by(*measurements.primary_key))]

    def add_measurements(
        self, contract: str, served: Sequence[str], made: Sequence[Measurement], *, alone: bool = False
    ) -> None:
        """With `alone`, they take the place of all earlier ones."""
        place = {"contract": contract, "served": digest(served)}
        with self._db.writing() as connection:
            if alone:
                connection.execute(delete(measurements).filter_by(**place))
            self._db.upsert(connection, measurements, [place | vars(each) for each in made])

    def _latest(self, columns: tuple[Any, ...], kind: Kind, metric: str, contract: str | None) -> Any:
        wanted = {"kind": kind, "metric": metric, "contract": contract}
        query = select(*columns).where(*(calibrations.c[name] == value for name, value in wanted.items() if value))
        with self._db.reading() as connection:
            return connection.execute(query.order_by(calibrations.c.id.desc()).limit(1)).first()
