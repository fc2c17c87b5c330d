"""How long each page takes to answer with two runs of 100,000 rows in the store.

    python benchmarks/pages.py [--rows N] [--repeats N]

The runs are synthetic: 100 rows are judged by the tests' loopback judge, and their results are stored again and
again under new ids. The server is `calibrant serve`, in a process of its own.
"""

import argparse
import json
import os
import socket
import statistics
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import httpx2

from calibrant.core.summary import MetricSummary
from calibrant.project.workspace import Workspace
from calibrant.store.runs import ScoredRow
from support.project import Project
from support.provider import Provider
from support.web import PLAN, Site, lenient_judge_labels, support_rows, until, write_studio

TARGET_MS = 200
SEED_ROWS = 100
EXTRA_PRESETS = 8


def build(project: Project, size: int) -> list[str]:
    """A workspace with ten locked presets, a calibration, and two large runs of two metrics. Gives the runs' ids."""
    write_studio(project, support_rows(SEED_ROWS))
    project.write("plans/support.yaml", PLAN.replace("gate:", "  - brand-tone\ngate:"))
    for number in range(EXTRA_PRESETS):
        project.write(f"metrics/extra-{number}.yaml", f"base: g_eval\ncriteria: The reply cites rule {number}.\n")
    labels = project.write("labels.jsonl", lenient_judge_labels(200))
    for command in (("labels", "import", "brand-tone", labels), ("calibrate", "brand-tone"), ("lock",)):
        assert (ran := project.run(*command)).status == 0, ran.err
    seed_id = project.run("run", "support", "--json").json["run"]
    rows = support_rows(size)
    project.write("data/support.jsonl", rows)
    with closing(Workspace(project.root)) as workspace:
        runs = workspace.store.runs
        seed = runs.get(seed_id)
        judged = list(zip(runs.results(seed, 0), runs.results(seed, 1), strict=True))
        ids = []
        for shift in (0, 1):
            run = runs.create(seed.name, "", seed.definition, seed.summaries, ((r["id"], json.dumps(r)) for r in rows))
            summaries = [MetricSummary(s.name, s.threshold, s.judge, s.contract, s.version) for s in seed.summaries]
            scored = [
                ScoredRow(at, [replace(each, id=row["id"]) for each in judged[(at + shift) % SEED_ROWS]])
                for at, row in enumerate(rows)
            ]
            for start in range(0, size, 5000):
                runs.record(run.id, scored[start : start + 5000])
            runs.close(run.id, [each.count(row.results[n] for row in scored) for n, each in enumerate(summaries)])
            ids.append(run.id)
    return ids


def pages(first: str, second: str, size: int) -> list[str]:
    run, pair = f"/runs/{second}", f"run={first}&run={second}"
    return [
        *("/custom-metrics", "/custom-metrics/new", "/custom-metrics/refund-flow/edit"),
        *("/plans", "/plans/new", "/plans/support/edit", "/plans/support/history", "/plans/support/run"),
        "POST /plans/support/estimate",
        *("/runs", run, f"{run}?status=fail", f"{run}?status=error", f"{run}?score=0.4-0.5", f"{run}?unmet=nothing"),
        *(f"{run}?row=r{size}", f"{run}?page={size // 25}", f"{run}?status=fail&page={size // 100}"),
        f"{run}/rows/{size - 1}",
        *(f"/runs/compare?{pair}", f"/runs/compare/rows?{pair}", f"/runs/compare/row?{pair}&row=r{size}"),
        *("/labelling", *(f"/labelling/brand-tone/{part}" for part in ("label", "corpus", "settle"))),
        *("/calibration", "/calibration/brand-tone/agreement", "/calibration/brand-tone/stability", "/monitors"),
    ]


def timed(site: Site, page: str) -> float:
    method, _, path = page.rpartition(" ")
    started = time.perf_counter()
    site.request(method or "GET", path, data={"extra_fields[]": "order_id"} if method else None).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def is_up(site: Site) -> bool:
    try:
        return site.get("/healthz").is_success
    except httpx2.TransportError:
        return False


def report(site: Site, paths: list[str], repeats: int) -> float:
    medians = []
    for path in paths:
        times = [timed(site, path) for _ in range(repeats)]
        medians.append(statistics.median(times))
        print(f"{medians[-1]:8.0f} {times[0]:8.0f}  {path}", flush=True)
    return max(medians)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Provider()) as judge:
        os.environ.update(judge.environment)
        project = Project(folder)
        first, second = build(project, options.rows)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        server = project.spawn("serve", "--port", port, stderr=None)
        try:
            cookies = {"calibrant_annotator": "model-c"}
            with Site(base_url=f"http://127.0.0.1:{port}", cookies=cookies, trust_env=False, timeout=120) as site:
                until(lambda: is_up(site))
                print("  median    first  (ms)")
                slowest = report(site, pages(first, second, options.rows), options.repeats)
                print("While the server scores the same number of rows:")
                live = site.post("/api/v1/runs", json={"plan": "support"}).json()["run"]
                until(lambda: site.get(f"/api/v1/runs/{live}").json()["done"])
                during = [f"/runs/{live}", f"/runs/{live}/progress", "/runs", f"/runs/{second}", "/custom-metrics"]
                slowest = max(slowest, report(site, during, options.repeats))
        finally:
            server.terminate()
            server.wait()
    verdict = "met" if slowest < TARGET_MS else "missed"
    print(f"Slowest median {slowest:.0f} ms: the target of {TARGET_MS} ms is {verdict}. Load {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
