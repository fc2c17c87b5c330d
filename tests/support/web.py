"""The web app on a loopback port, and an invented workspace to look at."""

import random
import socket
import threading
import time
from contextlib import closing, contextmanager
from html.parser import HTMLParser

import httpx2
import uvicorn

from calibrant.project.workspace import Workspace
from calibrant.server.app import create_app
from support.project import JUDGE

REFUND_FLOW = """\
# Owned by the support team.
name: Refund flow
description: A refund answer is polite and complete.
base: custom_eval
checks:
  - {kind: non_empty}   # Costs no judge call.
evaluation_criteria:
  - The response is polite.
  # Customers quote this number.
  - text: The response names order {{order_id}}.
    scale: binary
  - text: 'The response tells the customer where their refund stands.'
    at_least: partial
    anchors: {fully: status and date, mostly: status only, none: no word of the refund}
tests:
  - {input: Where is it?, actual_output: It went out on 3 May., order_id: 7, expect: pass}
  - {input: Where is it?, actual_output: BAD. No idea., order_id: 7, expect: fail}
"""
BRAND_TONE = """\
name: Brand tone
description: A reply sounds like a kind person, not a form letter.
base: g_eval
criteria: The reply is warm and uses plain words, with no jargon and no blame.
anchors: {1: rude or blaming, 2: cold or full of jargon, 3: neutral, 4: friendly, 5: warm and plain}
"""
PLAN = """\
# Runs on every release.
name: Support replies
data: data/support.jsonl
extra_fields: [order_id]
metrics:
  - refund-flow   # The one that matters most.
gate: {min_pass_rate: 0.9}
"""


def write_studio(project, rows=None):
    """Two presets and a plan. By default every fourth of its eight rows is bad."""
    project.write("calibrant.yaml", f"judge: {JUDGE}\n")
    project.write("metrics/refund-flow.yaml", REFUND_FLOW)
    project.write("metrics/brand-tone.yaml", BRAND_TONE)
    project.write("plans/support.yaml", PLAN)
    project.write("data/support.jsonl", rows or support_rows(8))
    return project


def support_rows(count, bad_every=4):
    return [
        {
            "id": f"r{n}",
            "input": f"Where is my refund for order {4000 + n}?",
            "actual_output": f"BAD. Stop asking, {n}." if n % bad_every == 0 else f"Order {4000 + n} was refunded.",
            "order_id": str(4000 + n),
            "topic": "billing" if n % 2 else "returns",
        }
        for n in range(1, count + 1)
    ]


def lenient_judge_labels(count=100):
    """Made-up labels from 1 to 5, on rows that the stand-in judge scores too kindly, so that cuts help."""
    chance = random.Random(1)
    records = []
    for n in range(count):
        label = n % 5 + 1
        high = round(0.1 + 0.2 * (label - 1) + chance.uniform(-0.05, 0.05), 2)
        row = {"id": f"c{n}", "input": f"Question {n}", "actual_output": f"Reply [[4:{1 - high:.2f},5:{high}]]"}
        records += [row | {"annotator": name, "label": label} for name in ("model-a", "model-b")]
    return records


class Controls(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.values, self._open = {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag in ("textarea", "select"):
            self._open = given["name"]
        elif tag == "option" and self._open and ("selected" in given or self._open not in self.values):
            self.values[self._open] = given["value"]
        elif tag == "input" and (given.get("type") not in ("checkbox", "radio", "file") or "checked" in given):
            value = given.get("value", "on")
            name = given["name"]
            self.values[name] = [*self.values.get(name, ()), value] if name.endswith("[]") else value

    def handle_data(self, text):
        if self._open and self.lasttag == "textarea":
            self.values[self._open] = text.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._open = None if tag in ("textarea", "select") else self._open


class Site(httpx2.Client):
    """A client of a running app."""

    def run(self, plan="support", **options):
        started = self.post("/api/v1/runs", json={"plan": plan, **options})
        assert started.status_code == 202, started.text
        return self.ended(started.json()["run"])

    def ended(self, run_id):
        return until(lambda: (run := self.get(f"/api/v1/runs/{run_id}").json()).get("outcome") and run)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.03)
    return found


@contextmanager
def serving(root):
    with closing(Workspace(root)) as workspace, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            create_app(workspace), log_level="warning", log_config=None, timeout_graceful_shutdown=5
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started or not thread.is_alive())
            with Site(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False, timeout=60) as site:
                yield site
        finally:
            server.should_exit = True
            thread.join()
