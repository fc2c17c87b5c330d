"""Tables for live monitors. Days are UTC days since the epoch."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from calibrant.store.schema.base import AnyText, Json, metadata

_EventNumber = BigInteger().with_variant(Integer, "sqlite")


def _monitor() -> Column[str]:
    return Column("monitor", AnyText, primary_key=True)


def _event() -> Column[int]:
    return Column("event", _EventNumber, ForeignKey("monitor_events.number", ondelete="CASCADE"), primary_key=True)


monitors = Table(
    "monitors",
    metadata,
    _monitor(),
    Column("active", Boolean, nullable=False),
    Column("revision", Text, nullable=False),
    Column("definition", Json, nullable=False),
    Column("contracts", Json, nullable=False),
    Column("problem", AnyText, nullable=False),
    Column("paused_until", Double, nullable=False),
    Column("upkeep_at", Double, nullable=False),
    Column("upkeep", Json, nullable=False),
)

# Whoever changes a monitor's queue or tallies locks its row here first.
monitor_counts = Table(
    "monitor_counts",
    metadata,
    _monitor(),
    *(Column(name, BigInteger, nullable=False) for name in ("received", "waiting", "scored", "over_budget")),
)

monitor_events = Table(
    "monitor_events",
    metadata,
    Column("number", _EventNumber, primary_key=True),
    Column("monitor", AnyText, nullable=False),
    Column("key", Text, nullable=False),
    Column("row_id", AnyText, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("fields", Text, nullable=False),
    Index(None, "monitor", "key", unique=True),
    Index(None, "monitor", "received_at"),
    sqlite_autoincrement=True,
)

monitor_queue = Table(
    "monitor_queue",
    metadata,
    _event(),
    Column("monitor", AnyText, nullable=False),
    Column("free_at", Double, nullable=False),
    Column("holder", Text, nullable=False),
    Column("failures", Integer, nullable=False),
    Index(None, "monitor", "holder", "event"),
)

monitor_results = Table(
    "monitor_results",
    metadata,
    _event(),
    Column("metric", AnyText, primary_key=True),
    Column("contract", Text, nullable=False),
    Column("sampled", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("score", Double),
    Column("detail", Json, nullable=False),
)

# Tallies hold no event's text, and outlive the events.
monitor_tallies = Table(
    "monitor_tallies",
    metadata,
    _monitor(),
    Column("day", Integer, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("metric", AnyText, nullable=False),
    Column("contract", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("subject", AnyText, nullable=False),
    Column("amount", BigInteger, nullable=False),
)

monitor_served = Table(
    "monitor_served",
    metadata,
    _monitor(),
    Column("contract", Text, primary_key=True),
    Column("model", AnyText, primary_key=True),
    Column("last_seen", Double, nullable=False),
)

monitor_watches = Table(
    "monitor_watches",
    metadata,
    _monitor(),
    Column("contract", Text, primary_key=True, index=True),
    Column("calibration", Text, nullable=False),
    Column("dues", Json, nullable=False),
    Column("state", Json, nullable=False),
)

monitor_sentinels = Table(
    "monitor_sentinels",
    metadata,
    _monitor(),
    Column("contract", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("calibration", Text, nullable=False),
    Column("received_at", Double),
    Column("fields", Json, nullable=False),
    Column("scores", Json, nullable=False),
)

# What the judge made of each row in a live corpus. It is kept apart from all that an annotator is shown.
monitor_draws = Table(
    "monitor_draws",
    metadata,
    _monitor(),
    Column("corpus", AnyText, primary_key=True),
    Column("row_key", Text, primary_key=True),
    Column("contract", Text, nullable=False),
    Column("first_day", Integer, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("verdict", Json, nullable=False),
)

monitor_notices = Table(
    "monitor_notices",
    metadata,
    Column("id", Text, primary_key=True),
    Column("monitor", AnyText, nullable=False, index=True),
    Column("created_at", Double, nullable=False),
    Column("send_at", Double),
    Column("tries", Integer, nullable=False),
    Column("problem", AnyText, nullable=False),
    Column("payload", Json, nullable=False),
)
