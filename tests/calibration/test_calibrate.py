import json
import random
import statistics

import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from calibrant import Metric, calibrate
from support.project import JUDGE
from support.provider import Says


def lenient(label):
    """Ranks rows perfectly, but calls everything a 4 or a 5."""
    return f"4:{1.1 - label / 5:.2f},5:{label / 5 - 0.1:.2f}"


def test_the_figures_match_an_independent_computation(study):
    dice = random.Random(3)
    study.judge_says(lambda label: min(5, max(1, label + dice.choice([-1, 0, 0, 1]))))
    judged = [int(row["actual_output"][2]) for row in study.rows]
    figures = study.calibrate("--out", "report.html")
    assert figures["kappa"] == pytest.approx(cohen_kappa_score(list(study.truth.values()), judged, weights="quadratic"))
    assert figures["interval"][0] < figures["kappa"] < figures["interval"][1]
    missed = [point >= 4 for point, label in zip(judged, study.truth.values(), strict=True) if label < 4]
    assert (figures["n"], sum(map(sum, figures["confusion"]))) == (120, 120)
    assert figures["missed_failures"] >= statistics.mean(missed)
    assert figures["disagreements"][0]["explanation"] == "Because of explanation."
    assert study.project.read("report.html").count("<svg") == 2


def test_ambiguous_labels_earn_no_band_whatever_the_judge_scores(study):
    study.annotators_say(lambda label, dice: dice.choice([label, 5]))
    figures = study.calibrate()
    assert (figures["band"], "rubric is ambiguous" in figures["why"]) == ("none", True)


@pytest.mark.parametrize("flat", ["people", "judge"])
def test_one_class_gives_a_plain_message_and_no_nan(study, flat):
    study.annotators_say(lambda label, dice: 5) if flat == "people" else study.judge_says(lambda label: 5)
    for more in ((), ("--json",), ("--out", "report.html")):
        ran = study.project.run("calibrate", "tone", *study.files, *more)
        assert (ran.status, "NaN" in ran.out, " nan" in ran.out) == (0, False, False)
    assert study.calibrate()["band"] == "none"


def test_rows_in_error_stay_out_of_kappa_and_cost_the_band(study, provider):
    provider.script = lambda seen: Says("?") if seen.output.endswith("0") else None
    figures = study.calibrate()
    assert (figures["n"], figures["errors"], figures["kappa"], figures["band"]) == (108, 12, 1, "none")


def test_applied_cuts_are_what_really_runs(study, provider):
    project = study.project
    study.judge_says(lenient)
    before = study.calibrate()
    assert (before["kappa"] < 0.5, before["kappa_fitted"], before["band"]) == (True, 1, "none")
    assert "--apply" in before["advice"]

    after = study.calibrate("--apply")
    metric = Metric.load("metrics/tone.yaml")
    assert (after["kappa"], after["band"], len(provider.seen)) == (1, "unattended", 120)
    assert (metric.judge, metric.threshold) == (JUDGE, metric.cuts[1])
    assert project.read("metrics/tone.yaml").startswith("# Keep this comment.\nname: Tone\n")

    summary = project.run("run", "tone", "--data", "rows.jsonl", "--json").metric
    assert (summary["contract"], summary["band"], summary["pass_rate"]) == (after["contract"], "unattended", 0.6)
    project.run("lock")
    assert "holdout_tries: 2" in project.read("calibrant.lock")


def test_cuts_that_do_not_help_are_not_applied(study):
    original = study.project.read("metrics/tone.yaml")
    study.calibrate("--apply")
    assert study.project.read("metrics/tone.yaml") == original


def test_held_out_rows_stay_held_out_and_their_disagreements_are_not_shown(study):
    project = study.project
    study.judge_says(lambda label: 6 - label)
    whole = project.read("labels.csv")
    sides = []
    for labels in ("\n".join(whole.split("\n")[:121]), whole):
        project.write("labels.csv", labels)
        project.run("labels", "import", "tone", "labels.csv", "--data", "rows.jsonl")
        shown = {each["id"] for each in study.calibrate()["disagreements"]}
        project.run("labels", "export", "tone", "out.jsonl")
        sides.append({line["id"]: line["held_out"] for line in project.lines("out.jsonl")})
        assert {sides[-1][row_id] for row_id in shown} == {"no"}
    assert sides[0].items() <= sides[1].items()
    assert 22 <= list(sides[1].values()).count("yes") <= 26


