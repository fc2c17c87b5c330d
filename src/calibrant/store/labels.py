"""Corpus rows, their labels by round, and which groups are held out."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, delete, func, select, update

from calibrant.core.case import Case
from calibrant.core.hashing import digest
from calibrant.core.labels import CorpusRow, Label
from calibrant.store.database import Repository
from calibrant.store.schema.labels import corpus_rows, holdouts, labels, rounds


@dataclass(frozen=True)
class Round:
    number: int
    labels: int
    annotators: int
    last_added: float
    is_current: bool


class Labels(Repository):
    def rows(self, metric: str) -> list[CorpusRow]:
        query = select(corpus_rows).where(corpus_rows.c.metric == metric)
        found = self._db.read(query.order_by(corpus_rows.c.created_at, corpus_rows.c.key))
        return [CorpusRow(Case(row.row_id, row.fields), row.stratum, row.weight, row.key) for row in found]

    def metrics(self) -> set[str]:
        """Those that have a corpus."""
        return set(self._db.read(select(corpus_rows.c.metric).distinct()).scalars())

    def round(self, metric: str) -> int:
        with self._db.reading() as connection:
            return _round(connection, metric)

    def rounds(self, metric: str) -> list[Round]:
        figures = (func.count(), func.count(labels.c.annotator.distinct()), func.max(labels.c.created_at))
        query = select(labels.c.round, *figures).where(labels.c.metric == metric).group_by(labels.c.round)
        with self._db.reading() as connection:
            current = _round(connection, metric)
            found = connection.execute(query.order_by(labels.c.round))
            return [Round(number, count, people, added, number == current) for number, count, people, added in found]

    def restore(self, metric: str, number: int) -> None:
        with self._db.writing() as connection:
            self._mark_changed(connection, metric, number)

    def changed_at(self, metric: str) -> float:
        """When the labels that count last changed."""
        return self._db.read(select(rounds.c.changed_at).where(rounds.c.metric == metric)).scalar() or 0.0

    def labels(self, metric: str) -> list[Label]:
        """Those of the current round. Earlier rounds are kept, but count for nothing."""
        return self._db.records(Label, labels, order=[labels.c.created_at], metric=metric, round=self.round(metric))

    def save(
        self, metric: str, rows: Sequence[CorpusRow] = (), given: Sequence[Label] = (), *, new_round: bool = False
    ) -> None:
        """Add or update rows and labels, all or none."""
        now = time.time()
        row_values = [
            {"metric": metric, "key": row.key, "row_id": row.case.id, "stratum": row.stratum, "weight": row.weight}
            | {"created_at": now + order * 1e-6, "fields": row.case.fields}
            for order, row in enumerate(rows)
        ]
        with self._db.writing() as connection:
            current = _round(connection, metric)
            if new_round:
                newest = connection.scalar(select(func.max(labels.c.round)).where(labels.c.metric == metric))
                current = max(current, newest or 0) + 1
            if given or new_round:
                self._mark_changed(connection, metric, current)
            self._db.upsert(connection, corpus_rows, row_values, keep=("created_at",))
            place = {"metric": metric, "round": current, "created_at": now}
            values = [place | asdict(label) | {"criterion_key": digest(label.criterion)} for label in given]
            self._db.upsert(connection, labels, values)

    def retract(self, metric: str, row_key: str, annotator: str, criterion: str = "") -> None:
        """Remove one annotator's label, of a whole row or of one criterion, from the current round."""
        theirs = (labels.c.metric == metric, labels.c.row_key == row_key, labels.c.annotator == annotator)
        with self._db.writing() as connection:
            current = _round(connection, metric)
            connection.execute(
                delete(labels).where(*theirs, labels.c.criterion == criterion, labels.c.round == current)
            )
            self._mark_changed(connection, metric, current)

    def mark_in_a_file(self, metric: str, made_before: float) -> None:
        exported = (labels.c.metric == metric, labels.c.created_at <= made_before)
        self._db.write(update(labels).where(*exported), {"in_a_file": True})

    def only_in_the_store(self) -> dict[str, int]:
        """How many labels of each metric's current round no file holds."""
        current = select(rounds.c.round).where(rounds.c.metric == labels.c.metric).scalar_subquery()
        query = select(labels.c.metric, func.count()).where(
            ~labels.c.in_a_file, labels.c.round == func.coalesce(current, 1)
        )
        return dict(self._db.read(query.group_by(labels.c.metric)).all())

    def held_out(self, metric: str, groups: Iterable[str]) -> dict[str, bool]:
        """The side of each of those groups that has been given one."""
        query = select(holdouts.c.group_key, holdouts.c.held_out).where(holdouts.c.metric == metric)
        sides = dict(self._db.read(query).all())
        return {group: sides[key] for group in groups if (key := digest(group)) in sides}

    def hold_out(self, metric: str, sides: Mapping[str, bool]) -> None:
        """A group never changes sides."""
        values = [{"metric": metric, "group_key": digest(group), "held_out": held} for group, held in sides.items()]
        if values:
            self._db.write(self._db.insert(holdouts).on_conflict_do_nothing(), values)

    def _mark_changed(self, connection: Connection, metric: str, current: int) -> None:
        self._db.upsert(connection, rounds, [{"metric": metric, "round": current, "changed_at": time.time()}])


def _round(connection: Connection, metric: str) -> int:
    return connection.scalar(select(rounds.c.round).where(rounds.c.metric == metric)) or 1
