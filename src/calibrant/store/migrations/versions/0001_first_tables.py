"""The first tables."""

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKeyConstraint,
    Integer,
    PrimaryKeyConstraint,
    Text,
    UniqueConstraint,
)

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "attempts",
        Column("subject", Text, nullable=False),
        Column("count", Integer, nullable=False),
        Column("until", Double, nullable=False),
        PrimaryKeyConstraint("subject"),
    )
    op.create_index(op.f("ix_attempts_until"), "attempts", ["until"])
    op.create_table(
        "calibrations",
        Column("id", Integer, nullable=False),
        Column("metric", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("contract", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("evidence", Text, nullable=False),
        Column("report", Text, nullable=False),
        PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_calibrations_contract"), "calibrations", ["contract"])
    op.create_index(op.f("ix_calibrations_metric"), "calibrations", ["metric"])
    op.create_table(
        "corpus_rows",
        Column("metric", Text, nullable=False),
        Column("key", Text, nullable=False),
        Column("row_id", Text, nullable=False),
        Column("stratum", Text, nullable=False),
        Column("weight", Double, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("fields", Text, nullable=False),
        PrimaryKeyConstraint("metric", "key"),
    )
    op.create_table(
        "dialects",
        Column("model", Text, nullable=False),
        Column("changes", Text, nullable=False),
        PrimaryKeyConstraint("model"),
    )
    op.create_table(
        "holdouts",
        Column("metric", Text, nullable=False),
        Column("group_key", Text, nullable=False),
        Column("held_out", Boolean, nullable=False),
        PrimaryKeyConstraint("metric", "group_key"),
    )
    op.create_table(
        "labels",
        Column("metric", Text, nullable=False),
        Column("round", Integer, nullable=False),
        Column("row_key", Text, nullable=False),
        Column("criterion_key", Text, nullable=False),
        Column("annotator", Text, nullable=False),
        Column("criterion", Text, nullable=False),
        Column("value", Text, nullable=False),
        Column("rubric_version", Text, nullable=False),
        Column("by_model", Boolean, nullable=False),
        Column("in_a_file", Boolean, nullable=False),
        Column("created_at", Double, nullable=False),
        PrimaryKeyConstraint("metric", "round", "row_key", "criterion_key", "annotator"),
    )
    op.create_table(
        "monitor_counts",
        Column("monitor", Text, nullable=False),
        Column("received", BigInteger, nullable=False),
        Column("waiting", BigInteger, nullable=False),
        Column("scored", BigInteger, nullable=False),
        Column("over_budget", BigInteger, nullable=False),
        PrimaryKeyConstraint("monitor"),
    )
    op.create_table(
        "monitor_draws",
        Column("monitor", Text, nullable=False),
        Column("corpus", Text, nullable=False),
        Column("row_key", Text, nullable=False),
        Column("contract", Text, nullable=False),
        Column("first_day", Integer, nullable=False),
        Column("received_at", Double, nullable=False),
        Column("verdict", Text, nullable=False),
        PrimaryKeyConstraint("monitor", "corpus", "row_key"),
    )
    op.create_table(
        "monitor_events",
        Column("number", BigInteger().with_variant(Integer, "sqlite"), nullable=False),
        Column("monitor", Text, nullable=False),
        Column("key", Text, nullable=False),
        Column("row_id", Text, nullable=False),
        Column("received_at", Double, nullable=False),
        Column("fields", Text, nullable=False),
        PrimaryKeyConstraint("number"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_monitor_events_monitor_key"), "monitor_events", ["monitor", "key"], unique=True)
    op.create_index(op.f("ix_monitor_events_monitor_received_at"), "monitor_events", ["monitor", "received_at"])
    op.create_table(
        "monitor_notices",
        Column("id", Text, nullable=False),
        Column("monitor", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("send_at", Double, nullable=True),
        Column("tries", Integer, nullable=False),
        Column("problem", Text, nullable=False),
        Column("payload", Text, nullable=False),
        PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_monitor_notices_monitor"), "monitor_notices", ["monitor"])
    op.create_table(
        "monitor_sentinels",
        Column("monitor", Text, nullable=False),
        Column("contract", Text, nullable=False),
        Column("key", Text, nullable=False),
        Column("calibration", Text, nullable=False),
        Column("received_at", Double, nullable=True),
        Column("fields", Text, nullable=False),
        Column("scores", Text, nullable=False),
        PrimaryKeyConstraint("monitor", "contract", "key"),
    )
    op.create_table(
        "monitor_served",
        Column("monitor", Text, nullable=False),
        Column("contract", Text, nullable=False),
        Column("model", Text, nullable=False),
        Column("last_seen", Double, nullable=False),
        PrimaryKeyConstraint("monitor", "contract", "model"),
    )
    op.create_table(
        "monitor_spending",
        Column("monitor", Text, nullable=False),
        Column("day", Integer, nullable=False),
        Column("spent", Double, nullable=False),
        Column("held", Double, nullable=False),
        Column("held_until", Double, nullable=False),
        Column("reached_cap", Double, nullable=True),
        PrimaryKeyConstraint("monitor", "day"),
    )
    op.create_table(
        "monitor_tallies",
        Column("monitor", Text, nullable=False),
        Column("day", Integer, nullable=False),
        Column("key", Text, nullable=False),
        Column("metric", Text, nullable=False),
        Column("contract", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("subject", Text, nullable=False),
        Column("amount", BigInteger, nullable=False),
        PrimaryKeyConstraint("monitor", "day", "key"),
    )
    op.create_table(
        "monitor_watches",
        Column("monitor", Text, nullable=False),
        Column("contract", Text, nullable=False),
        Column("calibration", Text, nullable=False),
        Column("dues", Text, nullable=False),
        Column("state", Text, nullable=False),
        PrimaryKeyConstraint("monitor", "contract"),
    )
    op.create_index(op.f("ix_monitor_watches_contract"), "monitor_watches", ["contract"])
    op.create_table(
        "monitors",
        Column("monitor", Text, nullable=False),
        Column("active", Boolean, nullable=False),
        Column("revision", Text, nullable=False),
        Column("definition", Text, nullable=False),
        Column("contracts", Text, nullable=False),
        Column("problem", Text, nullable=False),
        Column("paused_until", Double, nullable=False),
        Column("upkeep_at", Double, nullable=False),
        Column("upkeep_holder", Text, nullable=False),
        Column("upkeep", Text, nullable=False),
        PrimaryKeyConstraint("monitor"),
    )
    op.create_table(
        "replies",
        Column("id", Text, nullable=False),
        Column("key", Text, nullable=False),
        Column("origin", Text, nullable=False),
        Column("account", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("readable", Boolean, nullable=False),
        Column("served_model", Text, nullable=False),
        Column("input_tokens", BigInteger, nullable=False),
        Column("output_tokens", BigInteger, nullable=False),
        Column("cost", Double, nullable=True),
        Column("body", Text, nullable=False),
        Column("request", Text, nullable=False),
        PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_replies_key"), "replies", ["key"])
    op.create_index(op.f("ix_replies_origin_created_at"), "replies", ["origin", "created_at"])
    op.create_table(
        "rounds",
        Column("metric", Text, nullable=False),
        Column("round", Integer, nullable=False),
        PrimaryKeyConstraint("metric"),
    )
    op.create_table(
        "runs",
        Column("id", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("fingerprint", Text, nullable=False),
        Column("state", Text, nullable=False),
        Column("message", Text, nullable=False),
        Column("size", Integer, nullable=False),
        Column("done", Integer, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("updated_at", Double, nullable=False),
        Column("summaries", Text, nullable=False),
        Column("definition", Text, nullable=False),
        PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_runs_created_at"), "runs", ["created_at"])
    op.create_index(op.f("ix_runs_fingerprint"), "runs", ["fingerprint"])
    op.create_table(
        "turns",
        Column("service", Text, nullable=False),
        Column("free_at", Double, nullable=False),
        PrimaryKeyConstraint("service"),
    )
    op.create_table(
        "users",
        Column("key", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("role", Text, nullable=False),
        Column("password_hash", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "handovers",
        Column("id", Text, nullable=False),
        Column("run_id", Text, nullable=False),
        Column("stopped_because", Text, nullable=False),
        Column("spent", Double, nullable=False),
        Column("dialects", Text, nullable=True),
        Column("summaries", Text, nullable=False),
        ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("fk_handovers_run_id"), ondelete="CASCADE"),
        PrimaryKeyConstraint("id"),
        UniqueConstraint("run_id"),
    )
    op.create_table(
        "monitor_queue",
        Column("event", BigInteger().with_variant(Integer, "sqlite"), nullable=False),
        Column("monitor", Text, nullable=False),
        Column("free_at", Double, nullable=False),
        Column("holder", Text, nullable=False),
        Column("failures", Integer, nullable=False),
        ForeignKeyConstraint(
            ["event"], ["monitor_events.number"], name=op.f("fk_monitor_queue_event"), ondelete="CASCADE"
        ),
        PrimaryKeyConstraint("event"),
    )
    op.create_index(op.f("ix_monitor_queue_monitor_event"), "monitor_queue", ["monitor", "event"])
    op.create_table(
        "monitor_results",
        Column("event", BigInteger().with_variant(Integer, "sqlite"), nullable=False),
        Column("metric", Text, nullable=False),
        Column("contract", Text, nullable=False),
        Column("sampled", Boolean, nullable=False),
        Column("status", Text, nullable=False),
        Column("score", Double, nullable=True),
        Column("detail", Text, nullable=False),
        ForeignKeyConstraint(
            ["event"], ["monitor_events.number"], name=op.f("fk_monitor_results_event"), ondelete="CASCADE"
        ),
        PrimaryKeyConstraint("event", "metric"),
    )
    op.create_table(
        "results",
        Column("run_id", Text, nullable=False),
        Column("position", Integer, nullable=False),
        Column("metric", Integer, nullable=False),
        Column("row_id", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("score", Double, nullable=True),
        Column("unmet", Text, nullable=False),
        Column("detail", Text, nullable=False),
        ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("fk_results_run_id"), ondelete="CASCADE"),
        PrimaryKeyConstraint("run_id", "position", "metric"),
    )
    op.create_table(
        "run_rows",
        Column("run_id", Text, nullable=False),
        Column("position", Integer, nullable=False),
        Column("row_id", Text, nullable=False),
        Column("fetched", Text, nullable=True),
        Column("fields", Text, nullable=False),
        ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("fk_run_rows_run_id"), ondelete="CASCADE"),
        PrimaryKeyConstraint("run_id", "position"),
    )
    op.create_table(
        "sign_ins",
        Column("hash", Text, nullable=False),
        Column("user_key", Text, nullable=False),
        Column("expires_at", Double, nullable=False),
        ForeignKeyConstraint(["user_key"], ["users.key"], name=op.f("fk_sign_ins_user_key"), ondelete="CASCADE"),
        PrimaryKeyConstraint("hash"),
    )
    op.create_index(op.f("ix_sign_ins_user_key"), "sign_ins", ["user_key"])
    op.create_table(
        "tokens",
        Column("id", Text, nullable=False),
        Column("hash", Text, nullable=False),
        Column("user_key", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("expires_at", Double, nullable=True),
        ForeignKeyConstraint(["user_key"], ["users.key"], name=op.f("fk_tokens_user_key"), ondelete="CASCADE"),
        PrimaryKeyConstraint("id"),
        UniqueConstraint("hash"),
    )
    op.create_index(op.f("ix_tokens_user_key"), "tokens", ["user_key"])
    op.create_table(
        "holds",
        Column("id", Text, nullable=False),
        Column("handover_id", Text, nullable=False),
        Column("worker_id", BigInteger, nullable=False),
        Column("amount", Double, nullable=False),
        ForeignKeyConstraint(["handover_id"], ["handovers.id"], name=op.f("fk_holds_handover_id"), ondelete="CASCADE"),
        PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_holds_handover_id"), "holds", ["handover_id"])
