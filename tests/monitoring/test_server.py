"""A real `calibrant serve`, over HTTP."""

import asyncio
import gzip
import itertools
import json
import shutil
import subprocess
import sys
import threading
from contextlib import closing

import pytest

import calibrant
from calibrant.project.workspace import Workspace
from support.monitors import POLITE, Server, events, wait_until
from support.project import Project
from support.provider import Fails

CHECKS = {"name": "Filled", "base": "checks", "checks": [{"kind": "non_empty"}]}


def test_events_are_scored_and_shown_as_text(server, define):
    name = define()
    hostile = {"id": "a/<b>", "input": "<script>x</script>", "actual_output": "BAD <img src=x> \ud83d"}
    assert server.send(name, [*events(3), hostile]).json == {"accepted": 4, "duplicates": 0}
    figures = server.drained(name)
    assert (figures["received"], figures["scored"], figures["windows"][0]["pass_rate"]) == (4, 4, 0.25)
    assert server.request(f"/api/v1/monitors/{name}/events/a%2F%3Cb%3E").json["results"][0]["status"] == "fail"
    page = server.request(f"/monitors/{name}").body.decode()
    event = server.request(next(part for part in page.split('"') if "/events/" in part)).body.decode()
    assert 'aria-label="Pass rate: ' in page
    assert 'aria-label="It is polite.: ' in page
    assert all("&lt;img" in each and "<img src=x" not in each for each in (page, event))
    assert name in server.request("/monitors").body.decode()
    assert server.request(f"/monitors/{name}?by=day").status == 200


def test_a_full_backlog_answers_429_with_retry_after(server, define, provider):
    provider.script = lambda seen: Fails(401)
    name = define(max_backlog=2)
    assert server.send(name, events(2, "full")).status == 200
    wait_until(lambda: server.figures(name)["problems"])
    refused = server.send(name, events(1, "late"))
    assert (refused.status, refused.headers["Retry-After"], server.figures(name)["received"]) == (429, "5", 2)


@pytest.mark.parametrize(
    ("body", "encoding", "status"),
    [
        (gzip.compress(json.dumps({"events": events(1)}).encode()), "gzip", 200),
        (b'{"events": []}', "", 200),
        (gzip.compress(b" " * 17_000_000), "gzip", 413),
        (json.dumps({"events": [{}] * 10_001}).encode(), "", 413),
        (gzip.compress(b'{"events": []}')[:-4], "gzip", 400),
        (b"{}", "br", 400),
        (b"[" * 100_000, "", 400),
        (b"\xff", "", 400),
        (b'{"events": {}}', "", 400),
    ],
    ids=range(9),
)
def test_bodies(server, define, body, encoding, status):
    path = f"/api/v1/monitors/{define([CHECKS])}/events"
    assert server.request(path, body, {"Content-Encoding": encoding}).status == status


def test_plans_take_effect_with_the_next_request(server, define):
    name = define(["no-such-metric"])
    assert server.send(name, events(1)).status == 503
    define([CHECKS], redact="email")
    server.send(name, [{"id": "1", "input": "", "actual_output": "someone@example.org"}])
    server.drained(name)
    assert server.request(f"/api/v1/monitors/{name}/events/1").json["fields"]["actual_output"] == "[email]"
    missing = server.send(name[:-1], events(1))
    assert (missing.status, f"Did you mean '{name}'" in missing.json["detail"]) == (404, True)


def test_kill_9_loses_no_acknowledged_event(project):
    project.write("plans/live.yaml", {"live": {}, "metrics": [CHECKS]})
    server, acknowledged = Server(project), []

    def keep_sending(sender):
        for number in itertools.count():
            batch = events(50, f"{sender}-{number}-")
            try:
                if server.send("live", batch).status == 200:
                    acknowledged.extend(batch)
            except OSError:
                return

    senders = [threading.Thread(target=keep_sending, args=[name]) for name in "abc"]
    try:
        for sender in senders:
            sender.start()
        wait_until(lambda: len(acknowledged) >= 1000)
    finally:
        server.process.kill()
        server.process.wait()
    for sender in senders:
        sender.join()
    workspace = Workspace(project.root)
    with closing(Server(project)) as restarted:
        restarted.drained("live")
    scored = [event.case.id for event, _ in workspace.store.events.latest("live", None)]
    assert {event["id"] for event in acknowledged} <= set(scored)
    assert len(set(scored)) == len(scored) == workspace.store.events.counts("live").scored
    workspace.close()


def test_a_slow_judge_holds_up_no_other_monitor(server, define, provider):
    name, other = define(), server.project.write("plans/unjudged.yaml", {"live": {}, "metrics": [CHECKS]})

    async def answer_once_the_other_has_scored(_):
        await asyncio.to_thread(server.send, "unjudged", events(1))
        await asyncio.to_thread(wait_until, lambda: server.figures("unjudged")["scored"], 20)

    provider.script = answer_once_the_other_has_scored
    server.send(name, events(1, "slow"))
    assert (server.drained(name)["scored"], len(provider.seen)) == (1, 1)
    other.unlink()


def test_one_case_is_judged_alike_by_every_way_in(server, define, provider, tmp_path, monkeypatch):
    case = {"id": "7", "input": "Où est-ce ?", "actual_output": "[[partial,fully]] Ici.", "order": 17}
    metric = POLITE | {"scale": "graded", "evaluation_criteria": ["It is polite.", "It names {{order}}."]}
    served = server.project
    served.write("metrics/alike.yaml", metric)
    served.write("case.jsonl", [case])
    name = define(["alike"], {"extra_fields": ["order"]})
    served.write("plans/alike-ci.yaml", {"data": "case.jsonl", "metrics": ["alike"], "extra_fields": ["order"]})

    def copy(folder):
        """With no store, so that each way has to ask the judge."""
        return Project(shutil.copytree(served.root, tmp_path / folder, ignore=shutil.ignore_patterns(".calibrant")))

    server.send(name, [case])
    server.drained(name)
    results = server.request(f"/api/v1/monitors/{name}/events/7").json["results"]

    run = server.request("/api/v1/runs", {"plan": "alike-ci", "fresh": True}).json["run"]
    wait_until(lambda: server.request(f"/api/v1/runs/{run}").json["state"] == "done")
    results += server.request(f"/api/v1/runs/{run}/results").json

    command = copy("command")
    command.run("run", name, "--data", "case.jsonl", "--out", "out.jsonl")
    results += command.lines("out.jsonl")

    monkeypatch.chdir(copy("library").root)
    results.append(calibrant.score("alike", case).as_dict())

    tested = copy("pytest")
    source = f"""
        import json, pathlib, calibrant
        def test_it():
            pathlib.Path("out.jsonl").write_text(json.dumps(calibrant.assert_passes("alike", {case!a}).as_dict()))
    """
    tested.write("test_it.py", source)
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tested.root, check=True)
    results += tested.lines("out.jsonl")

    assert results == [results[0]] * 5
    assert (results[0]["status"], results[0]["score"]) == ("pass", 0.85)
    assert [seen.body for seen in provider.seen] == [provider.seen[0].body] * 5
