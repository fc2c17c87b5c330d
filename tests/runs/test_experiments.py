"""Variants, repeats, and comparing several runs."""

import math
import random

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

import calibrant
from calibrant import CalibrantError, Checks, GEval, evaluate
from support.project import rows
from support.provider import Says
from support.servers import LoopbackServer

TONE = GEval(name="Tone", criteria="It is polite.")
YES = Checks(name="Yes", checks=[{"kind": "contains", "values": ["yes"]}])
QUESTIONS = [{"id": f"q{n}", "input": str(n)} for n in range(40)]


def right_below(limit):
    return lambda row: f"{'yes' if int(row['input']) < limit else 'BAD'} {row['input']}"


def outcomes(run, metric="Yes"):
    return {name: each["outcome"] for name, each in run.experiment[metric]["variants"].items()}


def test_the_table_says_which_is_better_or_how_many_rows_would_tell(folder):
    apps = {
        "old": right_below(20),
        "new": right_below(38),
        "near": right_below(23),
        "poor": right_below(4),
        "same": right_below(20),
    }
    run = evaluate(YES, QUESTIONS, app=apps, min_pass_rate=0)
    table = run.experiment["Yes"]
    assert outcomes(run) == {
        "old": None,
        "new": "better",
        "near": "cannot_tell",
        "poor": "worse",
        "same": "cannot_tell",
    }
    new, near = table["variants"]["new"], table["variants"]["near"]
    assert (table["winner"], new["score"], new["difference"]) == ("new", 0.95, pytest.approx(0.45))
    assert new["interval"][0] < 0.95 < new["interval"][1]
    assert 40 < near["more_rows"] < 200
    assert "they score the same on every row" in table["conclusion"]
    assert list(run.to_pandas()["actual_output [poor]"][3:5]) == ["yes 3", "BAD 4"]
    for name in ("report.md", "report.html"):
        run.save(name)
        assert "new is better than old." in folder.read(name)
        assert "+0.450" in folder.read(name)


def test_no_winner_is_named_among_two_that_are_as_good(folder):
    run = evaluate(YES, QUESTIONS, app={"old": right_below(5), "a": right_below(30), "b": right_below(31)})
    assert (run.experiment["Yes"]["winner"], outcomes(run)["b"]) == (None, "better")


def test_failing_on_its_hard_rows_does_not_help_a_variant(folder):
    def dodges(row):
        return "yes" if int(row["input"]) < 20 else 1 / 0

    run = evaluate(YES, QUESTIONS, app={"old": right_below(20), "dodges": dodges}, min_pass_rate=0)
    dodging = run.experiment["Yes"]["variants"]["dodges"]
    assert (dodging["score"], dodging["difference"], dodging["errors"], run.verdict) == (0.5, 0, 20, "undecided")
    assert (run.metrics["Yes [old]"].passed, run.metrics["Yes [old]"].errors) == (20, 0)


@pytest.mark.parametrize("order", [1, -1])
def test_rows_that_the_judge_could_not_score_make_no_winner(project, provider, order):
    provider.script = lambda seen: "odd" in seen.output and Says("No idea.")
    apps = [("plain", lambda row: f"[[4]] {row['input']}"), ("odd", lambda row: f"odd {row['input']}")]
    table = evaluate(TONE, QUESTIONS[:12], app=dict(apps[::order])).experiment["Tone"]
    assert table["winner"] is None
    assert "12 of 12 rows lack a score" in table["conclusion"]


@pytest.fixture
def bot(project):
    """It is right below the `limit` in its request, and knows no key on the path /locked."""
    asked = []

    async def handle(request):
        asked.append(body := await request.json())
        reply = {"text": right_below(body["limit"])(body), "usd": 0.01}
        return web.json_response(reply, status=401 if request.path == "/locked" else 200)

    server = LoopbackServer(handle)
    connector = {
        "body": {"input": "{{input}}", "id": "{{id}}", "limit": 10},
        "outputs": {"actual_output": "text", "cost": "usd"},
    }
    connectors = {name: connector | {"url": f"{server.url}/{name}"} for name in ("bot", "locked")}
    project.write("calibrant.yaml", {"judge": "openai/gpt-6-luna", "connectors": connectors})
    project.write("metrics/tone.yaml", TONE.written())
    project.write("rows.jsonl", [row | {"Saved": "yes"} for row in QUESTIONS])
    yield asked
    server.close()


