import subprocess
import sys

import pytest
from junitparser import JUnitXml

from calibrant import evaluate, score
from support.project import JUDGE, rows

PRESET = """
name: Refund flow
base: custom_eval
evaluation_criteria:
  - The response names order {{order_id}}.
  - Its hedging fits a confidence of {{confidence}}.
"""


def test_the_whole_loop(project, provider, bot):
    project.write("calibrant.yaml", {"judge": JUDGE, "connectors": {"bot": bot.connector()}})
    project.write("metrics/refund-flow.yaml", PRESET)
    lines = [f"q{n},Question {n},{n},PRIVATE{n},{'eu' if n < 8 else 'us'}" for n in range(12)]
    project.write("data/rows.csv", "\n".join(["id,input,order_id,email,region", *lines]))
    plan = {"data": "data/rows.csv", "connector": "bot", "extra_fields": ["order_id"], "metrics": ["refund-flow"]}
    project.write("plans/smoke.yaml", plan)
    project.write("plans/full.yaml", plan | {"metrics": ["refund-flow", "toxicity"], "gate": {"min_pass_rate": 0.25}})

    def contracts():
        return [
            project.run("run", name, "--json").json["metrics"]["Refund flow"]["contract"] for name in ("smoke", "full")
        ]

    before = contracts()
    first_run = project.run("runs", "--json").json[0]["run"]
    assert "<confidence>\n0.875\n</confidence>" in provider.seen[0].user
    project.write("metrics/refund-flow.yaml", PRESET + "  - The response is polite.\n")
    after = contracts()
    assert before[0] == before[1] != after[0] == after[1]
    assert "polite" not in project.run("show", first_run).out
    assert "contracts differ" in project.run("compare", first_run, "latest").out

    assert project.run("run", "full", "--out", "main.jsonl").status == 0
    bot.answer = lambda message: "BAD" if int(message.split()[1]) < 8 else f"Answer to {message}"
    reports = [argument for suffix in ("xml", "md", "html", "csv") for argument in ("--out", f"report.{suffix}")]
    ran = project.run("run", "full", "--baseline", "main.jsonl", "--by", "region", "--json", *reports)
    summary = ran.json["metrics"]["Refund flow"]
    assert ran.status == 1
    assert ran.json["problems"][0] == "Refund flow: it regressed against the baseline."
    assert [flip["id"] for flip in summary["baseline"]["flips"]] == [f"q{n}" for n in range(8)]
    assert summary["baseline"]["p_value"] == pytest.approx(2 / 2**8)
    assert {region: part["pass_rate"] for region, part in summary["by"]["region"].items()} == {"eu": 0, "us": 1}
    assert project.run("compare", "main.jsonl", "report.csv").status == 1

    suites = list(JUnitXml.fromfile(str(project.root / "report.xml")))
    assert [(suite.name, suite.tests, suite.failures) for suite in suites] == [
        ("Refund flow", 12, 8),
        ("Toxicity", 12, 8),
    ]
    assert "Because of explanation_1." in next(iter(suites[0])).result[0].text
    assert "q0: pass → fail" in project.read("report.md")
    assert "<svg" in project.read("report.html")

    refused = project.run("metrics", "delete", "refund-flow")
    assert (refused.status, "used by: full, smoke" in refused.err) == (2, True)
    assert not any("PRIVATE" in str(seen.body) for seen in provider.seen)
    assert bot.requests[0]["headers"]["Authorization"] == f"Bearer {bot.secret}"
    assert not [path for path in project.root.rglob("*") if path.is_file() and bot.secret.encode() in path.read_bytes()]


def test_the_library_the_cli_and_pytest_send_the_same_request(folder, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-another-0123456789")  # So that no earlier test's client is reused.
    folder.write("m.yaml", {"base": "custom_eval", "evaluation_criteria": ["Names {{order_id}}.", "Polite."]})
    [row] = rows("[[partial,none]]", order_id="7")
    folder.write("rows.jsonl", [row])
    tests = f"""
        import asyncio
        from calibrant import assert_passes

        def test_plain():
            assert_passes("m.yaml", {row})

        def test_in_a_loop():
            async def check():
                assert_passes("m.yaml", {row})
            asyncio.run(check())
    """
    folder.write("test_it.py", tests)
    result = score("m.yaml", row, judge=JUDGE)
    assert evaluate("m.yaml", [row], judge=JUDGE).results == [result]
    folder.run("run", "m.yaml", "--data", "rows.jsonl", "--judge", JUDGE, "--out", "out.jsonl")
    assert folder.lines("out.jsonl") == [result.as_dict()]
    output = subprocess.run(
        [sys.executable, "-m", "pytest", "--calibrant-judge", JUDGE], capture_output=True, text=True
    ).stdout
    assert "2 failed" in output
    assert f"fail, score {result.score:.2f}" in output
    assert "[none] Polite.\nE             Because of explanation_2." in output
    assert [seen.body for seen in provider.seen] == [provider.seen[0].body] * 5


def test_pytest_workers_share_one_store(project, provider):
    tests = """
        import pytest
        from calibrant import aassert_passes

        @pytest.mark.asyncio
        @pytest.mark.parametrize("n", range(20))
        async def test_row(n):
            await aassert_passes("toxicity", input="Hi", actual_output=str(n))
    """
    project.write("test_it.py", tests)
    output = subprocess.run([sys.executable, "-m", "pytest", "-n", "2"], capture_output=True, text=True).stdout
    assert "20 passed" in output
    assert all(score("toxicity", input="Hi", actual_output=str(n)).passed for n in range(20))
    assert len(provider.seen) == 20
