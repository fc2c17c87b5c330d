"""Random histories of a workspace, beside a model of what has been earned."""

import html
import os
import shutil
import time
from dataclasses import dataclass

import time_machine
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from junitparser import JUnitXml

from support.project import JUDGE, Project

LABELLED, ROWS = 60, 8
BAND_LASTS_DAYS = 91 + 7
HEADLINES = {"met": "gate met", "missed": "gate not met", "undecided": "gate undecided"}


@dataclass(frozen=True)
class Reply:
    served: str
    is_right: bool
    day: int


@dataclass(frozen=True)
class Earned:
    """A calibration in which every reply agreed with the labels."""

    rubric: int
    served: str
    are_labels_true: bool
    day: int


class History(RuleBasedStateMachine):
    """The judge is either always right or passes everything. The model is told only what the two servers saw."""

    def __init__(self, root, provider, bot, clock, verdicts):
        super().__init__()
        self.project, self.provider, self.bot, self.clock, self.verdicts = Project(root), provider, bot, clock, verdicts
        self.day, self.rubric, self.is_right, self.are_labels_true, self.app = 0, 0, True, True, "Fine"
        self.replies, self.earned, self.stopped = {}, [], None
        provider.reset()
        provider.served, provider.script = "gpt-a", self.judge
        bot.answer = lambda message: f"{self.app} {message}"
        self.project.write("calibrant.yaml", {"judge": JUDGE, "connectors": {"bot": bot.connector()}})
        self.project.write("rows.jsonl", [{"id": f"q{n}", "input": f"q{n}"} for n in range(ROWS)])
        self.project.write(
            "plans/p.yaml", {"data": "rows.jsonl", "connector": "bot", "metrics": ["m"], "gate": {"require": "ci"}}
        )
        self.edit_the_rubric(0)
        self.label(are_true=True, how="--replace")
        self.calibrate(fresh=False)

    def judge(self, seen):
        self.replies[self.rubric, seen.output] = Reply(self.provider.served, self.is_right, self.day)
        return None if self.is_right else {"explanation_1": "Fine.", "verdict_1": "fully"}

    @rule(rubric=st.integers(0, 1))
    def edit_the_rubric(self, rubric):
        self.rubric, self.stopped = rubric, None
        self.project.write(
            "metrics/m.yaml", {"name": "M", "base": "custom_eval", "evaluation_criteria": [f"Polite {rubric}."]}
        )

    @rule(served=st.sampled_from(["gpt-a", "gpt-b"]), is_right=st.booleans())
    def change_the_judge(self, served, is_right):
        self.provider.served, self.is_right = served, is_right

    @rule(app=st.sampled_from(["Fine", "Good", "BAD"]))
    def change_the_application(self, app):
        self.app = app

    @rule(are_true=st.booleans(), how=st.sampled_from(["--replace", "--new-round"]))
    def label(self, are_true, how):
        self.are_labels_true = are_true
        lines = [
            {"id": n, "input": "Q", "actual_output": text, "annotator": name, "label": ("BAD" not in text) == are_true}
            for n, text in enumerate(self.labelled_texts)
            for name in "ab"
        ]
        self.project.write("l.jsonl", lines)
        assert self.project.run("labels", "import", "m", "l.jsonl", how).status == 0

    @property
    def labelled_texts(self):
        return [f"{'BAD' if n % 2 else 'Yes'} {n}" for n in range(LABELLED)]

    @rule(days=st.sampled_from([1, 60, 100]))
    def let_time_pass(self, days):
        self.day += days
        self.clock.shift(days * 86_400)

    @rule(days=st.sampled_from([0, 30]))
    def prune(self, days):
        assert self.project.run("prune", "--older-than", days).status == 0
        self.stopped = None

    @rule()
    def lock(self):
        self.project.run("lock")

    @rule()
    def clone_afresh(self):
        self.project.run("lock")
        shutil.rmtree(self.project.root / ".calibrant")
        self.stopped = None
        self.label(self.are_labels_true, "--replace")

    @rule(fresh=st.booleans())
    def calibrate(self, fresh):
        [figures] = self.project.run("calibrate", "m", "--json", *["--fresh"] * fresh).json["judges"].values()
        used = [self.replies[self.rubric, text] for text in self.labelled_texts]
        served, day = {reply.served for reply in used}, min(reply.day for reply in used)
        is_earned = self.are_labels_true and len(served) == 1 and all(reply.is_right for reply in used)
        is_earned &= self.day - day < BAND_LASTS_DAYS
        assert is_earned or figures["band"] == "none"
        self.earned = [each for each in self.earned if each.rubric != self.rubric]
        self.earned += [Earned(self.rubric, served.pop(), True, day)] * is_earned

    def has_a_band(self, served=()):
        return any(
            (each.rubric, each.are_labels_true) == (self.rubric, self.are_labels_true)
            and self.day - each.day < BAND_LASTS_DAYS
            and set(served) <= {each.served}
            for each in self.earned
        )

    @invariant()
    def status_shows_no_unearned_band(self):
        [status] = self.project.run("status", "--json").json["metrics"]
        assert self.has_a_band() or (status["evidence"] or {"band": "none"})["band"] == "none"

    @rule()
    def stop_a_run(self):
        self.project.run("run", "p", "--fresh", "--max-cost", 0.0003, "--concurrency", 1)
        self.stopped = self.project.run("runs", "--json").json[0]["run"]
        assert self.check_reports(self.project.run("show", "--json").json) == "undecided"

    @precondition(lambda self: self.stopped)
    @rule()
    def resume(self):
        report = self.project.run("run", "--resume", self.stopped, "--json").json
        self.stopped = None
        assert "resumed" in [caveat["code"] for caveat in report["caveats"]]
        self.check_reports(report)

    @rule(options=st.sampled_from([(), (), ("--fresh",), ("--locked",)]))
    def run(self, options):
        self.bot.requests.clear()
        ran = self.project.run("run", "p", "--json", *options)
        if ran.status == 2:
            return
        verdict = self.check_reports(ran.json)
        assert ran.status == {"met": 0, "missed": 1, "undecided": 3}[verdict]
        if verdict == "met":
            used = [self.replies[self.rubric, f"{self.app} q{n}"] for n in range(ROWS)]
            assert len(self.bot.requests) == ROWS
            assert self.has_a_band({reply.served for reply in used})
            assert self.app != "BAD" or not any(reply.is_right for reply in used)

    def check_reports(self, report):
        verdict, counts, project = report["verdict"], report["metrics"]["M"], self.project
        self.verdicts.append(verdict)
        assert verdict != "met" or self.has_a_band(counts["served_models"])
        shown = project.run(
            "show", report["run"], "--limit=0", "--out=r.md", "--out=r.xml", "--out=r.html", "--out=r.jsonl"
        ).out
        texts = [shown, project.read("r.md").replace("\\", ""), project.read("r.html"), project.read("r.xml")]
        terminal, markdown, page, junit = (" ".join(html.unescape(text).lower().split()) for text in texts)
        assert all(HEADLINES[verdict] in text for text in (terminal, markdown, page))
        assert f'name="verdict" value="{verdict}"' in junit
        for caveat in report["caveats"]:
            assert all(" ".join(caveat["text"].lower().split()) in text for text in (terminal, markdown, page, junit))
        passed, failed, errors = counts["passed"], counts["failed"], counts["errors"]
        assert f"{passed} passed, {failed} failed, {errors} error" in terminal
        assert f"| {passed} | {failed} | {errors} | 0 |" in markdown
        suite = next(iter(xml := JUnitXml.fromfile(project.root / "r.xml")))
        assert (suite.tests - suite.failures - suite.errors, suite.failures, suite.errors) == (passed, failed, errors)
        assert (verdict == "met") == (xml.failures + xml.errors == 0)
        assert [line["status"] for line in project.lines("r.jsonl")].count("pass") == passed
        return verdict


def test_no_history_gives_a_pass_or_a_band_that_was_not_earned(tmp_path_factory, provider, bot):
    verdicts = []
    with time_machine.travel(time.time()) as clock:
        run_state_machine_as_test(
            lambda: History(tmp_path_factory.mktemp("history"), provider, bot, clock, verdicts),
            settings=settings(
                max_examples=int(os.environ.get("HISTORIES", 10)), stateful_step_count=20, phases=[Phase.generate]
            ),
        )
    assert set(verdicts) == set(HEADLINES), "The histories must reach every verdict."
