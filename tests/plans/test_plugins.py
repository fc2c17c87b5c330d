"""The package that CONTRIBUTING.md shows, installed beside Calibrant."""

import json
import re
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from support.monitors import Server, wait_until
from support.project import Project, rows

GUIDE = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
SDK = """
    import json
    import re

    async def complete(model, system, user, schema):
        if "promises" in schema["properties"]:
            return json.dumps({"promises": "?" if "Garbled" in user else re.findall("We will [^.]*.", user)})
        return json.dumps({"explanation_1": "It is.", "verdict_1": "fully"})
"""
PROMISES = {"name": "Careful", "base": "promises", "topic": "refunds", "checks": [{"kind": "non_empty"}]}


@pytest.fixture
def package(project, tmp_path_factory, monkeypatch):
    package = Project(tmp_path_factory.mktemp("site"))
    [declared] = re.findall(r"```toml\n(.*?)```", GUIDE, re.DOTALL)
    groups = tomllib.loads(declared)["project"]["entry-points"]
    lines = (f"[{group}]\n{name} = {value}\n" for group, entries in groups.items() for name, value in entries.items())
    package.write("acme-1.dist-info/entry_points.txt", "".join(lines))
    package.write("acme-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    package.write("acme.py", "\n".join(re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)))
    package.write("acme_sdk.py", SDK)
    monkeypatch.setenv("PYTHONPATH", str(package.root))
    project.write("calibrant.yaml", {"judge": "acme/large"})
    project.write("metrics/careful.yaml", PROMISES)
    project.write("rows.jsonl", rows("It is on its way.", "We will pay today.", "", "Garbled"))
    project.write("plans/replies.yaml", {"data": "rows.jsonl", "metrics": ["careful", "refusal"]})
    return package


def run(project, *arguments):
    """In a new process, since entry points are read once."""
    process = project.spawn(*arguments)
    out, err = process.communicate()
    return process.returncode, out, err


def test_a_kind_and_a_provider_run_from_yaml_and_are_locked(project, package):
    assert json.loads(run(project, "run", "replies", "--dry-run", "--json")[1])["metrics"]["Careful"]["low"]
    assert run(project, "lock")[0] == 0
    assert run(project, "run", "replies", "--locked", "--out", "out.jsonl")[0] == 3
    careful = [each for each in project.lines("out.jsonl") if each["metric"] == "Careful"]
    assert [each["status"] for each in careful] == ["pass", "fail", "fail", "error"]
    assert careful[1]["reason"] == "We will pay today."

    package.write("acme.py", package.read("acme.py").replace("List each promise", "List every promise"))
    status, _, err = run(project, "run", "replies", "--locked")
    assert (status, "Careful" in err) == (2, True)


def test_the_kind_is_edited_and_run_in_the_browser(project, package):
    with closing(Server(project)) as server:
        assert "No promises" in server.request("/custom-metrics").body.decode()
        editor = server.request("/custom-metrics/careful/edit").body.decode()
        assert re.search(r'<textarea[^>]*name="metric.topic"[^>]*>\s*refunds<', editor)
        started = server.request("/api/v1/runs", {"plan": "replies"}).json["run"]
        wait_until(lambda: server.request(f"/api/v1/runs/{started}").json["state"] == "done")
        assert "We will pay today." in server.request(f"/runs/{started}").body.decode()


@pytest.mark.parametrize("score", ["7.0", "-1.0", "float('nan')"])
def test_a_score_off_the_scale_is_an_error(project, package, score):
    package.write("acme.py", package.read("acme.py").replace("0.0 if found else 1.0", score))
    summary = json.loads(run(project, "run", "careful", "--data", "rows.jsonl", "--json")[1])["metrics"]["Careful"]
    assert (summary["passed"], summary["errors"]) == (0, 3)


def test_a_plugin_that_does_not_load_is_named_and_hides_nothing_else(project, package):
    package.write("acme_sdk.py", "raise ImportError('no such library')")
    project.write("metrics/filled.yaml", {"base": "checks", "checks": [{"kind": "non_empty"}]})
    assert run(project, "run", "filled", "--data", "rows.jsonl")[0] == 1
    status, _, err = run(project, "run", "careful", "--data", "rows.jsonl")
    assert (status, "'promises' (acme:Promises) does not load" in err) == (2, True)


def test_a_graders_score_always_meets_the_threshold(project, package):
    package.write(
        "acme.py", package.read("acme.py").replace('0.0 if found else 1.0, " ".join(found)', '0.0, decided_by="checks"')
    )
    assert json.loads(run(project, "run", "careful", "--data", "rows.jsonl", "--json")[1])["pass_rates"] == {
        "Careful": 0
    }


def test_another_server_is_asked_anew(project, package):
    calls = []
    for address in ("http://one.test", "http://one.test", "http://two.test"):
        project.write("calibrant.yaml", {"judge": {"model": "acme/large", "base_url": address}})
        report = json.loads(run(project, "run", "refusal", "--data", "rows.jsonl", "--json")[1])
        calls += [each["judge_calls"] > 0 for each in report["metrics"].values()]
    assert calls == [True, False, True]


def test_a_run_that_is_resumed_under_other_arithmetic_is_scored_again(project, package):
    guide = package.read("acme.py")
    stop = "        if context.case.id == 'r9':\n            raise RunStoppedError('Stop.')\n        [planned]"
    package.write(
        "acme.py", guide.replace("        [planned]", stop).replace("import Grade,", "import RunStoppedError, Grade,")
    )
    project.write("rows.jsonl", rows(*(f"Fine {n}" for n in range(9))))
    stopped = json.loads(run(project, "run", "careful", "--data", "rows.jsonl", "--json", "--concurrency", 1)[1])
    assert stopped["metrics"]["Careful"]["passed"] > 0
    changed = "    def arithmetic(self):\n        return {'promises': '2'}\n\n    def grader"
    package.write("acme.py", guide.replace("    def grader", changed).replace("0.0 if found else 1.0", "0.0"))
    assert json.loads(run(project, "run", "--resume", "--json")[1])["metrics"]["Careful"]["passed"] == 0
