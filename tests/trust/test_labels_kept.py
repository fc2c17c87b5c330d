"""Ways to lose a label, or to gain one that nobody gave."""

import re
import shutil
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from calibrant.core.case import as_text
from support.monitors import Watched, events
from support.project import Project, rows
from support.study import TONE
from support.web import Controls

HTMX = {"HX-Request": "true"}


def imported(project, name, *more):
    return project.run("labels", "import", "tone", name, *more)


def exported(project):
    assert project.run("labels", "export", "tone", "state.jsonl", "--force").status == 0
    return project.lines("state.jsonl")


@pytest.mark.parametrize("more", [(), ("--new-round",), ("--replace",)])
def test_labels_that_name_only_ids_do_not_move_to_regenerated_texts(study, more):
    project = study.project
    imported(project, "labels.csv", "--data", "rows.jsonl")
    before = exported(project)
    study.judge_says(lambda label: 3)
    ran = imported(project, "labels.csv", "--data", "rows.jsonl", *more)
    assert (ran.status, "another text" in ran.err, exported(project)) == (2, True, before)
    assert project.run("calibrate", "tone", *study.files).status == 2


@pytest.mark.parametrize(
    "content",
    [
        'annotation_id,annotator,id,input,actual_output,quality\n1,1,1,Hi,Hello,"[{""rating"":4}]"\n',
        'stars_given,annotator,id,input,actual_output,quality\n1,1,1,Hi,Hello,"[{""rating"":4}]"\n',
        "id,a,b,urgent\nr1,4,5,yes\nr2,2,2,no\n",
    ],
)
def test_a_file_with_no_clear_label_column_is_refused(study, content):
    study.project.write("l.csv", content)
    assert imported(study.project, "l.csv", "--data", "rows.jsonl").status == 2


def test_stray_columns_and_rows_give_no_labels(study):
    study.project.write(
        "l.csv", "Unnamed: 0,id,turn,a,b,lead_time,taskId\n0,r1,1,4,5,3,7\n1,r2,2,2,2,9,8\n,Total,3,6,7,12,\n"
    )
    imported(study.project, "l.csv", "--data", "rows.jsonl")
    assert [(line["annotator"], line["label"]) for line in exported(study.project)] == [
        ("a", "4"),
        ("b", "5"),
        ("a", "2"),
        ("b", "2"),
    ]


@pytest.mark.parametrize(("stray", "status"), [("Total,a1,360", 0), ("r0,a3,55", 2)])
def test_a_stray_row_does_not_widen_the_scale(study, stray, status):
    project = study.project
    project.write("scores.csv", "id,score\n" + "".join(f"{key},{n}\n" for key, n in study.truth.items()))
    project.write("labels.csv", f"{project.read('labels.csv')}\n{stray}")
    ran = project.run("calibrate", "--labels", "labels.csv", "--scores", "scores.csv", "--json")
    assert ran.status == status
    assert status or ran.json["scale"]["high"] == 5


def test_a_new_round_is_asked_about_and_can_be_undone(study, site):
    project = study.project
    imported(project, "labels.csv", "--data", "rows.jsonl")

    def upload(**more):
        files = {"upload": ("l.csv", b"id,annotator,label\nr0,a1,2\n")}
        return site.post("/labelling/tone/import", data={"clash": "new_round", **more}, files=files, headers=HTMX)

    def counted():
        return sum(bool(line["label"]) for line in exported(project))

    assert ("240 labels will stop counting" in upload().text, counted()) == (True, 240)
    upload(confirmed="true")
    assert (counted(), "Restore round 1" in site.get("/labelling/tone/corpus").text) == (1, True)
    site.post("/labelling/tone/rounds", data={"number": 1})
    assert counted() == 240
    project.write("l.csv", "id,annotator,label\nr1,a1,1\nr2,a1,1\n")
    assert "240 earlier labels no longer count" in imported(project, "l.csv", "--new-round").out
    listed = project.run("labels", "rounds", "tone", "--restore", 2, "--json").json["rounds"]
    assert [(each["labels"], each["is_current"]) for each in listed] == [(240, False), (1, True), (2, False)]
    assert site.get("/api/v1/metrics/tone/rounds").json()["rounds"] == listed


