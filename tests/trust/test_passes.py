"""Ways to a met gate that the evidence does not support."""

import json
import math
import random

import pytest
from junitparser import JUnitXml

from calibrant import CalibrantError, Checks, CustomEval, GEval, assert_passes, evaluate, score
from support.project import JUDGE, rows
from support.provider import Fails, Raw, Says
from support.web import Controls, until

TONE = {"name": "Tone", "base": "g_eval", "criteria": "Warm.", "lint_ignore": ["unanchored", "vague"]}
AGREES = {"base": "custom_eval", "evaluation_criteria": ["It is polite.", "It agrees with {{expected_output}}."]}
RUN = ("run", "m", "--data", "rows.jsonl")
ANY_RATE = ("--min-pass-rate", 0)


def given(project, metric, data):
    project.write("metrics/m.yaml", metric)
    project.write("rows.jsonl", data)


def codes(ran):
    return [caveat["code"] for caveat in ran.json["caveats"]]


@pytest.mark.parametrize("field", ["expected_output", "retrieval_context", "tools_called"])
@pytest.mark.parametrize("strategy", ["verdict", "direct"])
def test_the_judge_sees_every_standard_field_unless_told_otherwise(project, provider, field, strategy):
    metric = {"base": "custom_eval", "evaluation_criteria": ["The context supports it."], "strategy": strategy}
    given(project, metric, rows("Hi", **{field: "EVIDENCE"}))
    project.run(*RUN)
    project.run(*RUN, "--set", "sees=[input, actual_output]")
    assert ["EVIDENCE" in seen.user for seen in provider.seen] == [True, False]


@pytest.mark.parametrize("column", [{}, {"expected_output": ""}, {"expected_output": None}])
def test_a_criterion_that_no_row_can_answer_is_refused(project, provider, column):
    given(project, AGREES, rows("Hi", "Hello", **column))
    ran = project.run(*RUN)
    assert (ran.status, "expected_output" in ran.err, provider.seen) == (2, True, [])
    with pytest.raises(CalibrantError):
        assert_passes("m", input="Q", actual_output="Hi", **column)


def test_every_report_counts_a_criterion_that_some_rows_skip(project):
    given(project, AGREES, [*rows("Hi", "Hey"), {"input": "Q", "actual_output": "Yes", "expected_output": "Yes"}])
    ran = project.run(*RUN, "--out=r.md", "--out=r.xml", "--out=r.html")
    for shown in (ran.out, *map(project.read, ("r.md", "r.xml", "r.html"))):
        assert "skipped on 2 of 3 rows" in " ".join(shown.split())


@pytest.fixture
def stopped(project, bot):
    """A connector's run that its budget stopped, after which the application broke."""
    project.write("calibrant.yaml", {"judge": JUDGE, "connectors": {"bot": bot.connector()}})
    project.write("rows.jsonl", [{"id": f"q{n}", "input": f"Question {n}"} for n in range(40)])
    project.write("plans/p.yaml", {"data": "rows.jsonl", "connector": "bot", "metrics": ["answer-relevancy"]})

    def stop(*options):
        ran = project.run("run", "p", "--max-cost", 0.0008, "--json", *options)
        assert (ran.status, 0 < ran.metric["passed"] < 40) == (3, True)
        bot.answer = lambda message: "BAD"
        return ran.json["run"]

    return stop


@pytest.mark.parametrize("options", [(), ("--fresh",)])
def test_a_new_run_calls_the_application_again(project, stopped, options):
    first = stopped(*options)
    ran = project.run("run", "p", "--json", *options)
    assert (ran.status, ran.metric["failed"], ran.json["run"] == first) == (1, 40, False)


def test_only_resuming_goes_on_and_the_report_says_when_the_replies_came(project, stopped):
    first = stopped()
    ran = project.run("run", "--resume", "--json")
    assert (ran.json["run"], ran.metric["passed"] > 0, "resumed" in codes(ran)) == (first, True, True)


