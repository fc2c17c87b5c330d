import csv

import openpyxl
import pytest


def imported(study, name, *more):
    return study.project.run("labels", "import", "tone", name, *more)


def stored(study):
    study.project.run("labels", "export", "tone", "stored.jsonl", "--force")
    return {
        (line["id"], line["annotator"]): line["label"] for line in study.project.lines("stored.jsonl") if line["label"]
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.csv", "id,annotator,label\nr1,a,Pass\nr1,b,NO\nr2,a, yes \nr2,b,\n"),
        (
            "l.csv",
            "Labels, round 1\n\nID;Dimension;Annotator;Label\n"
            "r1;tone;a;TRUE\nr1;tone;b;n\nr1;other;b;5\n;;;\nr2;Tone;A;y\n",
        ),
        ("l.csv", "id,dimension,a,b\nr1,Qualité,pass,fail\nr2,qualite\u0301.,pass,\n"),
        ("l.csv", "id,a,b,topic,notes\nr1,pass,Fail,common,fine\nr2,PASS,n/a,common,\n"),
        ("l.csv", "id,order_id,Label (a),b_label\nr1,3,pass,fail\nr2,4,pass,\n"),
        ("l.jsonl", [{"id": "r1", "labels": {"a": True, "b": False}}, {"id": "r2", "labels": {"a": "pass"}}]),
    ],
)
def test_labels_as_people_type_them(study, name, content):
    study.project.write(name, content)
    assert "3 labels added" in imported(study, name, "--data", "rows.jsonl").out
    assert stored(study) == {("r1", "a"): "pass", ("r1", "b"): "fail", ("r2", "a"): "pass"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,a,b\nr1,4,5\nr2,4,5\nr3,4,fvie\n", "line 4, b: 'fvie' is not a label"),
        ("id,label\nr1,3.5\n", "'3.5' is not a label"),
        ("id,label\nr1,3\nr1,4\n", "line 3: annotator already gave 'r1' the label 3"),
        ("id,label\nr1,pass\nr2,mostly\n", "mix pass or fail"),
        ("id,label\nr1,pass\nr2,4\n", "mix words with numbers"),
        ("id,label\nx1,3\n", "no row has the id 'x1'"),
        ("id,dimension,label\nr1,style,3\nr1,facts,3\n", "Choose one with `--dimension`"),
        ("id,criterion,label\nr1,Warm,3\n", "no criterion 'Warm'"),
        ("id,notes\nr1,fine\n", "has no labels"),
    ],
)
def test_a_bad_label_file_is_named_and_nothing_is_stored(study, content, message):
    study.project.write("l.csv", content)
    ran = imported(study, "l.csv", "--data", "rows.jsonl")
    assert (ran.status, message in ran.err) == (2, True), ran.err
    assert "no corpus yet" in study.project.run("labels", "export", "tone", "out.csv").err


def test_a_label_is_never_silently_overwritten(study):
    assert "240 labels added" in imported(study, "labels.csv", "--data", "rows.jsonl").out
    assert "0 labels added, 0 replaced, 240 unchanged" in imported(study, "labels.csv").out
    study.project.write("l.csv", "id,annotator,label\nr0,a3,2\nr0,A1,5\n")
    assert "a1 gave 'r0' 1, and the file says 5" in imported(study, "l.csv").err
    assert ("r0", "a3") not in stored(study)
    assert "1 labels added, 1 replaced" in imported(study, "l.csv", "--replace").out


def test_a_label_belongs_to_its_text(study):
    imported(study, "labels.csv", "--data", "rows.jsonl")
    study.judge_says(lambda label: 3)
    study.project.write("l.csv", "id,annotator,label\nr0,a1,3\n")
    assert "1 labels added, 0 replaced" in imported(study, "l.csv", "--data", "rows.jsonl").out
    assert "several texts with the id 'r0'" in imported(study, "l.csv").err
    [judge] = study.project.run("calibrate", "tone", "--json").json["judges"].values()
    assert (judge["n"], judge["kappa"]) == (121, 1)


def test_labels_survive_a_rewrite_until_a_new_round_replaces_them(study):
    project = study.project
    imported(study, "labels.csv", "--data", "rows.jsonl")
    project.write("metrics/tone.yaml", project.read("metrics/tone.yaml").replace("warm", "kind"))
    report = project.run("calibrate", "tone", "--json").json
    assert (report["rows"], "240 labels were made under an earlier wording" in report["notes"][0]) == (120, True)
    project.write("l.csv", "id,annotator,label\nr0,a1,2\nr1,a1,3\n")
    assert ["Round 2" in imported(study, "l.csv", "--new-round").out for _ in range(2)] == [True, True]
    assert project.run("calibrate", "tone", "--json").json["rows"] == 2


def test_an_adjudicated_label_wins_over_the_lower_median(study):
    study.project.write("labels.csv", "id,a,b,Adjudicated\nr0,1,5,\nr4,1,2,5\nr2,3,3,\n")
    assert study.calibrate()["kappa"] == 1


