"""One ledger, claims on requests, and pooled measurements. Frozen metrics keep what their judges were shown."""

import hashlib
import json
import time
from collections.abc import Callable
from typing import Any

from alembic import op
from sqlalchemy import Column, Double, ForeignKeyConstraint, PrimaryKeyConstraint, Text, text

from calibrant.core.secrets import without_literal_keys

revision = "0002"
down_revision = "0001"

_SEEN = {
    "custom_eval": ["input", "actual_output"],
    "g_eval": ["input", "actual_output", "expected_output", "retrieval_context"],
}


def upgrade() -> None:
    _create_tables()
    _move_spending()
    op.execute(
        "INSERT INTO rounds (metric, round) "
        "SELECT DISTINCT metric, 1 FROM labels WHERE metric NOT IN (SELECT metric FROM rounds)"
    )
    op.execute("UPDATE rounds SET changed_at = (SELECT max(created_at) FROM labels WHERE metric = rounds.metric)")
    _amend("calibrations", "id", "evidence", _date_evidence, "created_at")
    _amend("runs", "id", "summaries", _name_presets, "definition")
    run_definition = "(SELECT definition FROM runs WHERE runs.id = run_id)"
    _amend("handovers", "id", "summaries", _name_presets, run_definition)
    _amend("runs", "id", "definition", _frozen_job)
    _amend("monitors", "monitor", "definition", _frozen_monitor)
    _amend("replies", "id", "request", without_literal_keys, where="""request LIKE '%"url":%'""")


def _create_tables() -> None:
    op.drop_table("holds")
    op.add_column("replies", Column("most_cost", Double))
    op.add_column("rounds", Column("changed_at", Double))
    op.create_table(
        "claims",
        Column("key", Text, nullable=False),
        Column("holder", Text, nullable=False),
        Column("until", Double, nullable=False),
        PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "ledger",
        Column("account", Text, nullable=False),
        Column("spent", Double, nullable=False),
        Column("reached_cap", Double),
        Column("updated_at", Double, nullable=False),
        PrimaryKeyConstraint("account"),
    )
    op.create_table(
        "holds",
        Column("id", Text, nullable=False),
        Column("account", Text, nullable=False),
        Column("amount", Double, nullable=False),
        Column("until", Double, nullable=False),
        Column("holder", Text, nullable=False),
        ForeignKeyConstraint(["account"], ["ledger.account"], name=op.f("fk_holds_account"), ondelete="CASCADE"),
        PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_holds_account"), "holds", ["account"])
    op.create_table(
        "measurements",
        Column("contract", Text, nullable=False),
        Column("text_key", Text, nullable=False),
        Column("replies", Text, nullable=False),
        Column("served", Text, nullable=False),
        Column("replied_at", Double, nullable=False),
        Column("outcome", Text, nullable=False),
        PrimaryKeyConstraint("contract", "text_key", "replies"),
    )


def _move_spending() -> None:
    connection = op.get_bind()
    by_day = connection.execute(text("SELECT monitor, day, spent + held, reached_cap FROM monitor_spending")).all()
    accounts = [
        (f"""monitor-{hashlib.sha256(f'"{name}"'.encode()).hexdigest()[:16]}/{day}""", spent, cap)
        for name, day, spent, cap in by_day
    ]
    accounts += [(key, spent, None) for key, spent in connection.execute(text("SELECT id, spent FROM handovers"))]
    for account, spent, cap in accounts:
        values = {"account": account, "spent": spent, "cap": cap, "now": time.time()}
        connection.execute(text("INSERT INTO ledger VALUES (:account, :spent, :cap, :now)"), values)
    op.drop_table("monitor_spending")
    op.drop_column("handovers", "spent")


def _amend(table: str, key: str, column: str, change: Callable[..., Any], *extra: str, where: str = "1 = 1") -> None:
    """Rewrite a JSON column, one row at a time. `change` is given its value and the `extra` columns."""
    connection = op.get_bind()
    reading = text(f"SELECT {', '.join((column, *extra))} FROM {table} WHERE {key} = :key")
    writing = text(f"UPDATE {table} SET {column} = :value WHERE {key} = :key")
    for each in connection.scalars(text(f"SELECT {key} FROM {table} WHERE {where}")).all():
        stored, *others = connection.execute(reading, {"key": each}).one()
        if (value := json.dumps(change(json.loads(stored), *others), separators=(",", ":"))) != stored:
            connection.execute(writing, {"key": each, "value": value})


def _date_evidence(record: dict[str, Any], created_at: float) -> dict[str, Any]:
    if "evidence" in record:
        record["first_measured_at"] = record["evidence"]["measured_at"] = created_at
    return record


def _name_presets(summaries: list[dict[str, Any]], definition: str) -> list[dict[str, Any]]:
    return [
        summary | {"preset": metric["preset"], "models": max(1, json.dumps(metric["judge"]).count('"model":'))}
        for summary, metric in zip(summaries, json.loads(definition)["metrics"], strict=True)
    ]


def _frozen_job(job: dict[str, Any]) -> dict[str, Any]:
    for metric in job["metrics"]:
        if seen := _SEEN.get(metric["definition"]["base"]):
            metric["definition"]["sees"] = seen
        metric["judge"] = without_literal_keys(metric["judge"])
    return job | {"connector": without_literal_keys(job["connector"]), "limit": None, "replies_since": 0.0}


def _frozen_monitor(monitor: dict[str, Any]) -> dict[str, Any]:
    return monitor | {"job": _frozen_job(monitor["job"]), "live": without_literal_keys(monitor["live"])}
