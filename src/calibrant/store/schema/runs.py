"""Tables for runs, the journal and the ledger."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text, false

from calibrant.store.schema.base import AnyText, Json, keys, metadata, required


def _run_id() -> Column[str]:
    return Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)


runs = Table(
    "runs",
    metadata,
    *keys(id=Text),
    *required(name=AnyText),
    Column("fingerprint", Text, nullable=False, index=True),
    Column("state", Text, nullable=False, index=True),
    *required(message=AnyText, size=Integer, done=Integer),
    Column("created_at", Double, nullable=False, index=True),
    *required(updated_at=Double, summaries=Json, definition=Json),
    Column("task", Text),
    Column("capabilities", Json),
    Column("resumed", Boolean, nullable=False, server_default=false()),
)

# A copy of the results that a run is compared with, and what came of it.
baselines = Table("baselines", metadata, _run_id(), *required(metrics=Json), Column("comparison", Json))

run_rows = Table(
    "run_rows",
    metadata,
    _run_id(),
    *keys(position=Integer),
    *required(row_id=AnyText),
    Column("fetched", Json),
    *required(fields=Text),
)

results = Table(
    "results",
    metadata,
    _run_id(),
    *keys(position=Integer, metric=Integer),
    *required(row_id=AnyText, status=Text),
    Column("score", Double),
    *required(unmet=Text, detail=Json),
)

replies = Table(
    "replies",
    metadata,
    *keys(id=Text),
    Column("key", Text, nullable=False, index=True),
    *required(origin=Text, account=AnyText, created_at=Double, readable=Boolean, served_model=AnyText),
    *required(input_tokens=BigInteger, output_tokens=BigInteger),
    Column("cost", Double),
    *required(body=AnyText, request=Json),
    Column("most_cost", Double),
    Index(None, "origin", "created_at"),
)

# Who is paying for a request just now, so that others wait for the reply.
claims = Table("claims", metadata, *keys(key=Text), *required(holder=Text, until=Double))

# An account is one command, one task, or one day of a monitor.
ledger = Table(
    "ledger",
    metadata,
    *keys(account=Text),
    *required(spent=Double),
    Column("reached_cap", Double),
    *required(updated_at=Double),
)

# The most that each call in flight could cost.
holds = Table(
    "holds",
    metadata,
    *keys(id=Text),
    Column("account", Text, ForeignKey("ledger.account", ondelete="CASCADE"), nullable=False, index=True),
    *required(amount=Double, until=Double, holder=Text),
)

dialects = Table("dialects", metadata, *keys(model=AnyText), *required(changes=Json))
