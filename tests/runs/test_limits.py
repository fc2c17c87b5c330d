"""Retries, rate limits and budgets."""

import random
import time
from email.utils import formatdate

import pytest

from support.project import JUDGE, rows
from support.provider import Fails, Says

RUN = ("run", "rules", "--data", "rows.jsonl", "--json", "--out", "out.jsonl")
VERDICTS = {"none": 0, "minor": 0.3, "partial": 0.7, "mostly": 0.9, "fully": 1}


@pytest.fixture(autouse=True)
def _files(project):
    project.write("metrics/rules.yaml", {"base": "custom_eval", "evaluation_criteria": ["Polite."]})
    project.write("rows.jsonl", rows("Hi"))


def many(project, count):
    project.write("rows.jsonl", rows(*map(str, range(count))))


@pytest.mark.parametrize(
    ("judge", "refusal"),
    [
        (JUDGE, lambda: Fails(429, headers={"retry-after": "1"})),
        (JUDGE, lambda: Fails(429, headers={"retry-after-ms": "1000"})),
        (
            "anthropic/claude-haiku-5-5",
            lambda: Fails(529, headers={"retry-after": formatdate(time.time() + 2, usegmt=True)}),
        ),
        ("gemini/gemini-3.8-flash", lambda: Fails(429, {"details": [{"retryDelay": "1s"}]})),
    ],
)
def test_the_providers_wait_is_honoured(project, provider, judge, refusal):
    arrivals = []

    def script(seen):
        arrivals.append(time.monotonic())
        return {1: Fails(429), 2: refusal()}.get(len(arrivals))

    provider.script = script
    summary = project.run(*RUN, "--judge", judge).metric
    assert (summary["passed"], summary["judge_calls"], len(arrivals)) == (1, 1, 3)
    assert arrivals[2] - arrivals[1] > 0.99


def test_a_flaky_provider_loses_no_row(project, provider):
    dice = random.Random(1)
    marks = [dice.choice(list(VERDICTS)) for _ in range(1000)]
    project.write("rows.jsonl", rows(*(f"[[{mark}]]" for mark in marks)))
    faults = [Fails(429), Fails(500), Says("n/a"), None]
    provider.script = lambda seen: dice.choices(faults, [10, 5, 5, 80])[0]
    summary = project.run(*RUN).metric
    lines = project.lines("out.jsonl")
    assert [line["id"] for line in lines] == [f"r{n}" for n in range(1, 1001)]
    for line, mark in zip(lines, marks, strict=True):
        assert line["score"] == VERDICTS[mark] or (line["score"], line["error"]) in [
            (None, "unreadable_reply"),
            (None, "server_error"),
        ]
    assert summary["errors"] < 20
    assert summary["judge_calls"] == provider.answered


def test_errors_never_help_the_gate(project, provider):
    many(project, 10)
    provider.script = lambda seen: Says("?") if int(seen.output) < 4 else None
    ran = project.run("run", "rules", "--data", "rows.jsonl", "--min-pass-rate", 0.9)
    assert ran.status == 3
    assert "6 passed, 0 failed, 4 errors" in ran.out
    assert "6 of 10 rows pass, under the minimum of 90%" in ran.out


def test_concurrency_grows_by_itself_unless_it_is_fixed(project, provider):
    many(project, 200)
    provider.latency = 0.5
    project.run(*RUN)
    assert provider.most_in_flight > 20
    provider.reset()
    provider.latency = 0.02
    project.run(*RUN, "--fresh", "--limit", 30, "--concurrency", 3)
    assert provider.most_in_flight == 3


def test_a_stated_rate_is_kept_to(project, provider):
    many(project, 12)
    project.write("calibrant.yaml", {"judge": {"model": JUDGE, "requests_per_minute": 600}})
    arrivals = []
    provider.script = lambda seen: arrivals.append(time.monotonic())
    project.run(*RUN)
    assert arrivals[-1] - arrivals[1] > 0.7


def test_a_rate_limit_that_is_not_told_is_found(project, provider):
    many(project, 300)
    bucket = {"tokens": 20.0, "at": time.monotonic()}

    def script(seen):
        now = time.monotonic()
        bucket.update(tokens=min(20, bucket["tokens"] + 100 * (now - bucket["at"])), at=now)
        if bucket["tokens"] < 1:
            return Fails(429)
        bucket["tokens"] -= 1
        return None

    provider.script, provider.latency = script, 0.05
    assert project.run(*RUN).metric["passed"] == 300
    assert len(provider.seen) < 400


def test_a_dry_run_brackets_the_real_run_and_makes_no_call(project, provider):
    many(project, 20)
    estimate = project.run(*RUN, "--dry-run").metric
    assert provider.seen == []
    assert not (project.root / ".calibrant").exists()
    real = project.run(*RUN).metric
    assert estimate["low"]["requests"] == real["judge_calls"] == estimate["high"]["requests"]
    assert estimate["low"]["cost"] < 2 * real["cost"]
    assert real["cost"] < estimate["high"]["cost"]
    again = project.run(*RUN, "--dry-run").metric
    assert (again["cached"], again["high"]["requests"]) == (20, 0)


def test_a_dry_run_gives_a_range_where_sampling_may_stop_early(project):
    project.write("metrics/tone.yaml", {"base": "g_eval", "criteria": "Warm.", "method": "sample"})
    assert "5 to 21" in project.run("run", "tone", "--data", "rows.jsonl", "--dry-run").out


def test_the_budget_is_a_hard_cap_and_the_run_resumes(project, provider):
    many(project, 200)
    provider.latency = 0.01
    stopped = project.run(*RUN, "--max-cost", 0.002)
    assert (stopped.status, "budget of $0.002" in stopped.err) == (3, True)
    assert 0.001 < stopped.metric["cost"] <= 0.002
    assert stopped.metric["judge_calls"] == len(provider.seen) < 200
    assert len(project.lines("out.jsonl")) == 200
    finished = project.run(*RUN, "--resume")
    assert (finished.status, finished.json["run"], len(provider.seen)) == (0, stopped.json["run"], 200)


def test_a_budget_needs_a_price(project, provider):
    ran = project.run(*RUN, "--judge", "vllm/model", "--max-cost", 1)
    assert (ran.status, "A budget needs a price" in ran.err, provider.seen) == (2, True, [])