@pytest.mark.parametrize("name", ["l.csv", "l.xlsx", "l.jsonl"])
@pytest.mark.parametrize("shape", [(), ("--wide",)])
def test_an_export_rebuilds_the_corpus_in_a_new_store(study, name, shape):
    project = study.project
    study.rows[0] |= {"input": "=SUM(1)\r\n'-x _x0041_ \x07", "retrieval_context": ["a", "b"]}
    project.write("rows.jsonl", study.rows)
    project.run("labels", "sample", "tone", "--data", "rows.jsonl", "--by", "topic", "--size", 50)
    imported(study, "labels.csv", "--data", "rows.jsonl", "--model-labelled")

    def state():
        project.run("calibrate", "tone")
        project.run("labels", "export", "tone", "state.jsonl", "--force")
        kept = ("id", "annotator", "label", "stratum", "sampling_weight", "held_out", "labelled_by", "rubric_version")
        return sorted([*(line[key] for key in kept), line["input"].split()] for line in project.lines("state.jsonl"))

    before = state()
    project.run("labels", "export", "tone", name, *shape)
    (project.root / ".calibrant").rename(project.root / "old")
    assert "240 labels added" in imported(study, name).out
    assert state() == before


def test_an_export_does_not_overwrite_labels_that_the_store_lacks(study):
    study.project.write("l.csv", "id,label\nr0,1\n")
    imported(study, "l.csv", "--data", "rows.jsonl")
    assert study.project.run("labels", "export", "tone", "labels.csv").status == 2


def test_a_sample_over_represents_rare_strata_and_its_sheet_comes_back(study):
    project = study.project
    project.run(
        "labels", "sample", "tone", "--data", "rows.jsonl", "--by", "topic", "--size", 50, "--out", "sheet.xlsx"
    )
    book = openpyxl.load_workbook("sheet.xlsx")
    header, *body = book.active.rows
    for row in body:
        row[[cell.value for cell in header].index("label")].value = study.truth[row[0].value]
    book.save("sheet.xlsx")
    assert "50 labels added" in imported(study, "sheet.xlsx", "--annotator", "a1").out
    project.run("labels", "export", "tone", "out.csv")
    with (project.root / "out.csv").open(encoding="utf-8-sig") as file:
        lines = list(csv.DictReader(file))
    assert sum(line["stratum"] == "rare" for line in lines) == 24
    assert sum(float(line["sampling_weight"]) for line in lines) == pytest.approx(120)


def test_a_sample_from_a_run_is_stratified_by_outcome_and_its_sheet_is_blind(study):
    project = study.project
    project.run("run", "tone", "--data", "rows.jsonl")
    ran = project.run("labels", "sample", "tone", "--run", "latest", "--size", 60, "--out", "sheet.csv")
    assert all(stratum in ran.out for stratum in ("fail 0-0.25", "fail 0.25-0.5", "pass 0.5-0.75", "pass 0.75-1"))
    assert "fail" not in project.read("sheet.csv")
    project.run("prune", "--older-than", 0)
    project.run("labels", "export", "tone", "out.jsonl")
    assert len(project.lines("out.jsonl")) == 60


def test_the_data_that_is_given_wins_over_stored_columns(study, provider):
    project = study.project
    imported(study, "labels.csv", "--data", "rows.jsonl")
    project.write("rows.jsonl", [row | {"policy": "NEW"} for row in study.rows])
    project.write("metrics/tone.yaml", project.read("metrics/tone.yaml").replace("warm", "like {{policy}}"))
    assert study.calibrate()["n"] == 120
    assert "NEW" in provider.seen[0].user


def test_a_list_of_references_survives_a_csv(study):
    project = study.project
    project.write("rows.jsonl", [row | {"expected_output": ["a", "b"]} for row in study.rows])
    imported(study, "labels.csv", "--data", "rows.jsonl")
    project.run("labels", "export", "tone", "out.csv")
    assert "240 unchanged" in imported(study, "out.csv").out
    (project.root / ".calibrant").rename(project.root / "old")
    imported(study, "out.csv")
    stored(study)
    assert project.lines("stored.jsonl")[0]["expected_output"] == ["a", "b"]


def test_labels_can_be_marked_as_model_made_afterwards(study):
    for more in ((), ("--model-labelled",), ()):
        imported(study, "labels.csv", "--data", "rows.jsonl", *more)
    assert study.project.run("calibrate", "tone", "--json").json["model_labelled"]


def test_labels_per_criterion_survive_edits_gaps_and_adjudication(study):
    project = study.project
    project.write("metrics/tone.yaml", {"base": "custom_eval", "evaluation_criteria": ["Warm.", "Plain."]})
    outputs = {"r0": "fully,fully", "r1": "fully,none", "r2": "fully,fully", "r3": "none,none"}
    project.write(
        "rows.jsonl", [{"id": key, "input": key, "actual_output": f"[[{mark}]]"} for key, mark in outputs.items()]
    )
    lines = ["r0,a,1,fail", "r0,b,1,pass", "r0,adjudicated,1,pass", "r0,a,2,pass", "r1,a,1,pass", "r1,a,2,fail"]
    project.write(
        "l.csv", "\n".join(["id,annotator,criterion,label", *lines, "r2,a,1,pass", "r2,a,2,n/a", "r3,a,,fail"])
    )
    imported(study, "l.csv", "--data", "rows.jsonl")
    project.write("metrics/tone.yaml", {"base": "custom_eval", "evaluation_criteria": ["Kind.", "Clear."]})
    [judge] = project.run("calibrate", "tone", "--json").json["judges"].values()
    assert (judge["n"], judge["kappa"]) == (4, 1)
