"""Each trigger, from events and labels in the store to the band and the webhook."""

import base64
import json
import shutil
from dataclasses import replace

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from calibrant.core.days import DAY
from calibrant.core.labels import Label
from calibrant.labels.queue import AnnotationQueue
from calibrant.project.catalogue import Catalogue
from support.monitors import POLITE, WEEK, events
from support.provider import by_the_mark
from support.servers import LoopbackServer

LIVE = "polite@live"
SECRET = "whsec_" + base64.b64encode(b"a key that only tests use").decode()


def calibrate(watched):
    corpus = events(60, "c")
    labels = [
        {"id": row["id"], "annotator": name, "label": "fail" if "BAD" in row["actual_output"] else "pass"}
        for row in corpus
        for name in "ab"
    ]
    project = watched.project
    project.write("corpus.jsonl", corpus)
    project.write("labels.jsonl", labels)
    for command in (["labels", "import", "polite", "labels.jsonl", "--data", "corpus.jsonl"], ["calibrate", "polite"]):
        ran = project.run(*command)
        assert ran.status == 0, ran.err
    return watched


def harsher(seen):
    return by_the_mark(replace(seen, user=seen.user.replace("Yes", "BAD")))


def a_week_of(watched, rows):
    watched.send(rows)
    watched.work()
    return watched.work(WEEK)


def label_new_rows(watched, wrong_every=0):
    store = watched.workspace.store.labels
    done = {label.row_key for label in store.labels(LIVE)}
    rows = [row for row in store.rows(LIVE) if row.key not in done]
    verdicts = [("BAD" in row.case.text("actual_output")) for row in rows]
    given = [
        Label(row.key, "a", "fail" if bad != bool(wrong_every and n % wrong_every == 0) else "pass")
        for n, (row, bad) in enumerate(zip(rows, verdicts, strict=True))
    ]
    store.save(LIVE, given=given)
    return watched.work()


@pytest.fixture
def hook(monkeypatch):
    """Receives webhooks, verified by the reference library. `statuses` are its first answers."""

    class Hook:
        statuses, received = [], []

    async def handle(request):
        payload = Webhook(SECRET).verify(await request.read(), dict(request.headers))
        Hook.received.append((request.headers["webhook-id"], payload))
        return web.Response(status=Hook.statuses.pop(0) if Hook.statuses else 204)

    server = LoopbackServer(handle)
    monkeypatch.setenv("CALIBRANT_SECRET_HOOK", SECRET)
    Hook.settings = {"url": server.url, "secret": "${CALIBRANT_SECRET_HOOK}"}
    yield Hook
    server.close()


def test_steady_weeks_raise_nothing_and_a_fall_in_agreement_does_after_two(anywhere):
    watched = calibrate(anywhere).define(sentinels=10, labels_per_window=30)
    a_week_of(watched, events(60, "w1", fail_every=4))
    [window] = label_new_rows(watched)["windows"]
    assert (window["queued"], window["labelled"], window["kappa"], window["corrected_rate"]) == (30, 30, 1, 0.75)
    for week, causes in (("w2", []), ("w3", ["agreement"])):
        a_week_of(watched, events(60, week, fail_every=4))
        label_new_rows(watched, wrong_every=3)
        assert watched.causes == causes
    assert "the application moved" in watched.metric["due"][0]["detail"]


def test_live_rows_reach_the_queue_weighted_and_leave_the_corpus_alone(watched):
    watched.project.write("metrics/polite.yaml", POLITE | {"scale": "graded"})
    calibrate(watched).define(sentinels=0, labels_per_window=20)
    store = watched.workspace.store.labels
    corpus = store.rows("polite")
    a_week_of(watched, events(100, fail_every=10))
    watched.work()
    drawn = [("BAD" in row.case.text("actual_output"), row.weight) for row in store.rows(LIVE)]
    assert sorted(drawn) == [(False, 9.0)] * 10 + [(True, 1.0)] * 10
    assert drawn not in (sorted(drawn), sorted(drawn, reverse=True))
    assert len({row.stratum for row in store.rows(LIVE)}) == 1
    assert store.rows("polite") == corpus
    queue = AnnotationQueue(watched.workspace, Catalogue(watched.workspace).find_corpus(LIVE))
    assert [choice.value for choice in queue.choices] == ["fail", "pass"], "the scale that it was calibrated on"
    queue.label(queue.next_for("a").key, "a", "pass")
    assert watched.figures["windows"][0]["labelled"] == 1
    a_week_of(watched, events(2, "newer"))
    queue = AnnotationQueue(watched.workspace, queue.listed)
    assert queue.next_for("b").case.id.startswith("newer")
    assert f"labels export {LIVE}" in watched.project.run("status").out
    assert "Wrote 1 label" in watched.project.run("labels", "export", LIVE, "live.csv").out


def test_labels_on_another_scale_give_no_agreement(watched):
    a_week_of(calibrate(watched).define(sentinels=0), events(20))
    store = watched.workspace.store.labels
    store.save(LIVE, given=[Label(row.key, "a", "15"[n % 2]) for n, row in enumerate(store.rows(LIVE))])
    assert watched.work()["windows"][0]["labelled"] == 0