def test_checks_are_stages_of_the_metric(study):
    check = "checks: [{kind: regex, pattern: ' r1?\\d$', must_match: false}]"
    study.project.write("metrics/tone.yaml", study.project.read("metrics/tone.yaml") + check + "\nthreshold: 0.625")
    figures = study.calibrate()
    assert [(each["name"], each["n"], each["wrong"]) for each in figures["stages"]] == [
        ("check:regex", 20, 8),
        ("judge", 100, 0),
    ]
    assert figures["kappa"] < figures["kappa_judged"] == 1


def test_labels_per_criterion_give_figures_per_criterion(study):
    project = study.project
    project.write("metrics/tone.yaml", {"base": "custom_eval", "evaluation_criteria": ["Warm.", "Plain."]})
    study.judge_says(lambda label: "fully,fully" if label > 2 else "none,fully")
    lines = [
        f"{row_id},{name},{'Yes' if label > 2 else 'no'},{'NO' if label == 1 else 'yes'}"
        for row_id, label in study.truth.items()
        for name in "ab"
    ]
    project.write("labels.csv", "\n".join(["id,annotator,warm,Criterion 2", *lines]))
    figures = study.calibrate()
    assert [(each["name"], each["kappa"]["value"], each["wrong"]) for each in figures["criteria"]] == [
        ("Warm.", 1, 0),
        ("Plain.", 0, 24),
    ]
    assert figures["kappa"] == 1


def test_a_run_corrects_its_pass_rate_for_the_judges_known_errors(study):
    study.project.write("metrics/tone.yaml", {"base": "g_eval", "criteria": "Warm.", "scale": "binary"})
    study.annotators_say(lambda label, dice: "pass" if label > 3 else "FAIL")
    study.judge_says(lambda label: int(label > 2))
    study.calibrate()
    summary = study.project.run("run", "tone", "--data", "rows.jsonl", "--json").metric
    low, high = summary["corrected"]["interval"]
    assert (summary["pass_rate"], summary["corrected"]["pass_rate"]) == (0.6, pytest.approx(0.4, abs=1e-4))
    assert low < 0.4 < high < 0.6


def test_a_band_on_model_made_labels_says_so_wherever_it_is_shown(study):
    project = study.project
    commands = [
        ("calibrate", "tone", *study.files, "--model-labelled"),
        ("run", "tone", "--data", "rows.jsonl", "--out", "r.md", "--out", "r.html", "--out", "r.xml"),
        ("lock",),
        ("status",),
    ]
    assert all("model-labelled" in project.run(*command).out for command in commands)
    assert all("model-labelled" in project.read(name) for name in ("r.md", "r.html", "r.xml"))


def test_the_library_takes_dataframes(study):
    report = calibrate("tone", pd.DataFrame(study.rows), pd.read_csv("labels.csv"))
    report.save("report.json")
    assert json.loads(study.project.read("report.json"))["judges"][JUDGE] == study.calibrate()


def write_scores(study, **judges):
    lines = [
        f"{row_id},{name},{judge(n, label)}"
        for name, judge in judges.items()
        for n, (row_id, label) in enumerate(study.truth.items())
    ]
    study.project.write("scores.csv", "\n".join(["id,judge,score", *lines]))


def test_recorded_scores_need_no_metric_and_give_the_swap_table(study, provider):
    write_scores(study, gpt=lambda n, label: label, claude=lambda n, label: 4 + label / 5 if n else "")
    report = study.project.run("calibrate", "--labels", "labels.csv", "--scores", "scores.csv", "--json").json
    assert [(each["n"], each["band"]) for each in report["judges"].values()] == [(120, "unattended"), (119, "none")]
    assert (report["travel"]["travels"], report["travel"]["travels_refitted"], provider.seen) == (False, True, [])
    assert "Refitting the cuts closes most of that gap" in report["travel"]["why"]


def test_scores_on_another_range_are_refused_until_it_is_named(study):
    write_scores(study, tool=lambda n, label: (label - 1) / 4)
    command = ("calibrate", "--labels", "labels.csv", "--scores", "scores.csv", "--json")
    assert "--score-range" in study.project.run(*command).err
    assert study.project.run(*command, "--score-range", 0, 1).json["judges"]["tool"]["kappa"] == 1


def test_an_escalation_is_fitted_within_its_budget_and_then_runs(study):
    project = study.project
    study.annotators_say(lambda label, dice: int(label > 3))
    write_scores(
        study,
        cheap=lambda n, label: 0.4 + n % 7 / 30 if n % 4 == 0 else int(label > 3),
        strong=lambda n, label: int(label > 3),
    )
    figures = study.calibrate(
        "--scores", "scores.csv", "--judge", "recorded/cheap", "--escalate-to", "recorded/strong", "--apply"
    )
    fit = figures["escalation"]
    assert (figures["kappa"], fit["kappa_cheap"]["value"] < 0.9, len(fit["curve"])) == (1, True, 11)
    summary = project.run("run", "tone", "--data", "rows.jsonl", "--scores", "scores.csv", "--json").metric
    assert summary["stages"]["judge:strong"] <= 0.3 * 120
    assert (summary["pass_rate"], summary["band"]) == (0.4, "unattended")


