"""How many events a second `calibrant serve` takes in, and that kill -9 loses none that it acknowledged.

    python benchmarks/ingest.py [--seconds 60] [--rate 2000] [--batch 200] [--redact]

Events of about 1 kB arrive at the given rate (0: as fast as one sender can). Meanwhile the same server runs two
checks on every event and sends 1% to a loopback judge. It is killed while a request is in flight, then restarted.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.monitors import POLITE, Server
from support.project import JUDGE, Project
from support.provider import Provider

WORDS = ["order", "refund", "the", "your", "delivery", "was", "sent", "today", "please", "#4471", "and", "account"]
CHECKS = [{"kind": "non_empty"}, {"kind": "regex", "pattern": r"(?i)as an ai", "must_match": False}]


def batches(size: int):
    rng, numbers = random.Random(0), itertools.count()
    texts = [" ".join(rng.choices(WORDS, k=150)) for _ in range(100)]
    while True:
        events = [
            {"id": f"event-{n}", "input": f"{n} {texts[n % 97][:200]}", "actual_output": texts[n % 100][:800]}
            for n in itertools.islice(numbers, size)
        ]
        yield json.dumps({"events": events}).encode()


def measure(project: Project, seconds: float, rate: int, size: int) -> None:
    path, server = "/api/v1/monitors/live/events", Server(project)
    latencies, acknowledged, refused = [], [], 0
    killer = threading.Timer(seconds + 0.01, server.process.kill)
    started = time.monotonic()
    killer.start()
    try:
        for number, body in enumerate(batches(size)):
            due = min(number * size / rate if rate else 0, seconds)
            time.sleep(max(0.0, started + due - time.monotonic()))
            asked = time.monotonic()
            if server.request(path, body).status == 200:
                acknowledged.append(body)
            else:
                refused += 1
            latencies.append(time.monotonic() - asked)
    except OSError:
        elapsed = time.monotonic() - started
    finally:
        killer.cancel()
        server.process.kill()
        server.process.wait()
    events, cuts = len(acknowledged) * size, statistics.quantiles(latencies, n=100)
    print(f"{events:,} events acknowledged in {elapsed:.1f} s: {events / elapsed:,.0f} a second; {refused} refusals")
    print(f"A batch of {size}: median {cuts[49] * 1000:.0f} ms, 99th percentile {cuts[98] * 1000:.0f} ms")
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    server = Server(project)
    try:
        print(f"Backlog after the restart: {server.figures('live')['waiting']:,}")
        figures = server.drained("live")
        lost = sum(server.request(path, body).json["accepted"] for body in acknowledged)
        print(f"After kill -9: {lost} acknowledged events lost; {figures['received']:,} stored and worked through")
    finally:
        server.close()


def main() -> None:
    parser = argparse.ArgumentParser(description="Ingest throughput, and durability under kill -9.")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rate", type=int, default=2000)
    parser.add_argument("--batch", type=int, default=200)
    parser.add_argument("--redact", action="store_true", help="Redact every kind of personal data.")
    options = parser.parse_args()
    provider = Provider()
    provider.latency = 0.2
    os.environ |= provider.environment
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        live = {"sample": 0.01, "check_all": True, "redact": ["all"] * options.redact}
        project.write("calibrant.yaml", f"judge: {JUDGE}\n")
        project.write("plans/live.yaml", {"live": live, "metrics": [POLITE | {"checks": CHECKS}]})
        measure(project, options.seconds, options.rate, options.batch)
    provider.close()


if __name__ == "__main__":
    main()
