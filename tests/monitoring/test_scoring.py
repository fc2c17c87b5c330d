import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from calibrant.core.days import DAY
from calibrant.core.errors import UsageError
from calibrant.monitoring.ingest import BacklogFullError
from calibrant.monitoring.registry import register_monitors
from calibrant.project.workspace import Workspace
from support.monitors import POLITE, events, work_on_monitors
from support.project import JUDGE, rows
from support.provider import Fails

NOT_BAD = {"kind": "contains", "values": ["BAD"], "mode": "none"}
CHECKS = {"name": "Clean", "base": "checks", "checks": [NOT_BAD]}


def test_an_id_that_is_sent_twice_is_scored_once(anywhere, provider):
    anywhere.define()
    first = anywhere.send([*events(4), {**events(1)[0], "actual_output": "A later text."}])
    anywhere.work()
    second = anywhere.send(events(6))
    figures = anywhere.work()
    assert (first.accepted, first.duplicates, second.accepted, second.duplicates) == (4, 1, 2, 4)
    assert (figures["received"], figures["scored"], figures["waiting"], len(provider.seen)) == (6, 6, 0, 6)
    [window] = figures["windows"]
    assert (window["pass_rate"], window["criteria"]) == (0.5, {"It is polite.": {"failed": 3, "judged": 6}})


def test_any_text_is_kept(anywhere):
    odd = "nul \0 half \ud83d \\u0000"
    anywhere.define().send([{"id": "a\0b", "input": odd, "actual_output": odd, odd: [odd]}])
    assert anywhere.work(7 * DAY)["scored"] == 1
    [(event, result)] = anywhere.workspace.store.events.latest("live", 5)
    assert (event.case.id, event.case.fields["input"], result.status) == ("a\0b", odd, "pass")


def test_the_sample_is_chosen_by_id_and_a_larger_one_keeps_it(watched, tmp_path):
    def sampled(share, order):
        watched.workspace.close()
        watched.workspace = Workspace(watched.project.root, store_folder=tmp_path / f"store-{share}-{order}")
        watched.define([CHECKS], sample=share).send(events(1000)[::order])
        watched.work()
        return {event.case.id for event, _ in watched.workspace.store.events.latest("live", None)}

    fifth = sampled(0.2, 1)
    assert 160 < len(fifth) < 240
    assert fifth == sampled(0.2, -1) < sampled(0.5, 1)


def test_checks_on_all_traffic_stay_out_of_the_sampled_pass_rate(watched, provider):
    watched.define([POLITE | {"checks": [NOT_BAD]}, CHECKS], sample=0.2, check_all=True).send(events(400, fail_every=4))
    judged, checked = watched.work()["windows"]
    assert judged["checks"] == {"check:contains": {"failed": 100, "checked": 400}}
    assert 50 < judged["rows"] < 110
    assert judged["passed"] == len(provider.seen)
    assert judged["pass_rate"] == pytest.approx(0.75, abs=0.12)
    assert (checked["rows"], checked["pass_rate"]) == (400, 0.75)


def test_a_full_backlog_refuses_more_until_it_drains(anywhere):
    anywhere.define([CHECKS], max_backlog=5).send(events(5))
    with pytest.raises(BacklogFullError):
        anywhere.send(events(1, "late"))
    assert anywhere.work()["received"] == 5
    assert anywhere.send(events(1, "late")).accepted == 1


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ({"input": "Hi"}, "no 'actual_output'"),
        ({}, "no 'input'"),
        ("text", "must be an object"),
        ({"id": "x" * 201, "input": "", "actual_output": ""}, "over 200"),
        ({"input": "", "Input": "", "actual_output": ""}, "two fields"),
        ({"input": "x" * 1_000_001, "actual_output": ""}, "1,000,000"),
    ],
)
def test_one_bad_event_is_named_and_nothing_is_stored(watched, bad, said):
    with pytest.raises(UsageError, match=rf"events\[2\].*{said}"):
        watched.define().send([*events(2), bad])
    assert watched.figures["received"] == 0


def test_only_opted_in_fields_reach_the_judge(watched, provider):
    metric = POLITE | {"evaluation_criteria": ["It names {{order}}."]}
    watched.define([metric], {"extra_fields": ["order"], "columns": {"input": "Question"}})
    watched.send([{"Question": "Where?", "actualOutput": "Here.", "Order": "A-17", "note": "private"}])
    watched.work()
    [seen] = provider.seen
    assert "A-17" in seen.user
    assert "private" not in str(seen.body)


