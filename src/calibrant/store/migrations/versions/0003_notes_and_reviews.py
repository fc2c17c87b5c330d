"""Notes and corrections on labels, reviews of rows that have no metric yet, and the failure modes found in them."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Text, false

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
