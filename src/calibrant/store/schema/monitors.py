"""Tables for live monitors. Days are UTC days since the epoch."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from calibrant.store.schema.base import AnyText, Json, keys, metadata, required

_EventNumber = BigInteger().with_variant(Integer, "sqlite")


def _event() -> Column[int]:
    return Column("event", _EventNumber, ForeignKey("monitor_events.number", ondelete="CASCADE"), primary_key=True)


monitors = Table(
    "monitors",
    metadata,
    *keys(monitor=AnyText),
    *required(active=Boolean, revision=Text, definition=Json, contracts=Json, problem=AnyText, paused_until=Double),
    *required(upkeep_at=Double, upkeep=Json),
)

# Whoever changes a monitor's queue or tallies locks its row here first.
monitor_counts = Table(
    "monitor_counts",
    metadata,
    *keys(monitor=AnyText),
    *(Column(name, BigInteger, nullable=False) for name in ("received", "waiting", "scored", "over_budget")),
)

monitor_events = Table(
    "monitor_events",
    metadata,
    *keys(number=_EventNumber),
    *required(monitor=AnyText, key=Text, row_id=AnyText, received_at=Double, fields=Text),
    Index(None, "monitor", "key", unique=True),
    Index(None, "monitor", "received_at"),
    sqlite_autoincrement=True,
)

monitor_queue = Table(
    "monitor_queue",
    metadata,
    _event(),
    *required(monitor=AnyText, free_at=Double, holder=Text, failures=Integer),
    Index(None, "monitor", "holder", "event"),
)

monitor_results = Table(
    "monitor_results",
    metadata,
    _event(),
    *keys(metric=AnyText),
    *required(contract=Text, sampled=Boolean, status=Text),
    Column("score", Double),
    *required(detail=Json),
)

# Tallies hold no event's text, and outlive the events.
monitor_tallies = Table(
    "monitor_tallies",
    metadata,
    *keys(monitor=AnyText, day=Integer, key=Text),
    *required(metric=AnyText, contract=Text, kind=Text, subject=AnyText, amount=BigInteger),
)

monitor_served = Table(
    "monitor_served", metadata, *keys(monitor=AnyText, contract=Text, model=AnyText), *required(last_seen=Double)
)

monitor_watches = Table(
    "monitor_watches",
    metadata,
    *keys(monitor=AnyText),
    Column("contract", Text, primary_key=True, index=True),
    *required(calibration=Text, dues=Json, state=Json),
)

monitor_sentinels = Table(
    "monitor_sentinels",
    metadata,
    *keys(monitor=AnyText, contract=Text, key=Text),
    *required(calibration=Text),
    Column("received_at", Double),
    *required(fields=Json, scores=Json),
)

# What the judge made of each row in a live corpus. It is kept apart from all that an annotator is shown.
monitor_draws = Table(
    "monitor_draws",
    metadata,
    *keys(monitor=AnyText, corpus=AnyText, row_key=Text),
    *required(contract=Text, first_day=Integer, received_at=Double, verdict=Json),
)

monitor_notices = Table(
    "monitor_notices",
    metadata,
    *keys(id=Text),
    Column("monitor", AnyText, nullable=False, index=True),
    *required(created_at=Double),
    Column("send_at", Double),
    *required(tries=Integer, problem=AnyText, payload=Json),
)

# The spans of traces that are not whole yet, by the request that brought them. Each row has its trace's time.
monitor_spans = Table(
    "monitor_spans",
    metadata,
    *keys(monitor=AnyText, trace=Text, batch=Text),
    *required(size=Integer, steps=Json, received_at=Double, has_ended=Boolean, due_at=Double),
    Index(None, "monitor", "due_at"),
)

# Results that are still to be sent somewhere.
monitor_exports = Table(
    "monitor_exports",
    metadata,
    _event(),
    *keys(metric=AnyText, destination=Text),
    *required(monitor=AnyText, send_at=Double, tries=Integer),
    Index(None, "monitor", "send_at"),
)