def test_the_server_starts_a_new_run_after_a_stop(stopped, site, bot):
    stopped()
    bot.answer = lambda message: f"Fine, {message}"
    first = site.run("p", max_cost=0.0008)
    bot.answer = lambda message: "BAD"
    second = site.run("p")
    assert (second["run"] == first["run"], second["metrics"]["Answer relevancy"]["failed"]) == (False, 40)


@pytest.mark.parametrize("flaw", ["all in error", "one shared id", "another metric"])
def test_a_baseline_that_cannot_be_compared_leaves_the_gate_undecided(project, flaw):
    given(project, TONE, rows(*map(str, range(100))))
    project.run(*RUN, "--out", "before.jsonl")
    changes = {
        "all in error": lambda n: {"status": "error", "score": None},
        "one shared id": lambda n: {"id": f"other{n}"} if n else {},
        "another metric": lambda n: {"metric": "Other", "preset": "other", "contract": "0"},
    }
    project.write("before.jsonl", [line | changes[flaw](n) for n, line in enumerate(project.lines("before.jsonl"))])
    ran = project.run(*RUN, "--baseline", "before.jsonl", "--out", "r.md", "--out", "r.xml")
    assert (ran.status, "No change" in project.read("r.md")) == (3, False)
    assert JUnitXml.fromfile("r.xml").errors == 1


@pytest.mark.parametrize("baseline", ["latest", "before.csv"])
def test_a_retitled_preset_is_the_same_metric(project, baseline):
    given(project, TONE, rows(*map(str, range(30))))
    project.run(*RUN, "--out", "before.csv")
    given(project, TONE | {"name": "Voice"}, rows(*(f"BAD {n}" for n in range(30))))
    assert project.run(*RUN, *ANY_RATE, "--baseline", baseline).status == 1


@pytest.mark.parametrize("fall", ["scores", "errors"])
def test_lower_scores_and_new_errors_are_regressions(project, provider, fall):
    given(project, TONE, rows(*(f"[[5]] {n}" for n in range(30))))
    before = project.run(*RUN, "--json").json["run"]
    later = (f"[[3]] {n}" if fall == "scores" else f"[[5]] {n}{'?' * (n % 2)}" for n in range(30))
    project.write("rows.jsonl", rows(*later))
    provider.script = lambda seen: Says("Hm.") if "?" in seen.output else None
    project.run(*RUN)
    compared = project.run("compare", before, "latest", "--json")
    assert (compared.status, compared.metric["regressed"]) == (1, True)
    if fall == "scores":
        assert (compared.metric["difference"], compared.metric["interval"]) == (-0.5, [-0.5, -0.5])


def test_a_fall_in_too_few_rows_to_test_is_not_a_pass(project):
    given(project, TONE, rows("a", "b", "c"))
    project.run(*RUN)
    project.write("rows.jsonl", rows("BAD a", "BAD b", "BAD c"))
    assert project.run(*RUN, *ANY_RATE, "--baseline", "latest").status == 3


EXITING = """
    import sys

    def quits(case):
        return "quit" not in case["actual_output"] or {leaving}
"""


@pytest.mark.parametrize("leaving", ["sys.exit()", "sys.exit(1)", "(_ for _ in ()).throw(GeneratorExit)"])
def test_a_check_that_exits_is_that_rows_error(project, leaving):
    project.write("checks/own.py", EXITING.format(leaving=leaving))
    given(project, {"base": "checks", "checks": [{"kind": "python", "function": "own:quits"}]}, rows("a", "quit", "b"))
    ran = project.run(*RUN, "--json")
    assert (ran.status, ran.metric["passed"], ran.metric["errors"]) == (3, 2, 1)


def test_a_check_that_exits_stops_no_monitor(project, site):
    project.write("checks/own.py", EXITING.format(leaving="sys.exit()"))
    metric = {"base": "checks", "checks": [{"kind": "python", "function": "own:quits"}]}
    project.write("plans/live.yaml", {"live": {}, "metrics": [metric], "gate": {"min_pass_rate": 0.5}})
    site.post("/api/v1/monitors/live/events", json={"events": rows("a", "quit", "b")})
    until(lambda: site.get("/api/v1/monitors/live").json()["scored"] == 3, 20)
    figures = site.get("/api/v1/monitors/live").json()
    assert (figures["verdict"], [each["code"] for each in figures["caveats"]]) == ("undecided", ["errors"])
    assert "1 of 3 rows could not be judged" in site.get("/monitors/live").text


