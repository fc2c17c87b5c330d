"""The journal's table: every paid reply, keyed by its exact request."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, delete, func, select

from calibrant.core.judging import Call
from calibrant.core.summary import Spending
from calibrant.store.database import Database
from calibrant.store.schema.runs import dialects, replies

_LOOK_UP = (
    select(replies.c.key, replies.c.id, replies.c.body, replies.c.served_model)
    .where(replies.c.key.in_(bindparam("keys", expanding=True)), replies.c.readable)
    .order_by(replies.c.id)
)
# The concatenation keeps the planner on the index of keys: that of origins would scan a whole run.
_LOOK_UP_OWN = _LOOK_UP.where(replies.c.origin.concat("") == bindparam("origin"))
_KEYS_PER_QUERY = 1000


class Replies:
    def __init__(self, database: Database) -> None:
        self._db = database

    def look_up(self, keys: Sequence[str], origin: str | None = None) -> dict[str, tuple[str, str, str]]:
        """The newest readable reply for each key, from `origin` alone if given: its id, body and served model."""
        found: dict[str, tuple[str, str, str]] = {}
        with self._db.reading() as connection:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                values = {"keys": keys[start : start + _KEYS_PER_QUERY], "origin": origin}
                rows = connection.execute(_LOOK_UP if origin is None else _LOOK_UP_OWN, values)
                found |= {key: (reply_id, body, served) for key, reply_id, body, served in rows}
        return found

    def add(self, entries: Sequence[Mapping[str, Any]]) -> None:
        with self._db.writing() as connection:
            connection.execute(self._db.insert(replies).on_conflict_do_nothing(), entries)

    def calls(self, ids: Sequence[str]) -> tuple[Call, ...]:
        """Those calls in full, but for any that were pruned."""
        query = select(replies.c.id, replies.c.request, replies.c.body, replies.c.served_model)
        with self._db.reading() as connection:
            return tuple(
                Call(*row) for row in connection.execute(query.where(replies.c.id.in_(ids)).order_by(replies.c.id))
            )

    def spending(self, origin: str, *, since: float = 0.0) -> dict[str, Spending]:
        """What a run or a monitor paid for, by account."""
        sums = [func.sum(replies.c[name]) for name in ("input_tokens", "output_tokens", "cost")]
        query = (
            select(replies.c.account, func.count(), func.count(replies.c.cost), *sums)
            .where(replies.c.origin == origin, replies.c.created_at >= since)
            .group_by(replies.c.account)
        )
        with self._db.reading() as connection:
            return {
                account: Spending(calls, int(input_tokens), int(output_tokens), cost if priced == calls else None)
                for account, calls, priced, input_tokens, output_tokens, cost in connection.execute(query)
            }

    def delete_older_than(self, moment: float, *, origin: str | None = None) -> int:
        conditions = [replies.c.created_at < moment, *([replies.c.origin == origin] if origin else [])]
        with self._db.writing() as connection:
            return connection.execute(delete(replies).where(*conditions)).rowcount

    def learned_dialect(self, model: str) -> dict[str, Any]:
        """What earlier runs found that the model refuses."""
        with self._db.reading() as connection:
            return connection.scalar(select(dialects.c.changes).where(dialects.c.model == model)) or {}

    def learn_dialect(self, model: str, changes: Mapping[str, Any]) -> None:
        with self._db.writing() as connection:
            self._db.upsert(connection, dialects, [{"model": model, "changes": changes}])
