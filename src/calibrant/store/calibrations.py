"""Calibrations and swap tests, each with its full report."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import insert, select

from calibrant.store.database import Database
from calibrant.store.schema.labels import calibrations

Kind = Literal["calibration", "swap"]


@dataclass(frozen=True)
class Record:
    contract: str
    """For a swap test, which spans judges, the rubric's version."""
    created_at: float
    evidence: Mapping[str, Any]


class Calibrations:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, metric: str, kind: Kind, contract: str, evidence: Mapping[str, Any], report: Any) -> None:
        values = {"metric": metric, "kind": kind, "contract": contract, "created_at": time.time()}
        with self._db.writing() as connection:
            connection.execute(insert(calibrations), values | {"evidence": evidence, "report": report})

    def latest(self, kind: Kind, *, metric: str | None = None, contract: str | None = None) -> Record | None:
        columns = (calibrations.c.contract, calibrations.c.created_at, calibrations.c.evidence)
        row = self._latest(columns, kind, metric, contract)
        return Record(*row) if row else None

    def latest_report(self, kind: Kind, metric: str) -> Any:
        row = self._latest((calibrations.c.report,), kind, metric, None)
        return row[0] if row else None

    def contracts_tried(self, metric: str) -> set[str]:
        query = select(calibrations.c.contract).where(
            calibrations.c.metric == metric, calibrations.c.kind == "calibration"
        )
        with self._db.reading() as connection:
            return set(connection.scalars(query))

    def _latest(self, columns: tuple[Any, ...], kind: Kind, metric: str | None, contract: str | None) -> Any:
        wanted = {"kind": kind, "metric": metric, "contract": contract}
        query = select(*columns).where(*(calibrations.c[name] == value for name, value in wanted.items() if value))
        with self._db.reading() as connection:
            return connection.execute(query.order_by(calibrations.c.id.desc()).limit(1)).first()
