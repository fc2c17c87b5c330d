"""Reviews of rows that have no metric yet, and the latest failure modes found in each source."""

import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from calibrant.core.case import Case
from calibrant.store.database import Repository
from calibrant.store.schema.labels import discoveries, reviews


@dataclass(frozen=True)
class Review:
    row_key: str
    reviewer: str
    row_id: str
    fields: dict[str, Any]
    verdict: str
    """`good`, `bad`, or nothing yet."""
    note: str

    @property
    def case(self) -> Case:
        return Case(self.row_id, self.fields)


class Reviews(Repository):
    def save(self, source: str, review: Review) -> None:
        with self._db.writing() as connection:
            self._db.upsert(connection, reviews, [vars(review) | {"source": source, "created_at": time.time()}])

    def of(self, source: str, **equal: str) -> list[Review]:
        return self._db.records(Review, reviews, order=[reviews.c.created_at], source=source, **equal)

    def tallies(self) -> dict[str, dict[str, int]]:
        """How many reviews each source has, by verdict."""
        place, found = (reviews.c.source, reviews.c.verdict), dict[str, dict[str, int]]()
        for source, verdict, amount in self._db.read(select(*place, func.count()).group_by(*place)):
            found.setdefault(source, {})[verdict] = amount
        return found

    def keep_discovery(self, source: str, report: Any) -> None:
        with self._db.writing() as connection:
            self._db.upsert(connection, discoveries, [{"source": source, "report": report}])

    def discovery(self, source: str) -> Any:
        return self._db.read(select(discoveries.c.report).where(discoveries.c.source == source)).scalar()
