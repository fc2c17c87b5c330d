"""Listing a monitor's events, sending its results on, and alarms."""

import base64
import json
import random
from types import SimpleNamespace

import pytest
from aiohttp import web
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

import calibrant
from calibrant.stats.changes import find_fall
from support.monitors import events
from support.provider import Says
from support.servers import LoopbackServer

TRACE, SPAN = "ab" * 16, "cd" * 8
SECRET = "${CALIBRANT_SECRET_OUT}"


@pytest.fixture
def receiver(monkeypatch):
    """`statuses` are its first answers. None hangs up."""
    held = SimpleNamespace(statuses=[], requests=[])

    async def handle(request):
        held.requests.append((request.path_qs, request.headers.get("Authorization"), await request.read()))
        status = held.statuses.pop(0) if held.statuses else 200
        if status is None:
            request.transport.abort()
        return web.Response(status=status or 500)

    server = LoopbackServer(handle)
    held.url = server.url
    monkeypatch.setenv("CALIBRANT_SECRET_OUT", "whsec_" + "a" * 32)
    yield held
    server.close()


def export(watched, name, receiver, **settings):
    watched.define(export={name: {"url": receiver.url, **settings}})
    watched.send([events(1)[0] | {"trace_id": TRACE, "span_id": SPAN}])
    for _ in range(4):
        figures = watched.work(3600)
    return figures


def test_results_become_evaluation_events(anywhere, receiver):
    receiver.statuses += [503]
    assert export(anywhere, "otlp", receiver)["problems"] == []
    [refused, (path, _, body)] = receiver.requests
    [record] = ExportLogsServiceRequest.FromString(body).resource_logs[0].scope_logs[0].log_records
    attributes = {each.key.removeprefix("gen_ai.evaluation."): each.value for each in record.attributes}
    assert (path, record.event_name, refused[2]) == ("/v1/logs", "gen_ai.evaluation.result", body)
    assert (record.trace_id.hex(), record.span_id.hex()) == (TRACE, SPAN)
    assert (attributes["name"].string_value, attributes["score.label"].string_value) == ("Polite", "fail")
    assert attributes["score.value"].HasField("double_value")


def test_an_event_that_may_have_arrived_is_not_sent_again_but_reported(watched, receiver):
    receiver.statuses += [None]
    assert export(watched, "otlp", receiver)["problems"]
    assert len(receiver.requests) == 1


def test_langfuse_gets_the_same_score_until_it_takes_it(watched, receiver):
    receiver.statuses += [None, 500]
    export(watched, "langfuse", receiver, public_key="pk", secret_key=SECRET)
    [(path, authorization, body)] = set(receiver.requests)
    [score] = json.loads(body)
    assert (len(receiver.requests), path) == (3, "/api/public/scores")
    assert base64.b64decode(authorization.split()[1]).startswith(b"pk:whsec_")
    assert (score["traceId"], score["observationId"], score["name"], score["value"]) == (TRACE, SPAN, "Polite", 0)


def test_phoenix_is_asked_again_while_it_lacks_the_span(watched, receiver):
    receiver.statuses += [404]
    export(watched, "phoenix", receiver)
    [(_, _, body)] = set(receiver.requests)
    [annotation] = json.loads(body)["data"]
    assert (len(receiver.requests), annotation["span_id"], annotation["result"]["label"]) == (2, SPAN, "fail")


def test_could_not_judge_is_not_sent_as_a_score(watched, receiver, provider):
    provider.script = lambda _: Says("No idea.")
    export(watched, "phoenix", receiver)
    assert receiver.requests == []


def test_events_are_listed_filtered_and_exported(anywhere):
    watched = anywhere.define()
    watched.send([*events(6), {"id": "odd", "input": "100%_", "actual_output": "=Ça va"}])
    watched.work()
    assert [each["id"] for each in calibrant.events("live", status="fail")] == ["e4", "e2", "e0"]
    for text in ("%_", "Ça"):
        assert [each["id"] for each in calibrant.events("live", containing=text)] == ["odd"]
    assert len(watched.project.run("events", "live", "--status", "pass", "--json").json["events"]) == 4
    assert watched.project.run("events", "live", "--status", "passs").status == 2
    watched.project.run("events", "live", "--out", "events.csv")
    assert "'=Ça va" in watched.project.read("events.csv")
    assert calibrant.evaluate("polite", "events.csv").metrics["Polite"].failed == 3


def test_the_page_lists_and_exports_events(server, define):
    name = define()
    server.send(name, events(4))
    server.drained(name)
    page = server.request(f"/monitors/{name}/events?status=fail").body.decode()
    assert (" 0002" in page, " 0001" in page) == (True, False)
    assert server.request(f"/monitors/{name}/events?to=csv&status=fail").body.count(b"Question") == 2


def test_a_fall_and_a_silence_are_each_announced_once(anywhere, receiver):
    watched = anywhere.define(webhook={"url": receiver.url, "secret": SECRET}, silence_hours=5)
    for prefix, fail_every in (("a", 10), ("b", 9), ("c", 2), ("d", 2)):
        watched.send(events(100, prefix, fail_every=fail_every))
        watched.work(3600)
        watched.work(600)
        assert len(receiver.requests) == (prefix >= "c")
    for _ in range(2):
        watched.work(6 * 3600)
    assert [json.loads(body)["type"] for _, _, body in receiver.requests] == ["pass_rate.fell", "feed.silent"]


@pytest.mark.parametrize("rate", [0.5, 0.9, 0.99])
def test_a_steady_feed_seldom_raises_an_alarm(rate):
    draws = random.Random(5)
    feeds = [[draws.random() < rate for _ in range(1000)] for _ in range(30)]
    assert sum(any(find_fall(feed[:end]) for end in range(50, 1001, 50)) for feed in feeds) <= 1
