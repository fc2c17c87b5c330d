"""Tables for accounts, and for what workers share."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, Table, Text

from calibrant.store.schema.base import AnyText, Json, metadata

# Heartbeats, by the database's clock.
workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("seen_at", Double, nullable=False),
    Column("concurrency", Integer),
    Column("scores_runs", Boolean, nullable=False),
)

# Each metric's latest calibration that the server was asked for.
calibration_tasks = Table(
    "calibration_tasks",
    metadata,
    Column("metric", AnyText, primary_key=True),
    Column("id", Text, nullable=False),
    Column("running", Boolean, nullable=False),
    Column("cancelled", Boolean, nullable=False),
    Column("details", Json, nullable=False),
)

# When the next call to a rate-limited service may start, by the database's clock.
turns = Table("turns", metadata, Column("service", Text, primary_key=True), Column("free_at", Double, nullable=False))

users = Table(
    "users",
    metadata,
    Column("key", AnyText, primary_key=True),
    Column("name", AnyText, nullable=False),
    Column("role", Text, nullable=False),
    Column("password_hash", Text, nullable=False),
    Column("created_at", Double, nullable=False),
)


def _user() -> Column[str]:
    return Column("user_key", AnyText, ForeignKey("users.key", ondelete="CASCADE"), nullable=False, index=True)


sign_ins = Table(
    "sign_ins", metadata, Column("hash", Text, primary_key=True), _user(), Column("expires_at", Double, nullable=False)
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("hash", Text, nullable=False, unique=True),
    _user(),
    Column("name", AnyText, nullable=False),
    Column("kind", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
)

# Password attempts by account and by address.
attempts = Table(
    "attempts",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("count", Integer, nullable=False),
    Column("until", Double, nullable=False, index=True),
)
