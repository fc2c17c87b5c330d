import pytest

import calibrant
from support.house_rule import labelled_rows, plant
from support.provider import Fails
from support.study import study  # noqa: F401


@pytest.fixture
def planted(project, provider):
    plant(project, provider).run("labels", "import", "helpful", "labels.jsonl", "--annotator", "expert")
    return project


def calibrated(project):
    return next(iter(project.run("calibrate", "helpful", "--json").json["judges"].values()))


@pytest.mark.parametrize(
    ("gate", "status"),
    [({"require": "ci"}, 1), ({"require": "ci", "annotators": 1}, 0), ({"require": "unattended", "annotators": 1}, 1)],
)
def test_one_annotators_band_meets_only_a_gate_that_asks_for_no_more(study, gate, status):  # noqa: F811
    project = study.project
    project.write(
        "labels.csv", "\n".join(["id,label", *(f"{row_id},{label}" for row_id, label in study.truth.items())])
    )
    judge = study.calibrate()
    assert (judge["kappa"], judge["band"]) == (1, "ci (one annotator)")
    project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": ["tone"], "gate": gate | {"min_pass_rate": 0}})
    project.run("lock")
    ran = project.run("run", "p", "--locked", "--min-pass-rate", 0)
    assert (ran.status, "ci (one annotator)" in ran.out) == (status, True)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
@pytest.mark.parametrize("wide", [[], ["--wide"]])
def test_notes_and_corrections_survive_an_export(planted, suffix, wide):
    calibrated(planted)
    row = calibrant.disagreements("helpful")[0]
    calibrant.disagreements("helpful").correct(row.id, "pass", "=On second thought,\nfine.")
    planted.run("labels", "export", "helpful", f"out.{suffix}", *wide)
    planted.write("metrics/copy.yaml", planted.read("metrics/helpful.yaml"))
    planted.run("labels", "import", "copy", f"out.{suffix}")
    for name in ("helpful", "copy"):
        planted.run("labels", "export", name, f"{name}.jsonl")
    assert planted.lines("copy.jsonl") == planted.lines("helpful.jsonl")
    given = [(each["labelled_by"], each["label_note"]) for each in planted.lines("copy.jsonl") if each["id"] == row.id]
    assert given == [("correction", "=On second thought,\nfine."), ("person", "We never offer those.")]


def test_all_disagreements_are_listed_filtered_and_exported_whole(planted):
    assert "calibrant calibrate helpful" in planted.run("labels", "disagreements", "helpful").err
    calibrated(planted)
    listed = planted.run("labels", "disagreements", "helpful", "--json", "--out", "d.jsonl").json["disagreements"]
    vouchers = sum("voucher" in row["actual_output"] for row in labelled_rows())
    assert 0.7 * vouchers < len(listed) < vouchers
    assert listed == planted.lines("d.jsonl")
    assert {(each["human_label"], each["judge_label"], each["label_note"]) for each in listed} == {
        (0, 1, "We never offer those.")
    }
    assert len(calibrant.disagreements("helpful", kind="harsh")) == 0
    assert [each.id for each in calibrant.disagreements("helpful", containing=listed[3]["actual_output"].upper())] == [
        listed[3]["id"]
    ]


def test_a_correction_moves_the_figures_but_giving_in_to_the_judge_earns_no_band(planted):
    planted.write("labels.jsonl", [row | {"held_out": "no" if row["note"] else ""} for row in labelled_rows()])
    planted.run("labels", "import", "helpful", "labels.jsonl", "--annotator", "expert")
    before = calibrated(planted)
    rows = calibrant.disagreements("helpful")
    assert planted.run("labels", "correct", "helpful", rows[0].id, 4).status == 2
    for row in rows:
        rows.correct(row.id, row.judge)
    after = calibrated(planted)
    assert (after["kappa"], after["kappa_holdout"], after["band"]) == (1, 1, "none")
    assert "in sight of the judge" in after["why"]
    for row in rows:
        assert planted.run("labels", "correct", "helpful", row.id).status == 0
    assert calibrated(planted)["kappa"] == before["kappa"]


def test_rows_are_labelled_again_after_a_rewrite(planted):
    assert planted.run("labels", "rounds", "helpful", "--new").status == 0
    assert "no labels yet" in planted.run("calibrate", "helpful").err
    assert planted.run("labels", "rounds", "helpful", "--new").status == 2
    planted.run("labels", "rounds", "helpful", "--restore", 1)
    assert calibrated(planted)["n"] == 150


def next_command(project, judge):
    import shlex

    return project.run(*shlex.split(judge["advice"].split("`")[1].replace("FILE", "rows.jsonl"))[1:])


@pytest.mark.parametrize("step", ["lock", "apply", "align", "relabel", "label", "calibrate"])
def test_each_outcome_has_one_next_step_whose_command_works(study, provider, step):  # noqa: F811
    if step == "apply":
        study.judge_says(lambda label: f"4:{1.1 - 0.2 * label:.2f},5:{0.2 * label - 0.1:.2f}")
    elif step == "align":
        study.judge_says(lambda label: label % 2 + 2)
        provider.script = lambda seen: {"guidelines": []} if seen.keys == ["guidelines"] else None
    elif step == "relabel":
        study.annotators_say(lambda label, dice: dice.randint(1, 5))
        study.project.run("labels", "import", "tone", "labels.csv", "--data", "rows.jsonl")
    elif step == "label":
        study.project.write("labels.csv", "\n".join(study.project.read("labels.csv").splitlines()[:81]))
    elif step == "calibrate":
        provider.script = lambda seen: Fails(400) if seen.output.endswith("7") else None
    judge = study.calibrate()
    if step == "calibrate":
        provider.script = None
    ran = next_command(study.project, judge)
    assert (judge["next_step"], ran.status) == (step, 0), ran.err


def test_a_correction_leaves_an_adjudication_and_the_stored_evidence_as_they_were(planted):
    rows = labelled_rows()
    planted.write("labels.jsonl", [row | {"annotator": "adjudicated"} for row in rows])
    planted.run("labels", "import", "helpful", "labels.jsonl")
    planted.write(
        "labels.jsonl", [row | {"label": "fail" if "BAD" in row["actual_output"] else "pass"} for row in rows]
    )
    planted.run("labels", "import", "helpful", "labels.jsonl", "--annotator", "expert", "--replace")
    before, found = calibrated(planted), calibrant.disagreements("helpful")
    for row in found:
        found.correct(row.id, row.judge)
    after, evidence = calibrated(planted), planted.run("status", "--json").json["metrics"][0]["evidence"]
    assert (after["kappa"] > 0.8, after["band"], evidence["kappa"]) == (True, "none", round(before["kappa"], 4))
    for row in found:
        found.correct(row.id, None)
    assert calibrated(planted)["kappa"] == before["kappa"]
