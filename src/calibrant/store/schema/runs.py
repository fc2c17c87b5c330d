"""Tables for runs, the journal and the ledger."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text, false

from calibrant.store.schema.base import AnyText, Json, metadata


def _run_id() -> Column[str]:
    return Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)


runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", AnyText, nullable=False),
    Column("fingerprint", Text, nullable=False, index=True),
    Column("state", Text, nullable=False, index=True),
    Column("message", AnyText, nullable=False),
    Column("size", Integer, nullable=False),
    Column("done", Integer, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("updated_at", Double, nullable=False),
    Column("summaries", Json, nullable=False),
    Column("definition", Json, nullable=False),
    Column("task", Text),
    Column("capabilities", Json),
    Column("resumed", Boolean, nullable=False, server_default=false()),
)

# A copy of the results that a run is compared with, and what came of it.
baselines = Table("baselines", metadata, _run_id(), Column("metrics", Json, nullable=False), Column("comparison", Json))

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
    Column("most_cost", Double),
    Index(None, "origin", "created_at"),
)

# Who is paying for a request just now, so that others wait for the reply.
claims = Table(
    "claims",
    metadata,
    Column("key", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("until", Double, nullable=False),
)

# An account is one command, one task, or one day of a monitor.
ledger = Table(
    "ledger",
    metadata,
    Column("account", Text, primary_key=True),
    Column("spent", Double, nullable=False),
    Column("reached_cap", Double),
    Column("updated_at", Double, nullable=False),
)

# The most that each call in flight could cost.
holds = Table(
    "holds",
    metadata,
    Column("id", Text, primary_key=True),
    Column("account", Text, ForeignKey("ledger.account", ondelete="CASCADE"), nullable=False, index=True),
    Column("amount", Double, nullable=False),
    Column("until", Double, nullable=False),
    Column("holder", Text, nullable=False),
)

dialects = Table(
    "dialects", metadata, Column("model", AnyText, primary_key=True), Column("changes", Json, nullable=False)
)