def test_weights_describe_the_population_after_any_samples(study):
    project = study.project
    project.write(
        "rows.jsonl",
        [row | {"topic": f"t{n % 10 == 0}", "lang": f"l{n % 7}"} for n, row in enumerate(rows(*map(str, range(300))))],
    )

    def weights_after(*options):
        project.run("labels", "sample", "tone", "--data", "rows.jsonl", *options)
        return {line["id"]: line["sampling_weight"] for line in exported(project)}

    weights_after("--size", 100, "--by", "topic")
    for options in (("--size", 50, "--by", "topic"), ("--size", 60, "--by", "lang"), ("--size", 150)):
        weights = weights_after(*options)
        assert sum(weights.values()) == pytest.approx(300)
        assert sum(weight for key, weight in weights.items() if int(key[1:]) % 10 == 1) == pytest.approx(30, abs=12)
    assert weights_after("--size", 50) == weights
    assert weights_after("--size", 200, "--out", "sheet.doc") == weights


TEXT = st.text(st.sampled_from("a Z9,;\t\r\n\"'=[]é\x00\x1b\x85\u2028\ufeff\uffff\U0001f600"), max_size=8)
ROW = st.fixed_dictionaries(
    {"id": TEXT, "input": TEXT, "actual_output": TEXT},
    optional={"retrieval_context": st.lists(TEXT, max_size=2), "order": st.integers(0, 9) | st.booleans() | TEXT},
)


@settings(max_examples=25)
@given(st.lists(ROW, min_size=2, max_size=4), st.sampled_from(["csv", "tsv", "xlsx", "jsonl"]), st.booleans())
@example([{"id": "\r", "input": "\uffff", "actual_output": "a"}] * 2, "xlsx", False)
@example([{"id": "\r", "input": "a", "actual_output": "a"}] * 2, "csv", True)
def test_a_round_trip_changes_nothing(tmp_path_factory, data, suffix, wide):
    project = Project(tmp_path_factory.mktemp("trip"))
    project.write("calibrant.yaml", "{}")
    project.write("metrics/tone.yaml", TONE)
    data = [row | {"id": f"r{row['id']}{n}"} for n, row in enumerate(data)]
    project.write("rows.jsonl", data)
    project.run("labels", "sample", "tone", "--data", "rows.jsonl")
    project.write("l.jsonl", [{"id": data[0]["id"], "annotator": "Model QA", "label": 4, "labelled_by": "person"}])
    assert imported(project, "l.jsonl").status == 0

    def state():
        return [
            {name: " ".join(as_text(value).split()) for name, value in line.items() if value not in ("", None)}
            for line in exported(project)
        ]

    before = state()
    assert (len(before), before[0]["labelled_by"]) == (len(data), "person")
    project.run("labels", "export", "tone", f"out.{suffix}", *["--wide"] * wide)
    assert (imported(project, f"out.{suffix}").status, state()) == (0, before)
    shutil.rmtree(project.root / ".calibrant")
    assert (imported(project, f"out.{suffix}").status, state()) == (0, before)


def test_a_settlement_stays_visible_when_the_annotators_come_to_agree(study, site):
    study.project.write("l.csv", "id,a,b,adjudicated\nr0,2,2,5\n")
    imported(study.project, "l.csv", "--data", "rows.jsonl")
    page = site.get("/labelling/tone/settle").text
    assert "Settled" in page
    site.post("/labelling/tone/settle", data={"row": Controls(page).values["row"], "value": ""})
    assert [line["annotator"] for line in exported(study.project)] == ["a", "b"]


def test_undo_takes_back_skips_and_labels_in_order(study, site):
    study.project.run("labels", "sample", "tone", "--data", "rows.jsonl")
    page = site.post("/labelling/tone/label", data={"annotator": "a"}).text

    def press(action):
        nonlocal page
        action = re.search(r'value="(undo:\w*)"', page)[1] if action == "undo" else action
        page = site.post("/labelling/tone/label", data=Controls(page).values | {"action": action}).text
        return Controls(page).values["row"], int(re.search(r"(\d+) labelled", page)[1])

    states = [press(action) for action in ("label:4", "skip", "label:2")]
    assert [press("undo"), press("undo")] == [states[1], states[0]]
    assert press("undo")[1] == 0


def test_pruning_keeps_a_monitors_replies_for_its_own_retention(project, wait):
    watched = Watched(project).define(retention_days=365)
    watched.send(events(2))
    watched.work()
    wait(100)
    assert "0 replies" in project.run("prune").out
    watched.workspace.close()


def test_pruning_leaves_a_live_run_alone(study, provider):
    provider.latency = 0.05
    with study.project.spawn("run", "tone", "--data", "rows.jsonl", "--min-pass-rate=0", "--concurrency=4") as process:
        while provider.answered < 8 and process.poll() is None:
            time.sleep(0.01)
        assert "Deleted 0 runs and 0 replies" in study.project.run("prune", "--older-than", 0).out
        provider.latency = 0
        assert ("Traceback" in process.communicate()[1], process.returncode) == (False, 0)