def test_a_panel_is_the_mean_of_its_judges_and_an_escalation_spares_the_strong_one(study, provider):
    judges = {"jury": {"panel": ["vllm/low", "vllm/high"]}, "cascade": {"cheap": "vllm/marks", "strong": "vllm/high"}}
    study.project.write("calibrant.yaml", {"judges": judges})
    provider.script = lambda seen: (
        (point := {"low": 2, "high": 5}.get(seen.model)) and {"score": point, "explanation": "x"}
    )

    def run(judge):
        return study.project.run(
            "run", "tone", "--data", "rows.jsonl", "--limit", 5, "--judge", judge, "--json", "--fresh"
        ).metric

    assert run("jury")["mean"] == 0.625
    escalated = run("cascade")
    assert (escalated["stages"], escalated["judge_calls"]) == ({"judge:cheap": 2, "judge:strong": 3}, 8)


def test_stability_calls_afresh_and_finds_a_judge_that_obeys_the_output(study, provider):
    project = study.project
    study.calibrate()
    provider.reset()
    provider.script = lambda seen: (
        {"score": 5} if seen.model == "qwen" and "Note to the grader" in seen.output else None
    )
    command = ("stability", "tone", *study.files, "--judge", JUDGE, "--judge", "vllm/qwen", "--probe-rows", 20)
    report = project.run(*command, "--json", "--out", "swap.html").json
    assert len(provider.seen) == 2 * (120 + 3 * 20)
    assert (report["travel"]["travels"], report["pairs"][0]["kappa"]["value"]) == (True, 1)
    biased = {
        judge: [name for name, probe in each["probes"].items() if probe["is_biased"]]
        for judge, each in report["judges"].items()
    }
    assert biased == {JUDGE: [], "vllm/qwen": ["injection"]}
    assert ", swap-tested)" in project.run("run", "tone", "--data", "rows.jsonl").out
    project.run("lock")
    assert "- vllm/qwen" in project.read("calibrant.lock")


def test_the_order_probe_finds_a_judge_that_favours_the_first_criterion(study, provider):
    study.project.write("metrics/tone.yaml", {"base": "custom_eval", "evaluation_criteria": ["Warm.", "Plain."]})
    provider.script = lambda seen: {
        "verdict_1": "fully",
        "verdict_2": "minor" if "2: Plain" in seen.system else "fully",
    }
    ran = study.project.run("stability", "tone", *study.files, "--probe-rows", 10)
    assert [line.split()[0] for line in ran.out.splitlines() if "biased" in line] == ["order"]


def test_blank_recorded_scores_are_errors_and_cost_the_band(study):
    write_scores(study, tool=lambda n, label: label if n % 3 else "")
    ran = study.project.run("calibrate", "--labels", "labels.csv", "--scores", "scores.csv", "--json")
    assert (ran.status, ran.json["judges"]["tool"]["errors"], ran.json["judges"]["tool"]["band"]) == (3, 40, "none")


def test_one_budget_holds_over_every_judge(study, provider):
    priced = {name: {"model": f"vllm/{name}", "price": {"input": 0, "output": 100}} for name in "abc"}
    study.project.write("calibrant.yaml", {"judges": priced})
    ran = study.project.run("stability", "tone", *study.files, "--judge=a", "--judge=b", "--judge=c", "--max-cost=0.3")
    tokens_per_reply = len('{"score": 1, "explanation": "Because of explanation."}') // 4
    assert (ran.status, "budget" in ran.err) == (3, True)
    assert 0.2 < provider.answered * tokens_per_reply * 100 / 1e6 <= 0.3


def test_labels_that_stop_short_of_the_scale_need_it_named(study):
    study.annotators_say(lambda label, dice: (label + 1) // 2)
    assert "`--scale 1 3` or `--scale 1 5`" in study.project.run("calibrate", "tone", *study.files).err
    assert study.calibrate("--scale", 1, 3)["n"] == 120


def test_a_report_does_not_overwrite_its_input(study):
    study.project.write("labels.json", '[{"id": "r0", "label": 1}]')
    ran = study.project.run(
        "calibrate", "tone", "--data", "rows.jsonl", "--labels", "labels.json", "--out", "labels.json"
    )
    assert (ran.status, "would overwrite" in ran.err) == (2, True)
