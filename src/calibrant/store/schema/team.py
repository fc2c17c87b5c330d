"""Tables for accounts, and for what workers share."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, Table, Text

from calibrant.store.schema.base import AnyText, Json, keys, metadata, required

# Heartbeats, by the database's clock.
workers = Table(
    "workers",
    metadata,
    *keys(id=Text),
    *required(seen_at=Double),
    Column("concurrency", Integer),
    *required(scores_runs=Boolean),
)

# Each metric's latest calibration that the server was asked for.
calibration_tasks = Table(
    "calibration_tasks",
    metadata,
    *keys(metric=AnyText),
    *required(id=Text, running=Boolean, cancelled=Boolean, details=Json),
)

# When the next call to a rate-limited service may start, by the database's clock.
turns = Table("turns", metadata, *keys(service=Text), *required(free_at=Double))

users = Table(
    "users", metadata, *keys(key=AnyText), *required(name=AnyText, role=Text, password_hash=Text, created_at=Double)
)


def _user() -> Column[str]:
    return Column("user_key", AnyText, ForeignKey("users.key", ondelete="CASCADE"), nullable=False, index=True)


sign_ins = Table("sign_ins", metadata, *keys(hash=Text), _user(), *required(expires_at=Double))

tokens = Table(
    "tokens",
    metadata,
    *keys(id=Text),
    Column("hash", Text, nullable=False, unique=True),
    _user(),
    *required(name=AnyText, kind=Text, created_at=Double),
    Column("expires_at", Double),
)

# Password attempts by account and by address.
attempts = Table(
    "attempts",
    metadata,
    *keys(subject=Text),
    *required(count=Integer),
    Column("until", Double, nullable=False, index=True),
)
