"""Money, time and memory stay within what was promised, and one fault hides nothing else."""

import asyncio
import json
import os
import tracemalloc

import pytest
from aiohttp import web

from calibrant import Checks, CustomEval, evaluate, score
from support.monitors import Watched, events
from support.project import JUDGE, rows
from support.provider import Fails, Raw
from support.servers import LoopbackServer

POLITE = {"base": "custom_eval", "evaluation_criteria": ["It is polite."]}
RUN = ("run", "m", "--data", "rows.jsonl")
PRICED = {"model": JUDGE, "price": {"input": 10, "output": 0}}


def given(project, count, metric=POLITE):
    project.write("metrics/m.yaml", metric)
    project.write("rows.jsonl", rows(*map(str, range(count))))


def with_usage(usage):
    choice = {"message": {"content": '{"explanation_1": "x", "verdict_1": "fully"}'}, "finish_reason": "stop"}
    return Raw(
        json.dumps({"model": "m", "choices": [choice], "usage": {"prompt_tokens": usage, "completion_tokens": usage}})
    )


@pytest.mark.parametrize(
    "reply",
    [Fails(504, headers={"x-should-retry": "false"}), Raw('{"choices": [{"mess'), *map(with_usage, (0, -5, 10**30))],
)
def test_a_call_of_unknown_cost_counts_at_its_most(project, provider, reply):
    project.write("calibrant.yaml", {"judge": PRICED})
    given(project, 200)
    provider.script = lambda seen: reply if len(provider.seen) % 2 == 0 else None
    ran = project.run(*RUN, "--max-cost", 0.05, "--json")
    billed = sum(len(seen.system + seen.user) // 4 for seen in provider.seen) * 10 / 1e6
    assert (ran.status, 0 < billed <= 0.05) == (3, True)
    assert "cost_unconfirmed" in [caveat["code"] for caveat in ran.json["caveats"]]


def test_a_daily_budget_counts_what_was_spent_before_it_was_set(project, provider):
    project.write("calibrant.yaml", {"judge": PRICED})
    watched = Watched(project).define()
    watched.send(events(30))
    watched.work()
    watched.define(daily_budget=0.03).send(events(10, "later"))
    assert (watched.work()["over_budget"], len(provider.seen)) == (10, 30)
    watched.workspace.close()


def test_two_commands_at_once_pay_for_each_row_once(project, provider):
    given(project, 200)
    provider.latency = 0.1
    processes = [project.spawn(*RUN, "--concurrency", 8) for _ in range(2)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0]
    assert len(provider.seen) <= 205


@pytest.mark.timeout(60)
def test_a_timeout_is_for_the_whole_reply(project):
    async def drip(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b" ")
            await asyncio.sleep(0.1)

    server = LoopbackServer(drip)
    project.write("calibrant.yaml", {"judge": {"model": JUDGE, "base_url": server.url, "timeout": 0.5}})
    given(project, 1)
    assert project.run(*RUN, "--json").metric["error_codes"] == {"timeout": 1}
    server.close()


def test_only_failing_rows_are_explained_by_default(project, provider):
    project.write("metrics/m.yaml", {"base": "g_eval", "criteria": "Warm.", "method": "sample"})
    project.write("rows.jsonl", rows("Hi", "BAD"))
    project.run(*RUN)
    assert [seen.output for seen in provider.seen if "explanation" in seen.keys] == ["BAD"]


@pytest.mark.parametrize("gap", [".", "\u00a0", "\u202f", "\u2011"])
def test_a_card_is_redacted_however_it_is_spaced_and_among_many_digits(project, gap):
    watched = Watched(project).define(redact=["all"])
    card = gap.join(["4111", "1111", "1111", "1111"])
    receipt = watched.send([{"input": "4 " * 100_000 * (gap == "."), "actual_output": f"Card {card} it is"}])
    watched.work()
    assert (receipt.accepted, b"Card [card] it is" in watched.stored_bytes()) == (1, True)
    watched.workspace.close()


@pytest.mark.parametrize("item", ["1", "'a'"])
def test_a_long_list_in_a_cell_takes_memory_in_proportion(project, item):
    cell = f"['a', {', '.join([item] * 100_000)}]"
    project.write("rows.csv", f'input,actual_output,retrieval_context\nQ,A,"{cell}"\n')
    metric = Checks(checks=[{"kind": "non_empty"}])
    evaluate(metric, rows("Imports are not the cell's doing."))
    tracemalloc.start()
    assert evaluate(metric, "rows.csv").passed
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * len(cell)


def test_many_citations_are_checked(folder):
    cited = Checks(checks=[{"kind": "citations", "pattern": r"\[(d\d+)\]"}])
    marks = [f"[d{n}]" for n in range(30_000)]
    assert score(cited, input="Q", actual_output=" ".join(marks), retrieval_context=marks[::-1]).passed


@pytest.mark.timeout(60)
def test_a_slow_patterns_limit_is_for_the_row_and_not_for_each_sentence(folder):
    slow = Checks(checks=[{"kind": "sentence_fraction", "pattern": r"(a|aa)+$"}])
    assert score(slow, input="Q", actual_output=f"A{'a' * 26}b. " * 3000).status == "error"


def test_output_in_a_narrow_code_page_works(project):
    given(project, 1, POLITE | {"name": "礼貌"})
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    with project.spawn(*RUN, "--out", "r.md", env=environment, encoding="cp1252") as process:
        assert ("Gate met" in process.communicate()[0], process.returncode) == (True, 0)
    assert "礼貌" in project.read("r.md")


def test_a_crash_is_neither_a_met_nor_a_missed_gate(project, monkeypatch):
    given(project, 1)
    monkeypatch.setattr("os.access", lambda *_: 1 / 0)
    ran = project.run(*RUN, "--out", "r.md")
    assert (ran.status, "ZeroDivisionError" in ran.err) == (3, True)


def test_a_list_as_numpy_prints_it_has_its_items(project):
    project.write("rows.csv", "input,actual_output,retrieval_context\nQ,A,['A1' 'B2']\n")
    assert evaluate(Checks(checks=[{"kind": "non_empty"}]), "rows.csv").cases[0].fields["retrieval_context"] == [
        "A1",
        "B2",
    ]


@pytest.mark.parametrize(("separator", "other"), [";,", ",;"])
def test_the_wizard_finds_the_header_whatever_the_answers_hold(project, site, separator, other):
    answers = ["Yes", f" {other} ".join("abcde"), "No"]
    lines = [f"ask{separator}reply", *(f"Q{n}{separator}{answer}" for n, answer in enumerate(answers))]
    project.write("data/rows.csv", "\n".join(lines))
    page = site.post("/plans/form", data={"action": "step:1", "step": "1", "plan.data": "data/rows.csv"}).text
    assert 'value="ask"' in page
    assert 'value="reply"' in page


@pytest.mark.parametrize("command", ["metrics", "status"])
def test_a_broken_file_hides_no_other_metric(project, command):
    project.write("metrics/broken.yaml", "base: nonsense")
    project.write("metrics/sound.yaml", POLITE | {"name": "Sound"})
    ran = project.run(command)
    assert ("sound" in ran.out.lower(), "broken" in ran.out + ran.err) == (True, True)


def test_a_check_may_be_async(folder):
    async def is_short(case):
        await asyncio.sleep(0)
        return len(case["actual_output"]) < 3

    results = evaluate(Checks(checks=[{"kind": "python", "function": is_short}]), rows("Hi", "Hello")).results
    assert [each.status for each in results] == ["pass", "fail"]


@pytest.mark.parametrize("opted_in", [[], ["policy"]])
def test_a_plan_may_name_a_field_that_only_the_function_returns(project, provider, opted_in):
    project.write("rows.jsonl", [{"input": "Q"}])
    metric = POLITE | {"evaluation_criteria": ["It follows {{policy}}."]}
    project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": [metric], "extra_fields": opted_in})
    assert evaluate("p", app=lambda row: {"actual_output": "A", "policy": "THE RULE"}).passed
    assert "THE RULE" in provider.seen[0].user


def test_evaluate_gives_the_calls_that_score_gives(project):
    metric, [row] = CustomEval(evaluation_criteria=["Polite."]), rows("Hi")
    [call] = evaluate(metric, [row]).results[0].calls
    assert (call,) == score(metric, row).calls
    assert "verdict_1" in call.reply
