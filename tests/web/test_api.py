import asyncio
import socket
import threading

import httpx2

from support.web import Site, lenient_judge_labels, serving, support_rows, until


def test_the_api_and_the_command_line_give_the_same_results(studio, site):
    studio.write("data/support.jsonl", [*support_rows(4), support_rows(5)[4] | {"input": "Half a pair: \ud83d"}])
    assert site.post("/api/v1/estimates", json={"plan": "support"}).json()["metrics"]["Refund flow"]["rows"] == 5
    run = site.run()
    studio.run("run", "support", "--out", "results.jsonl")
    expected = studio.lines("results.jsonl")
    assert site.get(f"/api/v1/runs/{run['run']}/results").json() == expected
    scored = site.post("/api/v1/metrics/refund-flow/score", json={"rows": support_rows(4)})
    assert scored.json()["results"] == expected[:4]
    for path in (f"/runs/{run['run']}/rows/4", f"/api/v1/runs/{run['run']}/row?id=r5", "/api/v1/status"):
        assert site.get(path).status_code == 200
    assert "/api/v1/runs/{run_id}/results" in site.get("/api/v1/openapi.json").json()["paths"]


def test_three_people_at_once_give_each_row_two_labels(studio, site):
    studio.write("data/support.jsonl", support_rows(6))
    site.post("/labelling/brand-tone/sample", data={"source": "data:data/support.jsonl", "size": 50})
    address, labelled = "/api/v1/metrics/brand-tone/labels", []
    for _ in range(4):
        shown = {name: site.get(f"{address}/next", params={"annotator": name}).json()["row"] for name in "abc"}
        for name, row in shown.items():
            if row:
                assert site.put(f"{address}/{row}", json={"annotator": name, "value": "4"}).status_code == 204
                labelled.append(row)
    assert max(map(labelled.count, labelled)) == 2
    assert len(set(labelled)) == 6
    assert site.put(f"{address}/{labelled[0]}", json={"annotator": "a", "value": "pass"}).status_code == 400
    assert site.put(f"{address}/{labelled[0]}", json={"annotator": "Adjudicated", "value": "4"}).status_code == 400


def test_a_label_for_the_whole_never_displaces_labels_of_criteria(studio, site):
    labels = [row | {"annotator": "model-a", "criterion": "1", "label": "fully"} for row in support_rows(2)]
    studio.run("labels", "import", "refund-flow", studio.write("l.jsonl", labels), "--model-labelled")
    address = "/api/v1/metrics/refund-flow/labels"
    row = site.get(f"{address}/next?annotator=model-b").json()["row"]
    assert "criterion by criterion" in site.put(f"{address}/{row}", json={"annotator": "model-b", "value": "5"}).text


def test_calibration_through_the_api_matches_the_command_line(studio, site):
    studio.run("labels", "import", "brand-tone", studio.write("l.jsonl", lenient_judge_labels(20)), "--model-labelled")
    address = "/api/v1/metrics/brand-tone/calibration"
    assert site.post(address, json={}).status_code == 202
    report = until(lambda: site.get(address).json()["report"])
    [ours], [theirs] = (
        each["judges"].values() for each in (report, studio.run("calibrate", "brand-tone", "--json").json)
    )
    assert (ours["kappa"], ours["contract"]) == (theirs["kappa"], theirs["contract"])
    assert site.post("/api/v1/metrics/brand-tone/lock").json()[0]["contract"] == ours["contract"]


def test_a_run_whose_process_dies_is_stopped_and_can_be_resumed(studio, site):
    crash = "import os\n\ndef holds(row):\n    return os.path.exists('mended') or os._exit(9)\n"
    studio.write("checks/ours.py", crash)
    check = {"base": "checks", "checks": {"kind": "python", "function": "ours.holds"}}
    studio.write("plans/checked.yaml", {"data": "data/support.jsonl", "metrics": [check]})
    run = site.run("checked")
    assert (run["state"], run["metrics"]["Checks"]["errors"]) == ("stopped", 8)
    assert "ended unexpectedly" in site.get(f"/runs/{run['run']}").text
    studio.write("mended", "")
    site.post(f"/api/v1/runs/{run['run']}/resume")
    assert site.ended(run["run"])["outcome"] == "met"


def test_a_run_outlives_a_killed_server(studio, provider):
    studio.write("data/support.jsonl", support_rows(60))
    released = threading.Event()

    async def hold_after_twenty(seen):
        if len(provider.seen) > 20:
            await asyncio.to_thread(released.wait)

    def is_up():
        try:
            return site.get("/healthz").is_success
        except httpx2.TransportError:
            return False

    provider.script = hold_after_twenty
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = studio.spawn("serve", "--port", port)
    try:
        with Site(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as site:
            until(is_up)
            run_id = site.post("/api/v1/runs", json={"plan": "support"}).json()["run"]
            until(lambda: site.get(f"/api/v1/runs/{run_id}").json()["done"] == 20)
    finally:
        server.kill()
        server.communicate(timeout=60)  # The run's process shares the pipes, so this also waits for its end.
        released.set()
    paid_for = {seen.output for seen in provider.seen[:20]}
    provider.reset()
    with serving(studio.root) as site:
        assert site.ended(run_id)["metrics"]["Refund flow"]["passed"] == 45
    assert len(provider.seen) == 40
    assert not paid_for & {seen.output for seen in provider.seen}


def test_an_error_has_a_code_and_facts_and_each_front_end_words_it(studio, site, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    refused = site.post("/api/v1/runs", json={"plan": "support"}).json()
    assert (refused["code"], refused["facts"]) == ("set_key", {"variable": "OPENAI_API_KEY"})
    assert "--judge local" in studio.run("run", "support").err
    page = site.post("/plans/support/run", data={"extra_fields[]": "order_id"}).text
    assert ("where the server runs" in page, "--judge" in page) == (True, False)


def test_the_api_and_the_command_line_give_the_same_json(studio, site):
    first, second = (studio.run("run", "support", "--json").json for _ in range(2))
    assert site.get(f"/api/v1/runs/{second['run']}").json() == second
    assert site.get("/api/v1/runs").json() == studio.run("runs", "--json").json
    compared = site.get(f"/api/v1/runs/{second['run']}/changes", params={"baseline": first["run"]})
    assert compared.json() == studio.run("compare", first["run"], second["run"], "--json").json
    estimated = site.post("/api/v1/estimates", json={"plan": "support"})
    assert estimated.json() == studio.run("run", "support", "--dry-run", "--json").json
