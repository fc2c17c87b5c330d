import json
import shutil
from pathlib import Path

import pytest

from calibrant import CustomEval, GEval
from calibrant.project.workspace import Workspace
from calibrant.runs.contracts import current_contract
from support.provider import refused

RUN = ("run", "p", "--locked", "--json")


@pytest.fixture
def pinned(study, provider):
    project = study.project
    project.write("metrics/tone.yaml", project.read("metrics/tone.yaml") + "threshold: 0.625\n")
    project.write(
        "plans/p.yaml", {"data": "rows.jsonl", "metrics": ["tone"], "gate": {"min_pass_rate": 0.4, "require": "ci"}}
    )
    study.calibrate()
    assert project.run("lock").status == 0
    provider.reset()
    return project


def test_a_locked_run_makes_one_fresh_call_even_when_all_is_cached(pinned, provider):
    for expected in (1, 2):
        assert (pinned.run(*RUN).status, len(provider.seen)) == (0, expected)


def test_the_lock_alone_carries_the_band_and_the_correction(pinned):
    shutil.rmtree(pinned.root / ".calibrant")
    ran = pinned.run(*RUN)
    assert (ran.status, ran.metric["band"], ran.metric["corrected"]["pass_rate"]) == (
        0,
        "unattended",
        pytest.approx(0.4),
    )
    before = pinned.read("calibrant.lock")
    pinned.run("lock")
    assert pinned.read("calibrant.lock") == before


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (("--set", "criteria=Kind."), "the rubric changed"),
        (("--set", "threshold=0.7"), "threshold was 0.625 and is 0.7"),
        (("--set", "checks=[{kind: non_empty}]"), "the checks changed"),
        (("--set", "method=sample"), "method was logprobs and is sample"),
        (("--judge", "vllm/qwen"), "the judge was openai/gpt-6-luna and is vllm/qwen"),
    ],
)
def test_a_difference_is_named_before_anything_is_spent(pinned, provider, change, named):
    ran = pinned.run(*RUN, *change)
    assert (ran.status, named in ran.err, provider.seen) == (2, True, [])
    assert pinned.run("run", "p", "--limit", 5, "--min-pass-rate", 0, *change).status == 1


def test_another_served_model_fails_the_run_and_cannot_be_locked_on_old_evidence(pinned, provider, study):
    provider.served = "gpt-6-luna-next"
    ran = pinned.run(*RUN)
    assert (ran.status, len(provider.seen), "now serves 'gpt-6-luna-next'" in ran.err) == (3, 1, True)
    assert "--fresh" in pinned.run("lock").err
    study.calibrate("--fresh")
    assert (pinned.run("lock").status, pinned.run(*RUN).status) == (0, 0)


def test_a_band_does_not_pass_to_another_served_model_in_an_unlocked_run(pinned, provider):
    provider.served = "gpt-6-luna-next"
    for fresh in (["--fresh"], []):
        ran = pinned.run("run", "p", "--json", *fresh)
        assert (ran.status, ran.metric["band"], ran.metric["corrected"]) == (1, "none", None)


def test_a_locked_run_never_adapts(pinned, provider):
    provider.script = lambda seen: refused("logprobs", "Not supported.") if "logprobs" in seen.body else None
    ran = pinned.run(*RUN)
    assert (ran.status, "never adapts" in ran.err, len(provider.seen)) == (3, True, 1)


def test_adapted_settings_are_pinned(pinned, provider):
    judge = ("--judge", "azure/always-reasons")
    pinned.run("lock", "tone", *judge)
    shutil.rmtree(pinned.root / ".calibrant")
    provider.reset()
    assert pinned.run(*RUN, *judge, "--limit", 1).metric["errors"] == 0
    assert len(provider.seen) == provider.answered
    assert pinned.run(*RUN, "--limit", 1).metric["band"] == "unattended"


def test_status_says_what_is_stale(pinned, provider):
    assert "unattended (kappa 1.00, not swap-tested), locked" in pinned.run("status").out
    pinned.write("metrics/tone.yaml", pinned.read("metrics/tone.yaml").replace("warm", "kind"))
    shown = pinned.run("status").out
    assert all(text in shown for text in ("uncalibrated", "The lock is stale: the rubric changed", "another contract"))
    assert provider.seen == []


def test_a_lock_from_a_newer_release_is_refused(pinned):
    pinned.write("calibrant.lock", pinned.read("calibrant.lock").replace("format: 2", "format: 99\nnew: key"))
    assert "newer Calibrant" in pinned.run(*RUN).err


def test_no_contract_changes_unannounced(folder):
    """A new prompt invalidates every user's lock. If you mean it, update contracts.json and say so in CHANGELOG.md."""
    criterion = {
        "text": "Names {{order_id}}.",
        "when": "asked",
        "anchors": {"fully": "a"},
        "examples": {"pass": "b", "fail": "c"},
    }
    two, four = ["input", "actual_output"], ["input", "actual_output", "expected_output", "retrieval_context"]
    metrics = {
        "g_eval": GEval(criteria="Warm.", anchors={1: "cold"}, examples={"pass": "a", "fail": "b"}, sees=four),
        "g_eval binary": GEval(evaluation_steps=["Look."], scale="binary", method="sample", sees=four, findings=False),
        "verdict": CustomEval(evaluation_criteria=[criterion, {"text": "Polite.", "scale": "binary"}], sees=two),
        "direct": CustomEval(
            evaluation_criteria=["Polite."], strategy="direct", n_runs=3, checks=[{"kind": "non_empty"}], sees=two
        ),
    }
    judges = [
        "openai/gpt-6-luna",
        "openai/gpt-6.3-astra",
        "anthropic/claude-haiku-5-5",
        "gemini/gemini-3.8-flash",
        "local",
    ]
    workspace = Workspace(folder.root)
    contracts = {
        f"{name} on {judge}": current_contract(workspace, workspace.bind(metric, chosen=judge)).id
        for name, metric in metrics.items()
        for judge in judges
    }
    folder.write("contracts.json", json.dumps(contracts, indent=2) + "\n")
    assert contracts == json.loads(Path(__file__).with_name("contracts.json").read_text()), (
        f"See {folder.root}/contracts.json"
    )


def test_the_held_out_rows_and_the_count_of_tries_survive_a_fresh_clone(study):
    project = study.project

    def locked_evidence():
        study.calibrate()
        project.run("lock")
        return project.run("status", "--json").json["metrics"][0]["evidence"]

    whole = project.read("labels.csv")
    project.write("labels.csv", "\n".join(whole.split("\n")[:121]))
    before = locked_evidence()
    shutil.rmtree(project.root / ".calibrant")
    project.write("labels.csv", whole)
    project.write("metrics/tone.yaml", project.read("metrics/tone.yaml") + "threshold: 0.6\n")
    after = locked_evidence()
    assert after["holdout_tries"] == 2
    for side in ("held_out_groups", "development_groups"):
        assert set(before[side].split()) < set(after[side].split())
