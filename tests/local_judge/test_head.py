"""A head on the real small model, which cannot follow the rubric but whose hidden state tells the topic."""

import itertools
import shutil
from dataclasses import replace

import pytest

import calibrant
from local_judge.conftest import SMALL_MODEL
from support.project import Project
from support.web import serving, until

JUDGE = f"local/{SMALL_MODEL}"
METRIC = {"name": "House style", "base": "g_eval", "scale": "binary", "criteria": "The response is in our house style."}
FOOD = ["soup", "bread", "pasta", "cheese", "salad", "rice", "cake", "pie", "stew", "toast"]


def topic_rows():
    texts = [(f"The {word} tastes delicious.", 1) for word in FOOD] + [
        (f"Error {n}: disk failure!", 0) for n in range(10)
    ]
    return [
        {"id": f"r{n}", "input": question, "actual_output": text, "label": label}
        for n, (question, (text, label)) in enumerate(itertools.product(["Well?", "News?", "So?", "And?"], texts))
    ]


@pytest.fixture(scope="module")
def trained(small_model, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("head"))
    project.write("calibrant.yaml", {"judge": JUDGE})
    project.write("metrics/style.yaml", METRIC)
    project.write("labels.jsonl", topic_rows())
    return project, project.run(
        "align", "style", "--labels", "labels.jsonl", "--steps", "head", "--apply", "--json"
    ).json


@pytest.fixture
def clone(trained, folder):
    """What git would hold: no store."""
    trained[0].run("lock")
    shutil.copytree(trained[0].root, folder.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".calibrant"))
    folder.write(
        "new.jsonl",
        [{"input": "Hm?", "actual_output": each} for each in ("The tart tastes delicious.", "Error 77: disk failure!")],
    )
    return folder


def test_a_head_is_trained_locked_and_explains_itself_in_a_fresh_clone(trained, clone):
    report = trained[1]
    assert (report["kept"], report["after"]["kappa"] > 0.9 > report["before"]["kappa"]) == (["head"], True)
    ran = clone.run("run", "style", "--data", "new.jsonl", "--locked", "--out", "out.jsonl", "--json")
    results = clone.lines("out.jsonl")
    assert [(each["status"], bool(each["reason"])) for each in results] == [("pass", False), ("fail", True)]
    assert (ran.metric["band"], ran.metric["judge_calls"]) == (
        "ci (one annotator)",
        4,
    )  # A probe, two states, one explanation.


def test_a_changed_head_or_rubric_is_refused(clone):
    from safetensors.numpy import load_file, save_file

    [path] = (clone.root / "metrics").glob("*.safetensors")
    tensors = load_file(path)
    save_file(tensors | {"models": tensors["models"] + 1}, path)
    assert "head was" in clone.run("run", "style", "--data", "new.jsonl", "--locked").err
    clone.write("metrics/style.yaml", clone.read("metrics/style.yaml").replace("house style.", "own style."))
    assert "another wording" in clone.run("run", "style", "--data", "new.jsonl").err
    path.write_bytes(path.read_bytes()[:-9])
    assert "damaged" in clone.run("run", "style", "--data", "new.jsonl").err


def test_a_head_scores_on_the_servers_worker_and_in_a_monitor(clone):
    clone.write("plans/nightly.yaml", {"data": "new.jsonl", "metrics": ["style"]})
    clone.write("plans/live.yaml", {"live": {"sample": 1.0}, "metrics": ["style"]})
    with serving(clone.root) as site:
        site.post("/api/v1/monitors/live/events", json={"events": clone.lines("new.jsonl")}).raise_for_status()
        [summary] = site.run("nightly")["metrics"].values()
        assert (summary["passed"], summary["failed"]) == (1, 1)
        until(lambda: "2 scored" in clone.run("status").out)
        assert "Error 77" in site.get("/monitors/live").text


def test_a_head_never_recites_the_labels_that_it_was_trained_on(small_model, project):
    import numpy as np

    rows = topic_rows()[:40]
    report = calibrant.align(calibrant.GEval(**METRIC), labels=rows, judge=JUDGE, steps=["head"])
    head = report.aligned.trained_head
    assert sorted({*head.model_of.values()}) == [1, 2, 3, 4, 5]
    # Were the main model used for a training row, every such row would now fail.
    models = np.vstack([np.zeros_like(head.models[0]), head.models[1:]])
    blinded = report.aligned.with_head("x.safetensors", replace(head, models=models))
    results = calibrant.evaluate(blinded, rows, explain="none").results
    pairs = [
        (each.passed, row["label"], calibrant.Case("", row).mark in head.model_of)
        for each, row in zip(results, rows, strict=True)
    ]
    assert not any(passed for passed, _, is_trained in pairs if not is_trained)
    assert sum(passed == label for passed, label, is_trained in pairs if is_trained) >= 30


@pytest.mark.parametrize("labelled", [0, 40])
def test_a_teacher_trains_the_cheap_stage_and_earns_no_band(small_model, project, provider, labelled):
    provider.script = lambda seen: {"score": int("delicious" in seen.output), "explanation": "."}
    project.write("metrics/style.yaml", METRIC | {"judge": JUDGE})
    project.write("rows.jsonl", [{key: row[key] for key in ("id", "input", "actual_output")} for row in topic_rows()])
    project.write("labels.jsonl", topic_rows()[:labelled])
    labels = ["--labels", "labels.jsonl"] * bool(labelled)
    report = project.run(
        "align", "style", "--data", "rows.jsonl", *labels, "--teacher", "vllm/strong", "--apply", "--json"
    ).json
    assert (report["kept"], report["after"]["kappa"] > 0.9, report["model_labelled"]) == (["head"], True, not labelled)
    assert (report["teaching"]["rows"] > 60, report["teaching"]["strong_share"] <= 0.1) == (True, True)
    assert project.run("run", "style", "--data", "rows.jsonl", "--limit", 1, "--json").metric["band"] in (
        "none",
        "uncalibrated",
    )
