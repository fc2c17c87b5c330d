"""What users stored with a release must open in every later one. The folders in released/ are never edited."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from calibrant.calibration.calibrate import latest_report
from calibrant.project.workspace import Workspace
from calibrant.store.database import migrate
from calibrant.store.schema import REVISION, metadata

RELEASED = sorted(Path(__file__).with_name("released").iterdir())


def test_the_migrations_build_the_tables_that_a_new_store_has(store):
    with store.database.writing() as connection:
        metadata.drop_all(connection)
        connection.execute(text("DROP TABLE alembic_version"))
        migrate(connection)
        context = MigrationContext.configure(connection)
        assert (context.get_current_revision(), compare_metadata(context, metadata)) == (REVISION, [])


@pytest.mark.parametrize("release", RELEASED, ids=lambda path: path.name)
def test_a_released_workspace_opens_whole(folder, release):
    shutil.copytree(release, folder.root, dirs_exist_ok=True)
    [from_the_lock] = folder.run("status", "--json").json["metrics"]
    assert (from_the_lock["locked"], from_the_lock["evidence"]["kappa"]) == (True, 1)

    (folder.root / ".calibrant").mkdir()
    with closing(sqlite3.connect(folder.root / ".calibrant/store.db")) as connection:
        connection.executescript(folder.read("store.sql"))
    run = folder.run("runs", "--json").json[-1]
    assert (run["name"], run["pass_rates"]) == ("support", {"Polite": 0.5})
    [result] = folder.run("show", run["run"], "--row", "r1", "--json").json["results"]
    assert (result["fields"]["actual_output"], result["criteria"][0]["verdict"]) == ("Thanks! Grüße", "fully")
    assert "Grüße" in str(result["calls"][0]["request"])
    assert "Wrote 12 labels" in folder.run("labels", "export", "polite", "labels.csv").out
    with closing(Workspace(folder.root)) as workspace:
        assert latest_report(workspace, "polite").judges[0].figures.n == 6
    assert folder.run("run", "support", "--locked").status == 0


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
