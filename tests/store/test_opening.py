import subprocess
import sys

import pytest
from sqlalchemy import text

from support.postgres import free_port, query
from support.project import rows

OPEN_ON_CUE = """
import pathlib, sys
from calibrant.project.workspace import Workspace
workspace = Workspace(pathlib.Path(sys.argv[1]), sys.argv[2] or None)
print(flush=True)
sys.stdin.readline()
workspace.store.calibrations.add("metric", "calibration", sys.argv[3], {}, {})
"""


def test_processes_that_create_one_store_at_once_all_succeed(address, tmp_path, request):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", OPEN_ON_CUE]
    processes = [subprocess.Popen([*command, tmp_path, address or "", name], **pipes) for name in "abc"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate()[1] for process in processes] == [""] * 3
    assert {each.contract for each in request.getfixturevalue("store").calibrations.history("metric")} == set("abc")


def test_a_store_from_a_newer_release_is_refused_and_left_alone(address, store, folder, monkeypatch):
    with store.database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    monkeypatch.setenv("CALIBRANT_DATABASE_URL", address or "")
    ran = folder.run("runs")
    assert (ran.status, "written by a newer Calibrant" in ran.err) == (3, True)
    with store.database.reading() as connection:
        assert connection.scalar(text("SELECT version_num FROM alembic_version")) == "9999"


def test_the_variable_moves_the_store_to_postgresql(project, database_url, monkeypatch):
    monkeypatch.setenv("CALIBRANT_DATABASE_URL", database_url)
    project.write("rows.jsonl", rows("Fine \x00 \ud83d", "BAD"))
    ran = project.run("run", "answer-relevancy", "--data", "rows.jsonl", "--json")
    assert (ran.metric["passed"], ran.metric["failed"]) == (1, 1)
    assert query(database_url, "SELECT count(*) FROM results") == [(2,)]
    assert not (project.root / ".calibrant").exists()


@pytest.mark.parametrize(
    ("url", "status", "advice"),
    [
        ("mysql://me:hunter2@127.0.0.1:{port}/db", 2, "must look like postgresql://"),
        ("postgresql://me:hunter2@127.0.0.1:port/db", 2, "not a valid URL"),
        ("postgresql://me:p@hunter2@127.0.0.1:{port}/db", 2, "Percent-encode the password"),
        ("postgresql://me:hunter2@127.0.0.1:{port}/db", 3, "does not answer"),
        ("postgresql://me@127.0.0.1:{port}/db?password=hunter2", 3, "does not answer"),
    ],
)
def test_a_bad_address_is_explained_without_its_password(folder, postgres, monkeypatch, url, status, advice):
    monkeypatch.setenv("CALIBRANT_DATABASE_URL", url.format(port=free_port()))
    ran = folder.run("runs")
    assert (ran.status, advice in ran.err, "hunter2" in ran.err) == (status, True, False), ran.err


def test_an_account_that_may_not_create_tables_is_told_so(folder, database_url, monkeypatch):
    query(database_url, "CREATE ROLE reader LOGIN PASSWORD 'reading'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    monkeypatch.setenv("CALIBRANT_DATABASE_URL", f"postgresql://reader:reading@{database_url.partition('@')[2]}")
    ran = folder.run("runs")
    assert (ran.status, "permission denied for schema public" in ran.err) == (3, True)


def test_a_missing_extra_gives_the_install_line(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.setenv("CALIBRANT_DATABASE_URL", f"postgresql://me@127.0.0.1:{free_port()}/db")
    ran = folder.run("runs")
    assert (ran.status, 'pip install ".[postgres]"' in ran.err) == (2, True)
