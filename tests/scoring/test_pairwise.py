"""`base: pairwise`, through the whole loop."""

import re

import pytest

from calibrant import CalibrantError, Pairwise, calibrate, compare, evaluate, score, stability
from support.project import JUDGE
from support.provider import Says

BETTER = Pairwise(name="Better", criteria="The better output is kinder to {{name}}.")


def outputs(seen):
    return re.findall(r"<output_\d>\n(.*?)\n</output", seen.user, re.S)


def picking(number, seen, **more):
    return Says(str({key: number if key == "winner" else "So it is." for key in seen.keys}).replace("'", '"'), **more)


def fair(seen):
    """It picks the kind one, and the first of two that are alike."""
    first, second = outputs(seen)
    return picking(2 if "kind" in second and "kind" not in first else 1, seen)


def pairs(*texts):
    return [
        {"id": f"r{n}", "input": f"Q{n}", "name": "Al", "actual_output": actual, "baseline_output": baseline}
        for n, (actual, baseline) in enumerate(texts)
    ]


@pytest.fixture(autouse=True)
def judge(project, provider):
    provider.script = fair


@pytest.mark.parametrize("model", [JUDGE, "anthropic/claude-haiku-5-5", "gemini/gemini-3.8-flash"])
def test_a_win_needs_both_orders(provider, model):
    data = pairs(
        ("kind words", "no"), ("much longer", "kind"), ("a", "b"), ("same", "same"), ("kind", ""), ("kind", None)
    )
    run = evaluate(BETTER, [row | {"tools_called": ["x"]} for row in data], judge=model)
    assert [each.score for each in run.results] == [1, 0, 0.5, 0.5, 1, None]
    assert run.report.as_dict()["metrics"]["Better"]["pairwise"] == {
        **{"wins": 2, "ties": 2, "losses": 1, "win_rate": 0.6},
        **{"order_agreement": 0.75, "longer_won": pytest.approx(2 / 3), "position_bias": None},
    }
    assert len(provider.seen) == 8
    assert not any(
        word in seen.system + seen.user for seen in provider.seen for word in ("actual", "baseline", "tools")
    )


def test_a_judge_that_always_picks_the_first_gives_ties_and_no_pass(provider):
    provider.script = lambda seen: picking(1, seen)
    run = evaluate(BETTER, pairs(*[("kind", "no")] * 8))
    assert ({each.score for each in run.results}, run.verdict) == ({0.5}, "undecided")
    assert "in 8 of 8 pairs, the judge picked whichever output came first" in run.caveats[0].text


def test_averaging_sees_through_a_leaning_to_the_first(provider):
    def leaning(seen):
        first = 0.95 if "kind" in outputs(seen)[0] else 0.6
        return picking(1, seen, alternatives={"1": first, "2": 1 - first})

    provider.script = leaning
    averaged = Pairwise(criteria="It is kinder.", orders="average")
    assert [each.score for each in evaluate(averaged, pairs(("kind", "no"), ("no", "kind"), ("a", "b"))).results] == [
        1,
        0,
        0.5,
    ]
    provider.script, provider.sends_logprobs = fair, False
    assert score(averaged, pairs(("kind", "x"))[0], judge="vllm/m").score == 1


def test_against_the_first_variant():
    apps = {"old": lambda row: "plain", "new": lambda row: "kind", "down": lambda row: 1 / 0}
    data = [{"input": f"Q{n}", "name": "Al"} for n in range(10)]
    run = evaluate(BETTER, data, app=apps)
    variants = run.experiment["Better"]["variants"]
    assert (list(run.metrics), run.experiment["Better"]["winner"]) == (["Better [new]", "Better [down]"], None)
    assert (variants["new"]["difference"], variants["down"]["outcome"]) == (0.5, "worse")
    table = evaluate(BETTER, data, app={"down": apps["down"], "new": apps["new"]}).experiment["Better"]
    assert (table["winner"], [each["errors"] for each in table["variants"].values()]) == ("new", [10, 0])


def test_checks_and_cuts_cannot_make_a_win():
    guarded = Pairwise(criteria="It is kinder.", checks=[{"kind": "length", "max": 4}])
    results = evaluate(guarded, pairs(("too long", "ok"), ("too long", "too long"))).results
    assert [(each.status, each.score) for each in results] == [("fail", 0), ("fail", 0.5)]
    for keys in ({"cuts": [0.6, 0.8]}, {"checks": [{"kind": "non_empty", "decides": "pass"}]}):
        with pytest.raises(ValueError, match="a win"):
            Pairwise(criteria="It is kinder.", **keys)


def test_against_a_baseline_run():
    data = [{"id": n, "input": f"Q{n}", "name": "Al"} for n in range(10)]
    earlier = evaluate("toxicity", data, app=lambda row: "kind", judge=lambda prompt: "", name="old")
    for baseline in ("old", earlier):
        run = evaluate(BETTER, data, app=lambda row: "plain", baseline=baseline, min_pass_rate=0)
        assert (run.metrics["Better"].mean, [each.code for each in run.caveats if each.effect]) == (0, ["regressed"])
    tied = evaluate(
        BETTER,
        data,
        app=lambda row: row.get("baseline_output", "kind") + "!" * ("baseline_output" in row),
        baseline="old",
        repeats=2,
    )
    assert (tied.passed, tied.cases[0].value("actual_output")) == (True, "kind")
    assert compare(run, run).verdict == compare(run, run, run).verdict == "undecided"
    moved = [row | {"input": "Another question"} for row in data]
    assert evaluate(BETTER, moved, app=lambda row: "kind", baseline="old").metrics["Better"].errors == 10
    with pytest.raises(CalibrantError, match="needs an output to compare with"):
        evaluate(BETTER, data, app=lambda row: "kind")


def test_lint_known_outcomes_calibration_the_swap_and_the_lock(project, provider):
    with pytest.raises(ValueError, match="which output is which"):
        Pairwise(criteria="It beats {{baseline_output}}.")
    project.write("metrics/vague.yaml", {"base": "pairwise", "criteria": "The answer is good."})
    assert "vague" in project.run("lint", "vague").out
    won, lost = pairs(("kind", "no"), ("no", "kind"))
    project.write(
        "metrics/better.yaml", BETTER.written() | {"tests": [won | {"expect": "pass"}, lost | {"expect": "fail"}]}
    )
    assert project.run("test", "better").status == 0
    data = pairs(*[("kind", "no"), ("no", "kind"), ("a", "b")] * 30)
    labels = [
        {"id": row["id"], "annotator": who, "label": ("Actual", "baseline", "tie")[n % 3]}
        for n, row in enumerate(data)
        for who in "ab"
    ]
    figures = calibrate("better", data, labels).judges[0].figures
    assert (figures.kappa.value, figures.band) == (1, "unattended")
    assert stability("better", data, labels, judges=[JUDGE, "anthropic/claude-haiku-5-5"], probe_rows=2).travel.travels
    assert project.run("lock", "better").status == 0
    assert evaluate("better", data[:1], locked=True).passed
    provider.script = lambda seen: picking(1, seen)
    assert calibrate("better", data, labels, judge="vllm/first").judges[0].figures.band == "none"
