import random

import pytest

TONE = """
# Keep this comment.
name: Tone
base: g_eval
criteria: The reply is warm.
lint_ignore: [unanchored]
"""


class Study:
    """A metric, 120 rows whose true label is known, and two simulated annotators."""

    files = ("--data", "rows.jsonl", "--labels", "labels.csv")

    def __init__(self, project):
        self.project = project
        project.write("metrics/tone.yaml", TONE)
        self.truth = {f"r{n}": n % 5 + 1 for n in range(120)}
        self.judge_says(lambda label: f"{label}")
        self.annotators_say(lambda label, dice: label)

    def judge_says(self, mark):
        """The stand-in judge reads its answer from the mark in each output."""
        self.rows = [
            {
                "id": row_id,
                "input": f"Question {row_id}",
                "actual_output": f"[[{mark(label)}]] {row_id}",
                "topic": "rare" if label == 1 else "common",
            }
            for row_id, label in self.truth.items()
        ]
        self.project.write("rows.jsonl", self.rows)

    def annotators_say(self, label_for):
        dice = random.Random(0)
        lines = [
            f"{row_id},{name},{label_for(label, dice)}" for row_id, label in self.truth.items() for name in ("a1", "a2")
        ]
        self.project.write("labels.csv", "\n".join(["id,annotator,label", *lines]))

    def calibrate(self, *more):
        ran = self.project.run("calibrate", "tone", *self.files, "--json", *more)
        [judge] = ran.json["judges"].values()
        return judge


@pytest.fixture
def study(project):
    return Study(project)
