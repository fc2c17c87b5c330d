import signal
import time
from collections import Counter
from contextlib import closing

import pytest
from aiohttp import web

from calibrant.monitoring.ingest import ingest
from calibrant.project.workspace import Workspace
from calibrant.runs import lifecycle, preparing
from calibrant.runs.config import RunConfig
from support.monitors import Watched
from support.project import JUDGE, rows
from support.provider import Fails, refused
from support.servers import LoopbackServer

BATCHES = "FROM dbos.workflow_status WHERE name = 'batch'"
RUN = ("run", "tone", "--data", "rows.jsonl", "--json")


def prepare(project, size, name="rows.jsonl", **metric):
    """The rows name their folder, so that no test is served another's replies."""
    project.write("metrics/tone.yaml", {"name": "Tone", "base": "g_eval", "criteria": "Warm and plain.", **metric})
    place = f"{project.root.name} {name}"
    project.write(name, rows(*(f"{place} {n} \x00 \ud83d [[{1 + n % 4}:0.7,5:0.3]]" for n in range(size))))


def run_alone(project, monkeypatch):
    """The results of the same command in one process on SQLite."""
    with monkeypatch.context() as patch:
        patch.delenv("CALIBRANT_DATABASE_URL")
        project.run(*RUN, "--out", "alone.jsonl")
    return project.lines("alone.jsonl")


def submit(project, data):
    """Queue a run without waiting for it."""
    with closing(Workspace.find()) as workspace:
        prepared = preparing.prepare(workspace, "tone", RunConfig(project.root / data))
        return lifecycle.start(workspace, prepared, background=True).id


def test_no_row_is_lost_and_only_a_killed_workers_calls_are_paid_twice(project, team, postgres, provider, monkeypatch):
    prepare(project, 500)
    alone = run_alone(project, monkeypatch)
    provider.reset()
    provider.latency = 0.02
    victim, leaver, survivor = team.workers(3, concurrency=4)
    client = team.spawn(project, *RUN, "--queue", "--out", "queued.jsonl")
    team.until(lambda: team.one(f"SELECT count(DISTINCT executor_id) {BATCHES} AND status = 'PENDING'") == 3)
    victim.kill()
    team.until(lambda: provider.answered > 100)
    postgres.stop()
    try:
        assert all(any("does not answer" in line for line in worker.stderr) for worker in (leaver, survivor))
    finally:
        postgres.start()
    assert any("answers again" in line for line in leaver.stderr)
    before = provider.answered
    team.until(lambda: provider.answered > before + 16 or client.poll() is not None)
    leaver.terminate()
    _, errors = client.communicate(timeout=90)

    assert (client.returncode, leaver.wait(30), survivor.poll()) == (1, 0, None), errors
    assert project.lines("queued.jsonl") == alone
    assert team.one("SELECT count(*) FROM results") == team.one("SELECT done FROM runs") == 500
    assert 500 <= len(provider.seen) <= 500 + 4
    team.until(lambda: team.one(f"SELECT count(*) {BATCHES} AND status IN ('PENDING', 'ENQUEUED')") == 0)


def test_a_rate_limit_holds_across_workers_and_runs(project, pair, provider):
    project.write("calibrant.yaml", {"judge": {"model": JUDGE, "requests_per_minute": 3600}})
    prepare(project, 60)
    prepare(project, 60, "other.jsonl")
    arrivals = []
    provider.script = lambda seen: arrivals.append(time.monotonic())
    other = submit(project, "other.jsonl")
    assert project.run(*RUN, "--queue").metric["judge_calls"] == 60
    pair.until(lambda: pair.one(f"SELECT state FROM runs WHERE id = '{other}'") == "done")
    # A lower bound, past the calls that waited for an SDK to load: a slow machine only makes it hold by more.
    assert arrivals[119] - arrivals[40] >= 0.8 * 79 / 60


def test_a_workers_cap_counts_the_calls_of_all_its_runs(project, pair, provider):
    provider.latency = 0.05
    names = [f"{n}.jsonl" for n in range(4)]
    for name in names:
        prepare(project, 40, name)
    for name in names:
        submit(project, name)
    pair.until(lambda: pair.one("SELECT count(*) FROM runs WHERE state = 'running'") == 0)
    assert (provider.answered, 8 <= provider.most_in_flight <= 16) == (160, True)


def test_a_budget_holds_across_workers_and_the_run_resumes(project, pair, provider):
    project.write("calibrant.yaml", {"judge": {"model": JUDGE, "price": {"input": 10, "output": 0}}})
    prepare(project, 170)
    provider.latency = 0.02
    cap = project.run(*RUN, "--dry-run").metric["low"]["cost"] / 2
    capped = project.run(*RUN, "--queue", "--max-cost", cap)
    assert (capped.status, "budget" in capped.err) == (3, True)
    assert 0.8 * cap < capped.metric["cost"] <= cap
    assert capped.metric["judge_calls"] == len(provider.seen)

    resumed = project.run(*RUN, "--queue", "--resume")
    assert (resumed.json["run"], resumed.metric["errors"], len(provider.seen)) == (capped.json["run"], 0, 170)


