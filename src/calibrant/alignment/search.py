"""Trying the steps from the cheapest up, and keeping what cross-validation favours."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from calibrant.alignment import guidance, outcome
from calibrant.alignment.heads import train_head
from calibrant.alignment.proposal import Proposal, with_cuts, with_weights
from calibrant.alignment.subject import Subject
from calibrant.calibration.columns import Judged
from calibrant.core.case import Case
from calibrant.core.errors import RowError, RunStoppedError, UsageError, remedy
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import JudgeSpec, PanelSpec
from calibrant.metrics.alignable import Alignable
from calibrant.metrics.grade import PlannedRequest
from calibrant.reports.alignment import STEPS
from calibrant.runs.estimate import Estimate, estimate_requests
from calibrant.runs.passes import live_models
from calibrant.stats.bands import MAX_ERROR_SHARE
from calibrant.stats.learners import CutsLearner, Learner, Unfitted
from calibrant.stats.resampling import Ints, Mask
from calibrant.stats.selection import Candidate, Selection

_TEACHING_SHARE = 1 / 3
_MOST_TEACHING_ROWS = 60
_FEWEST_MEASURING_ROWS = 20


@dataclass(frozen=True)
class _Attempt:
    prompt: Proposal
    """Its change to what the judge is told."""
    fit: Callable[[], Proposal]
    """The whole change, fitted on all the development rows that can measure it."""


class Search:
    def __init__(self, subject: Subject, steps: Sequence[str], writer: JudgeSpec | None) -> None:
        self._subject, self._passes, self._writer = subject, subject.passes, writer
        self._scale, self._metric = subject.dataset.scale, subject.bound.metric
        self._attempts: dict[Candidate, _Attempt] = {}
        self._selections: dict[int, Selection] = {}
        self._remarks = {step: why for step in STEPS if (why := self._obstacle(step, steps))}
        self._steps = [step for step in STEPS if step not in self._remarks]

    async def run(self, before: Judged) -> tuple[Proposal | None, dict[str, Any]]:
        """What to change, if anything, and the report's figures."""
        subject = self._subject
        self._before, usable = before, before.scored & ~subject.tuned
        self._development = usable & ~subject.held_out
        for step in (each for each in self._steps if each in ("cuts", "weights", "head")):
            await self._try((step,), Proposal(), step)
        if "examples" in self._steps:
            await self._try_examples()
        if "rubric" in self._steps:
            await self._try_guidelines()
        selection = self._selection
        self._passes.stages("cross-validation", 1)
        # The arithmetic runs in a thread, so that a worker's other tasks and its heartbeat go on.
        proposal = await asyncio.to_thread(lambda: selection.kept and self._attempts[selection.kept].fit()) or None
        after = await subject.judged(proposal, usable & subject.held_out, "the held-out rows") if proposal else before
        figures = await asyncio.to_thread(outcome.selected, before, selection, usable, after.labels, after.scored)
        return proposal, figures | {"steps": outcome.step_reports(selection, self._remarks)}

    async def estimate(self) -> list[Estimate]:
        """Of the steps, with guidance of a likely length in place of what they will find."""
        subject, metric = self._subject, self._metric
        development, estimates = subject.some(~subject.held_out), []
        if "head" in self._steps and (blank := subject.blank_head(subject.bound.judge)):
            estimates.append(replace(await self._passes.estimate(subject.changed(blank), subject.cases), metric="head"))
        if not isinstance(metric, Alignable):
            return estimates
        rows = [
            guidance.TeachingRow(case, self._scale.low, self._scale.high, "") for case in subject.some(self._teaching)
        ]
        likely = {
            "examples": (
                guidance.EXAMPLE_SETS,
                self._with_examples(next(guidance.example_sets(rows, metric, self._scale), [])),
            ),
            "rubric": (guidance.WRITING_ROUNDS, Proposal({"guidelines": ["A rule of a likely length. " * 5] * 4})),
        }
        for step, (passes, prompt) in likely.items():
            if step in self._steps:
                one = await self._passes.estimate(subject.changed(subject.unlearned | prompt), development)
                estimates += [replace(one, metric=f"{step} {number + 1}") for number in range(passes)]
        if "rubric" in self._steps and (request := guidance.writing_request(rows, metric, self._scale)):
            writer = self._passes.writer(self._writer or subject.bound.judge, spends=False)
            estimates.append(estimate_requests("writing", [PlannedRequest(writer, request)] * guidance.WRITING_ROUNDS))
        if {"examples", "rubric"} & {*self._steps}:
            prompt = subject.unlearned | likely["examples"][1]
            one = await self._passes.estimate(subject.changed(prompt), subject.some(subject.held_out))
            estimates.append(replace(one, metric="the held-out rows"))
        return estimates

    def check_ready(self) -> None:
        if not self._steps:
            reasons = (f"{step}: {why}" for step, why in self._remarks.items() if why != _NOT_ASKED)
            raise UsageError("No step can be tried.", *reasons)
        if "rubric" in self._steps:
            self._passes.writer(self._writer or self._subject.bound.judge)

    def _obstacle(self, step: str, wanted: Sequence[str]) -> str:
        subject, metric, judge = self._subject, self._metric, self._subject.bound.judge
        if step not in wanted:
            return _NOT_ASKED
        if step == "cuts" and not metric.compares:
            return "The score is already fitted to the labels' scale." if subject.unlearned.changes else ""
        if not isinstance(metric, Alignable):
            return "This kind of metric has no such step."
        if step == "weights":
            members = len(judge.panel) if isinstance(judge, PanelSpec) else 0
            return "" if len(metric.floors) > 1 or members else "It needs several criteria, or a panel."
        if step == "head":
            return "" if subject.blank_head(judge) else "It needs the local judge."
        if not live_models(judge):
            return "Recorded scores cannot be asked again."
        if (~subject.held_out & ~self._teaching).sum() < _FEWEST_MEASURING_ROWS:
            return "Too few labelled rows would be left to measure it."
        return ""

    @cached_property
    def _teaching(self) -> Mask:
        """Whole groups, picked without a look at the judge: leaving out only its mistakes would flatter it."""
        subject = self._subject
        groups = np.array([row.group for row in subject.dataset.rows])
        teaching = subject.tuned & ~subject.held_out
        wanted = min(_MOST_TEACHING_ROWS, _TEACHING_SHARE * (~subject.held_out).sum())
        for group in sorted(set(groups[~subject.held_out].tolist()), key=lambda group: digest(["teaching", group])):
            if teaching.sum() >= wanted:
                break
            teaching = teaching | (groups == group)
        return teaching

    @property
    def _selection(self) -> Selection:
        if (size := len(self._attempts)) not in self._selections:
            corpus, steps = self._before.corpus, len(self._steps)
            self._selections[size] = Selection(
                [*self._attempts], self._before.labels, corpus.human, corpus.groups, self._development, steps
            )
        return self._selections[size]

    async def _best(self) -> Candidate | None:
        return await asyncio.to_thread(lambda: self._selection.best)

    async def _try(self, steps: tuple[str, ...], prompt: Proposal, fitting: str | None) -> None:
        """Add a candidate: the judge under that prompt, with one of the fitted steps or none."""
        subject, is_guided = self._subject, bool(prompt.changes)
        starts = {"weights": subject.ready_to_learn, "head": subject.blank_head(subject.bound.judge)}
        start = (starts.get(fitting or "") or subject.unlearned) | prompt
        asked = self._development | (self._teaching & is_guided)
        judged = (
            await subject.judged(start, asked, " with ".join(steps)) if start.changes or start.head else self._before
        )
        rows = self._development & ~(self._teaching & is_guided)
        if (errors := (rows & ~judged.scored).sum()) > MAX_ERROR_SHARE * rows.sum():
            self._remarks[steps[0]] = f"The judge could not score {errors:,} rows of one attempt."
            return
        rows = rows & judged.scored
        learner, fit = self._fitting(fitting, start, judged, rows)
        self._attempts[Candidate(steps, learner, rows, is_guided)] = _Attempt(prompt, lambda: start | fit())

    def _fitting(
        self, step: str | None, start: Proposal, judged: Judged, rows: Mask
    ) -> tuple[Learner, Callable[[], Proposal]]:
        """The step's learner, and what writes its fit on those rows into the metric."""
        subject, scale = self._subject, self._scale
        if step == "cuts":
            cuts = CutsLearner(judged.corpus, scale)
            return cuts, lambda: with_cuts(scale, cuts.fit(rows))
        if step == "weights":
            weights = judged.weights_learner()
            return weights, lambda: with_weights(judged, weights.fit(rows)) | with_cuts(scale)
        if step == "head":
            states = judged.head_learner()
            train = partial(train_head, self._passes, subject.changed(start), states, subject.cases, rows)
            return states, lambda: Proposal(head=train()) | with_cuts(scale)
        return Unfitted(judged.labels), Proposal

    async def _try_prompt(self, step: str, best: Candidate | None, prompt: Proposal) -> None:
        """On top of the best so far. A new prompt may need no fitting at all, unless a head reads it."""
        earlier = tuple(each for each in best.steps if each == "examples" != step) if best else ()
        fitted = [each for each in (best.steps if best else ()) if each in ("cuts", "weights", "head")]
        fitted = fitted or (["cuts"] if "cuts" in self._steps else [])
        for fitting in fitted if fitted == ["head"] else [None, *fitted]:
            await self._try((step, *earlier, *filter(None, [fitting])), prompt, fitting)

    def _teaching_rows(self, candidate: Candidate | None) -> list[guidance.TeachingRow]:
        """With the labels that the candidate gives them when it is fitted on the other rows."""
        before, others = self._before, self._development & ~self._teaching
        labels: Ints = candidate.learner.labels(others & candidate.rows) if candidate else before.labels
        notes, rows = before.dataset.corpus.notes(), before.dataset.rows
        return [
            guidance.TeachingRow(
                rows[at].case, int(before.corpus.human[at]), int(labels[at]), notes.get(rows[at].key, "")
            )
            for at in np.flatnonzero(
                self._teaching & before.scored & [row.decided_by_judge for row in before.rows]
            ).tolist()
        ]

    def _tuned(self, changes: dict[str, Any]) -> Proposal:
        assert isinstance(self._metric, Alignable)
        marks = {*self._metric.tuned_on.split(), *(case.mark for case in self._subject.some(self._teaching))}
        return Proposal(changes | {"tuned_on": " ".join(sorted(marks))})

    def _with_examples(self, rows: list[dict[str, Any]]) -> Proposal:
        assert isinstance(self._metric, Alignable)
        held = self._metric.examples.written()
        known = {row.case.mark for row in self._metric.examples.rows}
        rows = [*held.pop("rows", ()), *(row for row in rows if Case("", row).mark not in known)]
        return self._tuned({"examples": held | {"rows": rows} if held else rows})

    async def _try_examples(self) -> None:
        assert isinstance(self._metric, Alignable)
        best = await self._best()
        if all(row.human == row.judge for row in self._teaching_rows(best)):
            self._remarks["examples"] = _NO_MISTAKES
        elif not (sets := list(guidance.example_sets(self._teaching_rows(best), self._metric, self._scale))):
            self._remarks["examples"] = "The rows are too long to show with every request."
        else:
            for rows in sets:
                await self._try_prompt("examples", best, self._with_examples(rows))

    async def _try_guidelines(self) -> None:
        """Each round shows the writer the mistakes that its last guidelines left."""
        subject, best = self._subject, await self._best()
        writer = self._passes.writer(self._writer or subject.bound.judge)
        assert isinstance(self._metric, Alignable)
        own = self._metric.guidelines
        latest, prompt = best, self._attempts[best].prompt if best else Proposal()
        for _ in range(guidance.WRITING_ROUNDS):
            metric = subject.changed(subject.unlearned | prompt).metric
            assert isinstance(metric, Alignable)
            if not (request := guidance.writing_request(self._teaching_rows(latest), metric, self._scale)):
                self._remarks.setdefault("rubric", _NO_MISTAKES * (latest is best))
                return
            self._passes.stages("the writer", 1)
            try:
                written = await writer.write(request, guidance.read_guidelines, [])
            except RowError as error:
                if self._writer:
                    raise RunStoppedError(
                        f"{writer.name} wrote no guidelines. {error}", remedy("choose_writer")
                    ) from None
                self._remarks["rubric"] = f"{writer.name} could not write guidelines. {error}"
                return
            written = list(dict.fromkeys([*own, *written]))  # What the metric already had always stays.
            if tuple(written) in (own, metric.guidelines):
                self._remarks.setdefault("rubric", "The writer had nothing to add." * (latest is best))
                return
            prompt, size = prompt | self._tuned({"guidelines": written}), len(self._attempts)
            await self._try_prompt("rubric", best, prompt)
            latest = [*self._attempts][-1] if len(self._attempts) > size else latest


_NOT_ASKED = "It was not asked for."
_NO_MISTAKES = "The judge made no mistake on the rows set aside for teaching it."
