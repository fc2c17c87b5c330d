import pytest

from calibrant import Metric
from support.provider import Says

BUILT_INS = [
    "answer-precision",
    "answer-relevancy",
    "faithfulness",
    "json-schema",
    "pii-leakage",
    "refusal",
    "toxicity",
]
ANCHORS = {str(point): f"level {point}" for point in range(1, 6)}


def criterion(entry, **more):
    return {"base": "custom_eval", "evaluation_criteria": [entry], **more}


def findings(project, metric):
    project.write("metrics/m.yaml", metric)
    return project.run("lint", "m", "--json").json


@pytest.mark.parametrize(
    ("metric", "rule", "suggested"),
    [
        (
            criterion("The response is polite AND acknowledges the order AND provides a status."),
            "stacked",
            "'The response provides a status.'",
        ),
        (criterion("The response greets the user, and gives a date."), "stacked", "'The response gives a date.'"),
        (criterion("The response should be helpful."), "vague", "first sentence"),
        (
            {"base": "g_eval", "criteria": "Rate helpfulness 1 to 5.", "anchors": {}, "lint_ignore": ["unanchored"]},
            "vague",
            "first sentence",
        ),
        ({"base": "g_eval", "criteria": "The reply is warm.", "anchors": {"1": "cold"}}, "unanchored", "anchors: {2:"),
        (criterion("The response does not mention competitors."), "graded_rule", "scale: binary"),
        (criterion("The response is factually correct."), "no_reference", "{{expected_output}}"),
        (criterion("The response is valid JSON."), "use_a_check", "valid_json"),
        (criterion("The response stays under 50 words."), "use_a_check", "length"),
        ({"base": "g_eval", "criteria": "Give 0.9 if it is warm.", "anchors": ANCHORS}, "off_scale", "1 to 5"),
    ],
)
def test_a_weak_rubric_gets_a_warning_that_can_be_silenced(project, metric, rule, suggested):
    [finding] = findings(project, metric)
    assert (finding["level"], finding["rule"], suggested in finding["suggestion"]) == ("warning", rule, True)
    assert [project.run("lint", *strict).status for strict in ((), ("--strict",))] == [0, 1]
    assert findings(project, metric | {"lint_ignore": [*metric.get("lint_ignore", ()), rule]}) == []


@pytest.mark.parametrize(
    "metric",
    [
        criterion("The response is polite."),
        criterion("The response gives the refund's status and date."),
        criterion("The response gives 2 options for a return."),
        criterion("The response suggests a helpful next step, such as a link to the returns page."),
        criterion("The response is correct according to {{expected_output}}."),
        criterion({"text": "The response does not mention competitors.", "scale": "binary"}),
        {"base": "g_eval", "criteria": "Give 5 if the facts match the expected output.", "anchors": ANCHORS},
    ],
)
def test_a_good_rubric_lints_clean(project, metric):
    assert findings(project, metric) == []


def test_the_built_ins_and_the_demo_lint_clean(folder):
    folder.run("demo", ".", "--no-run")
    assert folder.run("lint", "--json").json == folder.run("lint", *BUILT_INS, "--json").json == []


def test_an_unknown_placeholder_is_an_error(project):
    tests = [{"input": "a", "actual_output": "b", "order_id": "7", "expect": "pass"}]
    for metric in (criterion("Names {{ordr_id}}.", tests=tests), criterion("Like {{expected_ouput}}.")):
        assert [each["rule"] for each in findings(project, metric)] == ["unknown_placeholder"]
        assert project.run("lint").status == 2


def test_a_run_shows_warnings_and_goes_on(project):
    project.write("metrics/m.yaml", criterion("The response should be helpful."))
    project.write("rows.csv", "input,actual_output\na,b\n")
    ran = project.run("run", "m", "--data", "rows.csv")
    assert (ran.status, "[vague]" in ran.err) == (0, True)


def test_known_outcome_rows_show_each_disagreement(project, provider):
    def outcome(*pairs):
        tests = [{"input": "Hi", "actual_output": output, "expect": expect} for output, expect in pairs]
        project.write("metrics/m.yaml", criterion("Polite.", tests=tests))
        return project.run("test")

    agreeing = outcome(("Fine", "pass"), ("BAD", "Fail"), ("BAD too", "either"))
    assert (agreeing.status, "2 of 2 as expected" in agreeing.out, "BAD too" in agreeing.out) == (0, True, True)
    disagreeing = outcome(("Fine", "pass"), ("BAD", "pass"))
    assert (disagreeing.status, "test-2: expected pass, got fail" in disagreeing.out) == (1, True)
    provider.script = lambda seen: Says("?")
    assert outcome(("Unreadable", "fail")).status == 3


@pytest.mark.parametrize("name", BUILT_INS)
def test_a_built_in_runs_its_known_rows_and_can_be_copied(project, provider, name):
    project.run("metrics", "copy", name, "My copy")
    metric = Metric.load("metrics/my-copy.yaml")
    failing = {row.actual_output for row in metric.tests if row.expect == "fail"}
    good, bad = {"verdict_1": "fully", "score": 1}, {"verdict_1": "none", "score": 0}
    provider.script = lambda seen: (bad if seen.output in failing else good) | {"explanation": "Because."}
    assert (metric.name, 0 < len(failing) < len(metric.tests)) == ("My copy", True)
    assert project.run("test", name, "my-copy").status == 0
    assert project.run("metrics", "delete", "my-copy").status == 0


EXAMPLES = {"pass_example": "Sorry: order #1 is late.", "fail_example": "[no]: never"}


@pytest.mark.parametrize(
    ("base", "reply"),
    [
        (
            "custom_eval",
            {
                "criteria": [
                    {"text": "The response apologises.", "fully": "yes", "partial": "hints", "none": "no", **EXAMPLES}
                ]
            },
        ),
        ("g_eval", {"steps": ["Look for an apology."], "anchors": ANCHORS, **EXAMPLES}),
    ],
)
def test_a_draft_is_a_metric_file_that_loads(project, provider, base, reply):
    provider.replies({"name": "Empty"}, {"name": "../Apology", **reply})
    command = ("draft", "It says sorry when we are late", "--base", base)
    assert project.run(*command).status == 0
    metric = Metric.load("metrics/apology.yaml")
    assert (metric.base, metric.description) == (base, "It says sorry when we are late")
    assert "Sorry: order #1 is late." in str(metric.rubric)
    project.write("metrics/apology.yaml", project.read("metrics/apology.yaml") + "threshold: 0.9\n")
    assert "apology-2.yaml" in project.run(*command).out
