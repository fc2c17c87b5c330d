"""DataFrames in and out, HTML, the other verbs as functions, and a pytest session as a run."""

import subprocess
import sys

import pandas as pd
import pytest

import calibrant
from calibrant import CalibrantError, Checks, CustomEval, assert_passes, evaluate
from support.project import JUDGE, rows

POLITE = CustomEval(name="Polite", evaluation_criteria=["It is <b>polite</b>."])
SHORT = Checks(name="Short", checks=[{"kind": "length", "max": 5}])


def test_a_frame_keeps_its_columns_and_its_index(project):
    frame = pd.DataFrame(
        {"Question": ["a", None, "b", "c"], "actual_output": ["Yes", None, "BAD one", "Cut"], "n": [1.5, None, 2, 3]},
        pd.Index(["x", "empty", "x", "z"], name="key"),
    )
    before = frame.copy()
    out = evaluate([POLITE, SHORT], frame, columns={"input": "Question"}, limit=2).to_pandas()
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(out[frame.columns], frame.iloc[[0, 2]])
    assert (list(out["Polite_score"]), list(out["Short_status"])) == ([1, 0], ["pass", "fail"])
    fetched = evaluate(
        SHORT, frame.dropna(), columns={"input": "Question"}, app=lambda row: row["input"] * 2
    ).to_pandas()
    assert list(fetched["actual_output"]) == ["aa", "bb", "cc"]
    assert list(evaluate(SHORT, rows("a", "b")).to_pandas()["id"]) == ["r1", "r2"]


def test_results_and_reports_display_as_inert_html(project):
    data = [
        row | {"id": f"<script>{n}", "label": n % 2}
        for n, row in enumerate(rows(*(f"{word} {n}" for n in range(20) for word in ("BAD", "Yes"))))
    ]
    run = evaluate(POLITE, data)
    for shown in (
        run,
        run.results[0],
        calibrant.compare(run, run),
        calibrant.calibrate(POLITE, data, data, scale=(0, 1)),
    ):
        html = shown._repr_html_()
        assert "Polite" in html
        assert "<script>" not in html
        assert "<b>" not in html


def test_runs_are_compared_in_any_form(project):
    good, bad = (evaluate(POLITE, rows(*[word] * 12), min_pass_rate=0) for word in ("Yes", "BAD"))
    good.save("good.jsonl")
    for before in (good, good.report.run.id, project.root / "good.jsonl", pd.read_json("good.jsonl", lines=True)):
        compared = calibrant.compare(before, bad)
        assert (bool(compared), compared.metrics["Polite"].worse) == (False, 12)
        assert evaluate(POLITE, rows(*["BAD"] * 12), min_pass_rate=0, baseline=before).verdict == "missed"
    assert calibrant.compare(bad, good)
    assert (
        evaluate(POLITE, rows(*["BAD"] * 12), baseline=evaluate(POLITE, rows(*["BAD"] * 12))).report.metrics[0].change
    )
    assert calibrant.compare(good, evaluate(SHORT, rows("a"))).verdict == "undecided"


def test_scores_may_be_a_frame_and_stability_is_a_function(project):
    frame = pd.DataFrame(rows(*(f"{word} {n}" for n in range(20) for word in ("BAD", "Yes")))).assign(label=[0, 1] * 20)
    scores = frame[["id"]].assign(score=frame["label"])
    assert calibrant.calibrate(labels=frame, scores=scores, scale=(0, 1)).judges[0].figures.kappa.value == 1
    report = calibrant.stability(
        POLITE, frame, frame, judges=[JUDGE, "anthropic/claude-haiku-5-5"], probe_rows=3, scale=(0, 1)
    )
    assert [len(judge.probes) for judge in report.judges] == [3, 3]


def test_several_metrics_are_asserted_at_once(project):
    assert [each.metric for each in assert_passes([POLITE, SHORT], input="a", actual_output="Yes")] == [
        "Polite",
        "Short",
    ]
    with pytest.raises(AssertionError, match=r"(?s)Polite.*Short"):
        assert_passes([POLITE, SHORT], input="a", actual_output="BAD and long")
    with pytest.raises(CalibrantError, match="no metric"):
        assert_passes([], input="a", actual_output="b")


TESTS = """
import pytest
from calibrant import Checks, assert_passes

SHORT = Checks(name="Short", checks=[{"kind": "length", "max": 5}])

@pytest.mark.parametrize("output", ["Yes", "BAD"])
def test_both(output):
    assert_passes(["toxicity", SHORT], input="Hi", actual_output=output)

def test_twice():
    assert_passes(SHORT, input="Hi", actual_output="a")
    assert_passes(SHORT, input="Hi", actual_output="b")

def test_crashes():
    raise RuntimeError

def test_unjudged():
    assert_passes("no-such-metric", input="Hi", actual_output="a")
"""


def session(project, *options):
    project.write("test_app.py", TESTS)
    ran = subprocess.run([sys.executable, "-m", "pytest", *options], capture_output=True, text=True)
    assert "calibrant show" in ran.stdout, ran.stdout + ran.stderr
    return project.run("show", "--all", "--json").json


@pytest.mark.parametrize("options", [(), ("-n", "2")])
def test_a_pytest_session_is_one_run(project, options):
    shown = session(project, "-k", "both or twice", *options)
    assert len(project.run("runs", "--json").json) == 1
    assert [(each["id"].partition("::")[2], each["metric"], each["status"]) for each in shown["results"]] == [
        ("test_both[BAD]", "Toxicity", "fail"),
        ("test_both[BAD]", "Short", "pass"),
        ("test_both[Yes]", "Toxicity", "pass"),
        ("test_both[Yes]", "Short", "pass"),
        ("test_twice", "Short", "pass"),
        ("test_twice #2", "Short", "pass"),
    ]
    assert (shown["verdict"], shown["metrics"]["Toxicity"]["rows"]) == ("missed", 2)
    assert project.run("show", "--by", "input", "--out", "r.html", "--out", "r.xml", "--out", "r.csv").status == 0


@pytest.mark.parametrize("other", ["unjudged", "crashes"])
def test_a_session_with_a_test_that_got_no_result_does_not_pass(project, other):
    assert session(project, "-k", f"twice or {other}")["verdict"] == "undecided"
