"""Calibrations, swap tests and alignments, each with its full report; and the measurements that calibrations pool."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from sqlalchemy import delete, insert, select

from calibrant.core.hashing import digest
from calibrant.store.database import Repository
from calibrant.store.schema.labels import calibrations, measurements

Kind = Literal["calibration", "swap", "alignment"]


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


class Calibrations(Repository):
    def add(self, metric: str, kind: Kind, contract: str, evidence: Mapping[str, Any], report: Any) -> None:
        values = {"metric": metric, "kind": kind, "contract": contract, "created_at": time.time()}
        self._db.write(insert(calibrations), values | {"evidence": evidence, "report": report})

    def latest(self, kind: Kind, metric: str, contract: str | None = None) -> Record | None:
        row = self._latest([field.name for field in fields(Record)], kind, metric, contract)
        return Record(*row) if row else None

    def latest_report(self, kind: Kind, metric: str) -> Any:
        row = self._latest(["report"], kind, metric, None)
        return row[0] if row else None

    def history(self, metric: str, kind: Kind = "calibration") -> list[Record]:
        return self._db.records(Record, calibrations, metric=metric, kind=kind)

    def measurements(self, contract: str, served: Sequence[str], since: float) -> list[Measurement]:
        recent, place = measurements.c.replied_at >= since, {"contract": contract, "served": digest(served)}
        return self._db.records(Measurement, measurements, recent, order=[*measurements.primary_key], **place)

    def add_measurements(
        self, contract: str, served: Sequence[str], made: Sequence[Measurement], *, alone: bool = False
    ) -> None:
        """With `alone`, they take the place of all earlier ones."""
        place = {"contract": contract, "served": digest(served)}
        with self._db.writing() as connection:
            if alone:
                connection.execute(delete(measurements).filter_by(**place))
            self._db.upsert(connection, measurements, [place | vars(each) for each in made])

    def _latest(self, names: Sequence[str], kind: Kind, metric: str, contract: str | None) -> Any:
        wanted = {"kind": kind, "metric": metric, "contract": contract}
        query = select(*(calibrations.c[name] for name in names)).filter_by(**{k: v for k, v in wanted.items() if v})
        return self._db.read(query.order_by(calibrations.c.id.desc()).limit(1)).first()
