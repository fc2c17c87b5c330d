"""What users stored with a release must open in every later one. The folders in released/ are never edited."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, NullPool, create_engine, func, make_url, select, text

from calibrant.calibration.calibrate import latest_report
from calibrant.project.workspace import Workspace
from calibrant.store.database import migrate
from calibrant.store.schema import REVISION, metadata
from support.monitors import Server, wait_until

RELEASED = sorted(Path(__file__).with_name("released").iterdir())


def test_the_migrations_build_the_tables_that_a_new_store_has(store):
    with store.database.writing() as connection:
        metadata.drop_all(connection)
        connection.execute(text("DROP TABLE alembic_version"))
        migrate(connection)
        context = MigrationContext.configure(connection)
        assert (context.get_current_revision(), compare_metadata(context, metadata)) == (REVISION, [])


@pytest.fixture
def restore(folder, address, monkeypatch):
    """Makes the store, on either database, what a release left."""

    def restore(revision, script):
        (folder.root / ".calibrant").mkdir()
        with closing(sqlite3.connect(dump := folder.root / ".calibrant/store.db")) as connection:
            connection.executescript(script)
        if address:
            copy_to_postgresql(dump, address, revision)
            shutil.rmtree(dump.parent)
            monkeypatch.setenv("CALIBRANT_DATABASE_URL", address)

    return restore


def copy_to_postgresql(dump, address, revision):
    source = create_engine(f"sqlite:///{dump}", poolclass=NullPool)
    target = create_engine(make_url(address).set(drivername="postgresql+psycopg"), poolclass=NullPool)
    with source.connect() as reading, target.begin() as writing:
        config = Config(attributes={"connection": writing})
        config.set_main_option("script_location", "calibrant.store:migrations")
        command.upgrade(config, revision)
        (tables := MetaData()).reflect(writing, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            if found := reading.execute(table.select()).mappings().all():
                writing.execute(table.insert(), found)
            if (key := table.autoincrement_column) is not None:
                writing.execute(select(func.setval(func.pg_get_serial_sequence(table.name, key.name), func.max(key))))


@pytest.mark.parametrize("release", RELEASED, ids=lambda path: path.name)
def test_a_released_workspace_opens_whole(folder, release, restore, address):
    shutil.copytree(release, folder.root, dirs_exist_ok=True)
    [from_the_lock] = folder.run("status", "--json").json["metrics"]
    assert (from_the_lock["locked"], from_the_lock["evidence"]["kappa"]) == (True, 1)

    restore(release.name, folder.read("store.sql"))
    run = folder.run("runs", "--json").json[-1]
    assert (run["name"], run["pass_rates"]) == ("support", {"Polite": 0.5})
    [result] = folder.run("show", run["run"], "--row", "r1", "--json").json["results"]
    assert (result["fields"]["actual_output"], result["criteria"][0]["verdict"]) == ("Thanks! Grüße", "fully")
    assert "Grüße" in str(result["calls"][0]["request"])
    assert "Wrote 12 labels" in folder.run("labels", "export", "polite", "labels.csv").out
    with closing(Workspace(folder.root, address)) as workspace:
        assert latest_report(workspace, "polite").judges[0].figures.n == 6
    assert folder.run("run", "support", "--locked").status == 0


def test_runs_that_a_release_left_stopped_or_queued_go_on(folder, restore, provider):
    shutil.copytree(RELEASED[0], folder.root, dirs_exist_ok=True)
    restore("0001", folder.read("store.sql") + folder.read("unfinished.sql"))
    resumed = folder.run("run", "--resume", "c2abf6aa", "--json")
    assert (resumed.metric["passed"], resumed.metric["errors"], len(provider.seen)) == (3, 0, 3)
    assert [each["id"] for each in folder.run("tasks", "--json").json] == ["run:c1a291e3"]
    with closing(Server(folder)) as server:
        wait_until(lambda: server.request("/api/v1/runs/c1a291e3").json["state"] == "done")
    queued = folder.run("show", "c1a291e3", "--json").metric
    assert (queued["passed"], queued["errors"], queued["contract"]) == (3, 0, resumed.metric["contract"])


def test_a_released_lock_holds_wherever_the_requests_are_the_same(folder):
    shutil.copytree(RELEASED[0], folder.root, dirs_exist_ok=True)
    locked = ("run", "support", "--locked", "--json")
    contract = folder.run(*locked).metric["contract"]
    folder.run("lock")
    assert f"contract: {contract}" in folder.read("calibrant.lock")

    folder.write("rows.jsonl", [row | {"retrieval_context": "New."} for row in folder.lines("rows.jsonl")])
    refused = folder.run(*locked)
    assert (refused.status, "`sees: [input, actual_output]`" in refused.err) == (2, True)
    folder.write("metrics/polite.yaml", folder.read("metrics/polite.yaml") + "sees: [input, actual_output]\n")
    kept = folder.run(*locked).metric
    assert (kept["contract"], kept["judge_calls"]) == (contract, 1), "Only the served model is asked for."


def test_a_key_that_a_release_stored_is_removed(folder):
    connector = (
        '["bot",{"url":"http://u:Zq7xKpw9@bot/?api_key=Zq7xKpw9","headers":{"Authorization":"Bearer Zq7xKpw9"}}]'
    )
    (folder.root / ".calibrant").mkdir()
    with closing(sqlite3.connect(folder.root / ".calibrant/store.db")) as connection:
        connection.executescript(
            (RELEASED[0] / "store.sql").read_text().replace('"connector":null', f'"connector":{connector}')
        )
    shown = folder.run("show", "--json")
    assert (shown.json["definition"]["connector"][0], "Zq7xK" in shown.out) == ("bot", False)
    assert b"Zq7xK" not in (folder.root / ".calibrant/store.db").read_bytes()
