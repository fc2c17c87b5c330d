"""The journal's table: every paid reply, keyed by its exact request."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, delete, func, select

from calibrant.core.judging import Call
from calibrant.core.summary import Spending
from calibrant.store.database import Database
from calibrant.store.schema.runs import claims, dialects, replies

_LOOK_UP = (
    select(replies.c.key, replies.c.id, replies.c.body, replies.c.served_model)
    .where(replies.c.key.in_(bindparam("keys", expanding=True)), replies.c.readable)
    .where(replies.c.created_at >= bindparam("since"))
    .order_by(replies.c.id)
)
# The concatenation keeps the planner on the index of keys: that of origins would scan a whole run.
_LOOK_UP_OWN = _LOOK_UP.where(replies.c.origin.concat("") == bindparam("origin"))
_KEYS_PER_QUERY = 1000
LEASE_SECONDS = 4


class Replies:
    def __init__(self, database: Database) -> None:
        self._db = database
        claiming = database.insert(claims)
        theirs, new = claims.c, claiming.excluded
        # A lease that ends too far ahead was written under another clock.
        is_free = (theirs.holder == new.holder) | ~theirs.until.between(
            new.until - LEASE_SECONDS, new.until + LEASE_SECONDS
        )
        taken = {"holder": new.holder, "until": new.until}
        self._claim = claiming.on_conflict_do_update(index_elements=["key"], set_=taken, where=is_free).returning(
            theirs.key
        )

    def look_up(
        self, keys: Sequence[str], origin: str | None = None, since: float = 0.0
    ) -> dict[str, tuple[str, str, str]]:
        """The newest readable reply for each key, from `origin` alone if given: its id, body and served model."""
        found: dict[str, tuple[str, str, str]] = {}
        with self._db.reading() as connection:
            for page in _pages(keys):
                values = {"keys": page, "origin": origin, "since": since}
                rows = connection.execute(_LOOK_UP if origin is None else _LOOK_UP_OWN, values)
                found |= {key: (reply_id, body, served) for key, reply_id, body, served in rows}
        return found

    def add(self, entries: Sequence[Mapping[str, Any]]) -> None:
        self._db.write(self._db.insert(replies).on_conflict_do_nothing(), entries)

    def claim(self, holder: str, keys: Collection[str]) -> set[str]:
        """Take or renew the leases on those requests that nobody else is paying for."""
        until = time.time() + LEASE_SECONDS
        wanted = [{"key": key, "holder": holder, "until": until} for key in sorted(set(keys))]
        with self._db.writing() as connection:
            return set(connection.scalars(self._claim, wanted))

    def release(self, holder: str, key: str) -> None:
        self._db.write(delete(claims).where(claims.c.key == key, claims.c.holder == holder))

    def forget_ended_claims(self) -> None:
        ended = select(claims.c.key).where(claims.c.until < time.time()).with_for_update(skip_locked=True)
        self._db.write(delete(claims).where(claims.c.key.in_(ended)))

    def calls(self, ids: Sequence[str]) -> dict[str, Call]:
        """Those calls in full, but for any that were pruned."""
        rows = self._with_ids(ids, replies.c.id, replies.c.request, replies.c.body, replies.c.served_model)
        return {row.id: Call(*row) for row in rows}

    def times(self, ids: Sequence[str]) -> dict[str, float]:
        """When each of those replies came."""
        return dict(self._with_ids(ids, replies.c.id, replies.c.created_at))

    def spending(self, origin: str) -> dict[str, Spending]:
        """What a run or a monitor paid for, by account."""
        answered = func.count().filter(replies.c.key != "")
        sums = [func.sum(replies.c[name]) for name in ("input_tokens", "output_tokens", "cost", "most_cost")]
        counts = (answered, func.count(replies.c.cost), func.count(replies.c.most_cost))
        query = select(replies.c.account, *counts, *sums).where(replies.c.origin == origin).group_by(replies.c.account)
        return {
            account: Spending(
                calls, int(read), int(written), (cost or 0.0) if priced == calls else None, unconfirmed, most or 0.0
            )
            for account, calls, priced, unconfirmed, read, written, cost, most in self._db.read(query)
        }

    def delete_older_than(self, moment: float, *, origin: str | None = None, spared: Collection[str] = ()) -> int:
        """Those of one origin, or of all but the `spared`."""
        whose = replies.c.origin == origin if origin else replies.c.origin.not_in(spared)
        return self._db.write(delete(replies).where(replies.c.created_at < moment, whose)).rowcount

    def _with_ids(self, ids: Sequence[str], *columns: Any) -> list[Any]:
        return [row for page in _pages(ids) for row in self._db.read(select(*columns).where(replies.c.id.in_(page)))]

    def learned_capabilities(self, model: str) -> dict[str, Any]:
        """What earlier runs found that the model refuses."""
        return self._db.read(select(dialects.c.changes).where(dialects.c.model == model)).scalar() or {}

    def learn_capabilities(self, model: str, changes: Mapping[str, Any]) -> None:
        with self._db.writing() as connection:
            self._db.upsert(connection, dialects, [{"model": model, "changes": changes}])


def _pages(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    return (keys[start : start + _KEYS_PER_QUERY] for start in range(0, len(keys), _KEYS_PER_QUERY))
