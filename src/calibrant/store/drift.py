"""What monitors know about calibrations: alerts, sentinel rows, rows drawn for labelling, and webhook deliveries."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Table, delete, exists, select, update

from calibrant.store.database import Repository
from calibrant.store.schema.labels import corpus_rows, labels
from calibrant.store.schema.monitors import (
    monitor_draws,
    monitor_notices,
    monitor_sentinels,
    monitor_served,
    monitor_watches,
)

_notices = monitor_notices.c


@dataclass(frozen=True)
class Sentinel:
    key: str
    fields: Mapping[str, Any]
    received_at: float | None
    """For a live row, which the retention period covers."""
    scores: Sequence[float] = ()


@dataclass(frozen=True)
class Draw:
    row_key: str
    contract: str
    first_day: int
    """Of its window."""
    received_at: float
    verdict: Mapping[str, Any]


@dataclass(frozen=True)
class WebhookDelivery:
    id: str
    created_at: float
    send_at: float | None
    """None once it was delivered, or given up on."""
    tries: int
    problem: str
    payload: Mapping[str, Any]


class Drift(Repository):
    def state(self, monitor: str, contract: str, calibration: str) -> dict[str, Any] | None:
        """None unless the contract was last watched under this very calibration."""
        wanted = {"monitor": monitor, "contract": contract, "calibration": calibration}
        found = self._select(monitor_watches, ["dues", "state"], **wanted)
        return {**found[0].state, "alerts": found[0].dues} if found else None

    def save(self, monitor: str, contract: str, calibration: str, state: Mapping[str, Any]) -> None:
        rest = {key: value for key, value in state.items() if key != "alerts"}
        row = {"monitor": monitor, "contract": contract, "calibration": calibration, "dues": state["alerts"]}
        self._upsert(monitor_watches, [row | {"state": rest}])

    def alerts(self, contract: str, calibration: str) -> list[dict[str, Any]]:
        """What any monitor has found against that calibration."""
        found = self._select(monitor_watches, ["dues"], contract=contract, calibration=calibration)
        return [due for row in found for due in row.dues]

    def saw_served(self, monitor: str, served: Iterable[tuple[str, str]], now: float) -> None:
        """Note each pair of a contract and a model that the provider said it served."""
        rows = [{"monitor": monitor, "contract": each, "model": model, "last_seen": now} for each, model in served]
        self._upsert(monitor_served, sorted(rows, key=str))

    def served(self, monitor: str, contract: str, since: float) -> list[str]:
        found = self._select(monitor_served, ["model", "last_seen"], monitor=monitor, contract=contract)
        return sorted(row.model for row in found if row.last_seen >= since)

    def sentinels(self, monitor: str, contract: str, calibration: str) -> list[Sentinel]:
        wanted = {"monitor": monitor, "contract": contract, "calibration": calibration}
        return self._db.records(Sentinel, monitor_sentinels, order=(), **wanted)

    def pin(self, monitor: str, contract: str, calibration: str, sentinels: Sequence[Sentinel]) -> None:
        place = {"monitor": monitor, "contract": contract, "calibration": calibration}
        self._upsert(monitor_sentinels, [place | asdict(each) for each in sentinels])

    def draws(self, monitor: str, corpus: str) -> list[Draw]:
        return self._db.records(Draw, monitor_draws, monitor=monitor, corpus=corpus)

    def corpora(self) -> list[tuple[str, str]]:
        """Each live corpus, with its monitor."""
        query = select(monitor_draws.c.corpus, monitor_draws.c.monitor).distinct()
        return sorted((corpus, monitor) for corpus, monitor in self._db.read(query))

    def add_draws(self, monitor: str, corpus: str, draws: Sequence[Draw]) -> None:
        self._upsert(monitor_draws, [{"monitor": monitor, "corpus": corpus} | asdict(each) for each in draws])

    def forget_rows_older_than(self, monitor: str, moment: float) -> None:
        """Delete the copies of old events: sentinels, and drawn rows that nobody labelled."""
        draws, sentinels = monitor_draws.c, monitor_sentinels.c
        labelled = exists().where(labels.c.metric == draws.corpus, labels.c.row_key == draws.row_key)
        old = (draws.monitor == monitor, draws.received_at < moment, ~labelled)
        drawn = exists().where(*old, draws.corpus == corpus_rows.c.metric, draws.row_key == corpus_rows.c.key)
        with self._db.writing() as connection:
            connection.execute(delete(corpus_rows).where(drawn))
            connection.execute(delete(monitor_draws).where(*old))
            connection.execute(
                delete(monitor_sentinels).where(sentinels.monitor == monitor, sentinels.received_at < moment)
            )

    def announce(self, monitor: str, delivery_id: str, payload: Mapping[str, Any], now: float) -> None:
        """Queue a delivery, unless one with its id was queued before."""
        row = {"monitor": monitor} | asdict(WebhookDelivery(delivery_id, now, now, 0, "", payload))
        self._db.write(self._db.insert(monitor_notices).on_conflict_do_nothing(), row)

    def deliveries(self, monitor: str, *, unsent: bool = False) -> list[WebhookDelivery]:
        wanted, order = [_notices.send_at.is_not(None)] * unsent, [_notices.created_at, _notices.id]
        return self._db.records(WebhookDelivery, monitor_notices, *wanted, order=order, monitor=monitor)

    def next_delivery(self, monitor: str, now: float) -> WebhookDelivery | None:
        """The oldest that is still to be sent, if its time has come. Later ones wait, so they arrive in order."""
        unsent = self.deliveries(monitor, unsent=True)
        return unsent[0] if unsent and (unsent[0].send_at or 0) <= now else None

    def end_delivery(self, delivery_id: str, problem: str = "", again_at: float | None = None) -> None:
        with self._db.writing() as connection:
            ending = update(monitor_notices).where(_notices.id == delivery_id)
            connection.execute(ending.values(problem=problem, send_at=again_at, tries=_notices.tries + 1))

    def _select(self, table: Table, names: Sequence[str], **equal: str) -> Sequence[Any]:
        return self._db.read(select(*(table.c[name] for name in names)).filter_by(**equal)).all()

    def _upsert(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            with self._db.writing() as connection:
                self._db.upsert(connection, table, rows)
