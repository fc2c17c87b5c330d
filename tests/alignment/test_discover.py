import io

import pytest

import calibrant
from calibrant import Metric
from support.provider import Says
from support.reviewing import noted_rows, script


@pytest.fixture
def noted(project, provider):
    project.write("data/rows.jsonl", noted_rows())
    provider.script = script
    return project


def test_notes_become_counted_modes_with_drafts_whose_known_rows_hold(noted):
    found = noted.run("discover", "--data", "data/rows.jsonl", "--json").json
    assert [(each["name"], each["count"]) for each in found["modes"]] == [("Offers vouchers", 20), ("Rude", 10)]
    assert (found["failures"], found["ungrouped"], found["model_labelled"]) == (31, 1, False)
    draft = Metric.load("metrics/offers-vouchers.yaml")
    assert [(row.expect, "voucher" in row.actual_output) for row in draft.tests] == [("fail", True)] * 3 + [
        ("pass", False)
    ] * 3
    assert noted.run("test", "offers-vouchers").status == 0

    noted.write("metrics/rude.yaml", noted.read("metrics/rude.yaml").replace("polite", "kind"))
    assert "metrics/rude-2.yaml" in noted.run("discover", "--data", "data/rows.jsonl").out
    assert sorted(path.stem for path in (noted.root / "metrics").iterdir()) == ["offers-vouchers", "rude", "rude-2"]


def test_a_corpus_is_stratified_by_failure_mode(noted):
    sample = ("labels", "sample", "toxicity", "--data", "data/rows.jsonl", "--by", "failure_mode", "--size", 50)
    assert "calibrant discover" in noted.run(*sample).err
    noted.run("discover", "--data", "data/rows.jsonl")
    lines = [line.split() for line in noted.run(*sample).out.splitlines()[1:4]]
    assert lines == [["Offers", "vouchers", "20", "1"], ["Rude", "10", "1"], ["other", "20", "3.5"]]


def test_without_notes_the_judge_critiques_and_says_so(noted):
    found = calibrant.discover([{name: row[name] for name in ("input", "actual_output")} for row in noted_rows()])
    assert [(each.name, each.count) for each in found.modes] == [("Offers vouchers", 20), ("Rude", 10)]
    assert (found.model_labelled, "model-labelled" in noted.read("metrics/rude.yaml")) == (True, True)


def test_a_run_is_reviewed_in_the_terminal_and_goes_on_where_it_stopped(noted, monkeypatch):
    noted.write("bare.jsonl", [{name: row[name] for name in ("id", "input", "actual_output")} for row in noted_rows()])
    noted.run("run", "toxicity", "--data", "bare.jsonl")
    for typed in ("b\nA voucher again.\ng\nk\nb\nRude.\nq\n", "g\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        ran = noted.run("review", "--run", "latest")
    assert (ran.out.split()[0], "1 good and 2 bad" in ran.out) == ("r2", True)
    noted.run("review", "--run", "latest", "--out", "reviews.csv")
    for rows in (("--run", "latest"), ("--data", "reviews.csv")):
        assert [each["row_ids"] for each in noted.run("discover", *rows, "--json").json["modes"]] == [["r0"], ["r1"]]


@pytest.mark.parametrize("reply", [Says("Sorry."), {"modes": [{"name": 3}]}, {"modes": []}])
def test_an_unreadable_writer_drafts_nothing(noted, provider, reply):
    provider.script = lambda seen: reply
    ran = noted.run("discover", "--data", "data/rows.jsonl")
    assert (ran.status, "could not group" in ran.err, (noted.root / "metrics").exists()) == (3, True, False)


@pytest.mark.parametrize(("good", "bad"), [(1, 0), (5, 2), ("Pass", "no")])
def test_a_note_on_a_good_row_is_no_failure(noted, good, bad):
    rows = [
        {"input": "?", "actual_output": str(n), "label": label, "note": "Rude?"} for n, label in enumerate([good, bad])
    ]
    assert [each.count for each in calibrant.discover(rows).modes] == [1]
