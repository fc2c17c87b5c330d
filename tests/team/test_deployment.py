"""The parts together, as docs/deployment.md sets them up."""

import io
import json
import subprocess
import time

import httpx2

from support.postgres import free_port
from support.project import JUDGE, rows
from support.texts import AWKWARD

JSON = {"Content-Type": "application/json"}
TONE = {"name": "Tone", "base": "g_eval", "criteria": "Warm and plain."}


def test_a_server_with_sign_in_leaves_runs_and_monitors_to_workers_under_one_rate_limit(
    project, team, provider, monkeypatch
):
    port = free_port()
    project.write("calibrant.yaml", {"judge": {"model": JUDGE, "requests_per_minute": 3000}})
    project.write("rows.jsonl", rows(*(f"Reply {n}" for n in range(50))))
    project.write("plans/batch.yaml", {"data": "rows.jsonl", "metrics": [TONE]})
    project.write("plans/live.yaml", {"live": {"sample": 1.0}, "metrics": [TONE]})
    monkeypatch.setattr("sys.stdin", io.StringIO("four unrelated words here\n"))
    project.run("users", "add", "root", "--role", "admin")
    tokens = {
        kind: project.run("tokens", "create", "t", "--user", "root", "--kind", kind).out for kind in ("api", "ingest")
    }
    editor, sender = ({"Authorization": f"Bearer {token.strip()}"} for token in tokens.values())
    server = team.spawn(project, "serve", "--port", port)
    arrivals = []
    provider.script = lambda seen: arrivals.append(time.monotonic())
    team.workers(1, concurrency=8)
    assert "with sign-in" in server.stdout.readline()

    with httpx2.Client(base_url=f"http://127.0.0.1:{port}/api/v1", timeout=60, trust_env=False) as client:
        assert client.post("/runs", json={"plan": "batch"}).status_code == 401
        run = client.post("/runs", json={"plan": "batch"}, headers=editor).json()
        events = rows(*(f"{AWKWARD} {n}" for n in range(50)))
        sent = client.post("/monitors/live/events", content=json.dumps({"events": events}), headers=sender | JSON)
        assert sent.is_success, sent.text
        team.until(lambda: client.get("/monitors/live", headers=editor).json()["scored"] == 50)
        team.until(lambda: client.get(f"/runs/{run['run']}", headers=editor).json()["state"] == "done")

    assert team.one("SELECT definition::json ->> 'owner' FROM runs") == "workers"
    assert team.one("SELECT count(*) FROM results WHERE status = 'pass'") == 50
    assert len(arrivals) == 100
    # A lower bound: a slow machine can only make it hold by more.
    assert arrivals[-1] - arrivals[20] >= 0.8 * 79 / 50


def test_labels_come_over_from_sqlite_and_survive_a_dump_and_a_restore(project, postgres, monkeypatch):
    project.write("metrics/tone.yaml", TONE)
    labelled = rows(*(f"{AWKWARD} {n}" for n in range(6)), held_out="yes", sampling_weight=2.5)
    project.write("given.jsonl", [row | {"annotator": name, "label": 4} for row in labelled for name in ("a", "b")])
    assert project.run("labels", "import", "tone", "given.jsonl").status == 0
    project.run("labels", "export", "tone", "sqlite.jsonl")

    live, restored = postgres.new_database(), postgres.new_database()
    monkeypatch.setenv("CALIBRANT_DATABASE_URL", live)
    assert "12 labels added" in project.run("labels", "import", "tone", "sqlite.jsonl").out
    subprocess.run([postgres.binaries / "pg_dump", "--format=custom", "--file=calibrant.dump", live], check=True)
    subprocess.run([postgres.binaries / "pg_restore", "--no-owner", "--dbname", restored, "calibrant.dump"], check=True)

    monkeypatch.setenv("CALIBRANT_DATABASE_URL", restored)
    project.run("labels", "export", "tone", "restored.jsonl")
    assert project.lines("restored.jsonl") == project.lines("sqlite.jsonl")
    assert {(each["held_out"], each["sampling_weight"]) for each in project.lines("restored.jsonl")} == {("yes", 2.5)}
