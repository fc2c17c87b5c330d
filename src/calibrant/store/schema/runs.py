"""Tables for runs and the journal."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from calibrant.store.schema.base import AnyText, Json, metadata


def _run_id() -> Column[str]:
    return Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)


runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", AnyText, nullable=False),
    Column("fingerprint", Text, nullable=False, index=True),
    Column("state", Text, nullable=False),
    Column("message", AnyText, nullable=False),
    Column("size", Integer, nullable=False),
    Column("done", Integer, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("updated_at", Double, nullable=False),
    Column("summaries", Json, nullable=False),
    Column("definition", Json, nullable=False),
)

run_rows = Table(
    "run_rows",
    metadata,
    _run_id(),
    Column("position", Integer, primary_key=True),
    Column("row_id", AnyText, nullable=False),
    Column("fetched", Json),
    Column("fields", Text, nullable=False),
)

results = Table(
    "results",
    metadata,
    _run_id(),
    Column("position", Integer, primary_key=True),
    Column("metric", Integer, primary_key=True),
    Column("row_id", AnyText, nullable=False),
    Column("status", Text, nullable=False),
    Column("score", Double),
    Column("unmet", Text, nullable=False),
    Column("detail", Json, nullable=False),
)

replies = Table(
    "replies",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key", Text, nullable=False, index=True),
    Column("origin", Text, nullable=False),
    Column("account", AnyText, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("readable", Boolean, nullable=False),
    Column("served_model", AnyText, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost", Double),
    Column("body", AnyText, nullable=False),
    Column("request", Json, nullable=False),
    Index(None, "origin", "created_at"),
)

dialects = Table(
    "dialects", metadata, Column("model", AnyText, primary_key=True), Column("changes", Json, nullable=False)
)
