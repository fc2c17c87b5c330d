"""Background work under a real `calibrant serve`: it outlives the server, shows its progress and can be cancelled."""

import time
from contextlib import closing

import pytest

from support.monitors import POLITE, Server, events, wait_until
from support.project import JUDGE, rows
from support.provider import Fails
from support.study import Study

TASK = "calibration:tone"
CALIBRATION = "/api/v1/metrics/tone/calibration"


@pytest.fixture
def busy(project, provider):
    """Starts a run, a calibration and a monitor's backlog of 120 rows each, and waits until all are under way."""
    project.write("calibrant.yaml", {"judge": {"model": JUDGE, "requests_per_minute": 3000}})
    project.write("metrics/polite.yaml", POLITE)
    project.write("nightly.jsonl", rows(*(f"Nightly {n}" for n in range(120))))
    project.write("plans/nightly.yaml", {"data": "nightly.jsonl", "metrics": ["polite"]})
    project.write("plans/live.yaml", {"live": {"sentinels": 0}, "metrics": ["polite"], "gate": {"min_pass_rate": 0}})
    Study(project)

    def start(server):
        project.run("labels", "import", "tone", "labels.csv", "--data", "rows.jsonl")
        run = server.request("/api/v1/runs", {"plan": "nightly"}).json["run"]
        assert server.request(CALIBRATION, {}).status == 202
        server.send("live", events(120))
        wait_until(lambda: [0 < each["done"] < 120 for each in tasks(server)] == [True] * 3)
        return run

    return start


def tasks(server):
    return server.request("/api/v1/tasks").json


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_all_three_end_whole_after_the_server_is_killed(project, provider, busy, database, request):
    if database == "postgresql":
        request.getfixturevalue("team")
    with closing(Server(project)) as server:
        run = busy(server)
        server.process.kill()
    assert [each["done"] < 120 for each in project.run("tasks", "--json").json] == [True] * 3
    with closing(Server(project)) as server:
        wait_until(lambda: not tasks(server))
        report, calibration = server.request(f"/api/v1/runs/{run}").json, server.request(CALIBRATION).json
        live = server.figures("live")
    assert (report["verdict"], report["metrics"]["Polite"]["passed"]) == ("met", 120)
    assert report == {key: project.run("show", run, "--json").json[key] for key in report}
    [judge] = calibration["report"]["judges"].values()
    assert (judge["n"], judge["kappa"], judge["measurements"]) == (120, 1, 1)
    assert (live["scored"], live["windows"][0]["pass_rate"]) == (120, 0.5)
    assert 360 == len({seen.user for seen in provider.seen}) >= len(provider.seen) - 3, "One may be in flight for each."


def test_each_can_be_cancelled_and_then_spends_nothing(project, provider, busy):
    with closing(Server(project)) as server:
        run = busy(server)
        assert "calibration:tone" in server.request("/runs").body.decode()
        assert server.request(f"/api/v1/tasks/run:{run}/cancel", {}).status == 204
        project.run("tasks", "--cancel", "calibration:tone")
        assert server.request("/api/v1/tasks/events:live/cancel", {}).status == 204
        wait_until(lambda: not tasks(server))
        time.sleep(1)
        asked = len(provider.seen)
        time.sleep(1)
        assert len(provider.seen) == asked < 200
        assert server.request(f"/api/v1/runs/{run}").json["verdict"] == "undecided"
        assert server.request(CALIBRATION).json["report"] is None
        live = server.figures("live")
        assert (live["waiting"], live["verdict"], live["caveats"][0]["code"]) == (0, "undecided", "cancelled")
    assert [project.run("tasks", "--cancel", each).status for each in ("events:nobody", "calibration:tone")] == [2, 2]


def test_a_run_that_waits_for_a_worker_says_so(project, team):
    project.write("rows.jsonl", rows("Hi"))
    project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": ["refusal"]})
    with closing(Server(project, "--no-score-runs")) as server:
        run = server.request("/api/v1/runs", {"plan": "p"}).json["run"]
        assert "`calibrant worker`" in server.request(f"/api/v1/runs/{run}").json["waiting"]
        assert "Ask whoever runs the server" in server.request(f"/runs/{run}").body.decode()
        assert "No worker is running" in project.run("tasks").out
        team.workers(1, concurrency=1)
        wait_until(lambda: server.request(f"/api/v1/runs/{run}").json["state"] == "done")


def test_cancelled_events_are_not_tried_again_on_a_failing_judge(project, provider, busy):
    provider.script = lambda seen: Fails(429)
    with closing(Server(project)) as server:
        server.send("live", events(120))
        wait_until(lambda: provider.seen)
        project.run("tasks", "--cancel", "events:live")
        time.sleep(1)
        asked = len(provider.seen)
        time.sleep(2)
        assert len(provider.seen) == asked


def test_a_calibration_that_is_cancelled_at_its_very_end_stores_nothing(project, provider):
    study = Study(project)
    study.annotators_say(lambda label, dice: max(2, label))
    project.write("metrics/tone.yaml", project.read("metrics/tone.yaml") + "method: sample\nn_samples: 1\n")
    project.run("labels", "import", "tone", "labels.csv", "--data", "rows.jsonl")
    provider.script = lambda seen: "Already decided" in seen.user and project.run("tasks", "--cancel", TASK) and None
    with closing(Server(project)) as server:
        server.request(CALIBRATION, {})
        wait_until(lambda: server.request(CALIBRATION).json["task"]["cancelled"])
        time.sleep(1.5)
        assert server.request(CALIBRATION).json["report"] is None


def test_a_calibration_that_keeps_killing_its_worker_ends_and_says_why(project):
    Study(project)
    project.write("checks/fatal.py", "import os\n\ndef crash(row):\n    os._exit(1)\n")
    project.write("metrics/tone.yaml", {"base": "checks", "checks": [{"kind": "python", "function": "fatal.crash"}]})
    project.run("labels", "import", "tone", "labels.csv", "--data", "rows.jsonl")
    with closing(Server(project)) as server:
        server.request(CALIBRATION, {})
        wait_until(lambda: not tasks(server))
        assert "kept dying" in server.request(CALIBRATION).json["task"]["problem"]


def test_a_run_is_not_resumed_from_under_its_worker(project, provider, busy):
    provider.latency = 2
    with closing(Server(project)) as server:
        run = server.request("/api/v1/runs", {"plan": "nightly"}).json["run"]
        wait_until(lambda: provider.seen)
        assert "A worker has the run" in project.run("run", "--resume", run).err
        server.request(f"/api/v1/runs/{run}/cancel", {})
        assert "still stopping" in server.request(f"/api/v1/runs/{run}/resume", {}).json["detail"]
