"""One ledger, pooled measurements, and tasks in place of the queue. Frozen metrics keep what their judges saw."""

import hashlib
import json
import time
from collections.abc import Callable
from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, Text, false, text

from calibrant.core.secrets import literal_keys, without_literal_keys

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
    _give_runs_tasks()
    _remove_echoed_keys()
    _name_details("results", "run_id", "position", "metric")
    _name_details("monitor_results", "event", "metric")
    _amend("runs", "id", "definition", _frozen_job)
    _amend("monitors", "monitor", "definition", _frozen_monitor)
    _amend("replies", "id", "request", without_literal_keys, where="""request LIKE '%"url":%'""")


def _create_tables() -> None:
    op.drop_table("holds")
    op.add_column("replies", Column("most_cost", Double))
    op.add_column("rounds", Column("changed_at", Double))
    op.add_column("runs", Column("task", Text))
    op.add_column("runs", Column("capabilities", Text))
    op.add_column("runs", Column("resumed", Boolean, nullable=False, server_default=false()))
    op.drop_column("monitors", "upkeep_holder")
    op.drop_index("ix_monitor_queue_monitor_event", "monitor_queue")
    op.create_index("ix_monitor_queue_monitor_holder_event", "monitor_queue", ["monitor", "holder", "event"])
    op.create_index("ix_runs_state", "runs", ["state"])
    run = Column(
        "run_id", Text, ForeignKey("runs.id", name="fk_baselines_run_id", ondelete="CASCADE"), primary_key=True
    )
    account = ForeignKey("ledger.account", name="fk_holds_account", ondelete="CASCADE")
    held = Column("account", Text, account, nullable=False, index=True)
    op.create_table("baselines", run, *_required(metrics=Text), Column("comparison", Text))
    op.create_table("claims", *_keys("key"), *_required(holder=Text, until=Double))
    op.create_table(
        "ledger", *_keys("account"), *_required(spent=Double, updated_at=Double), Column("reached_cap", Double)
    )
    op.create_table("holds", *_keys("id"), held, *_required(amount=Double, until=Double, holder=Text))
    op.create_table(
        "measurements",
        *_keys("contract", "text_key", "replies"),
        *_required(served=Text, replied_at=Double, outcome=Text),
    )
    op.create_table(
        "workers", *_keys("id"), *_required(seen_at=Double, scores_runs=Boolean), Column("concurrency", Integer)
    )
    op.create_table(
        "calibration_tasks", *_keys("metric"), *_required(id=Text, running=Boolean, cancelled=Boolean, details=Text)
    )


def _keys(*names: str) -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in names]


def _required(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in types.items()]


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
        connection.execute(text("INSERT INTO ledger VALUES (:account, :spent, :now, :cap)"), values)
    op.drop_table("monitor_spending")


def _give_runs_tasks() -> None:
    """A run that the server or the workers had goes on, under the budget that it had."""
    connection = op.get_bind()
    handed = "(SELECT {} FROM handovers WHERE run_id = runs.id)".format
    op.execute(f"UPDATE runs SET message = {handed('stopped_because')} WHERE id IN (SELECT run_id FROM handovers)")
    active = text(f"SELECT id, definition, {handed('id')} FROM runs WHERE state IN ('running', 'cancelling')")
    for run_id, definition, task in connection.execute(active).all():
        if json.loads(definition)["owner"] != "command":
            connection.execute(
                text("UPDATE runs SET task = :task WHERE id = :id"), {"task": task or run_id, "id": run_id}
            )
    op.drop_table("handovers")
    op.execute("UPDATE monitor_queue SET holder = ''")


def _remove_echoed_keys() -> None:
    connection = op.get_bind()
    frozen = connection.scalars(text("SELECT definition FROM runs")).all()
    for key in {key for each in frozen for key in literal_keys(json.loads(each)["connector"])}:
        for place in ("replies.body", "replies.request", "run_rows.fetched", "results.detail", "runs.message"):
            table, column = place.split(".")
            replacing = text(
                f"UPDATE {table} SET {column} = replace({column}, :key, '[secret]') WHERE {column} LIKE :has"
            )
            connection.execute(replacing, {"key": key, "has": f"%{key}%"})


def _name_details(table: str, *key: str) -> None:
    connection, columns, bound = op.get_bind(), ", ".join(key), ", ".join(f":{name}" for name in key)
    after: dict[str, Any] = {}
    while (
        rows := connection.execute(
            text(
                f"SELECT {columns}, detail FROM {table} {f'WHERE ({columns}) > ({bound})' if after else ''} "
                f"ORDER BY {columns} LIMIT 2000"
            ),
            after,
        )
        .mappings()
        .all()
    ):
        named = [
            {**row, "detail": json.dumps(_named(*json.loads(row["detail"])), separators=(",", ":"))} for row in rows
        ]
        connection.execute(text(f"UPDATE {table} SET detail = :detail WHERE ({columns}) = ({bound})"), named)
        after = {name: rows[-1][name] for name in key}


def _named(reason: str, decided_by: str, criteria: Any, skipped: Any, *rest: Any) -> dict[str, Any]:
    detail = dict(zip(("borderline", "error", "arithmetic", "calls"), rest, strict=True))
    return detail | {
        "reason": reason,
        "decided_by": decided_by,
        "criteria": [dict(zip(("text", "verdict", "explanation", "met"), each, strict=True)) for each in criteria],
        "skipped_criteria": [
            {"text": text, "reason": why, "cause": "missing_value" if why.startswith("The row") else "not_applicable"}
            for text, why in skipped
        ],
        "calls": dict(detail["calls"]),
    }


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
