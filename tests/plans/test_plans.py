import csv

import pytest
from junitparser import JUnitXml

from calibrant import CalibrantError, evaluate
from support.project import JUDGE, rows

TONE = {"base": "g_eval", "criteria": "Warm.", "lint_ignore": "unanchored"}
RULES = {"base": "custom_eval", "evaluation_criteria": ["Names {{order_id}}."]}


@pytest.fixture
def run(project):
    project.write("rows.jsonl", rows("Hi", "Hello", "Hey", "BAD", order_id="7"))

    def run(*more, **plan):
        project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": [TONE]} | plan)
        return project.run("run", "p", *more)

    return run


def test_the_same_base_any_number_of_times(run):
    metrics = run("--json", metrics=[TONE, TONE | {"criteria": "Plain."}, "Answer Relevancy"]).json["metrics"]
    assert [(name, each["passed"]) for name, each in metrics.items()] == [
        ("G-Eval", 3),
        ("G-Eval 2", 3),
        ("Answer relevancy", 3),
    ]


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ({}, 1),
        ({"min_pass_rate": 0.75}, 0),
        ({"min_pass_rate": 0.76}, 1),
        ({"metrics": {"g-eval": 0.5}}, 0),
        ({"min_pass_rate": 0, "require": "ci"}, 1),
    ],
)
def test_the_gate_sets_the_exit_status(run, gate, status):
    ran = run(gate=gate)
    assert (ran.status, "75% (95% interval 30.1% to 95.4%)" in ran.out, "uncalibrated" in ran.out) == (
        status,
        True,
        True,
    )


def test_a_run_with_nothing_to_judge_is_incomplete(run, project):
    project.write("rows.jsonl", rows("[[not_applicable]]"))
    conditional = {"base": "custom_eval", "evaluation_criteria": [{"text": "It names a date.", "when": "one is due"}]}
    assert run(metrics=[conditional], gate={"min_pass_rate": 0}).status == 3


