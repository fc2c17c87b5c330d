import asyncio
import json
import subprocess
import sys
import threading

import pytest
from aiohttp import web

from calibrant.client import MonitorClient
from support.monitors import events
from support.servers import LoopbackServer


@pytest.fixture
def stand_in():
    """A server that answers with `statuses` and then 200, while `is_open` is set."""

    class StandIn:
        statuses, requests, is_open = [], [], threading.Event()

    async def handle(request):
        StandIn.requests.append((request.headers.get("Authorization"), await request.json()))
        await asyncio.to_thread(StandIn.is_open.wait)
        status = StandIn.statuses.pop(0) if StandIn.statuses else 200
        return web.Response(status=status, headers={"Retry-After": "0", "Location": "/elsewhere"})

    StandIn.is_open.set()
    server = LoopbackServer(handle)
    StandIn.url = server.url
    yield StandIn
    StandIn.is_open.set()
    server.close()


def test_a_bad_event_costs_only_itself(server, define):
    name = define(sample=0)
    with MonitorClient(name, server.url) as client:
        for event in (*events(5), {"input": "No output."}, *events(5, "later")):
            assert client.send(event)
    assert (client.sent, client.dropped, server.figures(name)["received"]) == (10, 1, 10)


def test_it_tries_again_with_the_same_ids(stand_in):
    stand_in.statuses += [429, 503]
    with MonitorClient("live", stand_in.url, token="for-tests") as client:
        client.send(input="Hi", actual_output="Hello")
    first, *later = stand_in.requests
    assert (later, first[0], bool(first[1]["events"][0]["id"])) == ([first] * 2, "Bearer for-tests", True)
    assert (client.sent, client.dropped) == (1, 0)


@pytest.mark.parametrize("status", [302, 401, 404])
def test_a_refusal_is_logged_and_never_followed(stand_in, caplog, status):
    stand_in.statuses.append(status)
    with MonitorClient("live", stand_in.url) as client:
        client.send(events(1)[0])
    assert (client.dropped, len(stand_in.requests), f"answered {status}" in caplog.text) == (1, 1, True)


def test_a_server_that_hangs_neither_blocks_nor_fills_memory(stand_in):
    stand_in.is_open.clear()
    with MonitorClient("live", stand_in.url, buffer_bytes=1000) as client:
        queued = sum(client.send(event) for event in events(100))
        assert 0 < queued == 100 - client.dropped < 20
        assert not client.flush(0.01)
        stand_in.is_open.set()
    assert client.sent == queued


def test_nothing_that_is_sent_can_raise_or_change_afterwards(stand_in):
    loop, turns = [], ["Hi"]
    loop.append(loop)
    with MonitorClient("live", stand_in.url) as client:
        assert [client.send(input=loop), client.send(7)] == [False, False]
        assert client.send(id=1, input=turns, actual_output=range(2))
        turns.append("Later")
    assert stand_in.requests[0][1] == {"events": [{"id": 1, "input": ["Hi"], "actual_output": "range(0, 2)"}]}
    assert not client.send(events(1)[0])


def test_it_imports_no_dependency_survives_a_fork_and_flushes_at_exit(stand_in):
    program = f"""
import json, os, sys
before = set(sys.modules)
from calibrant.client import MonitorClient
loaded = {{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names
client = MonitorClient("live", "{stand_in.url}")
client.send(id="parent")
if os.fork():
    os.wait()
    print(json.dumps([name for name in loaded if name[0] != "_"]))
else:
    client.send(id="child")
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert json.loads(printed) == ["calibrant"]
    assert sorted(event["id"] for _, body in stand_in.requests for event in body["events"]) == ["child", "parent"]