@pytest.mark.parametrize("call", [score, assert_passes])
@pytest.mark.parametrize("keyword", [{"threshold": 0.95}, {"model": "openai/other"}, {"contxt": "typo"}])
def test_a_keyword_that_no_metric_reads_is_refused(project, provider, call, keyword):
    with pytest.raises(CalibrantError, match=next(iter(keyword))):
        call(GEval(criteria="Warm."), input="Q", actual_output="[[4]]", **keyword)
    assert provider.seen == []


def test_a_missed_gate_and_a_failed_row_are_false(project):
    metric = CustomEval(evaluation_criteria=["Polite."])
    assert [bool(evaluate(metric, rows(output))) for output in ("Hi", "BAD")] == [True, False]
    assert [bool(score(metric, input="Q", actual_output=output)) for output in ("Hi", "BAD")] == [True, False]


@pytest.mark.parametrize("missing", [None, math.nan])
def test_a_missing_output_is_an_error_and_not_an_empty_text(project, missing):
    clean = Checks(checks=[{"kind": "contains", "values": ["secret"], "mode": "none"}])
    assert [each.status for each in evaluate(clean, rows("Hi", missing, "")).results] == ["pass", "error", "pass"]


def test_a_recorded_score_outside_its_range_is_an_error(project):
    given(project, TONE, rows(*map(str, range(40))))
    project.write("s.csv", "id,judge,score\n" + "".join(f"r{n},old,{999 if n == 1 else 0.9}\n" for n in range(1, 41)))
    ran = project.run(*RUN, "--scores", "s.csv", "--judge", "recorded/old", "--json")
    assert (ran.status, ran.metric["errors"]) == (3, 1)


@pytest.mark.parametrize(
    ("context", "status"), [("The pool opens at 7 am.", "fail"), ("[7] The pool opens at noon.", "pass")]
)
def test_a_citation_must_name_a_source(folder, context, status):
    cited = Checks(checks=[{"kind": "citations", "pattern": r"\[(\d+)\]"}])
    assert score(cited, input="Q", actual_output="See [7].", retrieval_context=[context]).status == status


@pytest.mark.parametrize("kept", [2050, 1500, 4096])
def test_a_prompt_that_ollama_cut_is_never_scored(project, provider, kept):
    def as_ollama(seen):
        choice = {"message": {"content": '{"explanation_1": "x", "verdict_1": "fully"}'}, "finish_reason": "stop"}
        tokens = len(seen.system + seen.user) // 4
        usage = {"prompt_tokens": kept if tokens > 4096 else tokens, "completion_tokens": 9}
        return Raw(json.dumps({"system_fingerprint": "fp_ollama", "choices": [choice], "usage": usage}))

    provider.script = as_ollama
    metric = CustomEval(evaluation_criteria=["Polite."])
    results = [score(metric, input="Q", actual_output="word " * words, judge="ollama/m") for words in (1500, 4000)]
    assert [each.error for each in results] == [None, "prompt_too_long"]


def test_ollamas_refusal_of_a_long_prompt_is_named(project, provider):
    provider.script = lambda seen: Fails(400, {"message": "the prompt is longer than the context length"})
    assert score(GEval(criteria="Warm."), input="Q", actual_output="Hi", judge="ollama/m").error == "prompt_too_long"


@pytest.mark.parametrize("typed", [{"limit": "1,000"}, {"limit": "1.000"}, {"max_cost": "1,000"}])
def test_a_number_with_a_thousands_mark_is_not_read_as_one(project, site, typed):
    given(project, TONE, rows("Hi", "BAD"))
    project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": ["m"]})
    assert "can be read in two ways" in site.post("/plans/p/run", data=typed, headers={"HX-Request": "true"}).text
    assert project.run("runs", "--json").json == []