@pytest.mark.parametrize(
    ("plan", "more", "message"),
    [
        ({"metrics": [RULES]}, (), "Add order_id to the plan's `extra_fields`"),
        ({"extra_fields": ["ordr_id"]}, (), "Did you mean 'order_id'"),
        ({"metrics": ["toxicty"]}, (), "Did you mean 'toxicity'"),
        ({"metrics": ["toxicity", "toxicity"]}, (), "Two metrics are named"),
        ({"metrics": [TONE | {"critera": "x"}]}, (), "Did you mean 'criteria'"),
        ({"gate": {"min_pass_rte": 1}}, (), "Did you mean 'min_pass_rate'"),
        ({"gate": {"metrics": {"other": 1}}}, (), "no metric 'other'"),
        ({"connector": "bot"}, (), "no connector 'bot'"),
        ({"data": "gone.csv"}, (), "Cannot read gone.csv"),
        ({}, ("--set", "n_sample=5"), "Did you mean 'n_samples'"),
        ({}, ("--set", "threshold=5"), "less than or equal to 1"),
        ({}, ("--by", "region"), "no column 'region'"),
        ({}, ("--baseline", "abc123"), "no run 'abc123'"),
        ({}, ("--out", "out.pdf"), "cannot write this type"),
        ({}, ("--out", "rows.jsonl"), "would overwrite"),
        ({}, ("--out", "rows.jsonl/out.jsonl"), "Cannot write"),
        ({}, ("--locked",), "no entry for it"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_spent(run, provider, plan, more, message):
    ran = run(*more, **plan)
    assert (ran.status, message in ran.err, ran.out, provider.seen) == (2, True, "", []), ran.err


def test_an_override_goes_to_the_metrics_that_it_fits(run, provider):
    ran = run("--set", "method=sample", "--set", "n_samples=2", "--limit", 1, "--json", metrics=[TONE, "toxicity"])
    assert [each["judge_calls"] for each in ran.json["metrics"].values()] == [2, 1]


def test_the_nearest_choice_of_judge_wins(run):
    def judge(*more, **plan):
        return run("--json", "--limit", 1, *more, **plan).metric["judge"]

    own = [TONE | {"judge": "vllm/metric"}]
    assert judge() == JUDGE
    assert judge(judge="vllm/plan") == "vllm/plan"
    assert judge(judge="vllm/plan", metrics=own) == "vllm/metric"
    assert judge("--judge", "vllm/flag", judge="vllm/plan", metrics=own) == "vllm/flag"


def test_commands_find_the_workspace_from_a_subfolder(run, project):
    run()
    assert type(project)(project.root / "plans").run("run", "p", "--json").metric["judge_calls"] == 0


def test_show_gives_each_failing_row_with_its_verdicts_and_exact_prompt(run, project, provider):
    run(metrics=[RULES], extra_fields="order_id")
    shown = project.run("show").out
    assert ("Row r4" in shown, "Row r1" in shown) == (True, False)
    assert "[none] Names {{order_id}}.\n      Because of explanation_1." in shown
    assert provider.seen[0].system in shown
    assert "power mean of [0.0]" in shown
    assert "Row r1" in project.run("show", "--row", "r1").out


def test_a_few_flips_are_noise(run, project):
    run("--out", "before.jsonl")
    project.write("rows.jsonl", rows("BAD", "Hello", "Hey", "BAD", "New"))
    ran = run("--baseline", "before.jsonl", gate={"min_pass_rate": 0})
    assert (ran.status, "1 worse and 0 better of 4 paired rows: within noise" in ran.out) == (0, True)


def test_users_text_stays_text_in_every_report(run, project, provider):
    nasty = '=cmd|[red]<script>alert(1)</script> \x1b[2J \x00 \ud83d @team ![x](http://a.example) "'
    project.write("rows.jsonl", [{"id": "=1+1", "input": nasty, "actual_output": nasty}])
    provider.script = lambda seen: {"score": 1, "explanation": nasty}
    run(*(argument for suffix in ("csv", "xml", "html", "md", "jsonl") for argument in ("--out", f"out.{suffix}")))
    with (project.root / "out.csv").open(encoding="utf-8-sig") as file:
        [line] = csv.DictReader(file)
    assert (line["id"], line["reason"][:5]) == ("'=1+1", "'=cmd")
    assert JUnitXml.fromfile(str(project.root / "out.xml")).failures == 1
    assert "<script" not in project.read("out.html") + project.read("out.md")
    assert "![x]" not in project.read("out.md")
    shown = project.run("show").out
    assert ("[red]<script>" in shown, "\x1b" in shown) == (True, False)
    assert "1 paired rows" in project.run("compare", "out.csv", "out.jsonl").out


def test_init_and_demo_overwrite_nothing(folder):
    assert folder.run("init").status == 0
    assert folder.run("lint").status == 0
    ran = folder.run("demo", "example", "--judge", JUDGE)
    assert (ran.status, "model-labelled" in ran.out) == (0, True)
    folder.write("example/metrics/brand-tone.yaml", TONE)
    assert "G-Eval" not in folder.run("demo", "example", "--judge", JUDGE).err
    assert "Warm." in folder.read("example/metrics/brand-tone.yaml")


def test_slicing_and_opting_in_change_no_request(run, project, provider):
    project.write("rows.csv", "ID,Input,Actual Output,Expected Output,Topic\na,Hi,Hello,Hey,x\n")
    metrics = [TONE | {"criteria": "Fits {{topic}} in row {{id}}."}]
    run(data="rows.csv", metrics=metrics, extra_fields=["topic", "id"])
    by = ("--by", "Expected Output", "--by", "ID", "--by", "Topic", "--json")
    summary = run(*by, data="rows.csv", metrics=metrics, extra_fields=["Topic", "ID", "Expected Output"]).metric
    assert (len(provider.seen), [list(parts) for parts in summary["by"].values()]) == (1, [["Hey"], ["a"], ["x"]])


def test_a_baseline_with_no_row_in_common_is_refused(run, project):
    run("--out", "before.jsonl")
    project.write("rows.jsonl", [{"id": "new", "input": "Hi", "actual_output": "Hello"}])
    assert "shares no row id" in run("--baseline", "before.jsonl").err


@pytest.mark.parametrize(
    "options", [{"data": None}, {"min_pass_rate": 90}, {"limit": -1}, {"explain": "x"}, {"concurrency": 0}]
)
def test_a_bad_library_argument_is_a_clear_error(project, options):
    with pytest.raises(CalibrantError, match=next(iter(options))):
        evaluate(["toxicity"], **{"data": rows("Hi")} | options)