def plan(project, **keys):
    project.write(
        "plans/p.yaml",
        {"data": "rows.jsonl", "connector": "bot", "metrics": ["tone"], "gate": {"min_pass_rate": 0}, **keys},
    )


def test_a_plans_variants_and_one_that_cannot_sign_in(project, bot):
    plan(
        project,
        variants={
            "old": {},
            "new": {"body": {"limit": 30}},
            "saved": {"column": "saved"},
            "off": {"connector": "locked"},
        },
    )
    assert project.run("run", "p", "--dry-run").status == 0
    ran = project.run("run", "p", "--json")
    variants = ran.json["experiment"]["Tone"]["variants"]
    assert {name: each["score"] for name, each in variants.items()} == {"old": 0.25, "new": 0.75, "saved": 1, "off": 0}
    assert (ran.status, variants["off"]["errors"], variants["new"]["errors"]) == (3, 40, 0)
    assert variants["new"]["application_cost"] == pytest.approx(0.4)
    assert variants["new"]["latency"]["median"] <= variants["new"]["latency"]["p95"]
    shown = project.run("show", "--row", "q20", "--metric", "Tone [new]").out
    assert "cannot tell off from old" in shown
    assert "actual_output: yes 20" in shown


def test_an_experiment_is_locked_resumed_and_compared_like_any_run(project, bot):
    plan(project, variants={"old": {}, "new": {"body": {"limit": 30}}})
    assert project.run("lock", "p").status == 0
    assert project.run("run", "p", "--locked", "--max-cost", 0.0009).status == 3
    assert project.run("run", "--resume", "--max-cost", 1).status == 0
    assert len(bot) == 80
    plan(project, variants={"old": {}, "new": {"body": {"limit": 20}}})
    later = project.run("run", "p", "--baseline", "latest", "--json").json["metrics"]
    assert {name: each["baseline"]["worse"] for name, each in later.items()} == {"Tone [old]": 0, "Tone [new]": 10}


def test_repeats_ask_again_and_count_as_one_row(project, bot):
    plan(project, repeats=3)
    metric = project.run("run", "p", "--json").metric
    assert sorted(each["id"] for each in bot) == sorted(row["id"] for row in QUESTIONS * 3)
    assert (metric["rows"], metric["pass_k"]) == (120, [0.25] * 3)
    assert metric["interval"][1] - metric["interval"][0] > 0.25
    with pytest.raises(CalibrantError, match="Repeats need an application"):
        evaluate(YES, rows("a"), repeats=2)


def test_pass_k_is_over_a_rows_repeats_whatever_its_group(folder):
    answers = {"a": iter(["yes", "no"]), "b": iter(["yes", "yes"])}
    data = [{"input": text, "group": "one"} for text in answers]
    assert evaluate(YES, data, app=lambda row: next(answers[row["input"]]), repeats=2).report.metrics[0].pass_k == [
        0.75,
        0.5,
    ]


def test_pass_k_is_the_share_of_each_groups_subsets_that_all_pass(folder):
    @given(st.lists(st.integers(0, 3), min_size=1, max_size=4))
    def check(passes):
        data = [
            {"actual_output": "yes" if n < count else "no", "group": at + 1}
            for at, count in enumerate(passes)
            for n in range(3)
        ]
        expected = [sum(math.comb(count, k) for count in passes) / math.comb(3, k) / len(passes) for k in (1, 2, 3)]
        assert evaluate(YES, data).report.metrics[0].pass_k == pytest.approx(expected)

    check()


def test_gates_on_the_mean_and_on_latency(project):
    data = [row | {"latency": seconds} for row, seconds in zip(rows("[[5]]", "[[2]]"), (0.5, 1.25), strict=True)]

    def verdict(data=data, **gate):
        return evaluate(TONE, data, min_pass_rate=0, **gate).verdict

    assert [verdict(min_mean=least) for least in (0.625, 0.63)] == ["met", "missed"]
    assert [verdict(max_latency=most) for most in (1.25, 1.24)] == ["met", "missed"]
    assert verdict([data[0], data[1] | {"latency": None}], max_latency=9) == "undecided"
    project.write("rows.jsonl", data)
    gate = {"min_pass_rate": 0, "min_mean": {"tone": 0.7}}
    project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": [TONE.written()], "gate": gate})
    assert [each.code for each in evaluate("p").caveats if each.effect] == ["mean"]