def test_another_served_model_is_due_then_overdue_then_cleared_with_one_webhook_each(anywhere, provider, hook):
    watched = calibrate(anywhere).define(sentinels=0, silence_hours=0, webhook=hook.settings)
    watched.send(events(2))
    watched.work()
    assert (watched.causes, watched.metric["band"]) == ([], "unattended")
    provider.served = "gpt-6-luna-next"
    for prefix in "fg":
        watched.send(events(2, prefix))
        watched.work()
    [due] = watched.metric["due"]
    assert (due["cause"], due["moved"], due["overdue"]) == ("served_model", "judge", False)
    watched.work(6 * DAY)
    assert watched.metric["band"] == "unattended"
    assert watched.work(DAY)["windows"][0]["corrected_rate"] is None
    assert watched.metric["band"] == "none"
    before = len(provider.seen)
    calibrate(watched).work()
    assert len(provider.seen) - before >= 60, "stored replies of the old model must not clear it"
    watched.work(DAY)
    assert (watched.causes, watched.metric["band"]) == ([], "unattended")
    kinds = [payload["type"] for _, payload in hook.received]
    assert kinds == ["recalibration.due", "recalibration.overdue", "recalibration.cleared"]


def test_a_failed_webhook_is_sent_again_with_the_same_id(watched, hook):
    hook.statuses += [500, 302]
    calibrate(watched).define(sentinels=0, webhook=hook.settings)
    assert watched.work(92 * DAY)["problems"] == ["The webhook answered 500."]
    for _ in range(4):
        figures = watched.work(100)
    assert (len(hook.received), len({name for name, _ in hook.received}), figures["problems"]) == (3, 1, [])
    assert SECRET.encode() not in watched.stored_bytes()


@pytest.mark.parametrize("has_corpus", [True, False])
def test_sentinels_catch_a_judge_that_drifts_under_its_old_name(watched, provider, has_corpus):
    calibrate(watched)
    if not has_corpus:
        watched.project.run("lock")
        watched.workspace.close()
        shutil.rmtree(watched.workspace.store_folder)
    a_week_of(watched.define(sentinels=16), events(20, fail_every=0))
    assert watched.causes == []
    provider.script = harsher
    watched.work(WEEK)
    assert watched.causes == ["sentinels"]
    assert "the judge moved" in watched.project.run("status").out


def test_a_shift_in_traffic_is_the_applications(watched):
    calibrate(watched).define(sample=0, sentinels=0, track=["tier"])
    for week in ("w1", "w2"):
        a_week_of(watched, events(200, week, tier="free"))
    assert watched.causes == []
    a_week_of(watched, events(120, "w3", tier="free") + events(80, "w4", tier="gold", text="Вопросик"))
    [due] = watched.metric["due"]
    assert (due["cause"], due["moved"]) == ("traffic", "application")
    assert "tier: " in due["detail"]
    assert "input script: " in due["detail"]


@pytest.mark.parametrize(("side", "causes"), [("application", []), ("judge", ["sentinels"])])
def test_a_fall_in_the_pass_rate_is_laid_at_the_right_door_within_its_window(watched, provider, side, causes):
    a_week_of(calibrate(watched).define(sentinels=16), events(20, "w1", fail_every=0))
    if side == "judge":
        provider.script = harsher
    watched.send(events(20, "w2", fail_every=side == "application"))
    watched.work()
    assert watched.causes == causes
    assert "from 100% to 0%" in watched.metric["movement"]
    assert f"the {side} moved" in watched.metric["movement"].lower()


@pytest.mark.parametrize(
    ("edit", "cause"), [({"evaluation_criteria": ["It is kind."]}, "rubric"), ({"judge": "openai/other"}, "judge")]
)
def test_an_edit_is_due_at_once(watched, edit, cause):
    calibrate(watched).project.write("metrics/polite.yaml", POLITE | edit)
    assert watched.project.run("status", "--json").json["metrics"][0]["due"][0]["cause"] == cause
    watched.define(sentinels=0).work()
    since = watched.metric["due"][0]["since"]
    watched.work(DAY)
    assert [(due["cause"], due["since"]) for due in watched.metric["due"]] == [(cause, since)]


@pytest.mark.parametrize(("days", "due", "exits"), [(90, 0, 0), (91, 1, 0), (98, 1, 1)])
def test_the_quarter_holds_in_a_fresh_clone(watched, project, monkeypatch, days, due, exits):
    calibrate(watched).project.write("fine.jsonl", events(2, fail_every=0))
    project.write("plans/ci.yaml", {"data": "fine.jsonl", "metrics": ["polite"], "gate": {"require": "ci"}})
    project.run("lock")
    shutil.rmtree(watched.workspace.store_folder)
    monkeypatch.setattr("time.time", lambda: watched.clock.now + days * DAY)
    [status] = project.run("status", "--json").json["metrics"]
    assert [each["cause"] for each in status["due"]] == ["quarter"] * due
    assert not watched.workspace.store_folder.exists()
    ran = project.run("run", "ci", "--locked")
    assert (ran.status, "overdue" in ran.out) == (exits, bool(exits))


def test_a_lapse_reaches_ci_through_the_lock(watched, project, provider, monkeypatch):
    calibrate(watched).project.run("lock")
    a_week_of(watched.define(sample=0, sentinels=0), events(100, "w1"))
    a_week_of(watched, events(100, "w2", text="A far longer question"))
    monkeypatch.setattr("time.time", lambda: watched.clock.now + WEEK)
    assert "so that CI loses it too" in project.run("status").out
    project.run("lock")
    watched.workspace.close()
    shutil.rmtree(watched.workspace.store_folder)
    evidence = project.run("status", "--json").json["metrics"][0]["evidence"]
    assert (evidence["band"], "application moved" in json.dumps(evidence)) == ("none", True)
