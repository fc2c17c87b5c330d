"""Notes and corrections on labels, reviews and failure modes, traces that are not whole yet, and results to send."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text, false

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("labels", Column("note", Text, nullable=False, server_default=""))
    op.add_column("labels", Column("is_correction", Boolean, nullable=False, server_default=false()))
    op.create_table(
        "reviews",
        *(Column(name, Text, primary_key=True) for name in ("source", "row_key", "reviewer")),
        *(Column(name, Text, nullable=False) for name in ("row_id", "fields", "verdict", "note")),
        Column("created_at", Double, nullable=False),
    )
    op.create_table("discoveries", Column("source", Text, primary_key=True), Column("report", Text, nullable=False))
    op.create_table(
        "monitor_spans",
        *(Column(name, Text, primary_key=True) for name in ("monitor", "trace", "batch")),
        Column("size", Integer, nullable=False),
        Column("steps", Text, nullable=False),
        Column("received_at", Double, nullable=False),
        Column("has_ended", Boolean, nullable=False),
        Column("due_at", Double, nullable=False),
    )
    op.create_index("ix_monitor_spans_monitor_due_at", "monitor_spans", ["monitor", "due_at"])
    event = ForeignKey("monitor_events.number", ondelete="CASCADE", name="fk_monitor_exports_event")
    op.create_table(
        "monitor_exports",
        Column("event", BigInteger().with_variant(Integer, "sqlite"), event, primary_key=True),
        *(Column(name, Text, primary_key=True) for name in ("metric", "destination")),
        Column("monitor", Text, nullable=False),
        Column("send_at", Double, nullable=False),
        Column("tries", Integer, nullable=False),
    )
    op.create_index("ix_monitor_exports_monitor_send_at", "monitor_exports", ["monitor", "send_at"])
