"""Training a head on a strong judge's verdicts, as the cheap stage of an escalation to that judge."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.alignment import outcome
from calibrant.alignment.heads import train_head
from calibrant.alignment.proposal import Proposal, with_cuts, with_judge
from calibrant.alignment.subject import Subject
from calibrant.calibration.columns import Judged
from calibrant.calibration.comparison import CalibrationSet
from calibrant.core.case import Case
from calibrant.core.corpus import Corpus
from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import EscalationSpec, JudgeSpec
from calibrant.core.labels import CorpusRow, Label
from calibrant.core.result import Result
from calibrant.metrics.metric import Metric
from calibrant.reports.alignment import StepReport, Teaching
from calibrant.runs.estimate import Estimate
from calibrant.stats.agreement import plain_kappa, weighted_kappa
from calibrant.stats.cuts import MIN_GAIN
from calibrant.stats.escalation import fit_escalation
from calibrant.stats.scale import Scale

MOST_ROWS = 2000
TEACHER = "model teacher"


def taught_set(rows: Sequence[CorpusRow], results: Sequence[Result], metric: Metric, scale: Scale) -> CalibrationSet:
    """The rows that the teacher scored, with its verdicts as their labels. None is held out."""
    labelled = {
        row.key: (row, scale.low + result.passed if scale.is_binary else scale.label(result.score, metric.cuts))
        for row, result in zip(rows, results, strict=True)
        if result.score is not None
    }
    kept = [row for row, _ in labelled.values()]
    corpus = Corpus(kept, [Label(key, TEACHER, str(label), by_model=True) for key, (_, label) in labelled.items()])
    return CalibrationSet(corpus, kept, corpus.votes(), {row.group: False for row in kept}, scale)


class Distillation:
    """People's labels play no part in the fitting. They only show whether the outcome is a loss."""

    def __init__(self, subject: Subject, teacher: JudgeSpec, budget: float, unlabelled: Sequence[Case]) -> None:
        workspace, written = subject.passes.workspace, subject.judge
        while isinstance(written, str) and written in workspace.settings.judges:
            written = workspace.settings.judges[written]
        cheap = written.cheap if isinstance(written, EscalationSpec) else subject.judge
        self._subject, self._teacher, self._budget = subject, teacher, budget
        self._cheap = cheap if cheap and subject.blank_head(workspace.resolve_judge(cheap)) else "local"
        if not (blank := subject.blank_head(workspace.resolve_judge(self._cheap))):
            raise UsageError("Only a G-Eval or Custom Eval metric can have a head.")
        if workspace.resolve_judge(teacher) == workspace.resolve_judge(self._cheap):
            raise UsageError("The teacher is the very judge that it would teach. Name a stronger one.")
        self._blank = blank | with_judge(self._cheap)
        self._by_teacher = subject.unlearned | with_judge(teacher)
        dataset = subject.dataset
        held = {row.case.mark for row in dataset.rows if dataset.held_out[row.group]}
        rows = {row.case.mark: row for row in (*map(CorpusRow, unlabelled), *dataset.rows)}
        free = [row for mark, row in rows.items() if mark not in held and not dataset.held_out.get(row.group)]
        self._rows = sorted(free, key=lambda row: digest(row.case.mark))[:MOST_ROWS]

    def check_ready(self) -> None:
        for each in (self._blank, self._by_teacher):
            self._subject.passes.runner(self._subject.changed(each), spends=True)

    async def estimate(self) -> list[Estimate]:
        subject = self._subject
        cases = [*(row.case for row in self._rows), *subject.some(subject.held_out)]
        return [
            replace(await subject.passes.estimate(subject.changed(each), cases), metric=name)
            for name, each in (("the teacher", self._by_teacher), ("head", self._blank))
        ]

    async def run(self, before: Judged) -> tuple[Proposal | None, dict[str, Any]]:
        subject = self._subject
        proposal, trained_on = await self._train()
        rows, corpus = before.scored & ~subject.tuned, before.corpus
        strong = await subject.judged(self._by_teacher, rows, "the teacher")
        after = await subject.judged(proposal, rows, "the escalation")
        rows = rows & strong.scored & after.scored
        outcome.require_enough(before, rows, "labelled rows that both judges scored")
        labels, development = outcome.labels_as_calibrated(before), rows & ~subject.held_out
        kappas = [plain_kappa(corpus.human[development], each.labels[development]) for each in (before, after)]
        # A metric that ran on the teacher gains by the saving alone.
        slack = MIN_GAIN * (subject.bound.judge == subject.changed(self._by_teacher).judge)
        kept = kappas[1] >= kappas[0] - slack
        escalated = np.array([each is not None and each.decided_by == "judge:strong" for each in after.results])
        teaching = Teaching(
            subject.passes.runner(subject.changed(self._by_teacher)).scorers[0].contract().judge,
            trained_on,
            float(escalated[rows].mean()),
            weighted_kappa(corpus.human[rows], strong.labels[rows], corpus.groups[rows]),
        )
        gain = outcome.compared(before, before.labels, after.labels, development)["gain"]
        step = StepReport("head", kept, gain, "As the cheap stage of an escalation.")
        outlook = (
            "" if kept else "The escalation does worse than the metric as it is. Give it more rows, or a larger share."
        )
        figures = outcome.compared(before, labels, after.labels if kept else labels, rows)
        return proposal if kept else None, figures | {"steps": (step,), "teaching": teaching, "outlook": outlook}

    async def _train(self) -> tuple[Proposal, int]:
        subject, scale = self._subject, self._subject.dataset.scale
        teacher = subject.changed(self._by_teacher)
        verdicts = await subject.passes.score(teacher, [row.case for row in self._rows], "the teacher")
        pupil = replace(subject, dataset=taught_set(self._rows, verdicts, teacher.metric, scale))
        everything = np.ones(len(pupil.cases), dtype=bool)
        states = await pupil.judged(self._blank, everything, "head")
        learner = states.head_learner()
        outcome.require_enough(states, learner.has_features, "rows that reach the teacher")
        head = await asyncio.to_thread(
            train_head, subject.passes, subject.changed(self._blank), learner, pupil.cases, everything
        )
        proposal = self._blank | Proposal(head=head) | with_cuts(scale)
        cheap = await pupil.judged(proposal, everything, "the trained head")
        strong = [(label - scale.low) / (scale.high - scale.low) for label in cheap.corpus.human.tolist()]
        if bounds := fit_escalation(cheap.rows, strong, scale, self._budget).chosen.bounds:
            proposal |= with_judge(
                EscalationSpec(cheap=self._cheap, strong=self._teacher, low=bounds[0], high=bounds[1])
            )
        return proposal, int(learner.has_features.sum())
