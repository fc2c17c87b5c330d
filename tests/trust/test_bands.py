"""Ways to a band that the evidence does not support, and to losing one that it does."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import calibrant
from calibrant import Checks, score
from support.provider import Says

GATED = ("run", "p", "--json")


@pytest.fixture
def gated(study):
    study.project.write(
        "plans/p.yaml", {"data": "rows.jsonl", "metrics": ["tone"], "gate": {"min_pass_rate": 0, "require": "ci"}}
    )
    return study.project


def says(point):
    return lambda seen: {key: point if key == "score" else "Because." for key in seen.keys}


def band(project, key="tone"):
    [evidence] = (each["evidence"] for each in project.run("status", "--json").json["metrics"] if each["key"] == key)
    return evidence and evidence["band"]


@pytest.mark.parametrize("days", [92, 100, 400])
def test_a_recalibration_that_is_due_asks_afresh(study, gated, provider, wait, days):
    study.calibrate()
    wait(days)
    provider.script = says(5)
    assert study.calibrate()["band"] == "none"
    gated.run("lock")
    assert gated.run(*GATED, "--locked").status == 1


def test_evidence_is_as_old_as_its_oldest_reply(study, gated, wait):
    gated.run(*GATED)
    wait(80)
    study.calibrate()
    assert gated.run(*GATED).status == 0
    wait(20)
    assert gated.run(*GATED).status == 1


def test_a_fresh_measurement_renews_a_band_before_it_is_due(study, gated, wait):
    study.calibrate()
    wait(80)
    assert study.calibrate("--fresh")["measurements"] == 2
    wait(80)
    assert gated.run(*GATED).status == 0


def test_replies_of_two_served_models_are_never_pooled(study, gated, provider):
    provider.served = "gpt-a"
    gated.run(*GATED, "--limit", 118)
    provider.served, provider.script = "gpt-b", says(5)
    figures = study.calibrate()
    assert (figures["band"], figures["kappa"], gated.run(*GATED).status) == ("none", 0, 1)


def test_a_judge_that_keeps_changing_its_served_model_earns_no_band(study, provider):
    provider.script = lambda seen: setattr(provider, "served", f"gpt-{len(provider.seen) // 10 % 2}")
    figures = study.calibrate()
    assert (figures["band"], "several served models" in figures["why"]) == ("none", True)


def test_measuring_again_pools_and_counts_as_a_try(study, provider):
    study.project.write("metrics/tone.yaml", {"base": "g_eval", "criteria": "Warm.", "scale": "binary"})
    study.annotators_say(lambda label, dice: int(label > 2))
    study.judge_says(lambda label: int(label > 2))
    kappas = []
    for errs_on in (4, 4, 12):  # Two poor measurements, then a lucky one.
        wrong = set(random.Random(len(kappas)).sample(sorted(study.truth), 120 // errs_on))
        provider.script = lambda seen, wrong=wrong: says(int(seen.output[2]) ^ (seen.output[6:] in wrong))(seen)
        figures = study.calibrate("--fresh")
        kappas.append(figures["kappa"])
    assert (figures["band"], kappas[2] < 0.65) == ("none", True)
    assert study.calibrate()["kappa"] == kappas[2]
    assert study.project.run("status", "--json").json["metrics"][0]["evidence"]["holdout_tries"] == 3


def test_good_earlier_measurements_do_not_carry_a_judge_that_got_worse(study, provider):
    for _ in range(4):
        study.calibrate("--fresh")
    provider.script = says(5)
    assert [study.calibrate("--fresh")["kappa"] for _ in range(2)] == [0, 0]


def test_copies_of_a_text_count_once(study):
    copies = [
        row | {"input": "Q", "actual_output": f"[[{1 + n % 2 * 4}]]" + " " * n} for n, row in enumerate(study.rows)
    ]
    study.project.write("rows.jsonl", copies)
    study.truth = {row["id"]: 1 + n % 2 * 4 for n, row in enumerate(copies)}
    study.annotators_say(lambda label, dice: label)
    figures = study.calibrate()
    assert (figures["n"], figures["band"]) == (2, "none")


def test_a_metric_that_skips_many_labelled_rows_earns_no_band(study):
    criterion = {"text": "It is warm.", "when": "it is a reply"}
    study.project.write("metrics/tone.yaml", {"base": "custom_eval", "evaluation_criteria": [criterion]})
    study.annotators_say(lambda label, dice: int(label > 3))
    study.judge_says(lambda label: {1: "none", 4: "fully", 5: "fully"}.get(label, "not_applicable"))
    figures = study.calibrate()
    assert (figures["n"], figures["kappa"], figures["band"]) == (72, 1, "none")


def test_a_handful_of_failures_earns_no_band(study):
    study.truth = {f"r{n}": 1 if n < 6 else 5 for n in range(120)}
    study.judge_says(str)
    study.annotators_say(lambda label, dice: label)
    assert study.calibrate()["band"] == "none"


def test_a_judge_that_checks_left_untested_earns_no_band(study):
    checks = [{"kind": "regex", "pattern": r"\[[12]\]", "must_match": False}]
    checks += [{"kind": "regex", "pattern": r" r(\d\d|[0-3])", "decides": "pass"}]
    study.project.write("metrics/tone.yaml", {"base": "g_eval", "criteria": "Warm.", "checks": checks})
    figures = study.calibrate()
    assert (figures["band"], "Checks left the judge" in figures["why"]) == ("none", True)


@pytest.mark.parametrize(
    ("models", "travels"),
    [
        ({"fast": "vllm/gpt-6-mini", "big": "vllm/gpt-6"}, None),
        ({"judge1": "vllm/gpt-6", "judge2": "anthropic/claude-haiku-5-5"}, True),
        ({"gpt": "vllm/ours", "claude": "vllm/theirs"}, None),
    ],
)
def test_a_judges_family_comes_from_the_served_model(study, models, travels):
    study.project.write("calibrant.yaml", {"judges": models})
    study.project.write("metrics/tone.yaml", {"base": "custom_eval", "evaluation_criteria": ["Warm."]})
    study.judge_says(lambda label: ["none", "minor", "partial", "mostly", "fully"][label - 1])
    ran = study.project.run(
        "stability", "tone", *study.files, *(f"--judge={name}" for name in models), "--probe-rows=0", "--json"
    )
    assert ran.json["travel"]["travels"] is travels


def test_a_swap_test_on_unreadable_replies_leaves_the_band_alone(study, provider):
    study.calibrate()
    provider.script = lambda seen: Says("?")
    judges = ("--judge=openai/gpt-6-luna", "--judge=vllm/qwen")
    assert study.project.run("stability", "tone", *study.files, *judges, "--json").json["travel"]["travels"] is None
    assert band(study.project) == "unattended"


def test_a_copy_of_a_metric_has_evidence_of_its_own(study):
    project = study.project
    study.calibrate()
    project.write("metrics/copy.yaml", project.read("metrics/tone.yaml").replace("Tone", "Copy"))
    assert band(project, "copy") is None
    project.write("other.csv", "id,a,b\n" + "".join(f"{key},{6 - n},{6 - n}\n" for key, n in study.truth.items()))
    project.run("calibrate", "copy", "--data", "rows.jsonl", "--labels", "other.csv")
    assert (band(project), band(project, "copy")) == ("unattended", "none")


@pytest.mark.parametrize("how", ["--replace", "--new-round", "in the file"])
def test_a_band_lapses_when_its_labels_are_replaced(study, gated, how):
    gated.run("labels", "import", "tone", "labels.csv", "--data", "rows.jsonl")
    gated.run("calibrate", "tone", *(study.files if how == "in the file" else ()))
    gated.run("lock")
    gated.write("labels.csv", "\r\n".join(gated.read("labels.csv").split("\n")))
    assert gated.run(*GATED).status == 0
    study.annotators_say(lambda label, dice: 6 - label)
    if how != "in the file":
        gated.run("labels", "import", "tone", "labels.csv", how)
    assert (gated.run(*GATED).status, "labels have changed" in gated.run("status").out) == (1, True)
    gated.run("lock")
    shutil.rmtree(gated.root / ".calibrant")
    assert gated.run(*GATED, "--locked").status == 1


def test_checks_that_close_over_different_values_have_different_contracts(folder):
    def banning(words):
        return Checks(checks=[{"kind": "python", "function": lambda case: case["actual_output"] not in words}])

    contracts = [score(banning(words), input="Q", actual_output="a").contract for words in ({"a"}, {"b"}, {"a"})]
    assert contracts[0] == contracts[2] != contracts[1]


def test_changed_arithmetic_is_another_contract(project):
    project.write("metrics/m.yaml", {"base": "custom_eval", "evaluation_criteria": ["Warm."]})
    package = shutil.copytree(Path(calibrant.__file__).parent, project.root / "edited/calibrant")
    [weights] = package.rglob("tcva.py")
    weights.write_text(weights.read_text().replace('"partial": 0.7', '"partial": 0.6'))
    program = "import os, calibrant; os.chdir('..'); print(calibrant.score('m', input='Q', actual_output='A').contract)"
    program = f"import sys; sys.path.insert(0, {str(package.parent)!r}); {program}"
    edited = subprocess.run(
        [sys.executable, "-c", program], cwd=package.parent, capture_output=True, text=True, check=True
    )
    assert edited.stdout.strip() != score("m", input="Q", actual_output="A").contract


def test_the_pass_label_follows_from_the_threshold(study):
    dice = random.Random(3)
    study.truth = {f"r{n}": dice.choice([1, 2, 3, 3, 3, 4, 5]) for n in range(120)}
    study.judge_says(str)
    study.annotators_say(lambda label, dice: label)
    figures = study.calibrate()
    assert (figures["band"], figures["stages"][0]["wrong"]) == ("unattended", 0)
    stricter = study.calibrate("--pass-label", 4)
    assert (stricter["band"], stricter["stages"][0]["wrong"]) == ("none", list(study.truth.values()).count(3))


def test_a_pass_label_of_zero_is_honoured(study):
    study.annotators_say(lambda label, dice: label - 3)
    ran = study.project.run("calibrate", "tone", *study.files, "--scale", -2, 2, "--pass-label", 0, "--json")
    assert ran.json["scale"]["pass_label"] == 0


def test_rows_that_differ_only_where_the_judge_does_not_look_count_once(study):
    study.project.write(
        "metrics/tone.yaml", {"base": "g_eval", "criteria": "Warm.", "sees": ["input", "actual_output"]}
    )
    study.project.write(
        "rows.jsonl",
        [
            {"id": key, "input": "Q", "actual_output": f"[[{label}]]", "retrieval_context": key}
            for key, label in study.truth.items()
        ],
    )
    assert study.calibrate()["band"] == "none"


@pytest.mark.parametrize("column", ["predicted_label", "judge_label", "score"])
def test_a_machines_column_is_not_taken_for_a_second_annotator(study, column):
    lines = [f"id,alice,{column}", *(f"{key},{label},{label}" for key, label in study.truth.items())]
    study.project.write("labels.csv", "\n".join(lines))
    ran = study.project.run("calibrate", "tone", *study.files)
    assert (ran.status, column in ran.err) == (2, True)