def test_all_workers_score_under_the_contract_that_one_of_them_settled(project, pair, provider, monkeypatch):
    # Checks decide the first rows, and the model then turns out to give no probabilities.
    project.write("calibrant.yaml", {"judge": "openai/without-probabilities"})
    prepare(project, 90, n_samples=2, checks=[{"kind": "regex", "pattern": r"jsonl \d\d"}])
    provider.script = lambda seen: "logprobs" in seen.body and refused("logprobs", "Unsupported: 'logprobs'.")
    alone = run_alone(project, monkeypatch)
    provider.seen.clear()
    assert project.run(*RUN, "--queue", "--out", "queued.jsonl").metric["errors"] == 0
    assert project.lines("queued.jsonl") == alone
    assert sum("logprobs" in seen.body for seen in provider.seen) == 1


def test_cancelling_resuming_and_asking_twice_pay_for_no_call_again(project, pair, provider):
    prepare(project, 200)
    provider.latency = 0.2
    client = pair.spawn(project, *RUN, "--queue")
    pair.until(lambda: provider.answered > 4)
    client.send_signal(signal.SIGINT)
    assert client.wait(30) == 130
    pair.until(lambda: pair.one("SELECT count(*) FROM runs WHERE message = 'It was cancelled.'"))
    before = provider.answered
    assert before < 200

    provider.latency = 0.05
    resumed = submit(project, "rows.jsonl")
    pair.until(lambda: provider.answered > before + 4)
    again = project.run(*RUN, "--queue")
    assert (again.json["run"], again.metric["errors"]) == (resumed, 0)
    assert Counter(Counter(seen.user for seen in provider.seen).values()) == {1: 200}


def test_a_worker_that_cannot_do_a_run_says_why_and_goes_on(project, pair, provider, monkeypatch):
    project.write("checks/own.py", "def short(row):\n    return len(row['actual_output']) < 99\n")
    prepare(project, 5, checks=[{"kind": "python", "function": "own.short"}])
    ran = project.run(*RUN, "--queue")
    assert (ran.status, "The worker on" in ran.err, "own.short" in ran.err) == (3, True, True), ran.err
    assert (ran.metric["errors"], ran.metric["mean"]) == (5, None)

    prepare(project, 50)
    provider.script = lambda seen: len(provider.seen) > 10 and Fails(401)
    ran = project.run(*RUN, "--queue")
    assert (ran.status, "401" in ran.err) == (3, True), ran.err

    provider.script = None
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert project.run(*RUN, "--queue").metric["errors"] == 0, "Only the workers need the key."


def test_a_run_that_keeps_killing_its_workers_is_stopped(project, team):
    for folder in (project, team.host):
        folder.write("checks/fatal.py", "import os\n\ndef crash(row):\n    os._exit(1)\n")
    prepare(project, 1, checks=[{"kind": "python", "function": "fatal.crash"}])
    workers = team.workers(5, concurrency=1)
    ran = project.run(*RUN, "--queue")
    assert (ran.status, "4 workers died" in ran.err, ran.metric["passed"]) == (3, True, 0)
    assert [each.poll() for each in workers].count(None) == 1


def test_a_slow_python_check_does_not_make_its_worker_look_dead(project, pair):
    check = """
        import time

        def slow(row):
            if row["id"] == "r10":
                print(file=open("visits", "a"), flush=True)
                time.sleep(4.5)
            return True
    """
    for folder in (project, pair.host):
        folder.write("checks/patient.py", check)
    prepare(project, 10, checks=[{"kind": "python", "function": "patient.slow"}])
    assert project.run(*RUN, "--queue").metric["errors"] == 0
    assert pair.host.read("visits") == "\n"


@pytest.mark.parametrize("command", [("worker",), (*RUN, "--queue")])
def test_workers_need_postgresql(project, command):
    prepare(project, 1)
    ran = project.run(*command)
    assert (ran.status, "CALIBRANT_DATABASE_URL" in ran.err) == (2, True)
    assert not (project.root / ".calibrant").exists()


def test_workers_score_monitors_and_their_calls_count_against_the_runs_limit(project, pair, provider):
    project.write("calibrant.yaml", {"judge": {"model": JUDGE, "requests_per_minute": 3600}})
    prepare(project, 50)
    arrivals = []
    provider.script = lambda seen: arrivals.append(time.monotonic())
    watched = Watched(project, pair.url).define(sentinels=0)
    with closing(watched.workspace):
        run = submit(project, "rows.jsonl")
        ingest(watched.workspace, watched.monitor, rows(*(f"Live \x00 \ud83d {n}" for n in range(50))))
        pair.until(lambda: watched.figures["scored"] == 50 and watched.workspace.store.runs.get(run).state == "done")
    assert len(arrivals) == 100
    assert arrivals[99] - arrivals[10] >= 0.85 * 89 / 60


def test_workers_fetch_each_output_once_through_a_connector(project, pair):
    asked = []

    async def application(request):
        asked.append((await request.json())["message"])
        return web.json_response({"reply": f"{project.root.name} {asked[-1]}"})

    with closing(LoopbackServer(application)) as server:
        bot = {"url": server.url, "body": {"message": "{{input}}"}, "outputs": {"actual_output": "reply"}}
        project.write("calibrant.yaml", {"judge": JUDGE, "connectors": {"bot": bot}})
        prepare(project, 50)
        project.write("plans/fetched.yaml", {"data": "rows.jsonl", "connector": "bot", "metrics": ["tone"]})
        assert project.run("run", "fetched", "--queue", "--json").metric["passed"] == 50
    assert sorted(asked) == sorted(f"Question {n}" for n in range(1, 51))
