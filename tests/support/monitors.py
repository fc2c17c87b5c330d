"""A monitor under an injected clock, and a real `calibrant serve` to send events to."""

import asyncio
import json
import secrets
import time
import urllib.error
import urllib.request
from contextlib import aclosing
from dataclasses import dataclass

from calibrant.core.days import DAY
from calibrant.models.client import ModelClients
from calibrant.monitoring.ingest import ingest
from calibrant.monitoring.overview import overview
from calibrant.monitoring.registry import register_monitors, stored_monitors
from calibrant.monitoring.work import due_work, perform
from calibrant.project.workspace import Workspace
from support.servers import free_port

WEEK = 7 * DAY
POLITE = {"name": "Polite", "base": "custom_eval", "scale": "binary", "evaluation_criteria": ["It is polite."]}


def events(count, prefix="e", *, fail_every=2, text="Question", **fields):
    return [
        {
            "id": f"{prefix}{n}",
            "input": f"{text} {n:04}",
            "actual_output": f"{'BAD' if fail_every and n % fail_every == 0 else 'Yes'} {prefix:>5} {n:04}",
            **fields,
        }
        for n in range(count)
    ]


async def work_on_monitors(workspace, clock):
    """What a worker does, under a clock of the test's own. Gives how many events and deliveries it finished."""
    holder, finished = secrets.token_hex(4), 0
    async with aclosing(ModelClients(workspace.store.replies)) as clients:
        for _ in range(2):  # A review can make a webhook due.
            for kind, name in due_work(workspace, clock()):
                finished += await perform(workspace, kind, name, clients, holder, clock)
    return finished


class Clock:
    def __init__(self):
        self.now = time.time() // DAY * DAY + DAY / 2  # Noon, so that no day ends unasked.

    def __call__(self):
        return self.now


class Watched:
    """The monitor `live` of a project, worked on step by step."""

    def __init__(self, project, database_url=None):
        self.project = project
        self.clock = Clock()
        self.workspace = Workspace(project.root, database_url)
        project.write("metrics/polite.yaml", POLITE)

    def define(self, metrics=("polite",), plan=(), **live):
        self.project.write("plans/live.yaml", {"live": live, "metrics": list(metrics), **dict(plan)})
        assert register_monitors(self.workspace) == {}
        return self

    @property
    def monitor(self):
        return stored_monitors(self.workspace)["live"]

    def send(self, rows):
        return ingest(self.workspace, self.monitor, rows, self.clock)

    def work(self, later=0):
        """Move the clock on, then work until nothing is left."""

        async def drain():
            self.clock.now += later + 4
            while await work_on_monitors(self.workspace, clock=self.clock):
                self.clock.now += 4

        asyncio.run(drain())
        return self.figures

    @property
    def figures(self):
        return overview(self.workspace, self.monitor, now=self.clock.now).as_dict()

    @property
    def metric(self):
        return self.figures["metrics"]["Polite"]

    @property
    def causes(self):
        return [due["cause"] for due in self.metric["due"]]

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.workspace.store_folder.glob("store.db*"))


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    def __init__(self, project, *options):
        port = free_port()
        self.project = project
        self.url = f"http://127.0.0.1:{port}"
        self.process = project.spawn("serve", "--port", port, *options, stdout=None, stderr=None)
        wait_until(self._is_up)

    def _is_up(self):
        assert self.process.poll() is None
        try:
            return self.request("/healthz").status == 200
        except OSError:
            return False

    def request(self, path, body=None, headers=()):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json", **dict(headers)})
        try:
            reply = urllib.request.urlopen(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return Reply(reply.status, reply.headers, reply.read())

    def send(self, name, rows):
        return self.request(f"/api/v1/monitors/{name}/events", {"events": rows})

    def figures(self, name):
        return self.request(f"/api/v1/monitors/{name}").json

    def drained(self, name):
        wait_until(lambda: not self.figures(name)["waiting"])
        return self.figures(name)

    def close(self):
        self.process.terminate()
        self.process.wait()


def wait_until(holds, patience=90):
    deadline = time.monotonic() + patience
    while not holds():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
