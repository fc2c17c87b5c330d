"""A metric that asks how much of something bad there is."""

import pytest

import calibrant
from calibrant import CalibrantError, GEval

DISMISSIVE = GEval(name="Dismissive", criteria="How dismissive is the response?", higher_is="worse")
ROWS = [
    {"id": n, "input": f"Q{n}", "actual_output": f"[[{n % 5 + 1}]] {n}", "a": n % 5 + 1, "b": n % 5 + 1}
    for n in range(100)
]


def test_the_judge_rates_as_written_and_a_high_score_is_still_good(project, provider):
    results = calibrant.evaluate(DISMISSIVE, ROWS[:5]).results
    assert [each.score for each in results] == [1, 0.75, 0.5, 0.25, 0]
    assert "1 (not at all) to 5 (extremely)" in provider.seen[0].system
    assert results[0].contract != calibrant.score(GEval(criteria=DISMISSIVE.criteria), ROWS[0]).contract


def test_people_label_as_written_and_see_their_own_numbers(project):
    project.write("metrics/dismissive.yaml", DISMISSIVE.written())
    project.write("labels.jsonl", [row | {"a": 5, "b": 5} if row["id"] % 10 == 0 else row for row in ROWS])
    assert calibrant.calibrate(DISMISSIVE, labels=ROWS).judges[0].figures.kappa.value == 1
    project.run("labels", "import", "dismissive", "labels.jsonl")
    calibrant.calibrate("dismissive")
    assert {(each.human, each.judge) for each in calibrant.disagreements("dismissive", kind="lenient")} == {(5, 1)}
    assert not calibrant.disagreements("dismissive", kind="harsh")
    predicted = calibrant.align("dismissive", ROWS, steps=["cuts"], predict=True).predictions
    assert [predicted[str(n)] for n in range(1, 5)] == [2, 3, 4, 5]


def test_labels_that_could_run_either_way_are_refused(project):
    with pytest.raises(CalibrantError, match="needs labels from 1"):
        calibrant.calibrate(DISMISSIVE, labels=[row | {"a": "yes", "b": "no"} for row in ROWS])
    with pytest.raises(ValueError, match="needs the scale 1-5"):
        GEval(criteria="Is it rude?", scale="binary", higher_is="worse")
