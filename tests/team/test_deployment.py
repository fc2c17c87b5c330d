"""The parts together, as docs/deployment.md sets them up."""

import io
import subprocess

import httpx2
from sqlalchemy import make_url

from support.postgres import free_port, query
from support.project import rows
from support.texts import AWKWARD

TONE = {"name": "Tone", "base": "g_eval", "criteria": "Warm and plain."}


def test_a_server_with_an_account_asks_for_sign_in_and_leaves_its_runs_to_the_workers(project, pair, monkeypatch):
    project.write("rows.jsonl", rows(*(f"Served {n}" for n in range(10))))
    project.write("plans/served.yaml", {"data": "rows.jsonl", "metrics": [TONE]})
    monkeypatch.setattr("sys.stdin", io.StringIO("four unrelated words here\n"))
    project.run("users", "add", "root", "--role", "admin")
    token = project.run("tokens", "create", "CI", "--user", "root").out.strip()
    server = pair.spawn(project, "serve", "--port", port := free_port())
    assert "with sign-in" in server.stdout.readline()

    proxied = {"base_url": f"http://127.0.0.1:{port}/api/v1", "headers": {"Host": "calibrant.example.com"}}
    with httpx2.Client(**proxied, timeout=60, trust_env=False) as client:
        assert client.post("/runs", json={"plan": "served"}).status_code == 401
        run = client.post("/runs", json={"plan": "served"}, headers={"Authorization": f"Bearer {token}"}).json()["run"]
    server.kill()
    pair.until(lambda: pair.one(f"SELECT state FROM runs WHERE id = '{run}'") == "done")
    assert pair.one(f"SELECT count(*) FROM results WHERE run_id = '{run}' AND status = 'pass'") == 10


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


def test_a_visitor_is_not_told_where_the_database_is_when_it_is_down(project, postgres, monkeypatch):
    url = postgres.new_database()
    monkeypatch.setenv("CALIBRANT_DATABASE_URL", url)
    monkeypatch.setattr("sys.stdin", io.StringIO("four unrelated words here\n"))
    project.run("users", "add", "root", "--role", "admin")
    with project.spawn("serve", "--port", port := free_port()) as server:
        name, patient = url.rpartition("/")[2], httpx2.HTTPTransport(retries=6)
        try:
            with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, transport=patient) as client:
                client.get("/healthz")
                query(postgres.url("postgres"), f"DROP DATABASE {name} WITH (FORCE)")
                page = client.post("/sign-in", data={"name": "root", "password": "four unrelated words here"})
        finally:
            server.kill()
    assert page.status_code == 503
    assert [part for part in (name, "postgres", str(make_url(url).port)) if part in page.text] == []
