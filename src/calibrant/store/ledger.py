"""The ledger: what each account has spent, and what its calls in flight could still cost."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, delete, func, select, update

from calibrant.store.database import Database
from calibrant.store.schema.runs import holds, ledger


@dataclass(frozen=True)
class Hold:
    id: str
    account: str
    amount: float
    until: float
    """From then on it counts as spent: whoever made the call is dead, and it may be billed."""
    holder: str = ""


@dataclass(frozen=True)
class Balance:
    spent: float = 0.0
    held: float = 0.0
    reached_cap: float | None = None

    def has_reached(self, cap: float) -> bool:
        """Raising the cap opens the account again."""
        return self.reached_cap is not None and self.reached_cap >= cap


class Ledger:
    def __init__(self, database: Database) -> None:
        self._db = database
        adding = database.insert(ledger)
        changes = {"spent": ledger.c.spent + adding.excluded.spent, "updated_at": adding.excluded.updated_at}
        self._add = adding.on_conflict_do_update(index_elements=["account"], set_=changes)

    def balance(self, account: str) -> Balance:
        with self._db.reading() as connection:
            return _balance(connection, account)

    def hold(self, hold: Hold, cap: float) -> Balance | None:
        """Set the amount aside if it fits under the cap beside all calls in flight. If not, give the balance."""
        with self._db.writing() as connection:
            self._spend(connection, hold.account, 0.0)  # This locks the account.
            balance = _balance(connection, hold.account, but=hold.id)
            if balance.spent + balance.held + hold.amount <= cap:
                connection.execute(self._db.insert(holds).on_conflict_do_nothing(), vars(hold))
                return None
            if not balance.held:
                connection.execute(update(ledger).where(ledger.c.account == hold.account), {"reached_cap": cap})
        return balance

    def settle(self, hold: Hold, cost: float) -> None:
        """Turn a hold into what the call cost. Doing so again changes nothing."""
        with self._db.writing() as connection:
            if connection.execute(delete(holds).where(holds.c.id == hold.id)).rowcount:
                self._spend(connection, hold.account, cost)

    def spend(self, account: str, cost: float) -> None:
        with self._db.writing() as connection:
            self._spend(connection, account, cost)

    def expire_holds(self, living: Collection[str]) -> None:
        """Stop waiting for the calls of holders that are known to be dead."""
        dead = update(holds).where(holds.c.holder != "", holds.c.holder.not_in(living), holds.c.until > 0)
        self._db.write(dead, {"until": 0.0})

    def delete_older_than(self, moment: float) -> None:
        self._db.write(delete(ledger).where(ledger.c.updated_at < moment))

    def _spend(self, connection: Connection, account: str, cost: float) -> None:
        connection.execute(self._add, {"account": account, "spent": cost, "updated_at": time.time()})


def _balance(connection: Connection, account: str, but: str = "") -> Balance:
    # One statement, so that a call which ends meanwhile is counted exactly once.
    others = (holds.c.account == ledger.c.account) & (holds.c.id != but)
    is_live = (holds.c.until > time.time()).label("is_live")
    columns = (ledger.c.spent, ledger.c.reached_cap, is_live)
    query = select(*columns, func.sum(holds.c.amount)).outerjoin(holds, others).where(ledger.c.account == account)
    rows = connection.execute(query.group_by(*columns)).all()
    if not rows:
        return Balance()
    amounts = {live: amount for *_, live, amount in rows}
    return Balance(rows[0].spent + amounts.get(False, 0.0), amounts.get(True, 0.0), rows[0].reached_cap)