def work_together(watched, workers=3):
    """Each has a connection, an event loop and no files of its own, as on another host."""

    def work(_):
        there = watched.workspace
        workspace = Workspace(there.root / "elsewhere", there.database_url, there.store_folder)

        async def drain():
            while await work_on_monitors(workspace, clock=watched.clock):
                pass

        asyncio.run(drain())
        workspace.close()

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(work, range(workers)))
    return watched.figures


def test_workers_together_score_each_event_once(anywhere, provider, monkeypatch):
    monkeypatch.setattr("calibrant.monitoring.scoring._LARGEST_BATCH", 10)
    anywhere.define().send(events(90))
    shutil.rmtree(anywhere.project.root / "metrics")
    figures = work_together(anywhere)
    assert (figures["scored"], figures["windows"][0]["rows"], len(provider.seen)) == (90, 90, 90)


def test_the_daily_budget_holds_across_workers_and_starts_afresh_each_day(anywhere, provider, monkeypatch):
    monkeypatch.setattr("calibrant.monitoring.scoring._LARGEST_BATCH", 10)
    judge = {"model": JUDGE, "price": {"input": 100, "output": 0}}
    anywhere.define(plan={"judge": judge}, daily_budget=0.6).send(events(90))
    figures = work_together(anywhere)
    paid = anywhere.workspace.store.replies.spending(anywhere.monitor.origin)["Polite"].cost
    assert 0.3 < paid <= 0.6
    assert figures["spent_today"] == pytest.approx(paid)
    assert figures["scored"] == len(provider.seen) == 90 - figures["over_budget"] < 90
    assert (figures["waiting"], figures["windows"][0]["errors"]) == (0, 0)
    assert "budget is reached" in figures["problems"][0]
    anywhere.clock.now += DAY
    anywhere.send(events(3, "next"))
    assert anywhere.work()["scored"] == figures["scored"] + 3


def test_events_wait_out_a_judge_that_is_down(watched, provider):
    provider.script = lambda seen: Fails(401)
    watched.define().send(events(3))
    figures = watched.work()
    assert (figures["waiting"], figures["windows"], len(figures["problems"])) == (3, [], 1)
    provider.script = None
    figures = watched.work(30)
    assert (figures["scored"], figures["problems"]) == (3, [])


def test_an_event_that_always_fails_ends_as_an_error_not_a_score(watched, provider, monkeypatch):
    monkeypatch.setattr("calibrant.models.context._FIRST_BACKOFF", 0)
    provider.script = lambda seen: Fails(500)
    watched.define().send(events(1))
    assert [watched.work(1000)["waiting"] for _ in range(5)] == [1, 1, 1, 1, 0]
    assert [sum(each[kind] for each in watched.figures["windows"]) for kind in ("errors", "failed")] == [1, 0]


def test_a_worker_without_the_python_check_leaves_the_events_to_one_that_has_it(watched):
    watched.project.write("checks/own.py", "def is_yes(row):\n    return 'Yes' in row['actual_output']\n")
    watched.define([CHECKS | {"checks": [{"kind": "python", "function": "own.is_yes"}]}]).send(events(4))
    figures = work_together(watched, 1)
    assert (figures["waiting"], "own.is_yes" in figures["problems"][0]) == (4, True)
    figures = watched.work()
    assert (figures["windows"][0]["pass_rate"], figures["problems"]) == (0.5, [])


def test_a_broken_edit_leaves_the_last_good_monitor_running(watched):
    watched.define()
    watched.project.write("plans/live.yaml", {"live": {"sampel": 1}, "metrics": ["polite"]})
    assert "sample" in register_monitors(watched.workspace)["live"]
    watched.send(events(2))
    assert watched.work()["scored"] == 2


def test_the_commands_take_a_monitors_plan(watched, project):
    watched.define()
    project.write("rows.jsonl", rows("Fine."))
    refused = project.run("run", "live")
    assert (refused.status, "--data" in refused.err) == (2, True)
    contract = project.run("run", "live", "--data", "rows.jsonl", "--out", "out.jsonl") and project.lines("out.jsonl")
    assert contract[0]["contract"] == watched.metric["contract"]
    assert [project.run(command).status for command in ("lint", "lock", "status")] == [0, 0, 0]
    assert project.run("status", "--json").json["monitors"][0]["name"] == "live"
    project.write("plans/live.yaml", {"live": {}, "metrics": [POLITE | {"evaluation_criteria": ["Is {{inptu}}."]}]})
    assert "'input'" in project.run("lint").err
    project.write("plans/live.yaml", {"live": {}, "data": "rows.jsonl", "metrics": ["polite"]})
    assert "does not apply" in project.run("lint").err