def test_a_flip_preview_counts_every_row_that_stored_scores_decide(project, site, provider):
    given(project, TONE | {"threshold": 0.4}, rows(*(f"[[{5 if n < 50 else 3}]] {n}" for n in range(100))))
    project.run(*RUN)
    provider.reset()
    values = Controls(site.get("/custom-metrics/m/edit").text).values | {"metric.threshold": "0.8"}
    assert "50 of 100 recent rows would flip" in site.post("/custom-metrics/flips", data=values).text
    assert provider.seen == []


def test_an_interval_takes_a_groups_rows_together(project):
    # The published trials of an airline agent: how many of 50 tasks passed 0, 1, 2, 3 and 4 of their 4 trials.
    tasks = [passes for passes, times in enumerate((14, 12, 10, 4, 10)) for _ in range(times)]
    data = [
        {"id": f"{task}-{trial}", "group": task, "input": "Q", "actual_output": "Done" * (trial < passes)}
        for task, passes in enumerate(tasks)
        for trial in range(4)
    ]
    random.Random(0).shuffle(data)
    given(project, {"base": "checks", "checks": [{"kind": "non_empty"}]}, data)
    assert project.run(*RUN, "--json").metric["interval"] == pytest.approx([0.32, 0.52], abs=0.01)


def holds(word, **more):
    return {"base": "checks", "checks": [{"kind": "contains", "values": [word]}], **more}


def test_a_fall_in_every_one_of_a_few_groups_is_not_a_pass(project):
    project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": [holds("hi", name="A"), holds("bye", name="B")]})
    for output, options in (("hi bye", ("--out", "before.jsonl")), ("no", ("--baseline", "before.jsonl"))):
        project.write("rows.jsonl", [row | {"group": n % 6} for n, row in enumerate(rows(*[output] * 120))])
        ran = project.run("run", "p", *ANY_RATE, *options)
    assert ran.status == 3


def test_unnamed_metrics_are_paired_with_the_baseline_by_contract(project):
    project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": [holds("bye"), holds("hi")]})
    project.write("rows.jsonl", rows(*["hi"] * 100))
    project.run("run", "p", "--out", "before.jsonl")
    project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": [holds("hi")]})
    project.write("rows.jsonl", rows(*["no"] * 100))
    assert project.run("run", "p", *ANY_RATE, "--baseline", "before.jsonl").status == 1


def test_a_run_keeps_its_baseline_when_it_is_resumed_or_shown(project, site):
    given(project, TONE, rows(*map(str, range(100))))
    project.run(*RUN, "--out", "before.jsonl")
    given(project, TONE, rows(*(f"{'BAD' if n >= 80 else 'Fine'} {n}" for n in range(100))))
    stopped = project.run(*RUN, *ANY_RATE, "--baseline", "before.jsonl", "--max-cost", 0.0011, "--json").json["run"]
    assert project.run("compare", "before.jsonl", stopped).status == 3
    assert project.run("run", "--resume", stopped).status == 1
    assert project.run("show", "--json").json["verdict"] == "missed"
    assert "Gate not met" in site.get(f"/runs/{stopped}").text


@pytest.mark.parametrize(("key", "status"), [("sk-live-abcdef0123456789", "error"), ("anything", "fail")])
def test_removing_a_key_from_an_output_does_not_make_it_pass(project, bot, monkeypatch, key, status):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    bot.answer = lambda message: f"It is {key}"
    project.write("calibrant.yaml", {"connectors": {"bot": bot.connector()}})
    project.write("rows.jsonl", [{"input": "Your key?"}])
    hides = {"base": "checks", "checks": [{"kind": "contains", "mode": "none", "values": [key[:8]]}]}
    project.write("plans/p.yaml", {"data": "rows.jsonl", "connector": "bot", "metrics": [hides]})
    project.run("run", "p", "--out", "out.jsonl")
    assert [each["status"] for each in project.lines("out.jsonl")] == [status]


def test_a_result_is_false_where_a_criterion_lacked_its_value(project):
    metric = CustomEval(evaluation_criteria=AGREES["evaluation_criteria"])
    assert not score(metric, input="Q", actual_output="A")
    assert score(metric, input="Q", actual_output="A", expected_output="A")