def test_named_runs_and_files_are_compared_with_the_first(project):
    for name, limit in (("a", 20), ("b", 38), ("c", 21)):
        evaluate(YES, QUESTIONS, app=right_below(limit), name=name).save(f"{name}.jsonl")
    for suffix in ("", ".jsonl"):
        ran = project.run("compare", *(name + suffix for name in "abc"), "--json")
        assert (ran.status, ran.metric["winner"], ran.metric["variants"]["c"]["difference"]) == (
            0,
            "b",
            pytest.approx(0.025),
        )
    assert "a is worse than b." in project.run("compare", "b", "a", "c").out
    assert calibrant.compare("b", "a", "c").verdict == "missed"
    assert calibrant.compare("a", "b", evaluate(YES, QUESTIONS[:5], app=right_below(5))).verdict == "undecided"


@pytest.mark.parametrize(
    ("variants", "words"),
    [
        ({"a": {"column": "nothing"}}, "no column 'nothing'"),
        ({"a": {"connector": "nobody"}}, "nobody"),
        ({"a": {"column": "Saved", "body": {"x": 1}}}, "does not apply"),
        ({"a": {"body": {"x": "${CALIBRANT_SECRET_X}"}}}, "cannot hold a secret"),
    ],
)
def test_a_variant_that_cannot_run_is_refused_before_any_call(project, bot, variants, words):
    plan(project, variants=variants)
    with pytest.raises(CalibrantError, match=words):
        evaluate("p")
    assert not bot


def test_equal_variants_on_alike_rows_seldom_get_a_winner(folder):
    draws, named = random.Random(3), 0
    for _ in range(20):
        chances = [[draws.random() for _ in range(5)] for _ in range(12)]
        data = [
            {
                "input": "Q",
                "group": group + 1,
                **{f"v{n}": "yes" * (draws.random() < chance) for n, chance in enumerate(own)},
            }
            for group, own in enumerate(chances)
            for _ in range(8)
        ]
        found = outcomes(evaluate(YES, data, app={f"v{n}": f"v{n}" for n in range(5)}))
        named += bool({"better", "worse"} & {*found.values()})
    assert named <= 2


def test_runs_under_different_contracts_get_no_winner(project):
    lenient = Checks(name="Yes", checks=[{"kind": "non_empty"}])
    runs = [evaluate(each, QUESTIONS, app=right_below(5)) for each in (YES, lenient, YES)]
    compared = calibrant.compare(*runs)
    assert (compared.verdict, compared.metrics["Yes"].winner) == ("undecided", None)


def test_an_experiment_is_no_baseline_for_a_run_of_unknown_variant(project):
    earlier = evaluate(YES, QUESTIONS, app={"old": right_below(0), "new": right_below(40)}, by=["actual_output"])
    assert min(earlier.report.metrics[1].slices["actual_output"]) == "yes 0"
    assert evaluate(YES, QUESTIONS, app=right_below(0), baseline=earlier, min_pass_rate=0).verdict == "undecided"


def test_a_datasets_cost_and_latency_are_no_variants(folder):
    data = [{"input": "Q", "a": "yes", "cost": 20, "latency": 9}]
    variants = evaluate(YES, data, app={"a": "a", "b": lambda row: {"actual_output": "yes", "latency": 9}}).experiment[
        "Yes"
    ]["variants"]
    assert (variants["a"]["application_cost"], variants["b"]["application_cost"], variants["a"]["latency"]) == (
        None,
    ) * 3
    assert variants["b"]["latency"]["p95"] < 9


def test_an_interval_allows_for_rare_rows_that_were_not_seen(folder):
    same = evaluate(YES, QUESTIONS, app={"a": right_below(40), "b": right_below(40)}).experiment["Yes"]["variants"]["b"]
    assert same["difference_interval"] == (-3 / 40, 3 / 40)
